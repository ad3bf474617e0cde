"""HTTP with the standard library, and a time limit that holds whatever the other side does."""

import ssl
import threading
from collections.abc import Callable, Mapping
from concurrent import futures
from contextlib import closing
from functools import cache
from http.client import HTTPConnection, HTTPSConnection
from typing import IO, TypeVar
from urllib.parse import urlsplit

_Result = TypeVar("_Result")

_LONGEST_ANSWER_BYTES = 16 * 2**20
_BLOCK_BYTES = 2**18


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
) -> tuple[int, bytes]:
    """The answer's status and body. No proxy is used and no redirect followed, so a token goes nowhere else."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    connection = (
        HTTPSConnection(host, timeout=timeout_s, blocksize=_BLOCK_BYTES, context=_tls())
        if parts.scheme == "https"
        else HTTPConnection(host, timeout=timeout_s, blocksize=_BLOCK_BYTES)
    )
    with closing(connection):
        connection.request(method, parts._replace(scheme="", netloc="").geturl(), body, dict(headers or {}))
        with connection.getresponse() as response:
            return response.status, response.read(_LONGEST_ANSWER_BYTES)


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()  # Loading the certificates takes longer than a call.
