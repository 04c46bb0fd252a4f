"""Requests to one server, and what a failure means. The `openai` client does the retrying."""

import json
import re
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import Timer
from typing import Any

import httpx2
import openai

from rsa_caption.errors import InputError
from rsa_caption.speakers.served.completion import Completion
from rsa_caption.speakers.served.endpoint import OPENAI_VARIABLE, Endpoint
from rsa_caption.speakers.whole import NoAnswer, Rejected

RETRIES = 5
LONGEST_RETRY_AFTER = 120  # seconds; the client does not wait for longer
CONNECT_SECONDS = 10

# The client adds others from the environment, such as an organisation's id.
SENT_HEADERS = frozenset(
    ["accept", "accept-encoding", "content-length", "content-type", "host", "user-agent"]
)
WORTH_ANOTHER_TRY = (408, 409, 429)  # and the server's own errors, from 500
# Two kinds of message that trying again cannot mend, whatever their status.
OF_THIS_REQUEST = re.compile(
    r"one completion choice|n_cmpl|(?:one|single) image|moderation|reasoning.effort|schema|grammar",
    re.IGNORECASE,
)
OF_THE_ACCOUNT = re.compile(
    r"insufficient.(?:quota|credit|balance|funds)|credit balance|(?:valid|incorrect) api.key"
    r"|api.key.(?:is )?(?:not valid|invalid|expired)",
    re.IGNORECASE,
)
GOES_ON = "the same command goes on from here"


class Connection:
    """The way to one server, which threads may share. `on_request` is told of every request."""

    def __init__(self, endpoint: Endpoint, timeout: float, on_request: Callable[[], None]) -> None:
        self._endpoint = endpoint
        self._server = f"the server at {endpoint.address}"
        self._timeout = timeout
        self._on_request = on_request
        self._completions = 0
        http = httpx2.Client(
            follow_redirects=False,
            trust_env=False,  # no proxy
            verify=httpx2.create_ssl_context(),  # which still reads SSL_CERT_FILE
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"request": [self._before_request], "response": [self._after_response]},
        )
        self._client = openai.OpenAI(
            base_url=endpoint.address,
            api_key="unused",  # the client wants one, and `_before_request` replaces it
            default_query=endpoint.query,
            http_client=http,
            max_retries=RETRIES,
            timeout=httpx2.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)),
        )

    def complete(self, body: Mapping[str, Any]) -> Completion:
        """The server's completion. Raises `NoAnswer`, or `InputError` if no photo would get one."""
        while True:
            completions = self._completions
            try:
                response = self._client.post(
                    "/chat/completions", body=body, cast_to=httpx2.Response
                )
            except openai.APIStatusError as error:
                # A rate limit is waited out for as long as other requests get through.
                if error.status_code == 429 and self._completions > completions:
                    continue
                failure = self._refusal(error.response)
            except openai.APIConnectionError as error:
                failure = self._without_a_response(error.__cause__)
            else:
                self._completions += 1
                return Completion.model_validate(json.loads(response.text))
            raise failure  # outside the handlers, whose errors may hold a secret

    def _before_request(self, request: httpx2.Request) -> None:
        self._on_request()
        request.extensions["deadline"] = time.monotonic() + self._timeout
        for name in set(request.headers) - SENT_HEADERS:
            del request.headers[name]
        if self._endpoint.authorization:
            request.headers["authorization"] = self._endpoint.authorization

    def _after_response(self, response: httpx2.Response) -> None:
        """Check the body, and tell the client not to retry an error that cannot pass."""
        _read_by(response.request.extensions["deadline"], response)
        if OF_THIS_REQUEST.search(response.text) or OF_THE_ACCOUNT.search(response.text):
            response.headers["x-should-retry"] = "false"
        if response.is_success:
            try:
                Completion.model_validate(json.loads(response.text))
            except (ValueError, RecursionError):
                raise httpx2.DecodingError(self._message_in(response)) from None

    def _without_a_response(self, cause: BaseException | None) -> Exception:
        reason = self._endpoint.without_secrets(str(cause)) or type(cause).__name__
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            return InputError(f"cannot reach {self._server} ({reason}): once it runs, {GOES_ON}")
        if isinstance(cause, httpx2.TimeoutException):
            return NoAnswer(f"the server gave no reply within {self._timeout:g} s")
        if isinstance(cause, httpx2.DecodingError):
            return NoAnswer(f"the server's reply is no chat completion: {reason}")
        return NoAnswer(f"the connection broke: {reason}")

    def _refusal(self, response: httpx2.Response) -> Exception:
        status = response.status_code
        if status < 400:
            return InputError(
                f"{self._server} redirects ({status}), and photos go only to the address that "
                "you give"
            )
        if status == 401:  # whose message often has a part of the key
            return InputError(
                f"{self._server} wants another key or password (401): name the key's variable with "
                f"--api-key-env, since {OPENAI_VARIABLE} goes only to api.openai.com"
            )
        reason = f"{status}: {self._message_in(response)}"
        if OF_THIS_REQUEST.search(reason):
            return Rejected(f"the server answered {reason}")
        if status in (402, 403, 404, 405) or OF_THE_ACCOUNT.search(response.text):
            return InputError(f"{self._server} answers {reason}")
        if status < 500 and status not in WORTH_ANOTHER_TRY:
            return Rejected(f"the server answered {reason}")
        wait = response.headers.get("retry-after", "")
        if wait.isdecimal() and float(wait) > LONGEST_RETRY_AFTER:
            return InputError(
                f"{self._server} asks for a wait of {float(wait):,.0f} s: after that, {GOES_ON}"
            )
        return NoAnswer(f"the server answered {reason}")

    def _message_in(self, response: httpx2.Response) -> str:
        """Find the error message, which servers nest under "error", "message" or "detail"."""
        message: Any = response.text
        with suppress(ValueError, RecursionError):
            message = json.loads(message)
        for key in ("error", "message", "detail"):
            if isinstance(message, dict):
                message = message.get(key, message)
        text = self._endpoint.without_secrets(str(message)[:2_000])
        return " ".join(text.encode(errors="replace").decode().split())[:300]


def _read_by(deadline: float, response: httpx2.Response) -> None:
    """Read the body, or hang up. A trickle would defeat the client's time-out for each read."""
    connection = response.extensions["network_stream"].get_extra_info("socket")

    def hang_up() -> None:
        with suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)  # beneath any TLS

    timer = Timer(deadline - time.monotonic(), hang_up)
    timer.daemon = True
    timer.start()
    try:
        response.read()
    finally:
        timer.cancel()
        if time.monotonic() >= deadline:
            raise httpx2.ReadTimeout("past the deadline")
