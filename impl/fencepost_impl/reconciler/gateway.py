"""One HTTPS exchange with the gateway, with a bounded body.

Requests go straight to an httpx transport. A client would add what must not be there: cookies, credentials
and proxies from the environment, and decompression without a limit.
"""

import re
import ssl
import zlib
from collections.abc import AsyncIterable, Callable
from functools import cache
from os import PathLike
from typing import Any, cast

import anyio
import httpx

from fencepost_spec import protocol
from fencepost_spec.reconciler import MAX_BODY_BYTES, PATH

# Each pass makes its own transport and closes it, so no connection outlives the pass.
TransportFactory = Callable[[], httpx.AsyncBaseTransport]

_PLAIN_HTTPS = re.compile(r"https://[^/@?#]+(/[^?#]*)?", re.ASCII | re.IGNORECASE)
_HEADERS = {"content-type": "application/json", "cache-control": "no-store", "accept-encoding": "gzip"}
_GZIP = 16 + zlib.MAX_WBITS


class CheckFailed(Exception):
    """The gateway's response is not evidence."""


def trusting(ca_file: str | PathLike[str]) -> TransportFactory:
    """A transport that trusts only the certificate authorities in this PEM file."""
    context = ssl.create_default_context(cafile=ca_file)
    return lambda: httpx.AsyncHTTPTransport(verify=context)


def default_transport() -> httpx.AsyncBaseTransport:
    return httpx.AsyncHTTPTransport(verify=_public_authorities())


@cache
def _public_authorities() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def endpoint(read_url: str) -> httpx.URL:
    """Where requests go. Raises ValueError, without quoting a URL that may hold a password."""
    if not isinstance(read_url, str) or not _PLAIN_HTTPS.fullmatch(read_url):
        raise ValueError("the gateway's URL must be https://, with no user, query or fragment")
    try:
        return httpx.URL(read_url.rstrip("/") + PATH)
    except httpx.InvalidURL:
        raise ValueError("the gateway's URL has a malformed host, port or path") from None


async def post(transport: httpx.AsyncBaseTransport, url: httpx.URL, body: Any) -> tuple[int, Any]:
    """The response's status and JSON."""
    response = await _send(transport, url, body)
    try:
        if response.status_code not in (200, 202, 409):
            raise CheckFailed(f"the status is {response.status_code}")
        if response.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise CheckFailed("the media type is not application/json")
        content = await _read(response)
    finally:
        with anyio.CancelScope(shield=True):
            await response.aclose()
    try:
        return response.status_code, protocol.decode(content.decode("utf-8-sig"))
    except ValueError:
        raise CheckFailed("the body is not JSON in UTF-8") from None


async def _send(transport: httpx.AsyncBaseTransport, url: httpx.URL, body: Any) -> httpx.Response:
    dialled = []

    async def trace(event: str, info: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            dialled.append(info["return_value"])

    request = httpx.Request("POST", url, headers=_HEADERS, json=body, extensions={"trace": trace})
    try:
        return await transport.handle_async_request(request)
    except anyio.get_cancelled_exc_class():
        # httpcore leaves the socket open when it is cancelled during the TLS handshake.
        with anyio.CancelScope(shield=True):
            for stream in dialled:
                await stream.aclose()
        raise


async def _read(response: httpx.Response) -> bytearray:
    coding = response.headers.get("content-encoding", "identity").strip().lower()
    if coding not in ("identity", "gzip"):
        raise CheckFailed("the content coding is not gzip")
    gzipped = coding == "gzip"
    content = bytearray()
    inflater = zlib.decompressobj(_GZIP)
    async for chunk in cast(AsyncIterable[bytes], response.stream):
        if not gzipped:
            content += chunk
        while gzipped and chunk and len(content) <= MAX_BODY_BYTES:
            if inflater.eof:  # a gzip body may have several members
                inflater = zlib.decompressobj(_GZIP)
            content += inflater.decompress(chunk, MAX_BODY_BYTES + 1 - len(content))
            chunk = inflater.unused_data
        if len(content) > MAX_BODY_BYTES:
            raise CheckFailed(f"the body is over {MAX_BODY_BYTES} bytes")
        await anyio.lowlevel.checkpoint()  # so the budget also stops a stream that never has to wait
    if gzipped and not inflater.eof:
        raise CheckFailed("the gzip body is cut short")
    return content
