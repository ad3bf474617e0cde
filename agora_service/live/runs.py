"""The service's side of live runs. No call from Airflow waits for the solver or the database."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import TypeVar

from agora_predictor import EventLog
from agora_service.dispatch import (
    LIVE,
    Admission,
    Ask,
    Attempt,
    ClusterLoad,
    Dispatcher,
    PreparedRun,
    Report,
    RunKey,
    RunOutcome,
    RunStatus,
    RunSummary,
    TaskState,
)
from agora_service.history.live_runs import LiveRunStore
from agora_service.history.store import StoredHistory
from agora_service.live.cached_plans import CachedPlans
from agora_service.live.calibration import Measurement, Proposal, Registration, Registrations, measure
from agora_service.live.learning import learn
from agora_service.live.planner import LivePlanner, Order, calibration_proposal, next_run
from agora_service.live.planning import PlanningLoop
from agora_service.live.rescue import AwaitedLogs
from agora_service.live.shared_dispatcher import SharedDispatcher
from agora_service.live.submission import LatestSubmissions, Submission
from agora_service.model import TaskRef
from agora_service.settings import Settings
from agora_service.storage.database import Database, DatabaseUnavailableError

_OUTAGE_PAUSE_S = 2.0
_STOP_S = 3.0
_MOST_WRITES_WAITING = 100_000
_CATCH_UP_S = 5.0

_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)


class LiveRuns:
    def __init__(
        self, settings: Settings, database: Database, planner: LivePlanner, clock: Callable[[], float] = time.time
    ) -> None:
        self.capacity, self.timing = settings.capacity, LIVE
        self._learn = partial(learn, settings=settings, database=database)
        self._store, self._submissions = LiveRunStore(database), LatestSubmissions(database)
        self._database, self._registrations = database, Registrations(database)
        self._planner, self._clock, self._previewing = planner, clock, threading.Lock()
        dispatcher = Dispatcher(self.capacity, self.timing, goal_scope=settings.goal_scope)
        self._shared = SharedDispatcher(dispatcher, self._store, clock)
        self._writes: deque[Callable[[], None]] = deque()
        self._is_learnt: dict[str, threading.Event] = {}
        """By DAG, whether its latest outcome is in the database."""
        self._planning = PlanningLoop(self._shared, planner, CachedPlans(database, settings), self._write_behind)
        self._awaited_logs = AwaitedLogs(StoredHistory(database), self.note_log)
        self._routines = (
            _Routine("logs", lambda: self._awaited_logs.look(clock()), pause_s=2.0),
            _Routine("clock", self._shared.tick, pause_s=1.0),
            _Routine("saver", self._shared.save, pause_s=0.25),
            _Routine("learner", self._do_writes, pause_s=0.05),
        )
        self._planning_routine = _Routine("planning", self._planning.work, pause_s=0.05)

    def start(self) -> None:
        """Read the saved runs, and set the threads going."""
        self._shared.restore()
        for routine in (*self._routines, self._planning_routine):
            routine.start()

    def submit(self, submission: Submission) -> Future[bool] | None:
        """Start planning a run, unless it is known. The future is done once its cached plan, if any, is in force."""
        with self._shared.hearing() as (dispatcher, now_s):
            is_new = dispatcher.submit(submission.key, submission.mode, now_s)
        if not is_new:
            return None
        self._write_behind(partial(self._submissions.keep, submission, now_s))
        return self._planning.take(submission, now_s, self._is_learnt.get(submission.dag_id))

    def next_run(self, dag_id: str) -> PreparedRun | None:
        """The DAG's latest run, prepared afresh. None if it has had none. It blocks, and stores nothing.

        Raises `ProblemError` and `DatabaseUnavailableError`.
        """
        return self._preview(partial(next_run, dag_id, self._clock()))

    def propose_calibration(self, dag_id: str, max_cost: float | None) -> Proposal:
        return self._preview(partial(calibration_proposal, dag_id, max_cost))

    def register_calibration(self, registration: Registration) -> None:
        self._registrations.add(registration, self._clock())

    def withdraw_calibration(self, key: RunKey) -> None:
        self._registrations.remove(key)

    def measure(self, run: RunStatus) -> Measurement:
        self._catch_up()
        return measure(run, self._database)

    def admit(self, attempt: Attempt, ask: Ask, states: Mapping[RunKey, Iterable[TaskState]]) -> Admission:
        with self._shared.hearing() as (dispatcher, now_s):
            for key, tasks in states.items():
                dispatcher.note_states(key, tasks, now_s)
            return dispatcher.admit(attempt, now_s, ask)

    def heartbeat(self, attempt: Attempt, running_s: float, config: Mapping[str, object]) -> None:
        with self._shared.hearing() as (dispatcher, now_s):
            dispatcher.heartbeat(attempt, now_s, running_s, config)

    def finish(self, attempt: Attempt, report: Report) -> None:
        with self._shared.hearing() as (dispatcher, now_s):
            observation = dispatcher.finish(attempt, report, now_s)
        if observation is not None:
            self._write_behind(partial(self._learn, observation))
            self._is_learnt[attempt.dag_id] = self._mark_writes()
            self._awaited_logs.add(observation)

    def note_log(self, task: TaskRef, key: str, log: EventLog) -> None:
        """It may tell why a try failed, in time for its retry."""
        if log.out_of_memory:
            with self._shared.reading() as dispatcher:
                dispatcher.note_memory_failure(task, key, log.memory_failure or "heap")

    def end_run(self, key: RunKey, outcome: RunOutcome, age_s: float) -> None:
        with self._shared.hearing() as (dispatcher, now_s):
            dispatcher.end_run(key, outcome, now_s, age_s)

    def status(self, key: RunKey) -> RunStatus | None:
        with self._shared.reading() as dispatcher:
            return dispatcher.status(key)

    def summaries(self, limit: int, dag_id: str | None = None) -> list[RunSummary]:
        with self._shared.reading() as dispatcher:
            return dispatcher.summaries(limit, dag_id)

    def run_keys(self) -> list[RunKey]:
        with self._shared.reading() as dispatcher:
            return dispatcher.run_keys()

    def summaries_of(self, keys: Iterable[RunKey]) -> list[RunSummary]:
        with self._shared.reading() as dispatcher:
            return dispatcher.summaries_of(keys)

    def running_tasks(self) -> int:
        with self._shared.reading() as dispatcher:
            return dispatcher.running_tasks()

    def load(self) -> ClusterLoad:
        with self._shared.reading() as dispatcher:
            return replace(dispatcher.load, unreadable_runs=len(self._store.unreadable))

    def close(self) -> None:
        """Save what is unsaved, unless the database is away. A plan that is being made is not waited for."""
        self._planning.close()
        self._planning_routine.stop(wait_s=0)
        for routine in self._routines:
            routine.stop(_STOP_S)

    def _preview(self, order: Order[_Result]) -> _Result:
        """Previews take turns, so that a live run's plan waits for one at most."""
        self._catch_up()
        with self._previewing:
            return self._planner.carry_out(order)

    def _catch_up(self) -> None:
        """Wait until all that Airflow has said so far is in the database."""
        self._mark_writes().wait(_CATCH_UP_S)

    def _mark_writes(self) -> threading.Event:
        """It is set once the writes so far are done."""
        is_written = threading.Event()
        self._write_behind(is_written.set)
        return is_written

    def _write_behind(self, write: Callable[[], None]) -> None:
        if len(self._writes) < _MOST_WRITES_WAITING:
            self._writes.append(write)

    def _do_writes(self) -> None:
        """In order. One that meets an outage is tried again."""
        while self._writes:
            write = self._writes.popleft()
            try:
                write()
            except DatabaseUnavailableError:
                self._writes.appendleft(write)
                raise


class _Routine:
    """It outlasts any error, and does its work a last time when it is stopped."""

    def __init__(self, name: str, work: Callable[[], None], pause_s: float) -> None:
        self._work = work
        self._pause_s = pause_s
        self._stopping = threading.Event()
        self._is_in_outage = False
        self._thread = threading.Thread(target=self._repeat, name=f"agora-live-{name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, wait_s: float) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(wait_s)

    def _repeat(self) -> None:
        while not self._stopping.wait(_OUTAGE_PAUSE_S if self._is_in_outage else self._pause_s):
            self._try()
        self._try()

    def _try(self) -> None:
        was_in_outage, self._is_in_outage = self._is_in_outage, False
        try:
            self._work()
        except DatabaseUnavailableError as error:
            self._is_in_outage = True
            if not was_in_outage:
                _log.warning("Live runs go on in memory. %s", error)
        except Exception:
            _log.exception("The thread %s failed, and goes on.", self._thread.name)
