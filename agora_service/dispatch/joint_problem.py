"""The runs that compete for the cluster, as one problem."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from agora_service.dispatch.ledger import Amounts
from agora_service.dispatch.remainder import Remainder
from agora_service.model import (
    Objective,
    Plan,
    Problem,
    ProblemError,
    Reference,
    SolverSettings,
    Task,
    TaskRef,
    WarmStart,
)

Solve = Callable[[Problem], Plan]
"""Plans a problem with the solver that it names. The baseline is asked of the one named `airflow`."""


@dataclass(frozen=True)
class Planner:
    """How to solve, and with what limits each time."""

    solve: Solve
    settings: SolverSettings

    def baseline(self, remainders: Sequence[Remainder], capacity: Amounts) -> Plan:
        dags = tuple(
            replace(remainder.dag(None), tasks=tuple(map(_as_written, remainder.tasks))) for remainder in remainders
        )
        plan = self.solve(Problem(dags, capacity, solver=replace(self.settings, name="airflow")))
        if not plan.tasks:
            raise ProblemError(plan.reason)
        return plan

    def within(
        self, remainders: Sequence[Remainder], capacity: Amounts, ends_s: Mapping[str, float], baseline: Plan
    ) -> Plan | None:
        """The plan of least total completion time and cost, if one is found in which each run ends in time."""
        typical_s = max(baseline.mean_completion_s or 0.0, 1.0)
        problem = Problem(
            tuple(its.dag(ends_s[its.id] if math.isfinite(ends_s[its.id]) else None) for its in remainders),
            capacity,
            Objective(0.5, "mean_completion", Reference(mean_completion_s=typical_s, cost=typical_s * len(remainders))),
            solver=self.settings,
            warm_start=_warm_start(remainders),
            cost_unit="seconds",
        )
        plan = self.solve(problem)
        return plan if plan.tasks else None


def ends_of(plan: Plan) -> dict[str, float]:
    ends: dict[str, float] = defaultdict(float)
    for task in plan.tasks:
        ends[task.dag] = max(ends[task.dag], task.end_s)
    return ends


def _as_written(task: Task) -> Task:
    return replace(task, options=(task.option(task.current or "") or task.options[0],))


def _warm_start(remainders: Sequence[Remainder]) -> WarmStart | None:
    steps = [
        (step, TaskRef(remainder.id, task.id))
        for remainder in remainders
        for task in remainder.tasks
        if not task.started and (step := remainder.run.step(task.id))
    ]
    return {ref: step.option for step, ref in sorted(steps, key=lambda pair: pair[0].start_s)} or None
