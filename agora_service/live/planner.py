"""Plans live runs in a process of their own, so that neither sizing nor solving ever holds the web process's GIL.

Run as a program, this is that process.
"""

import logging
import math
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NoReturn, TypeVar, cast

from agora_service.dispatch import JointPlan, Planner, PreparedRun, Snapshot, plan_alone, plan_together
from agora_service.history.ids import is_calibration
from agora_service.jobs.solver_process import (
    PULSE_S,
    Pulse,
    SolverLostError,
    SolverProcess,
    Warm,
    Watchdog,
    join_parent,
)
from agora_service.live.calibration import Proposal, as_registered, propose
from agora_service.live.prepare import prepare_run
from agora_service.live.submission import LatestSubmissions, Submission
from agora_service.model import Plan, ProblemError, SolverSettings
from agora_service.model.quantities import DAY_S
from agora_service.service_log import start_logging
from agora_service.settings import Settings
from agora_service.solve.registry import plan_problem, warm_up
from agora_service.storage.database import Database, DatabaseUnavailableError, make_engine, read_url

# A new run's first task is waiting, and gives up its worker slot after a few seconds.
_PLANNER = Planner(plan_problem, SolverSettings(time_limit_s=1.5))

_PROGRAM = "agora_service.live.planner"
_STOPPING = "The service is stopping."

_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)


Order = Callable[[Settings, Database], _Result]
"""What the planner's process is asked to do. It is pickled, so it is a `partial` of a module's function."""


def prepared_run(submission: Submission, submitted_s: float, settings: Settings, database: Database) -> PreparedRun:
    prepared = prepare_run(submission, submitted_s, settings, database)
    if is_calibration(submission.run_id):
        return as_registered(prepared, submission.key, submitted_s, database)
    return prepared


def next_run(dag_id: str, now_s: float, settings: Settings, database: Database) -> PreparedRun | None:
    """It is taken to start at the same time of day as the latest, so that a deadline leaves it as much time."""
    if (latest := LatestSubmissions(database).of(dag_id)) is None:
        return None
    days = math.ceil((now_s - latest.submitted_s) / DAY_S)
    return prepare_run(latest.submission, latest.submitted_s + days * DAY_S, settings, database)


def calibration_proposal(dag_id: str, max_cost: float | None, settings: Settings, database: Database) -> Proposal:
    """As of the latest run, whose data a calibration works on, and whose slack decides which sizes are of use."""
    if (latest := LatestSubmissions(database).of(dag_id)) is None:
        return Proposal(dag_id=dag_id)
    plan = partial(plan_alone, capacity=settings.capacity, now_s=latest.submitted_s, planner=_PLANNER)
    return propose(latest.submission, prepare_run(*latest, settings, database), max_cost, plan)


def joint_plan(snapshot: Snapshot, settings: Settings, database: Database) -> JointPlan:
    return plan_together(snapshot, _PLANNER)


def plan_to_cache(prepared: PreparedRun, submitted_s: float, settings: Settings, database: Database) -> Plan:
    return plan_alone(prepared, settings.capacity, submitted_s, _PLANNER)


class LivePlanner:
    """It is apart from the jobs' solvers because a task is waiting for its plan, which must not queue behind them."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # The process ends with the thread that started it, so one lasting thread does all that concerns it.
        self._keeper = ThreadPoolExecutor(max_workers=1, thread_name_prefix="agora-live-planner")
        self._process: SolverProcess | None = None
        self._warm_up: Future[SolverProcess] | None = None
        self._closing = threading.Event()

    @property
    def is_ready(self) -> bool:
        """Whether the first warm-up is over."""
        return self._warm_up is not None and self._warm_up.done()

    def start(self) -> None:
        self._warm_up = self._keeper.submit(self._warm_process)

    def carry_out(self, order: Order[_Result]) -> _Result:
        """If the process has died or hangs, a new one tries once more."""
        if self._closing.is_set():
            raise ProblemError(_STOPPING)
        try:
            return self._keeper.submit(self._try, order).result()
        except SolverLostError as error:
            _log.warning("The planner of live runs starts again: %s.", error)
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
            self._process.warm_up(self._settings, self._closing)
        if self._closing.is_set():
            raise ProblemError(_STOPPING)
        return self._process

    def _reply_of(self, process: SolverProcess) -> object:
        watchdog = Watchdog(self._settings.job_lease_s)
        while not self._closing.is_set():
            message = process.receive(PULSE_S)
            if isinstance(message, Pulse):
                watchdog.hear(message)
            elif message is not None:
                return message
            if complaint := watchdog.complaint():
                raise SolverLostError(complaint)
        raise ProblemError(_STOPPING)

    def _drop_process(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process = None


def main() -> NoReturn:
    """Load the kernels once, then carry out one order after another."""
    parent = join_parent()
    settings, _ = parent.next_order()
    start_logging(settings)
    # The parent has brought the tables up to date, and planning must be able to start while the database is away.
    database = Database(make_engine(read_url(settings.database_url)))
    warm_up()
    parent.tell(Warm())
    while True:
        order, _ = parent.next_order()
        with parent.pulsing():
            result = _carry_out(order, settings, database)
        parent.tell(result)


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
