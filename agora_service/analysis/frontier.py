"""The undominated plans of a problem, from the cheapest to the fastest."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from threading import Event

from pydantic import computed_field

from agora_service.model import Objective, Plan, Problem, Reference, Status
from agora_service.model.plan import Result
from agora_service.model.problem import TimeMeasure
from agora_service.model.quantities import TOLERANCE
from agora_service.solve.pricing import objective_of
from agora_service.solve.registry import plan_problem, ready_solver

POINTS = 12

_MOST_SOLVES_PER_POINT = 4
_SHORTEST_SOLVE_S = 0.25
_HALVED_UNTIL_SHARE = 0.3
_LEAST_COST_STEP = 10 * TOLERANCE
_TIME_LIMITS_BY_DEFAULT = 4


@dataclass(frozen=True, slots=True)
class FrontierStep:
    """From one plan to the next more expensive one."""

    extra_cost: float
    gained_s: float
    seconds_per_cost: float


class Frontier(Result):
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
    def best(self) -> Plan:
        """At the problem's own weight."""
        return min(self.plans, key=lambda plan: plan.objective or 0.0)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def steps(self) -> tuple[FrontierStep, ...]:
        changes = (
            ((expensive.cost or 0.0) - (cheap.cost or 0.0), self.time_s(cheap) - self.time_s(expensive))
            for cheap, expensive in pairwise(self.plans)
        )
        return tuple(FrontierStep(round(cost, 9), round(gained_s, 9), gained_s / cost) for cost, gained_s in changes)


def find_frontier(
    problem: Problem,
    *,
    points: int = POINTS,
    time_limit_s: float | None = None,
    known: Plan | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
    cancel: Event | None = None,
) -> Frontier:
    """Return at most `points` plans that meet every limit. Each one's objective is at the problem's own weight.

    `time_limit_s` is for them all; by default it is four times the problem's. `known` is the problem's own plan.
    """
    ready_solver(problem.solver.name)
    time_limit_s = time_limit_s or _TIME_LIMITS_BY_DEFAULT * problem.solver.time_limit_s
    search = FrontierSearch(replace(problem, warm_start=None), points, time_limit_s, on_progress, cancel or Event())
    own = known or search.own_plan()
    measure = problem.objective.time
    if not own.tasks:
        return Frontier(plans=(), time_measure=measure, status=own.status, reason=own.reason, warnings=own.warnings)
    is_complete = search.explore(own)
    plans = _thinned(search.undominated, points, search.width)
    is_complete &= len(plans) == len(search.undominated)
    restated = tuple(_restated(problem, plan, own) for plan in plans)
    return Frontier(plans=restated, time_measure=measure, is_complete=is_complete, warnings=own.warnings)


@dataclass(frozen=True, slots=True)
class _Gap:
    """Between two neighbours. No plan faster than `cheap` was found up to the cost `searched`."""

    cheap: Plan
    expensive: Plan
    searched: float

    @property
    def top(self) -> float:
        return _cost(self.expensive) - max(_LEAST_COST_STEP, 1e-10 * _cost(self.expensive))

    @property
    def next_budget(self) -> float:
        """Halving finds well-spread plans. Once that has failed twice, the top settles whether there are any."""
        left = self.top - self.searched
        is_wide = left > _HALVED_UNTIL_SHARE * (self.top - _cost(self.cheap))
        return self.searched + left / 2 if is_wide and left > _LEAST_COST_STEP else self.top


