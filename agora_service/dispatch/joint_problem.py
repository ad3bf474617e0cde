"""The runs that compete for the cluster, as one problem."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from agora_service.dispatch.ledger import Amounts
from agora_service.dispatch.remainder import Remainder
from agora_service.model import (
    Dag,
    Objective,
    Plan,
    PlannedTask,
    Problem,
    ProblemError,
    Reference,
    SolverSettings,
    Task,
    TaskRef,
    WarmStart,
)
from agora_service.solve import baseline_timetable

Solve = Callable[[Problem], Plan]
"""Plans a problem with the solver that it names. The baseline is asked of the one named `airflow`."""


@dataclass(frozen=True)
class Planner:
    """How to solve, and with what limits each time."""

    solve: Solve
    settings: SolverSettings

    def baseline(self, remainders: Sequence[Remainder], capacity: Amounts) -> Plan:
        problem = _as_written(remainders, capacity)
        plan = self.solve(replace(problem, solver=replace(self.settings, name="airflow")))
        if not plan.tasks:
            raise ProblemError(plan.reason)
        return plan

    def within(
        self, remainders: Sequence[Remainder], capacity: Amounts, ends_s: Mapping[str, float], typical_s: float
    ) -> Plan | None:
        """The plan of least total completion time and cost, if one is found in which each run ends in time."""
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


def baseline_ends_s(remainders: Sequence[Remainder], capacity: Amounts) -> dict[str, float]:
    """Much quicker than a whole plan of the baseline, which is seldom needed."""
    return ends_of(baseline_timetable(_as_written(remainders, capacity)))


def ends_of(tasks: Iterable[PlannedTask]) -> dict[str, float]:
    ends: dict[str, float] = defaultdict(float)
    for task in tasks:
        ends[task.dag] = max(ends[task.dag], task.end_s)
    return ends


def _as_written(remainders: Sequence[Remainder], capacity: Amounts) -> Problem:
    def narrowed(task: Task) -> Task:
        return (
            replace(task, options=(task.option(task.current or "") or task.options[0],)) if task.options[1:] else task
        )

    return Problem(tuple(Dag(its.id, tuple(map(narrowed, its.tasks))) for its in remainders), capacity)


def _warm_start(remainders: Sequence[Remainder]) -> WarmStart | None:
    steps = [
        (step, TaskRef(remainder.id, task.id))
        for remainder in remainders
        for task in remainder.tasks
        if not task.started and (step := remainder.run.step(task.id))
    ]
    return {ref: step.option for step, ref in sorted(steps, key=lambda pair: pair[0].start_s)} or None
