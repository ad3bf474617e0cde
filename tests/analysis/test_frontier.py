import re
from dataclasses import replace
from itertools import pairwise
from threading import Event

import pytest

from agora_service.analysis import frontier as frontier_search
from agora_service.analysis.frontier import find_frontier
from agora_service.model import Budgets, Plan, SolverSettings
from agora_service.model.checker import check_plan
from agora_service.problems.building import build_problem
from agora_service.report.python import as_text
from agora_service.solve.registry import plan_problem
from tests.support.brute_force import all_outcomes, random_problem
from tests.support.problems import one_dag, option, task

COUNTED = SolverSettings(workers=1, work_limit=1.0)


def frontier_of(problem, **settings):
    return find_frontier(replace(problem, solver=COUNTED), time_limit_s=600, **settings)


def points_of(frontier):
    return [(plan.cost, frontier.time_s(plan)) for plan in frontier.plans]


def one_task(points, **fields):
    return one_dag(task("a", *(option(f"o{cost}", time_s, cost) for cost, time_s in points)), **fields)


@pytest.mark.parametrize("seed", range(30))
def test_it_is_the_whole_true_frontier_of_a_small_problem(seed):
    problem, expected = random_problem(seed, most_tasks=4), []
    for cost, time_s in sorted((round(cost, 7), round(time_s, 7)) for time_s, cost in all_outcomes(problem)):
        if not expected or time_s < expected[-1][1]:
            expected.append((cost, time_s))
    frontier = frontier_of(problem, points=50)
    assert points_of(frontier) == [pytest.approx(point, abs=1e-5) for point in expected]
    assert frontier.is_complete if expected else frontier.status == "infeasible"
    for plan in frontier.plans:
        check_plan(problem, plan)


def test_it_spreads_over_a_curve_of_which_a_weight_reaches_only_the_ends():
    frontier = frontier_of(one_task([(cost, 10_001 - cost**2) for cost in range(101)]), points=9)
    costs = [plan.cost for plan in frontier.plans]
    assert (len(costs), costs[0], costs[-1], frontier.is_complete) == (9, 0, 100, False)
    assert max(expensive - cheap for cheap, expensive in pairwise(costs)) <= 25


def test_a_step_says_what_its_extra_cost_buys():
    steps = frontier_of(one_task([(1, 100), (3, 40), (13, 30), (14, 30)])).steps
    assert [(step.extra_cost, step.gained_s, step.seconds_per_cost) for step in steps] == [(2, 60, 30), (10, 10, 1)]


def test_deadlines_and_budgets_cut_off_the_ends():
    problem = one_task([(1, 100), (2, 80), (3, 60), (4, 40)], deadline_s=90, budgets=Budgets(cost=3))
    assert points_of(frontier_of(problem)) == [(2, 80), (3, 60)]


def test_two_points_are_the_ends_though_the_weight_prefers_the_middle():
    assert points_of(frontier_of(one_task([(10, 100), (11, 11), (100, 10)]), points=2)) == [(10, 100), (100, 10)]


def test_a_free_baseline_does_not_hide_the_cost():
    assert points_of(frontier_of(one_task([(0, 100), (5, 50), (9, 45)]))) == [(0, 100), (5, 50), (9, 45)]


def test_weights_fill_the_gaps_when_no_budget_can_be_met_in_time(monkeypatch):
    def too_slow_for_budgets(problem, cancel):
        return plan_problem(problem) if problem.budgets.cost is None else Plan(status="unknown")

    monkeypatch.setattr(frontier_search, "plan_problem", too_slow_for_budgets)
    convex = [(cost, 720 / cost) for cost in range(1, 7)]
    frontier = frontier_of(one_task(convex))
    assert (points_of(frontier), frontier.is_complete) == (convex, False)


def test_no_gap_is_searched_once_it_is_cancelled():
    cancel, progress = Event(), []
    cancel.set()
    problem = one_task([(cost, 100 - cost) for cost in range(50)])
    frontier = frontier_of(problem, cancel=cancel, on_progress=progress.append)
    assert frontier.plans
    assert not frontier.is_complete
    assert len(progress) <= 3


def test_the_terminal_shows_each_plans_least_chance():
    cheap = {"name": "cheap", "duration_s": 100, "low_s": 80, "high_s": 125, "cost": 1}
    fast = {"name": "fast", "duration_s": 50, "low_s": 45, "high_s": 55, "cost": 4}
    dag = {"id": "nightly", "deadline_s": 125, "confidence": 0.8, "tasks": [{"id": "job", "options": [cheap, fast]}]}
    shown = as_text(find_frontier(build_problem({"dags": [dag]}), time_limit_s=60))
    assert re.search(r"Least chance.*1\.00 +1m40s +#+ +(89|90)%.*4\.00 +50s +#+ +>99%", shown, re.DOTALL)
