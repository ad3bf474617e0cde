"""The trade-off between cost and time, and what each step along it buys."""

from dataclasses import dataclass
from itertools import pairwise

from agora_service.model import Plan, Status
from agora_service.model.problem import TimeMeasure


@dataclass(frozen=True, slots=True)
class Step:
    """From one plan to the next dearer one."""

    extra_cost: float
    gained_s: float
    seconds_per_cost: float


@dataclass(frozen=True, slots=True)
class Frontier:
    """Undominated plans, cheapest first. Without any, `status` and `reason` say why, as a plan's would."""

    plans: tuple[Plan, ...]
    time_measure: TimeMeasure
    is_complete: bool = False
    """Whether it is proved that there are no others."""
    status: Status = "feasible"
    reason: str | None = None
    warnings: tuple[str, ...] = ()

    def time_s(self, plan: Plan) -> float:
        return plan.time_s(self.time_measure)

    @property
    def steps(self) -> tuple[Step, ...]:
        changes = (
            ((dear.cost or 0.0) - (cheap.cost or 0.0), self.time_s(cheap) - self.time_s(dear))
            for cheap, dear in pairwise(self.plans)
        )
        return tuple(Step(round(cost, 9), round(gained_s, 9), gained_s / cost) for cost, gained_s in changes)
