"""Brings the stored controls to the leader's dispatcher. While they cannot be read, the last known ones hold."""

import math
import time
from collections.abc import Callable

from agora_service.dispatch.dispatcher import Oversight
from agora_service.live.controls.store import Controls, ControlStore
from agora_service.live.shared_dispatcher import SharedDispatcher

_REREAD_S = 10.0
"""For what changes with no record, such as a ban that goes with its history."""
_PLAN_AWAITED_S = 3.0


class ControlWatch:
    """`planned_at` gives the monotonic time at which the latest adopted plan was begun."""

    def __init__(
        self,
        store: ControlStore,
        shared: SharedDispatcher,
        oversight_of: Callable[[Controls], Oversight],
        planned_at: Callable[[], float],
    ) -> None:
        self._store, self._shared, self._oversight_of, self._planned_at = store, shared, oversight_of, planned_at
        self._controls: Controls | None = None
        self._read_at = self._revised_at = -math.inf
        self._applied: set[int] = set()

    def look(self) -> None:
        """For one thread. Raises `StorageError`."""
        pending = self._store.not_in_effect()
        if pending - self._applied or time.monotonic() > self._read_at + _REREAD_S:
            self._apply(self._store.read())
            self._applied, self._read_at = pending, time.monotonic()
        # A control that frees a task shows only in a new plan.
        is_planned = self._planned_at() >= self._revised_at or time.monotonic() > self._revised_at + _PLAN_AWAITED_S
        if pending and is_planned:
            self._store.mark_in_effect(pending)

    def _apply(self, controls: Controls) -> None:
        if controls == self._controls:
            return
        self._controls = controls
        with self._shared.working() as (dispatcher, _):
            dispatcher.set_oversight(self._oversight_of(controls))
            under_way = dispatcher.runs_under_way()
        for number, key in enumerate(under_way, 1):
            with self._shared.working() as (dispatcher, now_s):
                if dispatcher.apply_controls(key, now_s):
                    self._revised_at = time.monotonic()
            if number % 10 == 0:
                time.sleep(0.001)  # A lock is not fair to those who wait for it.
