"""What there is to replay, wherever it came from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from agora_service.app.policies import NODE_VCPUS
from agora_service.model import Dag, GoalScope
from agora_service.report.clock import Clock
from agora_service.simulate.online import Noise


@dataclass(frozen=True, kw_only=True)
class Workload:
    """Its capacity and goal are those that suit its source. Flags may replace them."""

    source: str
    dags: Callable[[], Iterable[Dag]]
    """Reads them anew, in the order of their arrival."""
    job_count: int
    """At most this many."""
    capacity: Mapping[str, float]
    resources: frozenset[str]
    """Those that its tasks demand."""
    cost_unit: str
    weight: float | None
    goal_scope: GoalScope
    runtimes: Noise | None = None
    """How long tasks take, where that was measured."""
    skipped: Callable[[], Mapping[str, int]] = dict
    """Jobs by reason, once the DAGs have been read."""
    warnings: Callable[[], Iterable[str]] = tuple
    """Likewise."""
    assumptions: tuple[str, ...] = ()
    clock: Clock = field(default_factory=Clock)
    node_vcpus: float = NODE_VCPUS
    """What a node has, unless a flag says otherwise."""


def resources_of(dags: Iterable[Dag]) -> frozenset[str]:
    return frozenset(name for dag in dags for task in dag.tasks for option in task.options for name in option.demand)
