"""What people have decided about a task or a run, as dispatch needs to know it."""

from dataclasses import dataclass
from typing import Literal

from agora_service.model.goals import Goal

ControlMode = Literal["auto", "approve", "pin", "observe", "off"]


@dataclass(frozen=True, slots=True)
class TaskControl:
    """Sizes go by their options' names."""

    mode: ControlMode = "auto"
    reason: str = ""
    """Who decided what, as a clause for the task's log."""
    size: str | None = None
    """The one that is pinned or approved. None is as written."""
    banned: frozenset[str] = frozenset()
    is_own: bool = False
    """Whether its owner wrote it in the task's params, which no operator overrules."""

    @property
    def fixes_size(self) -> bool:
        return self.mode != "auto"

    @property
    def leaves_alone(self) -> bool:
        """Whether it starts at once and as written, even after running out of memory."""
        return self.mode in ("observe", "off")

    @property
    def wants_advice(self) -> bool:
        return self.mode in ("observe", "approve")


AUTO = TaskControl()


@dataclass(frozen=True, slots=True)
class Aim:
    """A goal and a deadline, as people write them."""

    goal: Goal | None = None
    deadline: str | None = None


NO_AIM = Aim()
