"""What a policy is told, and what it answers. It never hears of a real duration, or of a DAG, ahead of time."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

from agora_service.dispatch.ledger import Amounts
from agora_service.model import Dag, TaskRef


class Start(NamedTuple):
    """A ready task starts now, on the option of this name."""

    task: TaskRef
    option: str
    plan_wait_s: float = 0.0
    """How long its DAG waited for its first plan, under a policy that gathers arrivals."""


class Policy(Protocol):
    """It hears of all that happens at one moment, and is then asked what starts."""

    def arrive(self, dag: Dag, now_s: float) -> None:
        """Every option of the DAG fits the cluster, and every task has a `current` one. Durations are predictions."""

    def ready(self, task: TaskRef, now_s: float) -> None:
        """The task's upstreams have ended."""

    def end(self, task: TaskRef, now_s: float) -> None:
        """The task has ended, and given back what it held."""

    def starts(self, free: Mapping[str, float], now_s: float) -> Iterable[Start]:
        """Each start must fit. It is taken out of `free` before the next is asked for."""

    @property
    def wake_s(self) -> float:
        """When to be asked again even if nothing happens. It is infinite, or later than the last question."""


PolicyMaker = Callable[[Amounts], Policy]
"""Makes a fresh policy for a cluster of this capacity."""
