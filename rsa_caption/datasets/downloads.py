"""Downloading photos into the cache, from addresses that a stranger may have written.

Requests go straight to httpx2's transport, which knows nothing of cookies, passwords or proxies.
They are asynchronous because only then can a deadline stop a server that trickles its answer.
"""

import asyncio
import ipaddress
import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, aclosing
from enum import IntEnum
from pathlib import Path
from typing import Any

import httpx2

from rsa_caption.errors import InputError
from rsa_caption.images.files import decode, reason_of
from rsa_caption.images.pictures import quiet_pillow
from rsa_caption.io.files import MEGABYTE
from rsa_caption.progress import showing_progress

AT_ONCE = 8
MAX_BYTES = 50 * MEGABYTE
MAX_SECONDS: float = 60  # for a photo, with its redirects
MAX_REDIRECTS = 5
HEADERS = {"user-agent": "rsa-caption", "accept": "image/*", "accept-encoding": "identity"}
CONNECTED = "connection.connect_tcp.complete"  # the event of httpcore2, before anything is sent

log = logging.getLogger(__name__)


class Reach(IntEnum):
    """How near to the user a host is."""

    INTERNET = 0
    OWN_NETWORK = 1
    THIS_MACHINE = 2


def download(addresses: Mapping[Path, str]) -> dict[Path, str]:
    """Put each address's picture in its file. Returns the errors, by file."""
    hosts = {address.split("/")[2].rpartition("@")[2] for address in addresses.values()}
    log.info("downloading %d photo(s) from %.500s", len(addresses), ", ".join(sorted(hosts)))
    with quiet_pillow():
        return asyncio.run(_download_all(addresses))


def reach_of(host: str) -> Reach:
    """Place an IP address. Link-local ones, where a cloud serves its secrets, are refused."""
    ip = ipaddress.ip_address(host)
    ip = getattr(ip, "ipv4_mapped", None) or ip
    if ip.is_link_local:
        raise InputError(f"{host} is a link-local address")
    if ip.is_loopback or ip.is_unspecified:
        return Reach.THIS_MACHINE
    return Reach.INTERNET if ip.is_global else Reach.OWN_NETWORK


async def _download_all(addresses: Mapping[Path, str]) -> dict[Path, str]:
    errors: dict[Path, str] = {}

    async def work(waiting: Iterator[Path]) -> None:
        for path in waiting:
            try:
                await _download(transport, addresses[path], path)
            except Exception as error:  # a malformed address can raise nearly anything
                errors[path] = f"cannot download {addresses[path]}: {reason_of(error)}"
            progress.update(1)

    # No connection is used twice, so that `_Guard` sees where each request goes.
    transport = httpx2.AsyncHTTPTransport(limits=httpx2.Limits(max_keepalive_connections=0))
    waiting = iter(addresses)
    with showing_progress("downloading", len(addresses)) as progress:
        async with transport:
            await asyncio.gather(*(work(waiting) for _ in range(AT_ONCE)))
    return errors


async def _download(transport: httpx2.AsyncHTTPTransport, address: str, path: Path) -> None:
    """Only a whole picture enters the cache, so a failure is tried again by the next run."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        partial = Path(folder, path.name)
        try:
            async with asyncio.timeout(MAX_SECONDS):
                async with aclosing(await _response(transport, address)) as response:
                    await _save(response, partial)
        except TimeoutError:
            raise InputError(f"it takes longer than the limit of {MAX_SECONDS:g} s") from None
        await asyncio.to_thread(_check_picture, partial)
        partial.replace(path)


async def _response(transport: httpx2.AsyncHTTPTransport, address: str) -> httpx2.Response:
    """Follow the redirects, whose bodies are never read."""
    url = httpx2.URL(address)
    guard = _Guard()
    for _ in range(1 + MAX_REDIRECTS):
        request = httpx2.Request("GET", url, headers=HEADERS, extensions={"trace": guard.on_event})
        response = await transport.handle_async_request(request)
        if not response.has_redirect_location:
            return response
        await response.aclose()
        url = url.join(response.headers["location"])
    raise InputError(f"it redirects more than {MAX_REDIRECTS} times")


async def _save(response: httpx2.Response, path: Path) -> None:
    if response.status_code != httpx2.codes.OK:
        raise InputError(f"the server answered {response.status_code}")
    stated = int(response.headers.get("content-length", 0))
    with path.open("wb") as file:
        async for chunk in response.aiter_raw():
            if max(stated, file.tell() + len(chunk)) > MAX_BYTES:
                raise InputError(f"it is larger than the limit of {MAX_BYTES // MEGABYTE} MB")
            file.write(chunk)


def _check_picture(path: Path) -> None:
    with ExitStack() as stack:
        decode(path, least=1, stack=stack)


class _Guard:
    """Lets no redirect lead nearer to the user than the server that sent it.

    It asks the open connection where it leads, since a name may resolve differently each time.
    """

    def __init__(self) -> None:
        self._nearest_allowed = Reach.THIS_MACHINE

    async def on_event(self, event: str, info: Mapping[str, Any]) -> None:
        if event != CONNECTED:
            return
        stream = info["return_value"]
        try:
            reach = reach_of(stream.get_extra_info("server_addr")[0])
            if reach > self._nearest_allowed:
                raise InputError("it redirects from outside to your own machine or network")
        except InputError:
            await stream.aclose()
            raise
        self._nearest_allowed = reach
