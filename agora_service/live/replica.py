"""One `agora serve` among any number: it has the live runs while it leads, and otherwise knows who does."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from agora_predictor import EventLog
from agora_service.history.outcomes import OutcomeBacklog, outcome_backlog
from agora_service.jobs.routine import Routine
from agora_service.live.leadership import LEASE_S, Leadership, NotLeadingError, Term
from agora_service.live.runs import LiveRuns
from agora_service.model import TaskRef
from agora_service.model.errors import StorageError
from agora_service.storage.database import Database

_ROUND_S = 0.5
_STOP_S = 2.0

_log = logging.getLogger(__name__)


class Replica:
    """`lead` makes the live runs of a term, as they were last stored."""

    def __init__(self, database: Database, url: str, lead: Callable[[Term], LiveRuns]) -> None:
        self._database, self._leadership, self._lead = database, Leadership(database, url), lead
        self.outcome_backlog = OutcomeBacklog(0, 0.0)
        """As it was when the database last answered."""
        self._live: LiveRuns | None = None
        self._wrote_at: float | None = None
        # Apart, so that the lease is renewed while a day's runs are read.
        self._election = Routine("election", self._contest, _ROUND_S)
        self._succession = Routine("succession", self._follow_term, _ROUND_S)

    @property
    def live(self) -> LiveRuns:
        """Raises `NotLeadingError`."""
        if live := self.leading:
            return live
        if (term := self._leadership.term) and not term.is_over:  # It has yet to read the runs, and may never.
            raise NotLeadingError(None, term.began_at)
        raise NotLeadingError(self._leadership.leader_url, self._leadership.led_at)

    @property
    def leading(self) -> LiveRuns | None:
        return live if (live := self._live) and not live.term.is_over else None

    @property
    def leader_url(self) -> str | None:
        """Another replica's, while that leads."""
        return self._leadership.leader_url

    @property
    def can_write(self) -> bool:
        """A database that hangs raises nothing, so the answer also goes stale."""
        is_recent = self._wrote_at is not None and time.monotonic() - self._wrote_at < LEASE_S
        return is_recent and not ((live := self.leading) and live.is_failing)

    def start(self) -> None:
        """If it can lead at once, it does so when this returns."""
        for routine in (self._election, self._succession):
            routine.run_once()
            routine.start()

    def note_log(self, task: TaskRef, key: str, log: EventLog) -> None:
        """A leader that is not told finds it in the database, a moment later."""
        if live := self.leading:
            live.note_log(task, key, log)

    def close(self) -> None:
        """Store what is unsaved, and hand over. Calling it again does nothing."""
        for routine in (self._election, self._succession):
            routine.stop(_STOP_S)
        self._step_down()
        with suppress(StorageError):
            self._leadership.resign()

    def _contest(self) -> None:
        before = self._leadership.term
        try:
            self._leadership.contest()
        except StorageError:
            self._wrote_at = None
            raise
        self._wrote_at = time.monotonic()
        if self._leadership.term is not before:
            self._succession.wake()
        self.outcome_backlog = outcome_backlog(self._database)

    def _follow_term(self) -> None:
        term = self._leadership.term
        if self._live and self._live.term is not term:
            _log.warning("Another replica has taken the lead.")
            self._step_down()
        if term and not self._live:
            self._live = self._lead(term)
            _log.info("This replica leads, in term %d.", term.number)

    def _step_down(self) -> None:
        live, self._live = self._live, None
        if live:
            live.close()
