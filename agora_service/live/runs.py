"""The leader's side of live runs. No call from Airflow waits for the solver, and none for long for the database."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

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
from agora_service.jobs.routine import Routine
from agora_service.live.calibration import Measurement, Proposal
from agora_service.live.controls.applying import LiveOversight
from agora_service.live.controls.store import ControlStore
from agora_service.live.controls.watch import ControlWatch
from agora_service.live.leadership import NotLeadingError, Term
from agora_service.live.learner import LearningLoop
from agora_service.live.planner import calibration_measurement, calibration_proposal, next_run
from agora_service.live.planning import PlanningLoop
from agora_service.live.prepared_ahead import PreparedAhead
from agora_service.live.process import Order, TakesOrders
from agora_service.live.recorder import Recorder
from agora_service.live.rescue import AwaitedLogs
from agora_service.live.shared_dispatcher import SharedDispatcher
from agora_service.live.submission import LatestSubmissions, Submission, Submitted
from agora_service.live.unprepared import UnpreparedRuns
from agora_service.model import TaskRef
from agora_service.model.errors import StorageError
from agora_service.settings import Settings
from agora_service.storage.database import Database, DatabaseUnavailableError

# The plugin gives up on a call after 3 s.
_GRANT_STORED_S, _OUTCOME_STORED_S = 1.0, 2.5
# A task that started unanswered sends a heartbeat every second at first, and every ten in a long outage.
_LONG_GAP_S, _HEARD_AFTER_SHORT_GAP_S, _HEARD_AFTER_LONG_GAP_S = 10.0, 2.5, 15.0
_FINISHED_RUNS_S = 2.0
_STOP_S = 3.0
_MOST_SUBMISSIONS_WAITING = 10_000

_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listening:
    """How long a held task's request may stay open, and what returns once its client has left."""

    longest_s: float
    departure: Callable[[], Coroutine[Any, Any, object]]


@dataclass(frozen=True)
class LiveBacklog:
    runs_to_plan: int
    outcomes_to_store: int


