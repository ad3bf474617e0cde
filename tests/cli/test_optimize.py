import gzip
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from agora_service.cli import app
from tests.support.problems import PIPELINE_YAML, close_call


def agora(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


@pytest.fixture
def problem(tmp_path):
    (tmp_path / "problem.yaml").write_text(PIPELINE_YAML)
    return tmp_path / "problem.yaml"


def test_the_table_shows_the_totals_beside_the_baseline(problem):
    result = agora("optimize", problem, "--goal", "cost")
    assert result.exit_code == 0
    assert "Cost (USD) 8.00 2.00 -75.0%" in " ".join(result.stdout.split())


def test_json_is_alone_on_standard_output_and_warnings_go_to_standard_error(problem):
    problem.write_text(PIPELINE_YAML.replace("capacity: {vcpus: 8}", ""))
    result = agora("optimize", problem, "--json", "--weight", 1, "--seed", 3, "--time-limit", 2, "--solver", "agora")
    plan = json.loads(result.stdout)
    assert (plan["status"], plan["makespan_s"], plan["cost"]) == ("optimal", 200, 8)
    assert f"Warning: {plan['warnings'][0]}" in result.stderr


@pytest.mark.parametrize(("flags", "shown"), [([], "No plan is possible."), (["--json"], '"infeasible"')])
def test_no_plan_is_exit_code_3(problem, flags, shown):
    result = agora("optimize", problem, "--capacity", "vcpus=1", "--capacity", "gpus=2", *flags)
    assert result.exit_code == 3
    assert shown in result.stdout
    assert "vcpus" in result.stdout


@pytest.mark.parametrize(
    "flags", [["--weight", "nan"], ["--seed", "-1"], ["--time-limit", "0"], ["--solver", "[x]"], ["--capacity", "8"]]
)
def test_a_bad_flag_is_one_message_and_exit_code_2(problem, flags):
    result = agora("optimize", problem, *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    [message] = result.stderr.splitlines()
    assert flags[1] in message


@pytest.mark.parametrize(("flag", "value"), [("--weight", 2), ("--time-limit", 0), ("--seed", -1)])
def test_a_value_out_of_range_is_named_by_its_flag(problem, flag, value):
    assert agora("optimize", problem, flag, value).stderr.startswith(f"Error: '{flag}' is {value}")


def test_a_saved_plan_is_a_warm_start(tmp_path):
    problem, plan = tmp_path / "problem.json", tmp_path / "plan.json"
    problem.write_text(json.dumps(close_call(other_s=200)))
    plan.write_text(agora("optimize", problem, "--json").stdout)
    problem.write_text(json.dumps(close_call()))
    [task] = json.loads(agora("optimize", problem, "--warm-start", plan, "--json").stdout)["tasks"]
    assert task["option"] == "earlier"


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "plan.json: The file is empty. If the new plan is redirected into it"),
        (PIPELINE_YAML, "plan.json: This is not a plan. Save one with"),
        (json.dumps(close_call()), "plan.json: This is not a plan. Save one with"),
        ('{"tasks": [', "plan.json, line 1: This is not valid JSON"),
        ('{"tasks": [\n{"dag": "d", "task": "a"}]}', "plan.json, line 2: Task number 1 has no 'option'."),
    ],
)
def test_a_warm_start_that_is_not_a_plan_is_one_message(problem, tmp_path, saved, message):
    (tmp_path / "plan.json").write_text(saved)
    result = agora("optimize", problem, "--warm-start", tmp_path / "plan.json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_missing_file_is_one_message_and_exit_code_2(tmp_path):
    result = agora("optimize", tmp_path / "gone.yaml", "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr == f"Error: {tmp_path / 'gone.yaml'}: The file does not exist. Check the path.\n"


def test_version():
    assert agora("--version").stdout.startswith("agora 0.")


def test_the_demo_beats_its_baseline():
    plan = json.loads(agora("demo", "--json").stdout)
    assert len(plan["tasks"]) >= 4
    assert plan["objective"] < 0


def test_tasks_that_point_at_dataproc_emr_and_yarn_logs_are_planned(data_dir, tmp_path):
    (tmp_path / "logs").symlink_to(data_dir.resolve() / "spark" / "eventlogs")
    (tmp_path / "problem.yaml").write_text("""
        capacity: {vcpus: 512, memory_gb: 4096}
        solver: {work_limit: 2, time_limit_s: 300}
        dags:
          - id: real
            tasks:
              - id: dataproc
                profile: {event_log: logs/rapids/nds_q72_dataproc_2_2.zstd, instance_type: n1-standard-32}
              - {id: emr, upstream: [dataproc], profile: {event_log: logs/rapids/attempt_1_eventlog.zstd}}
              - {id: yarn, upstream: [emr], profile: {event_log: logs/sparklint/application_1472176676028_407508_1}}
    """)
    result = agora("optimize", tmp_path / "problem.yaml", "--json")
    plan = json.loads(result.stdout)
    assert result.exit_code == 0
    assert sorted(task["task"] for task in plan["tasks"]) == ["dataproc", "emr", "yarn"]
    configs = {task["task"]: task["config"] for task in plan["tasks"]}
    assert all(int(config["spark.executor.cores"]) >= 1 for config in configs.values())
    # A task that keeps its option keeps its logged settings, which under dynamic allocation name no count.
    resized = [task["task"] for task in plan["tasks"] if task["option"] != task["baseline_option"]]
    assert resized
    assert all(int(configs[name]["spark.executor.instances"]) >= 1 for name in resized)
    assert plan["objective"] < 0


def test_200_tasks_are_planned_to_within_3_percent_of_the_bound(data_dir, tmp_path):
    published_bound = 0.46623  # from reference.csv beside the file
    document = json.loads(gzip.decompress((data_dir / "scheduling/pipelines/tasks200-balanced.json.gz").read_bytes()))
    (tmp_path / "problem.json").write_text(
        json.dumps(document | {"solver": {"work_limit": 5, "time_limit_s": 300, "workers": 2}})
    )
    plan = json.loads(agora("optimize", tmp_path / "problem.json", "--json").stdout)
    assert published_bound - 1e-5 <= 1 + plan["objective"] <= 1.03 * published_bound


@pytest.mark.slow
def test_on_a_terminal_ctrl_c_stops_the_progress_bar_and_prints_the_best_plan(tmp_path):
    # Unrelated tasks of awkward sizes: quick to plan well, and far too many to prove optimal.
    tasks = [
        {
            "id": n,
            "options": [
                {"name": "x", "duration_s": 50 + n * n % 997, "demand": {"a": 1 + n % 61, "b": 1 + n * 7 % 67}}
            ],
        }
        for n in range(300)
    ]
    document = {"capacity": {"a": 100, "b": 100}, "dags": [{"id": "d", "tasks": tasks}]}
    (tmp_path / "problem.json").write_text(json.dumps(document))
    screen, terminal = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "agora_service",
        "optimize",
        tmp_path / "problem.json",
        "--time-limit=500",
        "--json",
    ]
    with (tmp_path / "plan.json").open("wb") as output:
        # A shell's background job ignores Ctrl-C, and so would its children.
        usual = signal.signal(signal.SIGINT, signal.default_int_handler)
        process = subprocess.Popen(command, stdout=output, stderr=terminal, env={**os.environ, "TERM": "xterm"})
        signal.signal(signal.SIGINT, usual)
    os.close(terminal)
    try:
        drawn = b""
        while b"Ctrl-C to stop" not in drawn:
            drawn += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):  # Linux reports a closed terminal as an error.
            while chunk := os.read(screen, 4096):
                drawn += chunk
        assert process.wait() == 0
    finally:
        process.kill()
        os.close(screen)
    assert b"Interrupted" in drawn
    plan = json.loads((tmp_path / "plan.json").read_text())
    assert (plan["status"], len(plan["tasks"])) == ("feasible", 300)
    assert plan["solve_time_s"] < 400
