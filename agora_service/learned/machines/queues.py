"""What a scheduler for unequal machines is shown, and what it answers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from agora_service.model import TaskRef
from agora_service.solve.kernels.tables import Floats


@dataclass(frozen=True, slots=True)
class Batch:
    """The tasks of one DAG that became ready at one moment, and need a machine."""

    refs: Sequence[TaskRef]
    duration_s: Floats
    """Predicted, by task and machine. It is above zero, and infinite where a task cannot run."""
    ready_s: float


@dataclass(frozen=True, slots=True)
class Queues:
    """Each machine runs one task at a time, in the order that they were placed on it."""

    wait_s: Floats
    """By machine, how long its running and queued tasks are predicted to take from now."""

    def finish_s(self, duration_s: Floats) -> Floats:
        """Return how long from now a task would end on each machine, given its duration on each."""
        return self.wait_s + duration_s

    def add(self, machine: int, duration_s: float) -> None:
        self.wait_s[machine] += duration_s


Placement = tuple[int, int]
"""A task's row in its batch, and a machine that it can run on."""

Place = Callable[[Batch, Queues], Iterable[Placement]]
"""Places each task of a batch once. The caller adds each placement to the queues before it asks for the next."""
