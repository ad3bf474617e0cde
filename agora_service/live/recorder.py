"""Stores what the leader has decided and heard. All that is waiting goes in one transaction: a group commit."""

import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection

from agora_service.dispatch import DagRun, Observation, RunKey
from agora_service.history.live_runs import LiveRunStore
from agora_service.history.outcomes import add_outcomes
from agora_service.live.leadership import NotLeadingError, Term
from agora_service.live.shared_dispatcher import SharedDispatcher
from agora_service.model.errors import StorageError

_OTHERS_AT_ONCE = 16
"""A new plan changes hundreds of runs, and a task that waits for its grant to be stored must not wait for those."""


class Recorder:
    """`commit` is for one thread. What the database does not take is kept for the next time."""

    def __init__(self, shared: SharedDispatcher, store: LiveRunStore, term: Term) -> None:
        self._shared, self._store, self._term = shared, store, term
        self._lock = threading.Lock()
        self._waiting: list[tuple[RunKey, Future[None]]] = []
        self._runs: dict[RunKey, DagRun | None] = {}
        self.observations: list[Observation] = []
        """Added to under the dispatcher's lock, so that no run is stored as having an outcome that is not."""
        self.failure: StorageError | None = None
        """Why the last commit failed."""
        self.trying_since: float | None = None

    def stored(self, key: RunKey) -> Future[None]:
        """It is done once this run, as it is now, and all observations so far are in the database."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        with self._lock:
            self._waiting.append((key, done))
        return done

    def commit(self) -> bool:
        """Return whether there may be more to store. Raises `StorageError`."""
        with self._lock:
            waiting, self._waiting = self._waiting, []
        with self._shared.reading() as dispatcher:
            changed = dispatcher.take_unsaved((key for key, _ in waiting), _OTHERS_AT_ONCE)
            observations = self.observations.copy()
        self._runs |= changed
        if not (waiting or self._runs or observations):
            return False
        try:
            self._write(observations)
        except Exception as error:
            for _, done in waiting:
                done.set_exception(error)
            if isinstance(error, NotLeadingError):
                return False
            raise
        for _, done in waiting:
            done.set_result(None)
        self._retire_forgotten()
        return len(changed) >= _OTHERS_AT_ONCE

    def flush(self) -> None:
        with suppress(StorageError):
            while self.commit():
                pass

    def _write(self, observations: list[Observation]) -> None:
        self.trying_since = self.trying_since or time.monotonic()
        try:
            self._store.save([run for run in self._runs.values() if run], partial(self._begin, observations))
        except StorageError as error:
            self.failure = error
            raise
        self.failure = self.trying_since = None
        del self.observations[: len(observations)]
        self._runs = {key: None for key, run in self._runs.items() if run is None}

    def _begin(self, observations: list[Observation], connection: Connection) -> None:
        self._term.renew(connection)
        add_outcomes(connection, observations)

    def _retire_forgotten(self) -> None:
        for key in list(self._runs):
            self._store.retire(key)
            del self._runs[key]
