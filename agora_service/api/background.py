"""Does heavy work in other processes, so that no task's admission waits for the GIL.

Each of them imports this file, so it imports little.
"""

import os
import traceback
from collections.abc import Callable
from typing import Literal, TypeVar, TypeVarTuple

from anyio import BrokenWorkerProcess, CapacityLimiter, to_process
from anyio.lowlevel import RunVar
from pydantic import SecretStr

from agora_service.jobs.orphans import die_with
from agora_service.storage.database import Database, connect_database

Lane = Literal["pages", "plugin", "requests", "huge requests", "logs"]
"""Work waits only for other work of its own lane."""

_PROCESSES: dict[Lane, int] = {"pages": 2, "plugin": 1, "requests": 2, "huge requests": 1, "logs": 2}
_limiters: RunVar[dict[Lane, CapacityLimiter]] = RunVar("limiters")

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")


async def in_process(lane: Lane, work: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
    """Work, its arguments and its result must pickle. Raises `BrokenWorkerProcess` if the process dies.

    A process starts when no other is idle, serves any lane, and ends with the service.
    """
    if _limiters.get(None) is None:
        _limiters.set({name: CapacityLimiter(count) for name, count in _PROCESSES.items()})
    limiter = _limiters.get()[lane]
    return await to_process.run_sync(_traced, os.getpid(), work, arguments, cancellable=True, limiter=limiter)


class Background:
    """For pages and savings, whose work only reads."""

    def __init__(self, database_url: SecretStr) -> None:
        self._database = connect_database(database_url)

    async def run(self, work: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
        """If the process has died, a new one tries once more."""
        try:
            return await in_process("pages", work, *arguments)
        except BrokenWorkerProcess:
            return await in_process("pages", work, *arguments)

    async def read(self, work: Callable[[Database, *_Arguments], _Result], *arguments: *_Arguments) -> _Result:
        """The same, for work that takes the database first."""
        return await self.run(work, self._database, *arguments)


def _traced(parent_pid: int, work: Callable[..., _Result], arguments: tuple[object, ...]) -> _Result:
    die_with(parent_pid)
    try:
        return work(*arguments)
    except Exception as error:
        error.add_note(traceback.format_exc())  # A traceback is not pickled, and the service's log needs it.
        raise
