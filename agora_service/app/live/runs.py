"""Live runs: plans each run that Airflow submits, in the background, and answers its tasks from the plan."""

import copy
import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from agora_service.app.submission import Submission, plan_submission
from agora_service.dispatch import Admission, Attempt, Dispatcher, Outcome, Run, RunKey, Step, steps_of
from agora_service.formats.errors import shortened
from agora_service.model import Plan, ProblemError

PlannedRun = tuple[Plan, dict[str, Step]]

_log = logging.getLogger(__name__)


def plan_run(submission: Submission, capacity: Mapping[str, float]) -> PlannedRun:
    """Return a run's plan and each task's part in it, or raise `ProblemError` with the reason that it has none."""
    problem, plan = plan_submission(submission, capacity)
    return plan, steps_of(problem, plan)


class LiveRuns:
    """The dispatcher, with a clock, a lock and a planner. No call waits for the solver."""

    def __init__(
        self,
        capacity: Mapping[str, float],
        plan: Callable[[Submission, Mapping[str, float]], PlannedRun] = plan_run,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._plan_run = plan
        self._capacity = capacity
        self._clock = clock
        self._dispatcher = Dispatcher(capacity)
        self._lock = threading.Lock()
        self._planner = ThreadPoolExecutor(max_workers=1, thread_name_prefix="agora-live")

    def submit(self, submission: Submission) -> None:
        """Start planning a run, unless it is known already."""
        managed = [task.id for task in submission.tasks if task.managed]
        with self._lock:
            is_new = self._dispatcher.submit(submission.key, submission.mode, managed, self._clock())
        if is_new:
            self._planner.submit(self._plan, submission)

    def admit(self, attempt: Attempt, *, may_wait: bool = True, ended: Iterable[str] = ()) -> Admission:
        with self._lock:
            self._dispatcher.note_ended(attempt.run, ended, self._clock())
            return self._dispatcher.admit(attempt, self._clock(), may_wait=may_wait)

    def finish(self, attempt: Attempt, outcome: Outcome) -> None:
        with self._lock:
            self._dispatcher.finish(attempt, outcome, self._clock())

    def run(self, key: RunKey) -> Run | None:
        """A snapshot of a run."""
        with self._lock:
            run = copy.copy(self._dispatcher.run(key))
            if run is not None:
                run.attempts = {task_id: copy.copy(record) for task_id, record in run.attempts.items()}
                run.ended = set(run.ended)
            return run

    def close(self) -> None:
        """Plan no more. The run that is being planned is not waited for."""
        self._planner.shutdown(wait=False, cancel_futures=True)

    def _plan(self, submission: Submission) -> None:
        try:
            plan, steps = self._plan_run(submission, self._capacity)
        except ProblemError as error:
            self._do_without_plan(submission.key, shortened(str(error)))
        except Exception:
            _log.exception("Planning run %r of DAG %r failed.", submission.run_id, submission.dag_id)
            self._do_without_plan(submission.key, "The planner failed. The service's log has the cause.")
        else:
            with self._lock:
                self._dispatcher.adopt_plan(submission.key, plan, steps, self._clock())

    def _do_without_plan(self, key: RunKey, reason: str) -> None:
        _log.warning("Run %r of DAG %r runs as written. %s", key.run_id, key.dag_id, reason)
        with self._lock:
            self._dispatcher.do_without_plan(key, reason)
