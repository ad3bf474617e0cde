"""Keeps the planner busy: it prepares the new runs that were not prepared ahead, and plans the live ones together."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TypeVar

from agora_service.dispatch import JointPlan, PreparedRun, RunKey
from agora_service.history.ids import is_calibration
from agora_service.history.live_runs import LiveRunStore
from agora_service.live.planner import joint_plan, prepared_run
from agora_service.live.prepared_ahead import PreparedAhead, for_another_run
from agora_service.live.process import Order, TakesOrders
from agora_service.live.shared_dispatcher import SharedDispatcher
from agora_service.live.submission import Submission, Submitted
from agora_service.model import ProblemError
from agora_service.storage.database import DatabaseUnavailableError
from agora_service.text.errors import shortened

_LOOK_UP_S = 1.0
"""A look-up that takes longer has met a database that hangs."""
_LONGEST_PLAN_DELAY_S = 5.0
"""A plan that is due waits this long for runs that are still being prepared."""
_ADOPTED_AT_ONCE = 10

_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _NewRun:
    submitted: Submitted
    was_found: Future[bool]


class PlanningLoop:
    """`work` is for one thread."""

    def __init__(
        self, shared: SharedDispatcher, planner: TakesOrders, ahead: PreparedAhead, store: LiveRunStore
    ) -> None:
        self._shared, self._planner, self._ahead, self._store = shared, planner, ahead, store
        self._finder = ThreadPoolExecutor(max_workers=1, thread_name_prefix="agora-finder")
        self._arrivals: deque[_NewRun] = deque()
        self._preparing_until = 0.0
        self._is_closed = False
        self.planned_at = -math.inf
        """The monotonic time at which the latest plan that is in force was begun."""

    def take(self, submission: Submission, submitted_s: float) -> Future[bool]:
        """The future says whether the run was prepared ahead, and so has its plan."""
        was_found = self._finder.submit(self._look_up, submission, submitted_s)
        self._arrivals.append(_NewRun(Submitted(submission, submitted_s), was_found))
        return was_found

    def work(self) -> bool:
        """Return whether there was any."""
        with self._shared.working() as (dispatcher, now_s):
            overdue_s = now_s - dispatcher.next_plan_s
        if self._arrivals and (overdue_s < _LONGEST_PLAN_DELAY_S or time.monotonic() < self._preparing_until):
            self._prepare(self._arrivals.popleft())
        elif overdue_s >= 0:
            began = time.monotonic()
            self._plan_together()
            self.planned_at = began
            # New runs get as much time as plans do, or a stream of causes could keep them waiting.
            self._preparing_until = 2 * time.monotonic() - began
        else:
            return False
        return True

    def close(self) -> None:
        self._is_closed = True
        self._finder.shutdown(wait=False, cancel_futures=True)

    def _look_up(self, submission: Submission, submitted_s: float) -> bool:
        if is_calibration(submission.run_id):
            return False
        try:
            prepared = self._ahead.find(submission, submitted_s)
        except (DatabaseUnavailableError, ProblemError):
            return False
        except Exception:
            _log.exception("What was prepared for DAG %r cannot be used.", submission.dag_id)
            return False
        if prepared is not None:
            self._set_prepared(submission.key, prepared)
        return prepared is not None

    def _prepare(self, arrival: _NewRun) -> None:
        was_found, key = arrival.was_found, arrival.submitted.submission.key
        wait([was_found], _LOOK_UP_S)
        if not was_found.cancel() and was_found.done() and was_found.result():
            return
        siblings = [each for each in self._arrivals.copy() if each.submitted.submission.dag_id == key.dag_id]
        if (prepared := self._try(partial(prepared_run, *arrival.submitted), [key])) is None:
            return
        self._set_prepared(key, prepared)
        for sibling in siblings:
            if theirs := for_another_run(prepared, arrival.submitted, sibling.submitted):
                sibling.was_found.cancel()
                self._arrivals.remove(sibling)
                self._set_prepared(sibling.submitted.submission.key, theirs)

    def _set_prepared(self, key: RunKey, prepared: PreparedRun) -> None:
        with self._shared.working() as (dispatcher, now_s):
            dispatcher.set_prepared(key, prepared, now_s)

    def _plan_together(self) -> None:
        with self._shared.working() as (dispatcher, now_s):
            snapshot = dispatcher.snapshot(now_s)
        preparations = list(map(self._store.preparation_of, snapshot.runs))
        bare = replace(snapshot, runs=[replace(run, prepared=None) for run in snapshot.runs])
        plan = (
            self._try(partial(joint_plan, bare, preparations), [run.key for run in bare.runs if run.awaits_plan]) or {}
        )
        self._adopt(plan)
        for key, part in plan.items():
            if part.failure:
                _warn_as_written(key, part.failure)

    def _adopt(self, plan: JointPlan) -> None:
        """A few runs at a time, so that no task's question waits for them all."""
        parts = iter(plan.items())
        while some := dict(islice(parts, _ADOPTED_AT_ONCE)):
            with self._shared.working() as (dispatcher, now_s):
                dispatcher.adopt(some, now_s)
            time.sleep(0.001)  # A lock is not fair to those who wait for it.

    def _try(self, order: Order[_Result], waiting: Iterable[RunKey]) -> _Result | None:
        """If it fails, the runs that are `waiting` for it go as written. The others keep the plan that they have."""
        try:
            return self._planner.carry_out(order)
        except (ProblemError, DatabaseUnavailableError) as error:
            reason = shortened(str(error))
        except Exception:
            reason = "The planner failed. The service's log has the cause."
            if not self._is_closed:
                _log.exception("The planner of live runs failed.")
        for key in () if self._is_closed else waiting:  # The next leader plans them.
            _warn_as_written(key, reason)
            with self._shared.working() as (dispatcher, now_s):
                dispatcher.do_without_plan(key, reason, now_s)
        return None


def _warn_as_written(key: RunKey, reason: str) -> None:
    _log.warning("Run %r of DAG %r runs as written. %s", key.run_id, key.dag_id, reason)
