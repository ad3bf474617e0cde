"""HTTP, with a time limit that holds whatever the other side does.

No proxy is used and no redirect followed, so a token goes nowhere else.
"""

import asyncio
import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from concurrent import futures
from contextlib import closing, suppress
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import IO, NamedTuple, TypeVar
from urllib.parse import SplitResult, urlsplit

import h11

_Result = TypeVar("_Result")

_LONGEST_ANSWER_BYTES = 16 * 2**20
_BLOCK_BYTES = 2**18

_lookups: dict[str, futures.Future[list[str]]] = {}


class Answer(NamedTuple):
    status: int
    body: bytes
    retry_after: str = ""


def in_background(work: Callable[[], _Result]) -> futures.Future[_Result]:
    """On a daemon thread of its own, so that work which hangs delays neither other work nor the process's exit."""
    result: futures.Future[_Result] = futures.Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="agora", daemon=True).start()
    return result


def within(limit_s: float, work: Callable[[], _Result]) -> _Result:
    """A socket's timeout covers neither name look-up nor an answer that trickles in. This raises `TimeoutError`."""
    try:
        return in_background(work).result(limit_s)
    except futures.TimeoutError:  # Not the built-in one before Python 3.11.
        raise TimeoutError(f"It took more than {limit_s:g} s.") from None


def exchange(
    method: str,
    url: str,
    body: bytes | IO[bytes] | None = None,
    headers: Mapping[str, str] | None = None,
    *,
    timeout_s: float,
) -> Answer:
    """Call it `within` a limit."""
    parts = urlsplit(url)
    host = _host(parts)
    connection = (
        HTTPSConnection(host, timeout=timeout_s, blocksize=_BLOCK_BYTES, context=_tls())
        if parts.scheme == "https"
        else HTTPConnection(host, timeout=timeout_s, blocksize=_BLOCK_BYTES)
    )
    with closing(connection):
        connection.connect()
        # A server may refuse a large body, and hang up, before all of it is sent. Its answer says why.
        with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            connection.request(method, _target(parts), body, dict(headers or {}))
        with connection.getresponse() as response:
            return Answer(response.status, response.read(_LONGEST_ANSWER_BYTES), response.getheader("Retry-After", ""))


async def post_on_loop(url: str, body: bytes, headers: Mapping[str, str], *, timeout_s: float) -> Answer:
    """Takes no thread while it waits, and hangs up when it is cancelled. It raises what `exchange` does."""
    call = asyncio.ensure_future(_post(urlsplit(url), body, headers))
    try:
        # Not `wait_for`, which before Python 3.12 loses a cancellation that comes with the answer.
        if not (await asyncio.wait([call], timeout=timeout_s))[0]:
            raise TimeoutError(f"It took more than {timeout_s:g} s.")
        return call.result()
    except h11.ProtocolError:  # Its own words could quote the token.
        raise HTTPException("the answer was cut off, or is not HTTP") from None
    finally:
        call.cancel()


async def _post(parts: SplitResult, body: bytes, headers: Mapping[str, str]) -> Answer:
    http = h11.Connection(h11.CLIENT)
    host = _host(parts).encode("idna")
    fields = {**headers, "Host": host.decode(), "Content-Length": str(len(body)), "Connection": "close"}
    head = h11.Request(method="POST", target=_target(parts), headers=list(fields.items()))
    reader, writer = await _connect(parts)
    try:
        writer.write(http.send(head) + http.send(h11.Data(body)) + http.send(h11.EndOfMessage()))
        status, content = 0, bytearray()
        while len(content) < _LONGEST_ANSWER_BYTES:
            match http.next_event():
                case h11.NEED_DATA:
                    http.receive_data(await reader.read(_BLOCK_BYTES))
                case h11.Response() as response:
                    status = response.status_code
                case h11.Data() as data:
                    content += data.data
                case h11.InformationalResponse():
                    continue
                case _:
                    break
        return Answer(status, bytes(content))
    finally:
        writer.transport.abort()


async def _connect(parts: SplitResult) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    name, is_tls = parts.hostname or "", parts.scheme == "https"
    port, tls = parts.port or (443 if is_tls else 80), _tls() if is_tls else None
    failure = OSError(f"{name} has no address")
    for address in await _look_up(name):
        try:
            return await asyncio.open_connection(address, port, ssl=tls, server_hostname=name if is_tls else None)
        except OSError as error:
            failure = error
    raise failure


async def _look_up(name: str) -> list[str]:
    """Callers share one thread. The loop's own look-up would fill its pool, and stall other people's triggers."""
    if name not in _lookups or _lookups[name].done():
        _lookups[name] = in_background(
            lambda: [str(found[4][0]) for found in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]
        )
    return await asyncio.wrap_future(_lookups[name])


def _host(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]


def _target(parts: SplitResult) -> str:
    return parts._replace(scheme="", netloc="").geturl()


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()  # Loading the certificates takes longer than a call.
