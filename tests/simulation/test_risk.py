"""With a median of 100 s and a 90th percentile of 120 s, the odds of ending by t are 9 ** log(t / 100, 1.2)."""

import math
from dataclasses import replace

import pytest

from agora_service.model import Budgets, Dag, Option, Problem, SolverSettings, Started
from agora_service.problems.building import build_problem
from agora_service.simulation.risk import assess_risk
from tests.support.brute_force import random_problem
from tests.support.problems import fixed, one_dag, option, plan_for, task

UNSURE = Option("only", 100, low_s=90, high_s=120)


def risk_of(problem, **settings):
    return assess_risk(problem, plan_for(problem, work_limit=0.1), **{"replays": 20_000} | settings)


def near(chance):
    return pytest.approx(chance, abs=0.012)


@pytest.mark.parametrize(("deadline_s", "chance"), [(100, 0.5), (120, 0.9), (144, 81 / 82)])
def test_one_task_meets_a_deadline_as_often_as_its_interval_says(deadline_s, chance):
    (dag,) = risk_of(one_dag(task("a", UNSURE), release_s=50, deadline_s=50 + deadline_s)).dags
    assert dag.plan.chance == near(chance)
    assert (dag.plan.median_end_s, dag.plan.late_end_s) == pytest.approx((150, 170), abs=1)
    assert (dag.baseline, dag.assumed_tasks) == (dag.plan, 0)


def test_a_dag_must_be_lucky_in_each_parallel_task_and_a_plan_in_each_dag():
    pair = tuple(task(name, UNSURE) for name in "ab")
    risk = risk_of(Problem((Dag("x", pair, deadline_s=120), Dag("y", pair[:1], deadline_s=100), Dag("z", pair))))
    assert [dag.plan.chance for dag in risk.dags] == [near(0.81), near(0.5), None]
    assert risk.all_deadlines == near(0.405)


def both_below_their_medians(correlation):
    return near(1 / 4 + math.asin(correlation) / 2 / math.pi)


@pytest.mark.parametrize("link", ["history_id", "option_group"])
@pytest.mark.parametrize(("share", "correlation"), [(0, 1), (0.5, 0.75), (2, 0)])
def test_the_runs_of_one_task_share_the_doubt_that_is_not_scatter(link, share, correlation):
    fields = {link: "same", "scatter": share * math.log(120 / 90) / (2 * 1.2816)}
    problem = one_dag(*(task(name, UNSURE, **fields) for name in "ab"), deadline_s=100)
    assert risk_of(problem).all_deadlines == both_below_their_medians(correlation)


def test_the_tasks_of_a_run_share_its_night():
    dag = Dag("dag", tuple(task(name, UNSURE) for name in "ab"), deadline_s=100, correlation=0.6)
    assert risk_of(Problem((dag,))).all_deadlines == both_below_their_medians(0.6)


def test_a_chance_that_the_plan_states_is_the_same_here_unless_a_spread_is_given():
    mixed = Dag("dag", (task("a", UNSURE), fixed("b", 100, "a")), deadline_s=250)
    problem = Problem((mixed, Dag("written", (fixed("a", 100),), deadline_s=125)))
    plan = plan_for(problem, work_limit=0.1)
    stated, assumed = assess_risk(problem, plan).dags
    assert (plan.chances(), stated.assumed_tasks) == ({"dag": stated.plan.chance}, 0)
    assert (assumed.plan.chance, assumed.assumed_tasks) == (0.9, 1)
    assert assess_risk(problem, plan, assumed_spread=0.25).dags[0].plan.chance < 0.98 < stated.plan.chance


def test_a_task_without_an_interval_is_not_certain_and_is_counted():
    problem = one_dag(fixed("a", 100), fixed("marker", 0, "a"), deadline_s=125)
    risk = risk_of(problem)
    assert (risk.all_deadlines, risk.assumed_tasks, risk.dags[0].assumed_tasks) == (near(0.9), 1, 1)
    assert risk_of(problem, assumed_spread=0).all_deadlines == 1


def test_a_late_task_delays_one_that_waits_for_its_capacity():
    first = Dag("first", (task("a", replace(UNSURE, demand={"vcpus": 1})),), deadline_s=100)
    second = Dag("second", (task("b", Option("only", 10, None, {"vcpus": 1}, low_s=10, high_s=10)),), 1, 130)
    dag = risk_of(Problem((first, second), {"vcpus": 1})).dags[1]
    assert (dag.plan.chance, dag.baseline.chance) == (near(0.9), near(0.9))


def test_the_baseline_starts_whatever_is_ready_and_the_plan_keeps_its_order():
    # `b` is planned before `c`. Once `a` is late, Airflow lets `c` go first, and the plan makes it wait.
    def sure(name, duration_s, **fields):
        return task(name, Option("only", duration_s, None, {"vcpus": 1}, low_s=duration_s, high_s=duration_s), **fields)

    first = Dag("dag", (task("a", UNSURE), sure("b", 50, upstream="a")), deadline_s=150)
    problem = Problem((first, Dag("other", (sure("c", 10),), 100, 160)), {"vcpus": 1})
    other = risk_of(problem).dags[1]
    assert (other.plan.chance, other.baseline.chance) == (near(0.5), 1)


def test_the_baseline_is_on_todays_option():
    options = replace(UNSURE, cost=5), Option("cheap", 120, 1, low_s=100, high_s=150)
    (dag,) = risk_of(one_dag(task("a", *options), budgets=Budgets(makespan_s=120))).dags
    assert (dag.deadline_s, dag.plan.chance, dag.baseline.chance) == (120, near(0.5), near(0.9))


def test_planning_at_a_confidence_gives_that_chance():
    profile = {"runs": [{"instance_type": "m5.xlarge", "nodes": 4, "runtime_s": 900}]}
    document = {"sizing": {"confidence": 0.8}, "dags": [{"id": "dag", "tasks": [{"id": "a", "profile": profile}]}]}
    problem = build_problem(document)
    plan = plan_for(problem, work_limit=0.1)
    risk = assess_risk(replace(problem, budgets=Budgets(makespan_s=plan.makespan_s)), plan, replays=20_000)
    assert (risk.all_deadlines, risk.assumed_tasks) == (near(0.8), 0)


def test_a_task_that_has_ended_is_certain():
    problem = one_dag(task("a", option("only", 100), started=Started("only", 0)), deadline_s=100, now_s=100)
    risk = risk_of(problem)
    assert (risk.all_deadlines, risk.assumed_tasks, risk.dags[0].plan.median_end_s) == (1, 0, 100)


def test_a_seed_repeats():
    problem = one_dag(task("a", UNSURE), task("b", UNSURE), deadline_s=110)
    seeded = (replace(problem, solver=SolverSettings(seed=seed)) for seed in (1, 1, 2))
    once, again, other = (risk_of(each, replays=500).dags for each in seeded)
    assert once == again != other


@pytest.mark.parametrize("seed", range(60))
def test_without_noise_both_sides_end_as_the_solver_says(seed):
    problem = random_problem(seed, most_tasks=10)
    problem = replace(problem, budgets=Budgets(), dags=tuple(replace(dag, deadline_s=None) for dag in problem.dags))
    plan = plan_for(problem, "critical-path")
    if plan.tasks:
        risk = assess_risk(problem, plan, replays=1, assumed_spread=0)
        for dag, planned in zip(risk.dags, plan.dags, strict=True):
            assert dag.baseline.median_end_s == pytest.approx(planned.runs[0].baseline_end_s, abs=0.001)
            assert dag.plan.median_end_s <= dag.planned_end_s + 0.001
