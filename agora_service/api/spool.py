"""A request's body, on its way to another process. A large one waits in a file, and so takes no memory here."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, TypeVar, TypeVarTuple

from fastapi import HTTPException, Request, status

from agora_service.api.background import Lane, in_process
from agora_service.api.errors import RETRY_SOON

_SMALL_BYTES = 2**17
_HUGE_BYTES = 8 * 2**20
_MOST_SPOOLED_BYTES = 2**30

# Its own thread, so that no other work queues behind bodies, and together they take at most one core.
_thread = ThreadPoolExecutor(1, "agora-bodies")
_spooled: set["Body"] = set()
_log = logging.getLogger(__name__)

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")


async def off_the_loop(step: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
    """For a short step that releases the GIL, such as unpacking or writing a chunk."""
    return await asyncio.get_running_loop().run_in_executor(_thread, step, *arguments)


class Body:
    def __init__(self) -> None:
        self.size = 0
        self._chunks: list[bytes] = []
        self._file: IO[bytes] | None = None

    @property
    def content(self) -> bytes | None:
        """None unless it is small."""
        return None if self._file else b"".join(self._chunks)

    async def hand_to(
        self, work: Callable[[bytes, *_Arguments], _Result], *arguments: *_Arguments, lane: Lane | None = None
    ) -> _Result:
        """Call `work` with the content, in another process."""
        lane = lane or ("huge requests" if self.size > _HUGE_BYTES else "requests")
        source = Path(self._file.name) if self._file else b"".join(self._chunks)
        return await in_process(lane, _with_content, source, work, arguments)

    async def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._chunks.append(chunk)
        if self.size <= _SMALL_BYTES:
            return
        _spooled.add(self)
        if self.size > _HUGE_BYTES and sum(body.size for body in _spooled) > _MOST_SPOOLED_BYTES:
            _spooled.remove(self)  # At once, or the others would be refused with it.
            detail = "Too many large bodies are waiting to be read. Try again shortly."
            raise HTTPException(status.HTTP_429_TOO_MANY_REQUESTS, detail, RETRY_SOON)
        try:
            await off_the_loop(self._write)
        except OSError as error:
            detail = f"The body cannot be kept in the service's temporary folder: {error.strerror}. Make room there."
            _log.error("%s", detail)
            raise HTTPException(status.HTTP_503_SERVICE_UNAVAILABLE, detail, RETRY_SOON) from None

    def discard(self) -> None:
        if self.size > _SMALL_BYTES:
            _spooled.discard(self)
            _thread.submit(self._close)  # After a write that a cancelled request has left behind.

    def _write(self) -> None:
        self._file = self._file or NamedTemporaryFile(prefix="agora-body-")  # noqa: SIM115
        self._file.writelines(self._chunks)
        self._file.flush()
        self._chunks.clear()

    def _close(self) -> None:
        if self._file:
            self._file.close()


@asynccontextmanager
async def spooled(request: Request) -> AsyncIterator[Body]:
    """The whole body, which is gone after the block."""
    body = Body()
    try:
        async for chunk in request.stream():
            await body.add(chunk)
        yield body
    finally:
        body.discard()


def _with_content(source: bytes | Path, work: Callable[..., _Result], arguments: tuple[object, ...]) -> _Result:
    return work(source.read_bytes() if isinstance(source, Path) else source, *arguments)
