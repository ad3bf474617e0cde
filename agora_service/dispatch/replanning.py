"""When to plan again."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from agora_service.dispatch.messages import RunKey

Cause = Literal["arrival", "overrun", "failure", "skip", "absence", "surprise", "restart"]
"""A `surprise` is a task that comes at another time, in another number or at another size than was planned."""

_QUIET_S = 1.0
_LONGEST_BATCH_S = 3.0
_REST_PER_TASK_S = 0.005


@dataclass(slots=True)
class Backlog:
    """What has happened since the last plan was begun, at `planned_s`, for `planned_tasks` tasks."""

    planned_s: float = 0.0
    planned_tasks: int = 0
    first_s: float = 0.0
    last_s: float = 0.0
    causes: set[Cause] = field(default_factory=set)
    runs: set[RunKey] = field(default_factory=set)

    def add(self, key: RunKey, cause: Cause, now_s: float) -> None:
        if not self.runs:
            self.first_s = now_s
        self.last_s = now_s
        self.causes.add(cause)
        self.runs.add(key)


ReplanRule = Callable[[Backlog], float]
"""Given a backlog that is not empty, the time at which to plan. It may be infinite."""


def when_quiet(backlog: Backlog) -> float:
    """Wait briefly for more news, so that runs that arrive together are planned together. Plan a crowd less often."""
    batched_s = min(backlog.last_s + _QUIET_S, backlog.first_s + _LONGEST_BATCH_S)
    return max(batched_s, backlog.planned_s + _REST_PER_TASK_S * backlog.planned_tasks)
