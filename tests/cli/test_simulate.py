import json
import re

import pytest
from typer.testing import CliRunner

from agora_service.cli import app
from agora_service.simulation.policies import POLICIES
from tests.support.browser import watch
from tests.support.problems import pipeline

TRACE = """\
M1,8,j_1,1,Terminated,100,460,100,0.5
R2_1,4,j_1,1,Terminated,460,640,100,0.5
M1,8,j_2,1,Terminated,100,190,100,0.5
R2_7,1,j_3,1,Terminated,100,110,100,0.5
"""
RECURRING = """\
dags:
  - id: "<b>hourly</b>"
    schedule: "0 * * * *"
    goal: cost
    tasks:
      - id: load
        options:
          - {name: today, duration_s: 100, cost: 9}
          - {name: cheap, duration_s: 200, cost: 1}
"""
# Airflow starts `long` first, for its descendant, and `sjf` starts `short` first.
CONTENDING = """\
capacity: {vcpus: 1}
dags:
  - id: long
    deadline_s: 110
    tasks:
      - {id: a, options: [{name: only, duration_s: 100, demand: {vcpus: 1}}]}
      - {id: b, duration_s: 1, upstream: a}
  - id: short
    deadline_s: %d
    tasks: [{id: a, options: [{name: only, duration_s: 20, demand: {vcpus: 1}}]}]
"""
WINDOW = "--from", "2026-03-02", "--until", "3h"


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def simulate(*flags, content=TRACE):
        (tmp_path / "input").write_text(content)
        return CliRunner().invoke(app, ["simulate", "input", *flags], catch_exceptions=False)

    return simulate


@pytest.fixture
def figures(simulate):
    return lambda *flags, **content: json.loads(simulate("--json", *flags, **content).stdout)


def test_the_figures_of_a_small_trace_are_those_worked_out_by_hand(figures):
    result = figures("--policy", "sjf", "--noise", "0", "--capacity", "vcpus=8")
    assert (result["jobs"], result["skipped"], result["simulated"]) == (2, {"lost_parent": 1}, True)
    assert result["cost"] == result["baseline"]["cost"] == pytest.approx(1.2)
    assert result["mean_completion_s"] == (90 + 630) / 2
    assert result["baseline"]["mean_completion_s"] > result["mean_completion_s"]
    assert result["capacity"] == {"vcpus": 8, "memory": 242_040}


def test_every_policy_has_the_same_baseline_and_a_seed_repeats(figures):
    results = {policy: figures("--policy", policy, "--seed", "3") for policy in POLICIES}
    airflow = results["airflow"]
    assert all(each["baseline"] == {key: airflow[key] for key in each["baseline"]} for each in results.values())
    assert figures("--seed", "3") == results["agora"]
    assert figures("--seed", "4", "--policy", "airflow")["cost"] != airflow["cost"]


def test_goal_and_trigger_reach_the_policy(figures):
    cheap, fast = (figures("--goal", goal, "--noise", "0") for goal in ("cost", "runtime"))
    assert cheap["cost"] < fast["cost"]
    assert cheap["mean_completion_s"] > fast["mean_completion_s"]
    assert figures("--trigger", "paper")["mean_plan_wait_s"] == 800


@pytest.mark.parametrize(
    ("flags", "changes"),
    [
        ([], None),
        (
            ["--weight", "0.3", "--goal-scope", "cluster"],
            "give each DAG the goal balanced and set AGORA_GOAL_SCOPE=cluster and AGORA_BALANCED_WEIGHT=0.3",
        ),
        (["--goal", "cost", "--goal-scope", "run"], "give each DAG the goal cost"),
        (["--goal-scope", "cluster"], "set AGORA_GOAL_SCOPE=cluster"),
        (["--no-goal", "--goal-scope", "run"], None),
        (["--policy", "sjf"], None),
    ],
)
def test_planning_that_is_not_the_services_default_says_how_to_get_it(simulate, flags, changes):
    said = re.findall(r"default: for it to plan so, (.*) Plans:", " ".join(simulate(*flags).stdout.split()))
    assert said == ([changes] if changes else [])


@pytest.mark.parametrize("flags", [["--weight", "0"], ["--no-goal"], ["--goal-scope", "run"], ["--trigger", "paper"]])
def test_flags_that_a_simple_policy_ignores_give_a_warning(simulate, flags):
    assert "change nothing under 'sjf'" in simulate("--policy", "sjf", *flags).stderr
    assert "change nothing" not in simulate(*flags).stderr


