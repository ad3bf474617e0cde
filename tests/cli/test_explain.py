import json
import re

import pytest
from typer.testing import CliRunner

from agora_service.cli import app
from tests.report.samples import crowded_hour_document
from tests.support.problems import PIPELINE_YAML

PROFILED = """\
sizing: {predictor: linear, platform: emr}
dags:
  - id: etl
    tasks:
      - id: load
        profile: {runs: [{instance_type: m5.xlarge, nodes: 4, runtime_s: 900, input_gb: 10}]}
        sizing: {pinned: [nodes, instance_type]}
      - {id: unsized, profile: {runs: [{instance_type: m5.xlarge, nodes: 4, runtime_s: 60}]}}
      - {id: curve, profile: {usl: {one_node_s: 60}, instance_type: m5.xlarge}}
      - {id: notify, duration_s: 5}
"""
HOURLY = """\
window: {start: "2026-03-29 00:00", end: "2026-03-29 05:00", timezone: Europe/Berlin}
dags:
  - id: hourly
    schedule: "@hourly"
    deadline: 30m
    tasks: [{id: load, profile: {runs: [{instance_type: m5.xlarge, nodes: 4, runtime_s: 900, input_gb: 10}]}}]
"""


def agora(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def words(*arguments):
    result = agora(*arguments)
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split())


def document(*arguments):
    return json.loads(words(*arguments, "--json"))


@pytest.fixture
def problem(tmp_path):
    (tmp_path / "problem.yaml").write_text(PIPELINE_YAML)
    return tmp_path / "problem.yaml"


def saved(problem, *flags):
    problem.with_name("plan.json").write_text(agora("optimize", problem, "--json", *flags).stdout)
    return problem.with_name("plan.json")


def test_the_frontier_runs_from_cheapest_to_fastest(problem):
    found = document("frontier", problem)
    assert [(plan["cost"], plan["makespan_s"]) for plan in found["plans"]] == [(2, 300), (5, 250), (8, 200)]
    assert found["steps"][0] == {"extra_cost": 3, "gained_s": 50, "seconds_per_cost": pytest.approx(50 / 3)}
    assert "2 5.00 4m10s ########## +3.00 50s 17s" in words("frontier", problem)


@pytest.mark.parametrize("command", ["frontier", "explain"])
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_no_plan_is_exit_code_3_with_the_reason(problem, command, flags):
    result = agora(command, problem, "--capacity", "vcpus=1", *flags)
    assert (result.exit_code, "fits the capacity" in result.stdout) == (3, True)


def test_a_plan_has_its_chain_its_resource_and_simulated_risk(problem):
    problem.write_text(PIPELINE_YAML.replace("    tasks:", "    deadline_s: 330\n    tasks:"))
    shown = words("explain", problem)
    assert "why nightly ends at 5m00s, 30s before its deadline" in shown
    assert "b small after its upstream 2m30s 2m30s" in shown
    assert "Risk, simulated in 10,000 replays" in shown
    assert "No interval is known for 3 of 3 tasks" in shown
    risk = document("explain", problem)["risk"]
    assert risk["simulated"]
    assert 0.5 < risk["all_deadlines"] < 0.9 < risk["baseline_all_deadlines"]


@pytest.mark.parametrize("name", ["a", "nightly.a", "nightly/a"])
def test_a_task_has_its_settings_and_runner_up(problem, name):
    shown = words("explain", problem, name)
    assert "spark.executor.instances 4 1" in shown
    assert "Runner-up: large Tried in the plan, it costs 3.00 USD more and makes the makespan 50s shorter." in shown


def test_a_profiled_task_has_a_bill_that_adds_up_and_its_evidence(problem):
    problem.write_text(PROFILED)
    task = document("explain", problem, "unsized")["task"]
    for side in (task["before"], task["after"]):
        assert sum(side["bill"].values()) == pytest.approx(side["option"]["cost"])
        assert side["option"]["low_s"] <= side["option"]["duration_s"] <= side["option"]["high_s"]
    shown = words("explain", problem, "unsized")
    assert all(part in shown for part in ("platform fee", "1 run on 16 cores, 0 with an event log", "typical job"))


def test_a_saved_plan_is_explained_at_its_own_weight(problem):
    plan = saved(problem, "--weight", 0.9)
    assert document("explain", problem, "--plan", plan)["plan"] == json.loads(plan.read_text())
    shown = words("explain", problem, "a", "--plan", plan)
    assert "a: stays on large" in shown
    assert "At weight 0.9, that is not worth it." in shown


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_plan_saved_on_windows_is_read(problem, encoding, newline):
    plan = saved(problem)
    clean = words("explain", problem, "--plan", plan)
    plan.write_text(plan.read_text(), encoding=encoding, newline=newline)
    assert words("explain", problem, "--plan", plan) == clean


def test_a_saved_plan_of_a_problem_that_has_changed_is_refused(problem):
    plan = saved(problem)
    problem.write_text(PIPELINE_YAML.replace("150", "160"))
    result = agora("explain", problem, "--plan", plan)
    assert result.exit_code == 2
    assert "is not a plan for this problem: task 'a' of DAG 'nightly' does not last the 160 s" in result.stderr


def test_a_saved_plan_brings_its_window_and_a_recurring_task_needs_no_run(problem):
    problem.write_text(HOURLY)
    plan = saved(problem, "--from", "2026-10-25 01:00", "--until", "3h")
    found = document("explain", problem, "hourly/load", "--plan", plan, "--if-data", 1.5)
    assert (found["task"]["group_size"], found["task"]["evidence"]["runs"]) == (3, 1)
    assert (found["what_if"]["rescaled_tasks"], found["what_if"]["plan"]["window"]) == (3, found["plan"]["window"])


