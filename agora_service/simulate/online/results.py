"""What happened in a replay. All of it is simulated."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class ReplayedTask(NamedTuple):
    """Its cost is its option's, in proportion to how long it really ran."""

    id: str
    option: str
    start_s: float
    end_s: float
    cost: float


@dataclass(frozen=True, slots=True)
class ReplayedDag:
    id: str
    arrival_s: float
    end_s: float
    cost: float
    plan_wait_s: float
    """The part of its completion time before its first plan."""
    tasks: tuple[ReplayedTask, ...]
    """In start order."""

    @property
    def completion_s(self) -> float:
        return self.end_s - self.arrival_s


@dataclass(frozen=True, slots=True)
class ReplayResult:
    """With no DAGs, every total is zero."""

    dags: tuple[ReplayedDag, ...]
    """In arrival order."""
    peak_demand: Mapping[str, float]
    """The most that was held at once of each limited resource."""
    mean_delay_s: float
    """Over tasks, from being ready to starting."""
    resized_tasks: int
    """Those whose current option does not fit the cluster, so that the largest that does stood in for it."""
    infeasible: tuple[str, ...]
    """The DAGs that were left out, under any policy: they have, or wait for, a task of which no option fits."""
    warnings: tuple[str, ...]

    @property
    def cost(self) -> float:
        return math.fsum(dag.cost for dag in self.dags)

    @property
    def mean_completion_s(self) -> float:
        return math.fsum(dag.completion_s for dag in self.dags) / max(len(self.dags), 1)

    @property
    def mean_plan_wait_s(self) -> float:
        return math.fsum(dag.plan_wait_s for dag in self.dags) / max(len(self.dags), 1)

    @property
    def makespan_s(self) -> float:
        """From the first arrival to the last end."""
        return max(dag.end_s for dag in self.dags) - self.dags[0].arrival_s if self.dags else 0.0


class ReplayProgress(NamedTuple):
    """How many DAGs have arrived, and how many of those have ended or were left out."""

    now_s: float
    arrived: int
    done: int
