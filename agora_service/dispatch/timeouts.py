"""How late a task may start, if its run is still to end within its timeout."""

import math
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from agora_service.dispatch.prepared import PreparedRun, TaskTraits
from agora_service.model import Option, Task

_MARGIN = 1.25
_HAND_OVER_S = 30.0
"""What Airflow may take to start a task."""
_SHARE_IF_UNKNOWN = 0.05
"""A run that needs more than the rest of its timeout fails now and then by itself."""


class _Rest(NamedTuple):
    """The longest chain from a task's start to its run's end, as written."""

    needs_s: float
    is_known: bool


class Timeouts:
    def __init__(
        self, prepared: PreparedRun, tasks: Mapping[str, Task], downstream: Mapping[str, Sequence[str]]
    ) -> None:
        self._prepared, self._downstream = prepared, downstream
        self._rests: dict[str, _Rest] = {}
        for task_id in TopologicalSorter(downstream).static_order() if prepared.timeout else ():
            task = tasks[task_id]
            self._rests[task_id] = self._rest(task_id, task.option(task.current or "") or task.options[0])

    def hold_end_s(self, task_id: str) -> float:
        """When the task has to start as written."""
        if (timeout := self._prepared.timeout) is None or (rest := self._rests.get(task_id)) is None:
            return math.inf
        end_s = timeout.started_s + timeout.limit_s - rest.needs_s
        return end_s if rest.is_known else min(end_s, timeout.started_s + _SHARE_IF_UNKNOWN * timeout.limit_s)

    def has_time_for(self, task_id: str, option: Option, now_s: float) -> bool:
        """Whether the task can start now on this option. One that is no slower than its own always can."""
        if task_id not in self._rests:
            return True
        extra_s = self._rest(task_id, option).needs_s - self._rests[task_id].needs_s
        return extra_s <= 0 or now_s + extra_s <= self.hold_end_s(task_id)

    def _rest(self, task_id: str, option: Option) -> _Rest:
        traits, later = self._prepared.traits_of(task_id), [self._rests[other] for other in self._downstream[task_id]]
        top_s = max(option.duration_s, *traits.intervals.get(option.name, (0, 0)))
        own_s = (_MARGIN * top_s + _HAND_OVER_S) * self._waves(traits)
        return _Rest(
            own_s + max((rest.needs_s for rest in later), default=0.0),
            traits.is_timed and all(rest.is_known for rest in later),
        )

    def _waves(self, traits: TaskTraits) -> int:
        count = traits.map_count or 1
        return math.ceil(count / min(traits.max_active or count, self._prepared.max_active_tasks or count))
