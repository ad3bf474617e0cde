"""Keeps the learner busy: with the outcomes that wait, then the next runs of their DAGs, and then what pages show."""

import logging
import os
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from agora_service.advising.stored import refresh_advice
from agora_service.analysis.savings.ledgers import refresh
from agora_service.dispatch import plan_alone
from agora_service.history.outcomes import WaitingOutcomes
from agora_service.history.store import StoredHistory
from agora_service.live.learning import learn_waiting
from agora_service.live.planner import PLANNER
from agora_service.live.prepare import prepare_from_history
from agora_service.live.prepared_ahead import PreparedAhead
from agora_service.live.process import LiveProcess, TakesOrders
from agora_service.live.submission import LatestSubmissions
from agora_service.model import ProblemError
from agora_service.settings import Settings
from agora_service.storage.database import Database

_NICENESS = 10
_PATIENCE_S = 120
_REFRESH_S = 60
_SLICE_S = 1

_log = logging.getLogger(__name__)


class LearningLoop:
    """All that is left to do is in the database, so it goes on after any crash. `work` is for one thread."""

    def __init__(
        self,
        learner: TakesOrders,
        database: Database,
        dags_under_way: Callable[[], Collection[str]],
        clock: Callable[[], float],
    ) -> None:
        self._learner, self._dags_under_way, self._clock = learner, dags_under_way, clock
        self._outcomes, self._submissions = WaitingOutcomes(database), LatestSubmissions(database)
        self._next_refresh = 0.0

    def work(self) -> bool:
        """Return whether there was any."""
        if self._outcomes.any():
            self._learner.carry_out(learn_waiting)
        elif dag_key := self._submissions.next_to_check(self._dags_under_way()):
            self._learner.carry_out(partial(prepare_ahead, dag_key, self._clock()))
        elif time.monotonic() >= self._next_refresh:
            self._next_refresh = time.monotonic() + _REFRESH_S
            if self._learner.carry_out(refresh_summaries):
                self._next_refresh = 0.0
        else:
            return False
        return True


def unhurried_process(name: str, settings: Settings) -> LiveProcess:
    """On a busy machine it gets little time, so it may be silent for long without having hung."""
    return LiveProcess(name, settings, _give_way, _PATIENCE_S)


def _give_way(settings: Settings, database: Database) -> None:
    """Nobody waits for this process, while tasks wait for the web process and the planner."""
    os.nice(_NICENESS)


def refresh_summaries(settings: Settings, database: Database) -> bool:
    """Return whether there is more of it. Histories from before an upgrade are given their lessons first."""
    history, deadline = StoredHistory(database, settings.sizing, settings.prices), time.monotonic() + _SLICE_S
    if any(time.monotonic() > deadline for _ in history.lessons.catch_up()):
        return True
    return refresh(database) or refresh_advice(database, settings)


def prepare_ahead(dag_key: str, now_s: float, settings: Settings, database: Database) -> None:
    """Size and plan a DAG's next run, unless what is kept for it still holds."""
    if (latest := LatestSubmissions(database).take_for_check(dag_key)) is None:
        return
    ahead, (submission, due_s) = PreparedAhead(database, settings), latest.next_after(now_s)
    try:
        if ahead.find(submission, due_s):
            return
        # Taken first, so that whatever is learnt meanwhile makes it stale.
        assumptions = ahead.assumptions_of(submission)
        prepared = prepare_from_history(submission, due_s, settings, database)
        plan = plan_alone(prepared, settings.capacity, due_s, PLANNER)
    except ProblemError as error:
        _log.info("The next run of DAG %r cannot be prepared ahead. %s", submission.dag_id, error)
    else:
        ahead.keep(submission, due_s, replace(prepared, cached_plan=plan), assumptions)
