import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.predictor.event_logs import application, event, four_waves, stage, write


def agora(*arguments):
    return subprocess.run([Path(sys.executable).with_name("agora"), *arguments], capture_output=True, text=True)


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "log", four_waves())


def test_inspect_prints_one_json_document_and_warns_apart(tmp_path):
    result = agora("inspect", write(tmp_path / "log", four_waves()[:-1]), "--json")
    assert json.loads(result.stdout) == {
        "spark_version": "4.0.1",
        "duration_s": None,
        "completed_stages": 1,
        "successful_tasks": 16,
        "peak_executors": 2,
        "complete": False,
        "executor_cores": 2,
        "executor_memory_gb": 4,
        "app_id": None,
        "app_name": None,
        "started_at": "2023-11-14T22:13:20+00:00",
        "failed": False,
        "failed_stages": 0,
        "unsuccessful_tasks": 0,
        "unreadable_lines": 0,
        "dynamic_allocation": False,
        "input_gb": 0,
        "spilled_gb": 0,
        "gc_share": 0,
        "peak_heap_gb": None,
        "peak_outside_heap_gb": None,
        "peak_driver_heap_gb": None,
        "executors": 2,
        "scales": False,
        "core_seconds": 360,
        "memory_gb_seconds": 791.9,
        "waiting_s": 0,
        "missing_tasks": 0,
        "out_of_memory": False,
        "memory_failure": None,
        "partitions": 200,
        "partitions_decide_files": False,
        "depends_on_partitioning": True,
        "files_read": None,
        "shuffle_disk_gb": 0,
        "held": [{"at_s": 0, "executors": 2, "cores": 4, "memory_gb": 8.799}],
    }
    assert "incomplete" in result.stderr


def test_text_from_a_log_stays_text(tmp_path):
    log = write(tmp_path / "log", [event("LogStart", Spark_Version="[/red]4\x1b"), *four_waves()])
    assert "[/red]4\\x1b\n" in agora("inspect", log).stdout


def test_predict_keeps_the_order_asked_for(log):
    predictions = json.loads(agora("predict", log, "--executors", "4, 1,2", "--json").stdout)["predictions"]
    assert [each["runtime_s"] for each in predictions] == [60, 180, 100]
    assert all(each["low_s"] < each["runtime_s"] < each["high_s"] for each in predictions)


def test_predict_shows_sizes_around_the_logged_one(log):
    _, *rows = agora("predict", log).stdout.splitlines()
    assert [row.split()[:2] for row in rows] == [["1", "180.0"], ["2", "100.0"], ["4", "60.0"], ["8", "40.0"]]
    assert "as logged" in rows[1]


@pytest.mark.parametrize("counts", ["0", "four", ""])
def test_bad_counts_are_a_usage_error(log, counts):
    result = agora("predict", log, "--executors", counts)
    assert result.returncode == 2
    assert "--executors" in result.stderr


def test_a_missing_log_gets_one_message(tmp_path):
    result = agora("inspect", tmp_path / "absent")
    assert (result.returncode, result.stdout) == (2, "")
    assert "no such file" in " ".join(result.stderr.split())
    assert "Traceback" not in result.stderr


def runtime_s(*arguments):
    return json.loads(agora("predict", *arguments, "--json").stdout)["predictions"][0]["runtime_s"]


def test_other_executors_and_another_predictor(tmp_path):
    log = write(tmp_path / "log", four_waves())
    assert runtime_s(log, "--executors=2", "--executor-cores=4") == 60
    assert runtime_s(log, "--executors=2", "--executor-memory-gb=1") > runtime_s(log, "--executors=2")
    assert runtime_s(log, "--executors=4", "--predictor=linear") == 50


def test_a_second_log_corrects_the_first(tmp_path):
    slower_tasks = application(stage(0, [(10, 40)] * 8 + [(40, 70)] * 8), 80, executors=4)
    logs = write(tmp_path / "two", four_waves()), write(tmp_path / "four", slower_tasks)
    assert runtime_s(*logs, "--executors=4") == pytest.approx(80, rel=0.04)


@pytest.mark.parametrize("flag", ["--input-gb=0", "--input-gb=nan", "--executor-memory-gb=-1", "--predictor=x"])
def test_a_bad_flag_gets_one_message(tmp_path, flag):
    result = agora("predict", write(tmp_path / "log", four_waves()), flag)
    assert (result.returncode, result.stdout) == (2, "")
    assert "Traceback" not in result.stderr


def history(folder, *rows):
    (path := folder / "runs.csv").write_text("\n".join(["job,nodes,runtime_s,status", *rows]))
    return path


def results(*arguments):
    listed = json.loads(agora("backtest", *arguments, "--json").stdout)["results"]
    return {(each["test"], each["predictor"]): each for each in listed}


def test_errors_are_measured_on_runs_that_the_predictor_did_not_see(tmp_path):
    # Linear scaling says 50 for 80, and 160 for 100.
    measured = results(history(tmp_path, "a,2,100,success", "a,4,80,success", "a,8,1,failed", "b,2,5,success"))
    assert {predictor for _, predictor in measured} == {"agora", "linear", "ernest"}
    assert measured["next_run", "linear"]["mean_error"] == 0.375
    assert measured["unseen_size", "linear"]["mean_error"] == pytest.approx((0.375 + 0.6) / 2)
    assert (measured["unseen_size", "agora"]["jobs"], measured["unseen_size", "agora"]["runs"]) == (1, 2)


def test_executors_need_not_state_their_cores(tmp_path):
    (path := tmp_path / "runs.csv").write_text("executors,runtime_s\n2,100\n4,80")
    assert results(path)["next_run", "linear"]["mean_error"] == 0.375


def test_logs_are_replayed(tmp_path):
    two_waves = application(stage(0, [(10, 30)] * 8 + [(30, 50)] * 8), 60, executors=4)
    measured = results(write(tmp_path / "two", four_waves()), write(tmp_path / "four", two_waves))
    assert (measured["unseen_size", "agora"]["mean_error"], measured["unseen_size", "agora"]["coverage"]) == (0, 1)


def test_one_size_is_said_to_prove_nothing_about_resizing(tmp_path):
    result = agora("backtest", history(tmp_path, "a,2,100,success", "a,2,110,success"))
    assert "9.1%" in result.stdout
    assert "nothing about resizing" in result.stderr


def test_rows_that_are_left_out_are_counted(tmp_path):
    result = agora("backtest", history(tmp_path, "a,2,100,success", "a,4,80,success", "a,2,,", "a,2,0,success"))
    assert "In runs.csv, 2 rows are left out, having no runtime above 0 (lines 4, 5)." in result.stderr


def test_too_short_a_history_gets_one_message(tmp_path):
    result = agora("backtest", history(tmp_path, "a,2,100,success"))
    assert (result.returncode, result.stdout) == (2, "")
    assert "two successful runs" in result.stderr
