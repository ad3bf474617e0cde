"""A deadline's chance, from the written problem to what the user is shown."""

from datetime import UTC, datetime, timedelta

import pytest

import agora_service
from agora_service.analysis.plan_report import PlanReport
from agora_service.model import Plan, ProblemError
from agora_service.problems.building import build_problem
from agora_service.report.plan_page import plan_body

# By the deadline of 120 s, these end with chances of over 99%, 90% and 50%.
OPTIONS = [
    {"name": "large", "duration_s": 60, "cost": 3, "low_s": 50, "high_s": 72},
    {"name": "medium", "duration_s": 100, "cost": 2, "low_s": 90, "high_s": 120},
    {"name": "small", "duration_s": 120, "cost": 1, "low_s": 100, "high_s": 150},
]


def document(dag=None, **keys):
    dag = {"id": "dag", "deadline_s": 120, "tasks": [{"id": "a", "options": OPTIONS}], **(dag or {})}
    return {"objective": {"weight": 0}, "dags": [dag], **keys}


@pytest.mark.parametrize(
    ("written", "argument", "taken"),
    [
        (document(), None, "large"),
        (document(confidence="90%"), None, "medium"),
        (document(confidence=0.9), "50 %", "small"),
        (document({"confidence": 0.9}, confidence=0.5), 0.99, "medium"),
        (document({"deadline_s": None, "schedule": "@daily", "deadline": "2m", "confidence": "90%"}), None, "medium"),
    ],
)
def test_a_dags_confidence_wins_over_the_argument_and_that_over_the_problems(written, argument, taken):
    assert agora_service.optimize(written, confidence=argument).tasks[0].option == taken


@pytest.mark.parametrize("confidence", [98, 1, "100%", 0.2, "high", True, "nan", [0.9]])
def test_what_is_no_confidence_is_refused(confidence):
    with pytest.raises(ProblemError, match=r"confidence.*from 50% to 99\.9%"):
        build_problem(document({"confidence": confidence}))


def test_the_terminal_and_a_saved_plans_page_show_the_chance():
    plan = agora_service.optimize(document(confidence=0.85))
    assert "dag 1m40s 2m00s 90%" in " ".join(str(plan).split())
    assert ">90%<" in plan_body(PlanReport(Plan.model_validate_json(plan.model_dump_json())))


def test_a_plan_from_before_chances_opens():
    stored = agora_service.optimize(document()).model_dump()
    for key in ("chance", "confidence", "buffer_s"):
        del stored["dags"][0]["runs"][0][key]
    assert Plan.model_validate(stored).chances() == {}


def test_the_frontier_leaves_out_what_is_too_risky():
    frontier = agora_service.frontier(document(confidence=0.9))
    assert [plan.tasks[0].option for plan in frontier.plans] == ["medium", "large"]


def test_an_option_that_is_too_risky_is_not_called_better():
    explanation = agora_service.explain(document(), "a")
    assert (explanation.task.runner_up.option.name, explanation.task.runner_up.verdict) == ("medium", "too_risky")
    assert "with a chance of 90%, not 98%" in " ".join(str(explanation).split())


@pytest.mark.parametrize(("later_factors", "correlation"), [((1, 1.2), 8 / 11), ((1.2, 1), 0)])
def test_correlation_and_scatter_come_from_dated_runs_even_across_midnight(later_factors, correlation):
    def task(name, minutes, factors, **keys):
        first = datetime(2026, 3, 2, 23, 30, tzinfo=UTC) + timedelta(minutes=minutes)
        size = {"instance_type": "m5.xlarge", "nodes": 4}
        runs = [size | {"runtime_s": 900 * factors[day % 2], "ended_at": first + timedelta(day)} for day in range(8)]
        return {"id": name, "profile": {"runs": runs}, **keys}

    tasks = [task("later", 60, later_factors, upstream="first"), task("first", 0, (1, 1.2))]
    (dag,) = build_problem({"dags": [{"id": "dag", "tasks": tasks}]}).dags
    assert dag.correlation == pytest.approx(correlation, abs=0.001)
    assert 0.03 < dag.tasks[0].scatter < 0.2