class LiveRuns:
    """For one term. A coroutine raises `NotLeadingError` if that turns out to be over."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        planner: TakesOrders,
        learner: TakesOrders,
        term: Term,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.term, self._planner, self._clock = term, planner, clock
        self._store, self._latest = LiveRunStore(database), LatestSubmissions(database)
        self._unprepared = UnpreparedRuns(settings, StoredHistory(database))
        dispatcher = Dispatcher(settings.capacity, LIVE, goal_scope=settings.goal_scope, assume=self._unprepared.assume)
        self._shared = SharedDispatcher(dispatcher, clock)
        self._recorder = Recorder(self._shared, self._store, term)
        self._planning = PlanningLoop(self._shared, planner, PreparedAhead(database, settings), self._store)
        oversight = partial(LiveOversight, settings=settings, submissions=self._unprepared.submissions)
        self._controls = ControlWatch(
            ControlStore(database), self._shared, oversight, lambda: self._planning.planned_at
        )
        self._awaited_logs = AwaitedLogs(StoredHistory(database), self.note_log)
        self._submitted: deque[Submitted] = deque(maxlen=_MOST_SUBMISSIONS_WAITING)
        self._previewing = threading.Lock()
        self._is_closed = False
        self._recording = Routine("recorder", self._recorder.commit, pause_s=0.25)
        self._keeping = Routine("keeper of submissions", self._keep_submission, pause_s=1.0)
        self._learning = Routine("learner", LearningLoop(learner, database, self._dags_under_way, clock).work, 1.0)
        self._others = (
            Routine("planner", self._planning.work, pause_s=0.05),
            Routine("look for logs", lambda: self._awaited_logs.look(clock()), pause_s=2.0),
            Routine("watch on controls", self._controls.look, pause_s=0.2),
            Routine("clock", self._tick, pause_s=0.5),
        )

    @property
    def is_failing(self) -> bool:
        """Whether the database refused the last commit."""
        return self._recorder.failure is not None

    def start(self) -> "LiveRuns":
        """Read the stored runs and the controls, and set the threads going. Raises `StorageError`."""
        self._restore(finished=False)
        self._controls.look()
        if (gap_s := self.term.gap_s) is not None:
            heard_s = _HEARD_AFTER_LONG_GAP_S if gap_s > _LONG_GAP_S else _HEARD_AFTER_SHORT_GAP_S
            with self._shared.working() as (dispatcher, now_s):
                dispatcher.await_heartbeats(now_s + heard_s)
        # A day's finished runs may take long to read, and no task needs them.
        recalling = threading.Thread(target=self._recall_finished, name="agora-recall", daemon=True)
        recalling.start()
        recalling.join(_FINISHED_RUNS_S)
        for routine in (self._recording, self._keeping, self._learning, *self._others):
            routine.start()
        return self

    def close(self) -> None:
        """Store what is unsaved, unless the database is away. A plan that is being made is not waited for."""
        self._is_closed = True
        self._planning.close()
        self._shared.dismiss_listeners()
        for routine in (self._learning, *self._others):
            routine.stop()
        for routine in (self._recording, self._keeping):
            routine.stop(_STOP_S)
        if not (self.term.is_over or self._recorder.trying_since):
            self._recorder.flush()
            while self._keeping.run_once():
                pass

    def submit(self, submission: Submission) -> Future[bool] | None:
        """Start planning a run, unless it is known. The future is done once it has what was prepared ahead, if any."""
        with self._shared.working() as (dispatcher, now_s):
            if not dispatcher.submit(submission.key, submission.mode, now_s):
                return None
            self._unprepared.submissions[submission.key] = submission
        self._submitted.append(Submitted(submission, now_s))
        self._keeping.wake()
        return self._planning.take(submission, now_s)

    async def admit(
        self,
        attempt: Attempt,
        ask: Ask,
        states: Mapping[RunKey, Iterable[TaskState]],
        listening: Listening | None = None,
    ) -> Admission:
        """A `go` is answered once it is stored, so that whoever leads next knows of it."""
        admission, to_come = self._shared.admit(attempt, ask, states, listens=listening is not None)
        if listening and to_come:
            admission = await self._listen(attempt, to_come, listening) or admission
        if admission.decision == "go":
            try:
                await self._stored(attempt.run, _GRANT_STORED_S)
            except StorageError:
                # With no other replica nobody can have taken over, so tasks go on starting within capacity.
                if self._is_closed or self.term.is_over or not self.term.is_alone:
                    raise NotLeadingError(None, self._recorder.trying_since or time.monotonic()) from None
        return admission

    def heartbeat(self, attempt: Attempt, running_s: float, config: Mapping[str, object]) -> None:
        with self._shared.working() as (dispatcher, now_s):
            dispatcher.heartbeat(attempt, now_s, running_s, config)

    async def finish(self, attempt: Attempt, report: Report, age_s: float = 0.0) -> None:
        """Return once it is stored, or raise `StorageError`. Its capacity is free either way."""
        with self._shared.working() as (dispatcher, now_s):
            if observation := dispatcher.finish(attempt, report, now_s, age_s):
                self._recorder.observations.append(replace(observation, ended_s=max(now_s - age_s, 0.0)))
                self._awaited_logs.add(observation)
        await self._stored(attempt.run, _OUTCOME_STORED_S)
        self._learning.wake()

    async def end_run(self, key: RunKey, outcome: RunOutcome, age_s: float) -> None:
        with self._shared.working() as (dispatcher, now_s):
            dispatcher.end_run(key, outcome, now_s, age_s)
        await self._stored(key, _OUTCOME_STORED_S)

    def note_log(self, task: TaskRef, key: str, log: EventLog) -> None:
        """It may tell why a try failed, in time for its retry."""
        if log.out_of_memory:
            with self._shared.reading() as dispatcher:
                dispatcher.note_memory_failure(task, key, log.memory_failure or "heap")

    def next_run(self, dag_id: str) -> PreparedRun | None:
        """The DAG's latest run, prepared afresh. None if it has had none. Like the next two, it blocks.

        Raises `ProblemError` and `DatabaseUnavailableError`.
        """
        return self._preview(partial(next_run, dag_id, self._clock()))

    def propose_calibration(self, dag_id: str, max_cost: float | None) -> Proposal:
        return self._preview(partial(calibration_proposal, dag_id, max_cost))

    def measure(self, run: RunStatus) -> Measurement:
        return self._preview(partial(calibration_measurement, run))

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

    def backlog(self) -> LiveBacklog:
        with self._shared.reading() as dispatcher:
            return LiveBacklog(dispatcher.count_awaiting_plan(), len(self._recorder.observations))

    async def _listen(self, attempt: Attempt, to_come: Future[Admission], listening: Listening) -> Admission | None:
        departure = asyncio.create_task(listening.departure())
        try:
            either = (asyncio.wrap_future(to_come), departure)
            await asyncio.wait(either, timeout=listening.longest_s, return_when=asyncio.FIRST_COMPLETED)
        finally:
            departure.cancel()
            self._shared.stop_listening(attempt, to_come)
        return to_come.result() if to_come.done() else None

    async def _stored(self, key: RunKey, longest_s: float) -> None:
        if failure := self._recorder.failure:  # The recorder keeps trying, and nobody need wait for that.
            raise DatabaseUnavailableError(str(failure))
        stored = asyncio.wrap_future(self._recorder.stored(key))
        self._recording.wake()
        try:
            async with asyncio.timeout(longest_s):
                await stored
        except TimeoutError:
            raise DatabaseUnavailableError(f"The database has not stored a change within {longest_s:g} s.") from None

    def _restore(self, *, finished: bool) -> None:
        runs = self._store.load(finished=finished)
        with self._shared.working() as (dispatcher, now_s):
            dispatcher.restore(runs, now_s)

    def _recall_finished(self) -> None:
        try:
            self._restore(finished=True)
        except StorageError as error:
            _log.warning("The runs that had finished before this term are not listed. %s", error)

    def _tick(self) -> None:
        self._shared.tick()
        with self._shared.reading() as dispatcher:
            submissions = self._unprepared.submissions
            for key in [key for key in submissions if dispatcher.is_prepared(key) is not False]:
                del submissions[key]

    def _dags_under_way(self) -> set[str]:
        with self._shared.reading() as dispatcher:
            return {key.dag_id for key in dispatcher.runs_under_way()}

    def _keep_submission(self) -> bool:
        if self._submitted:
            self._latest.keep(*self._submitted[0])
            self._submitted.popleft()
        return bool(self._submitted)

    def _preview(self, order: Order[_Result]) -> _Result:
        """Previews take turns, so that a live run's plan waits for one at most."""
        with self._previewing:
            return self._planner.carry_out(order)