class FrontierSearch:
    def __init__(
        self, problem: Problem, points: int, time_limit_s: float, on_progress: Callable[[float], None], cancel: Event
    ) -> None:
        self._problem, self._points, self._on_progress, self._cancel = problem, points, on_progress, cancel
        self._time_limit_s, self._stop_at = time_limit_s, time.monotonic() + time_limit_s
        self._budgets: list[float] = []
        self._budgets_are_hard = False
        self._weighed: set[tuple[float, float]] = set()
        self._overrun_s = 0.0
        self._is_proved = True
        self._own_chances: dict[str, float] = {}
        self.undominated: list[Plan] = []

    def own_plan(self) -> Plan:
        plan = self._solve(self._problem)
        # Tight deadlines may take more than a share of the time, and without one plan there is no frontier at all.
        return self._solve(self._problem, share=0.5) if plan.status == "unknown" and self._has_time() else plan

    def explore(self, own: Plan) -> bool:
        """Return whether the frontier is proved to be whole."""
        self._add(own)
        self._own_chances = own.chances()
        # Any positive reference ranks plans alike at these weights, while the baseline's may be zero.
        time_s = max(self._time_s(own), 1.0)
        reference = Reference(time_s, time_s, _cost(own) or 1.0)
        cheapest, fastest = (Objective(weight, self._problem.objective.time, reference) for weight in (0.0, 1.0))
        for objective in (cheapest, fastest):
            self._try(replace(self._problem, objective=objective))
        for _ in range(_MOST_SOLVES_PER_POINT * self._points):
            if not ((gap := self._widest_gap()) and len(self.undominated) < self._points and self._has_time()):
                break
            self._fill(gap, fastest)
        return self._is_proved and self._widest_gap() is None

    def width(self, cheap: Plan, expensive: Plan, from_cost: float | None = None) -> float:
        """The distance between two plans, with the whole frontier one unit long and one high."""
        first, last = self.undominated[0], self.undominated[-1]
        cost = (_cost(expensive) - (from_cost or _cost(cheap))) / (_cost(last) - _cost(first))
        time_s = (self._time_s(cheap) - self._time_s(expensive)) / (self._time_s(first) - self._time_s(last))
        return math.hypot(cost, time_s)

    def _fill(self, gap: _Gap, fastest: Objective) -> None:
        ends = _cost(gap.cheap), _cost(gap.expensive)
        if self._budgets_are_hard and ends not in self._weighed:
            self._weighed.add(ends)
            self._try(replace(self._problem, objective=self._tying(gap)))
            return
        budgets = replace(self._problem.budgets, cost=gap.next_budget)
        if self._try(replace(self._problem, objective=fastest, budgets=budgets)) or self._budgets_are_hard:
            self._budgets.append(gap.next_budget)
        else:
            self._budgets_are_hard = True

    def _tying(self, gap: _Gap) -> Objective:
        time_s, cost = self._time_s(gap.cheap), _cost(gap.expensive)
        gain, price = 1 - self._time_s(gap.expensive) / time_s, 1 - _cost(gap.cheap) / cost
        return Objective(price / (price + gain), self._problem.objective.time, Reference(time_s, time_s, cost))

    def _widest_gap(self) -> _Gap | None:
        gaps = (
            _Gap(
                cheap,
                expensive,
                max([_cost(cheap), *(budget for budget in self._budgets if budget < _cost(expensive))]),
            )
            for cheap, expensive in pairwise(self.undominated)
        )
        unsettled = [gap for gap in gaps if gap.searched < gap.top]
        return max(unsettled, key=lambda gap: self.width(gap.cheap, gap.expensive, gap.searched), default=None)

    def _try(self, problem: Problem) -> bool:
        # The frontier runs through all weights, so no DAG keeps its own.
        plan = self._solve(replace(problem, dags=tuple(replace(dag, weight=None) for dag in problem.dags)))
        self._is_proved &= plan.status == "optimal"
        if plan.tasks and self._is_safe(plan):
            self._add(plan)
        return bool(plan.tasks)

    def _is_safe(self, plan: Plan) -> bool:
        """A cost budget is hard, so a plan may keep to it by giving up the chance of a deadline."""
        runs = (run for dag in plan.dags for run in dag.runs if run.deadline_s is not None and run.confidence)
        return all((run.chance or 0) >= min(run.confidence or 0, self._own_chances.get(run.id, 1)) for run in runs)

    def _solve(self, problem: Problem, share: float | None = None) -> Plan:
        started = time.monotonic()
        left_s = self._stop_at - started
        share = share or 1 / max(self._points - len(self.undominated), 2)
        limit_s = max(left_s * share, min(_SHORTEST_SOLVE_S, left_s / 2), TOLERANCE)
        plan = plan_problem(replace(problem, solver=replace(problem.solver, time_limit_s=limit_s)), cancel=self._cancel)
        self._overrun_s = max(time.monotonic() - started - limit_s, 0.0)
        self._on_progress(min(1 - (self._stop_at - time.monotonic()) / self._time_limit_s, 1.0))
        return plan

    def _has_time(self) -> bool:
        return time.monotonic() + self._overrun_s < self._stop_at and not self._cancel.is_set()

    def _add(self, found: Plan) -> None:
        kept: list[Plan] = []
        for plan in sorted([*self.undominated, found], key=_cost):
            if kept and self._time_s(plan) >= self._time_s(kept[-1]) - TOLERANCE:
                continue
            if kept and _cost(plan) <= _cost(kept[-1]) + TOLERANCE:
                kept.pop()
            kept.append(plan)
        self.undominated = kept

    def _time_s(self, plan: Plan) -> float:
        return plan.time_s(self._problem.objective.time)


def _thinned(plans: Iterable[Plan], points: int, width: Callable[[Plan, Plan], float]) -> list[Plan]:
    kept = list(plans)
    while len(kept) > max(points, 2):
        del kept[min(range(1, len(kept) - 1), key=lambda middle: width(kept[middle - 1], kept[middle + 1]))]
    return kept


def _restated(problem: Problem, plan: Plan, own: Plan) -> Plan:
    """Make it an answer to the problem as written, for which the bound of that problem's own plan holds."""
    costs = ((task.dag, task.cost) for task in plan.tasks)
    objective = objective_of(problem, plan.totals, plan.baseline or plan.totals, costs)
    is_optimal = own.status == "optimal" and objective <= (own.objective or 0.0)
    bound = None if own.lower_bound is None else min(own.lower_bound, objective)
    status = "optimal" if is_optimal else "feasible"
    measures = {"weight": problem.weight, "objective": objective, "lower_bound": bound}
    return plan.model_copy(update={"status": status, "warnings": own.warnings, **measures})


def _cost(plan: Plan) -> float:
    return plan.cost or 0.0