def test_a_recurring_problem_is_replayed_run_by_run(figures):
    cheap = figures(*WINDOW, "--goal", "cost", "--noise", "0", content=RECURRING)
    assert (cheap["jobs"], cheap["cost"], cheap["baseline"]["cost"], cheap["slower_jobs"]) == (3, 3, 27, 3)
    assert figures(*WINDOW, "--no-goal", "--noise", "0", content=RECURRING)["cost"] == 27


def test_without_a_goal_a_deadline_still_lets_a_dag_be_slowed_and_that_is_said(simulate):
    options = [{"name": "today", "duration_s": 100, "cost": 9}, {"name": "cheap", "duration_s": 150, "cost": 1}]
    problem = {"dags": [{"id": "due", "deadline_s": 900, "tasks": [{"id": "load", "options": options}]}]}
    said = " ".join(simulate("--no-goal", "--noise", "0", content=json.dumps(problem)).stdout.split())
    assert "within a tenth of its usual time" in said
    assert "1 DAG took over 10% longer" in said


def test_what_a_replay_leaves_out_is_said(simulate):
    result = simulate(
        "--policy", "fcfs", "--capacity", "vcpu=1", content=json.dumps(pipeline() | {"budgets": {"cost": 99}})
    )
    assert "does not keep to the file's 'budgets'" in result.stderr
    assert "No task demands 'vcpu'" in result.stderr


@pytest.mark.parametrize("group", ["", "option_group: g"])
def test_only_a_group_that_was_written_is_warned_of(simulate, group):
    task = RECURRING[RECURRING.index("      - id: load") :] + f"        {group}\n"
    content = f"{RECURRING}        {group}\n{task.replace('load', 'other')}"
    result = simulate(*WINDOW, "--policy", "fcfs", content=content)
    assert (result.exit_code, "option_group" in result.stderr) == (0, bool(group))


def test_the_summary_says_simulated_and_progress_stays_off_standard_output(simulate):
    result = simulate("--noise", "0")
    assert "2 DAGs with 3 tasks. Skipped 1 DAG: 1 with a lost parent." in result.stdout
    assert re.search(r"Mean completion +5m15s", result.stdout)
    assert "Every figure is simulated" in result.stdout
    assert "sav" not in result.stdout.lower()
    assert "Simulating agora" in result.stderr
    assert "Simulating" not in result.stdout


@pytest.mark.parametrize(("deadline_s", "row"), [(500, "0 1 up from 0"), (50, "1 1 same")])
def test_a_deadline_that_only_the_policy_misses_is_flagged_beside_its_gain(
    simulate, figures, tmp_path, deadline_s, row
):
    flags, content = ("--policy", "sjf", "--noise", "0"), CONTENDING % deadline_s
    result = figures(*flags, content=content)
    assert result["mean_completion_s"] < result["baseline"]["mean_completion_s"]
    assert result["newly_missed_deadlines"] == 1
    shown = " ".join(simulate(*flags, "--report", "out.html", content=content).stdout.split())
    assert f"Deadlines missed, of 2 {row}" in shown
    html = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert all("sjf misses 1 deadline that airflow meets." in view for view in (shown, html))
    assert "Simulated deadlines missed, of 2" in html


@pytest.mark.parametrize(
    ("flags", "exit_code", "message"),
    [
        (["--policy", "tetri"], 2, "Did you mean 'tetris'?"),
        (["--history"], 2, "but not both"),
        (["--no-goal", "--weight", "1"], 2, "contradicts"),
        (["--noise", "-1"], 2, "The noise is -1"),
        (["--seed", "-1"], 2, "--seed"),
        (["--from", "yesterday"], 2, "a trace has no dates"),
        (["--from", "2h", "--until", "1h"], 2, "--until is not after --from"),
        (["--report", "input"], 2, "would overwrite"),
        (["--capacity", "vcpus=1"], 3, "1 with a lost parent, 2 too large for the capacity"),
    ],
)
def test_bad_input_is_refused(simulate, flags, exit_code, message):
    result = simulate(*flags)
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert message in result.stderr


def test_history_needs_a_database(tmp_path):
    result = CliRunner().invoke(app, ["simulate", "--history"], env={"AGORA_DATABASE_URL": f"sqlite:///{tmp_path}/a"})
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "no database of runs" in result.stderr


@pytest.mark.slow
def test_the_report_opens_offline_and_keeps_names_as_text(simulate, tmp_path, page):
    simulate(*WINDOW, "--goal", "cost", "--report", "out.html", content=RECURRING)
    seen, url = watch(page), (tmp_path / "out.html").as_uri()
    page.goto(url)
    assert (seen.requests, seen.errors) == ([url], [])
    assert page.locator("#completion polyline").count() == 2
    assert "<b>hourly</b>" in page.locator("#slowed td").first.inner_text()
    assert "saving" not in page.inner_text("body").lower()
