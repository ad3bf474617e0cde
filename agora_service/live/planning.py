"""Keeps the planner busy: it prepares new runs, plans the live ones together, and when idle makes plans to cache."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from agora_service.dispatch import PreparedRun, RunKey
from agora_service.history.ids import is_calibration
from agora_service.live.cached_plans import CachedPlans
from agora_service.live.planner import LivePlanner, Order, joint_plan, plan_to_cache, prepared_run
from agora_service.live.shared_dispatcher import SharedDispatcher
from agora_service.live.submission import Submission
from agora_service.model import ProblemError
from agora_service.storage.database import DatabaseUnavailableError
from agora_service.text.errors import shortened

_LOOK_UP_S = 1.0
_LEARNING_S = 3.0
"""A new run waits this long for its DAG's last outcomes to be learnt, or it would repeat their trials."""
_LONGEST_PLAN_DELAY_S = 5.0
"""A plan that is due waits this long for runs that are still being prepared."""

_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _NewRun:
    submission: Submission
    submitted_s: float
    is_cached: Future[bool]
    is_learnt: threading.Event | None
    arrived: float

    @property
    def is_ready(self) -> bool:
        return _is_up_to_date(self.is_learnt) or time.monotonic() >= self.arrived + _LEARNING_S


class PlanningLoop:
    """`work` is for one thread."""

    def __init__(
        self,
        shared: SharedDispatcher,
        planner: LivePlanner,
        cached_plans: CachedPlans,
        write_behind: Callable[[Callable[[], None]], None],
    ) -> None:
        self._shared, self._planner, self._cached_plans = shared, planner, cached_plans
        self._write_behind = write_behind
        self._finders = ThreadPoolExecutor(max_workers=2, thread_name_prefix="agora-live-finder")
        self._arrivals: deque[_NewRun] = deque()
        self._to_cache: dict[str, Callable[[], None]] = {}
        self._is_closed = False

    def take(self, submission: Submission, submitted_s: float, is_learnt: threading.Event | None) -> Future[bool]:
        """The future says whether the run had a cached plan, which it has then been given."""
        is_cached = self._finders.submit(self._use_cached_plan, submission, submitted_s, is_learnt)
        self._arrivals.append(_NewRun(submission, submitted_s, is_cached, is_learnt, time.monotonic()))
        return is_cached

    def work(self) -> None:
        while self._shared.is_in_charge and not self._is_closed:
            with self._shared.working() as (dispatcher, now_s):
                overdue_s = now_s - dispatcher.next_plan_s
            if overdue_s >= (_LONGEST_PLAN_DELAY_S if self._arrivals else 0):
                self._plan_together()
                self._prepare_next()  # Or a stream of causes could keep new runs waiting.
            elif self._arrivals:
                if not self._prepare_next():
                    return
            elif self._to_cache and overdue_s < -_LONGEST_PLAN_DELAY_S:
                self._to_cache.popitem()[1]()
            else:
                return

    def close(self) -> None:
        self._is_closed = True
        self._finders.shutdown(wait=False, cancel_futures=True)

    def _use_cached_plan(self, submission: Submission, submitted_s: float, is_learnt: threading.Event | None) -> bool:
        if is_calibration(submission.run_id) or not _is_up_to_date(is_learnt):
            return False
        try:
            prepared = self._cached_plans.find(submission, submitted_s)
        except (DatabaseUnavailableError, ProblemError):
            return False
        except Exception:
            _log.exception("The cached plan of DAG %r cannot be used.", submission.dag_id)
            return False
        if prepared is not None:
            with self._shared.working() as (dispatcher, now_s):
                dispatcher.set_prepared(submission.key, prepared, now_s)
            if any(traits.search for traits in prepared.traits.values()):
                self._to_cache[submission.dag_id] = partial(self._renew, submission, submitted_s)
        return prepared is not None

    def _prepare_next(self) -> bool:
        """Whether any run was ready for it."""
        if arrival := next((each for each in self._arrivals.copy() if each.is_ready), None):
            self._arrivals.remove(arrival)
            self._prepare(arrival)
        return arrival is not None

    def _prepare(self, arrival: _NewRun) -> None:
        is_cached, key = arrival.is_cached, arrival.submission.key
        wait([is_cached], max(arrival.arrived + _LOOK_UP_S - time.monotonic(), 0))
        if not is_cached.cancel() and is_cached.done() and is_cached.result():
            return
        if prepared := self._try(partial(prepared_run, arrival.submission, arrival.submitted_s), [key]):
            with self._shared.working() as (dispatcher, now_s):
                dispatcher.set_prepared(key, prepared, now_s)
            if prepared.assumptions:
                self._to_cache[key.dag_id] = partial(self._cache, arrival.submission, arrival.submitted_s, prepared)

    def _plan_together(self) -> None:
        with self._shared.working() as (dispatcher, now_s):
            snapshot = dispatcher.snapshot(now_s)
        plan = self._try(partial(joint_plan, snapshot), [run.key for run in snapshot.runs if run.awaits_plan]) or {}
        with self._shared.working() as (dispatcher, now_s):
            dispatcher.adopt(plan, now_s)
        for key, part in plan.items():
            if part.failure:
                _warn_as_written(key, part.failure)

    def _renew(self, submission: Submission, submitted_s: float) -> None:
        """Runs that go as predicted leave a plan valid, yet in time they earn a settled search another trial."""
        if prepared := self._try(partial(prepared_run, submission, submitted_s), []):
            self._cache(submission, submitted_s, prepared)

    def _cache(self, submission: Submission, submitted_s: float, prepared: PreparedRun) -> None:
        plan = self._try(partial(plan_to_cache, prepared, submitted_s), []) if prepared.assumptions else None
        self._write_behind(partial(self._cached_plans.keep, submission, replace(prepared, cached_plan=plan)))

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
        for key in () if self._is_closed else waiting:  # After a restart they are planned.
            _warn_as_written(key, reason)
            with self._shared.working() as (dispatcher, now_s):
                dispatcher.do_without_plan(key, reason, now_s)
        return None


def _is_up_to_date(is_learnt: threading.Event | None) -> bool:
    return is_learnt is None or is_learnt.is_set()


def _warn_as_written(key: RunKey, reason: str) -> None:
    _log.warning("Run %r of DAG %r runs as written. %s", key.run_id, key.dag_id, reason)