def test_a_recurring_dag_has_one_line_of_risk_and_its_runs_go_by_the_clock(problem):
    problem.write_text(HOURLY)
    explained = words("explain", problem)
    assert "hourly@" not in explained
    assert explained.partition("Risk, simulated")[2].count("hourly (run of Sun ") == 1
    assert "Its 4 runs take this choice together." in words("explain", problem, "load")


def test_the_baseline_of_a_recurring_dag_is_judged_by_its_own_worst_run(problem):
    problem.write_text(json.dumps(crowded_hour_document()))
    risk = document("explain", problem)["risk"]
    (hourly,) = (each for each in risk["least_safe"] if each["dag"] == "hourly")
    chances = {run["dag"]: run["baseline"]["chance"] for run in risk["dags"]}
    assert hourly["baseline_chance"] == chances[hourly["baseline_run"]] == min(chances.values()) < 0.1
    assert hourly["chance"] > 0.99
    assert re.search(r">99% <?\d% \(run of Wed 01:00\)", words("explain", problem))
    planned = words("optimize", problem)
    assert re.search(r"The baseline misses 1 of 4 deadlines, by up to 11m0[01]s \(hourly\)", planned)
    assert "1 of 4 runs ends later than in the baseline, by up to 1m00s (bulk)." in planned


def test_a_what_if_that_makes_a_deadline_less_safe_says_so(problem):
    problem.write_text("dags: [{id: nightly, deadline_s: 1h, tasks: [{id: job, duration_s: 10m}]}]")
    assert re.search(r"\(simulated\) >99% \d\d% less safe", words("explain", problem, "--if-deadline", "10m"))
    assert "less safe" not in words("explain", problem, "--if-deadline", "2h")


def test_a_dag_that_is_not_due_is_not_said_to_be_missing_and_a_fixed_one_gets_no_advice(problem):
    dags = [f"{{id: {name}, schedule: '@{name}', tasks: [{{id: job, duration_s: 1}}]}}" for name in ("daily", "yearly")]
    problem.write_text(f"window: 2026-07-01\ndags: [{', '.join(dags)}]")
    assert "no DAG 'yearly' that runs in this window" in agora("explain", problem, "--dag", "yearly").stderr
    assert "slower and cheaper" not in words("optimize", problem)


def test_without_costs_the_frontier_says_that_there_is_no_trade_off(problem):
    problem.write_text("dags: [{id: free, tasks: [{id: job, duration_s: 10m}]}]")
    assert "no trade-off. Makespan: 10m00s, against the baseline's 10m00s." in words("frontier", problem)


def test_an_earlier_deadline_is_shown_beside_the_plan(problem):
    shown = words("explain", problem, "--if-deadline", "200s")
    assert "Makespan 5m00s 3m20s -33.3% Cost (USD) 2.00 8.00 +300.0%" in shown
    assert "a small large" in shown
    result = agora("explain", problem, "--if-deadline", "1m")
    assert (result.exit_code, "Even on its fastest options" in result.stdout) == (3, True)


def test_more_capacity_may_make_a_plan_possible(problem):
    assert "Makespan no plan 5m00s" in words("explain", problem, "--capacity", "vcpus=1", "--if-capacity", "2x")


def test_twice_the_data_rescales_what_it_can_and_names_the_rest(problem):
    problem.write_text(PROFILED)
    found = document("explain", problem, "--if-data", "2x")
    assert found["what_if"]["plan"]["makespan_s"] - found["plan"]["makespan_s"] == pytest.approx(900)
    shown = words("explain", problem, "--if-data", "2x")
    assert "3 of 4 tasks cannot be rescaled" in shown
    assert "- unsized: no run states its input size. - curve: the profile is a stated curve. - notify: the" in shown


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["nightly/aa"], "Did you mean 'nightly/a'"),
        (["--dag", "nihgtly"], "Did you mean 'nightly'"),
        (["a"], "nightly/a, b/a"),
    ],
)
def test_an_unknown_or_ambiguous_name_is_bad_input(problem, flags, message):
    problem.write_text(PIPELINE_YAML + "  - {id: b, tasks: [{id: a, duration_s: 1}]}\n")
    result = agora("explain", problem, *flags)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_names_stay_text(problem):
    name = "=[red]caf\u00e9's\x1b[2J"
    options = [
        {"name": f"{name}{cost}", "duration_s": 9 - cost, "cost": cost, "config": {name: name}} for cost in (1, 2)
    ]
    problem.write_text(
        json.dumps({"capacity": {name: 1}, "dags": [{"id": name, "tasks": [{"id": name, "options": options}]}]})
    )
    for flags in ([], [name], ["--if-deadline", f"{name}=7s", "--if-data", "2"]):
        shown = words("explain", problem, *flags)
        assert "=[red]caf\u00e9's\\x1b[2J" in shown
        assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("interval", "message"),
    [
        ("low_s: 90", "only part of an interval"),
        ("low_s: 2m, high_s: 3m", "not from 'low_s' 120"),
        ("low_s: 0, high_s: 3m", "of 0"),
    ],
)
def test_a_written_interval_must_hold_its_duration(problem, interval, message):
    problem.write_text(PIPELINE_YAML.replace("duration_s: 100", f"duration_s: 100, {interval}"))
    result = agora("explain", problem)
    assert result.exit_code == 2
    assert "line 9: Option 'large' of task 'a'" in result.stderr
    assert message in result.stderr
