"""Two DAGs, twice each, on a real Spark cluster and with a service that has never heard of them.

One has more executors than it needs, and the other has the wrong heaps. tests/deployment runs the example DAG.
"""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from agora_predictor import read_event_log
from tests.support.quick_spark import running_quick_cluster
from tests.support.site import Site, running_site

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("learning"), pytest.mark.timeout(1200)]

RUNS = ("first", "second")
DAG, JOBS = "wide", ("left", "right")
MISSIZED, MISSIZED_JOBS = "missized", ("oversized", "hungry")
CORES = 3
UPLOAD_ENDED = re.compile("sent the event log|no event log|was not sent|sends none")


@dataclass(frozen=True)
class Night:
    """One run: the service's record of it, and its jobs' event logs."""

    record: dict
    logs: list


@dataclass(frozen=True)
class Story:
    site: Site
    nights: list[Night]
    histories: dict
    missized_nights: list[Night]


@pytest.fixture(scope="module")
def story(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("learning")
    with running_quick_cluster(folder / "spark", CORES) as spark:
        env = spark.env | {
            "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": spark.master_url}),
            "AIRFLOW__AGORA__REQUEST_TIMEOUT_S": "30",
            "AIRFLOW__AGORA__UPLOAD_TIMEOUT_S": "60",
            "AIRFLOW__CORE__TASK_SUCCESS_OVERTIME": "90",
        }
        with running_site(3, folder, copy_the_dags(folder / "dags"), postgres, f"vcpus={CORES}", env) as site:
            nights = [play_night(site, spark.event_log_dir, run_id) for run_id in RUNS]
            missized = [play_night(site, spark.event_log_dir, run_id, MISSIZED, MISSIZED_JOBS) for run_id in RUNS]
            yield Story(site, nights, {job: site.service.history(DAG, job) for job in JOBS}, missized)


def copy_the_dags(folder):
    (folder / "jobs").mkdir(parents=True)
    for name in ("missized_dags.py", "jobs/tiny_job.py", "jobs/heap_job.py"):
        shutil.copy(Path(__file__).with_name(Path(name).name), folder / name)
    return folder


def play_night(site, event_log_dir, run_id, dag=DAG, jobs=JOBS):
    runs, earlier = site.airflow.runs, set(event_log_dir.iterdir())
    site.airflow.trigger(dag, run_id)
    for job in jobs:
        if job != "hungry":  # Its first try is meant to fail.
            runs.wait_for_task(dag, job, "success", run_id)
    assert runs.wait_for_run(dag, run_id) == "success"
    paths = set(event_log_dir.iterdir()) - earlier
    # A log is sent after its task has been marked a success.
    runs.wait_until(
        lambda: sum(len(UPLOAD_ENDED.findall(runs.task_log(dag, job, run_id))) for job in jobs) >= len(paths)
    )
    logs = sorted(map(read_event_log, paths), key=lambda log: log.started_at)
    return Night(site.service.run(dag, run_id), logs)


def tries_of(story, job):
    """For each night, the heap of each try and what it ran out of."""
    return [
        [(log.executor.heap_mb, log.memory_failure) for log in night.logs if log.app_name == job]
        for night in story.missized_nights
    ]


def test_no_job_is_run_more_than_once_in_a_run(story):
    for night in story.nights:
        assert sorted(log.app_name for log in night.logs) == sorted(JOBS)


def test_with_no_history_every_job_runs_as_written(story):
    assert [log.peak_executors for log in story.nights[0].logs] == [2] * len(JOBS)
    for job in JOBS:
        assert "AGORA: this task runs as written" in story.site.airflow.runs.task_log(DAG, job, RUNS[0])


@pytest.mark.parametrize("job", JOBS)
def test_each_run_of_a_job_is_learnt_once_with_its_runtime_and_event_log(story, job):
    history = story.histories[job]

    assert [run["attempt"]["dag_run_id"] for run in history] == list(RUNS)
    for run, night in zip(history, story.nights, strict=True):
        (log,) = (log for log in night.logs if log.app_name == job)
        assert run["log_id"]
        assert run["executors"] == log.peak_executors
        assert run["runtime_s"] >= log.duration_s


@pytest.mark.parametrize("job", JOBS)
def test_the_second_plan_expects_what_the_first_run_measured(story, job):
    first, second = story.histories[job]
    as_written = second["attempt"]["baseline"] or second["attempt"]

    assert as_written["predicted_s"] == pytest.approx(first["work_s"], rel=0.1)


def test_the_second_run_has_the_executors_that_its_plan_chose(story):
    night = story.nights[1]
    planned = {task["task_id"]: int(task["option"].split()[0]) for task in night.record["tasks"]}

    assert {log.app_name: log.peak_executors for log in night.logs} == planned
    assert 1 in planned.values(), "A job this small gains nothing from its second executor."


def test_an_oversized_heap_shrinks(story):
    (first,), ((heap_mb, failure),) = tries_of(story, "oversized")

    assert (first, failure) == ((4096, None), None)
    assert heap_mb < 4096


def test_a_job_that_runs_out_of_heap_is_rescued_and_then_starts_from_what_worked(story):
    first, second = tries_of(story, "hungry")

    assert (first, second) == ([(512, "heap"), (1024, None)], [(1024, None)])
    assert "rescued, since try 1 ran out of heap" in story.site.airflow.runs.task_log(MISSIZED, "hungry", RUNS[0])
    assert story.missized_nights[0].record["failed_resizes"] == 0
