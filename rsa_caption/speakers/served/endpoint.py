"""A server's address, and the secrets that open it."""

import base64
import os
import re
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import httpx2

from rsa_caption.errors import InputError

OPENAI_VARIABLE = "OPENAI_API_KEY"
OPENAI_ORIGIN = re.compile(r"https://(?:\w+\.)?api\.openai\.com(?::443)?")  # or a region's
HIDDEN = "[hidden]"
PIECE = 8  # characters of a secret that are hidden even without the rest


class Endpoint:
    """A server's URL, taken apart. Only `address` may be shown or stored, and no error has more.

    Attributes:
        address: The base URL, as in http://localhost:8000/v1.
        query: What followed a "?" in the URL, for every request.
        authorization: The value of that header, if there is one to send.
    """

    def __init__(self, url: str, key_variable: str | None = None) -> None:
        url = str(url).strip()
        if not _is_well_formed(url):
            raise InputError(
                "server must be a URL such as http://localhost:8000/v1, with any password "
                "percent-encoded"
            )
        parts = urlsplit(url)
        origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"
        self.address = origin + (parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1")
        self.query = dict(parse_qsl(parts.query))

        key = _key(key_variable, origin)
        self.authorization = f"Bearer {key}" if key else None
        secrets = [key, *self.query.values()]
        if parts.username or parts.password:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            encoded = base64.b64encode(login.encode()).decode()
            self.authorization = f"Basic {encoded}"
            secrets += [encoded, unquote(parts.password or parts.username or "")]
        # A server might repeat a secret in either form.
        self._secrets = {form for each in secrets if each for form in (each, quote(each, safe=""))}

    def without_secrets(self, message: str) -> str:
        """A server's or a library's message, less every secret and every long piece of one."""
        pieces = {
            secret[start : start + PIECE]
            for secret in self._secrets
            for start in range(max(1, len(secret) - PIECE + 1))
        }
        marked = list(message)
        for piece in pieces:
            for match in re.finditer(f"(?={re.escape(piece)})", message):
                marked[match.start() : match.start() + len(piece)] = "\0" * len(piece)
        return re.sub("\0+", HIDDEN, "".join(marked))

    def without_long_secrets(self, reply: str) -> str:
        """Hide secrets in a reply. A short one, such as "none", may well be a caption's word."""
        for secret in self._secrets:
            if len(secret) >= PIECE:
                reply = reply.replace(secret, HIDDEN)
        return reply


def _key(variable: str | None, origin: str) -> str:
    """Read the key. OpenAI's is often set for other programs, so only OpenAI gets it unasked."""
    if variable is None:
        key = os.environ.get(OPENAI_VARIABLE, "") if OPENAI_ORIGIN.fullmatch(origin) else ""
    elif not (key := os.environ.get(variable, "")).strip():
        # The name is not repeated, since it may be the key itself.
        raise InputError("--api-key-env must name an environment variable that holds a key")
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable or OPENAI_VARIABLE} holds a character that no key has")
    return key


def _is_well_formed(url: str) -> bool:
    try:
        httpx2.URL(url)
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        has_a_port_zero = parts.port == 0
    except (ValueError, httpx2.InvalidURL):
        return False
    # A "/", "?" or "#" in a password would make the user's name the host.
    has_a_split_password = "@" in parts.path + parts.query + parts.fragment
    has_a_host = parts.scheme in ("http", "https") and bool(host) and b" " not in host
    return has_a_host and not (has_a_port_zero or has_a_split_password)
