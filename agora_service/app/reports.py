"""Works out everything that a report shows about a plan."""

from collections.abc import Callable
from dataclasses import replace
from threading import Event

from agora_service.app.frontier import find_frontier
from agora_service.model import Plan, Problem
from agora_service.report.bottlenecks import find_bottlenecks
from agora_service.report.plan_report import PlanReport
from agora_service.report.summary import has_costs
from agora_service.simulate import assess_risk

_FRONTIER_POINTS = 7


def examine(problem: Problem, plan: Plan) -> PlanReport:
    """All but the frontier, which takes further solving."""
    report = PlanReport(plan, problem)
    if not plan.tasks:
        return report
    risk = assess_risk(problem, plan) if report.deadlines_s else None
    return replace(report, bottlenecks=find_bottlenecks(problem, plan), risk=risk)


def examine_with_frontier(
    problem: Problem, plan: Plan, on_progress: Callable[[float], None] = lambda _: None, cancel: Event | None = None
) -> PlanReport:
    """The frontier takes the problem's time limit once more. It is left out if `cancel` is already set."""
    report = examine(problem, plan)
    if not plan.tasks or not has_costs(plan) or (cancel and cancel.is_set()):
        return report
    limit_s = problem.solver.time_limit_s
    frontier = find_frontier(
        problem, points=_FRONTIER_POINTS, time_limit_s=limit_s, known=plan, on_progress=on_progress, cancel=cancel
    )
    return replace(report, frontier=frontier)
