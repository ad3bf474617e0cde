"""Carries out orders in a process of its own, so that neither planning nor learning holds the web process's GIL.

Run as a program, this is that process.
"""

import logging
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NoReturn, Protocol, TypeVar, cast

from agora_service.jobs.solver_process import (
    PULSE_S,
    Done,
    Pulse,
    SolverLostError,
    SolverProcess,
    Warm,
    Watchdog,
    join_parent,
)
from agora_service.model import ProblemError
from agora_service.service_log import start_logging
from agora_service.settings import Settings
from agora_service.storage.database import Database, DatabaseUnavailableError, connect_database

_PROGRAM = "agora_service.live.process"
_STOPPING = "The service is stopping."

_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)


Order = Callable[[Settings, Database], _Result]
"""What another process is asked to do. It is pickled, so it is a module's function, or a `partial` of one."""


class TakesOrders(Protocol):
    def carry_out(self, order: Order[_Result]) -> _Result:
        """Block until it is done."""


class LiveProcess:
    """It is apart from the jobs' solvers because live runs must not queue behind them. `warm_up` is its first order."""

    def __init__(self, name: str, settings: Settings, warm_up: Order[None], patience_s: float = 0.0) -> None:
        self._name, self._settings, self._first_order = name, settings, warm_up
        self._patience_s = max(patience_s, settings.job_lease_s)
        # The process ends with the thread that started it, so one lasting thread does all that concerns it.
        self._keeper = ThreadPoolExecutor(max_workers=1, thread_name_prefix=f"agora-{name}")
        self._process: SolverProcess | None = None
        self._warm_up: Future[SolverProcess] | None = None
        self._closing = threading.Event()

    @property
    def is_ready(self) -> bool:
        """Whether the first warm-up is over."""
        return self._warm_up is not None and self._warm_up.done()

    def start(self) -> None:
        self._warm_up = self._warm_up or self._keeper.submit(self._warm_process)

    def carry_out(self, order: Order[_Result]) -> _Result:
        """If the process has died or hangs, a new one tries once more."""
        if self._closing.is_set():
            raise ProblemError(_STOPPING)
        try:
            return self._keeper.submit(self._try, order).result()
        except SolverLostError as error:
            _log.warning("The %s starts again: %s.", self._name, error)
            return self._keeper.submit(self._try, order).result()

    def close(self) -> None:
        """End the process at once."""
        self._closing.set()
        self._keeper.shutdown()
        self._drop_process()

    def _try(self, order: Order[_Result]) -> _Result:
        try:
            process = self._warm_process()
            process.send(order)
            reply = self._reply_of(process)
        except SolverLostError:
            self._drop_process()
            raise
        if isinstance(reply, Exception):
            raise reply
        return cast(_Result, reply)

    def _warm_process(self) -> SolverProcess:
        if self._process is None:
            self._process = SolverProcess(_PROGRAM, timeout_s=self._settings.job_lease_s)
            self._process.warm_up((self._settings, self._first_order), self._closing)
        if self._closing.is_set():
            raise ProblemError(_STOPPING)
        return self._process

    def _reply_of(self, process: SolverProcess) -> object:
        watchdog = Watchdog(self._patience_s)
        while not self._closing.is_set():
            message = process.receive(PULSE_S)
            if isinstance(message, Pulse):
                watchdog.hear(message)
            elif isinstance(message, Done):
                return message.result
            if complaint := watchdog.complaint():
                raise SolverLostError(complaint)
        raise ProblemError(_STOPPING)

    def _drop_process(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process = None


def main() -> NoReturn:
    parent = join_parent()
    (settings, warm_up), _ = parent.next_order()
    start_logging(settings)
    database = connect_database(settings.database_url)
    warm_up(settings, database)
    parent.tell(Warm())
    while True:
        order, _ = parent.next_order()
        with parent.pulsing():
            result = _carry_out(order, settings, database)
        parent.tell(Done(result))


def _carry_out(order: Order[object], settings: Settings, database: Database) -> object:
    """An error goes back as its text, since not every one can be pickled."""
    try:
        return order(settings, database)
    except ProblemError as error:
        return ProblemError(str(error))
    except DatabaseUnavailableError as error:
        return DatabaseUnavailableError(str(error))
    except Exception:
        return RuntimeError(traceback.format_exc())


if __name__ == "__main__":
    main()
