"""Two nights of a task on a real Spark cluster. On the first it runs as written, behind a job that holds every core."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from tests.support.processes import running_process
from tests.support.quick_spark import running_quick_cluster
from tests.support.service import service_process

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("queueing"), pytest.mark.timeout(1200)]

JOB = Path(__file__).with_name("queueing_job.py")
WRITTEN = {"spark.cores.max": "2", "spark.executor.cores": "1", "spark.executor.memory": "512m"}
QUEUE_S = 10
PATIENCE_S = 300


@dataclass(frozen=True)
class Night:
    """One try, with figures that are worked out from Spark's own events, without AGORA's reader."""

    runtime_s: float
    events: list[dict]

    def times_s(self, event, field="Timestamp"):
        return [each[field] / 1000 for each in self.events if each["Event"] == f"SparkListener{event}"]

    @property
    def core_seconds(self):
        """Each executor has one core."""
        added, removed, (end_s,) = map(self.times_s, ("ExecutorAdded", "ExecutorRemoved", "ApplicationEnd"))
        return sum(end_s - each for each in added) - sum(max(end_s - each, 0) for each in removed)

    @property
    def queued_s(self):
        return self.times_s("ExecutorAdded")[0] - self.times_s("JobStart", "Submission Time")[0]


class Site:
    """Calls the service as the plugin does."""

    def __init__(self, folder, spark, service, client):
        self.folder, self.spark, self.service, self.client = folder, spark, service, client

    def post(self, path, **keywords):
        return self.client.post(path, **keywords).raise_for_status()

    @contextmanager
    def job(self, name, config):
        """Yield a folder that has the job's signs and its event log, once it has asked for executors."""
        folder = self.folder / name
        (folder / "log").mkdir(parents=True)
        plain_log = {"spark.eventLog.compress": "false", "spark.eventLog.rolling.enabled": "false"}
        settings = config | plain_log | {"spark.eventLog.dir": (folder / "log").as_uri()}
        command = [self.spark.spark_submit, "--master", self.spark.master_url]
        command += [part for key, value in settings.items() for part in ("--conf", f"{key}={value}")]
        with running_process([*command, JOB, folder], folder / "driver.log", self.spark.env, folder) as driver:
            driver.wait_until((folder / "asked").exists, PATIENCE_S)
            yield folder
            (folder / "end").touch()
            assert driver.popen.wait(PATIENCE_S) == 0, driver.log_tail()

    def night(self, run_id, meanwhile=lambda: None):
        task = {"id": "job", "platform": "standalone", "written": WRITTEN, "pinned": ["executor_cores"]}
        run = {"dag_id": "nightly", "run_id": run_id}
        self.post("/v1/runs", json=run | {"params": {"goal": "cost"}, "tasks": [task]})
        status = f"/v1/runs/nightly/{run_id}"
        self.service.wait_until(lambda: self.client.get(status).json()["state"] != "planning", PATIENCE_S)
        attempt, key = run | {"task_id": "job"}, f"nightly/job#{run_id}"
        admission = self.post("/v1/admissions", json={"attempt": attempt, "may_wait": False}).json()
        config, started_s = WRITTEN | admission["config"], time.monotonic()
        with self.job(run_id, config) as folder:
            meanwhile()
        outcome = {"outcome": "success", "runtime_s": time.monotonic() - started_s, "platform": "standalone"}
        outcome |= {"attempt": attempt, "config": config, "option": admission["option"], "key": key}
        self.post("/v1/outcomes", json=outcome)
        (log,) = (path.read_bytes() for path in (folder / "log").glob("app-*"))
        self.post("/v1/logs", params={"dag_id": "nightly", "task_id": "job", "key": key}, content=log)
        self.service.wait_until(lambda: all(run["attempt"] for run in self.history()))
        return Night(outcome["runtime_s"], [json.loads(line) for line in log.splitlines()])

    def history(self):
        return self.client.get("/history", params={"dag": "nightly", "task": "job"}).json()["runs"]


@dataclass(frozen=True)
class Story:
    queued: Night
    resized: Night
    history: list[dict]
    savings: dict


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder = tmp_path_factory.mktemp("queueing")
    settings = {"AGORA_DATABASE_URL": f"sqlite:///{folder}/agora.db", "AGORA_SOLVER_SLOTS": "1"}
    with (
        running_quick_cluster(folder / "spark", 2) as spark,
        service_process(settings) as (url, service),
        httpx.Client(base_url=url, timeout=120, trust_env=False) as client,
    ):
        site = Site(folder, spark, service, client)
        with site.job("other", WRITTEN | {"spark.executor.cores": "2"}) as other:
            service.wait_until((other / "granted").exists, PATIENCE_S)

            def release():
                time.sleep(QUEUE_S)
                (other / "end").touch()

            queued = site.night("first", release)
        resized = site.night("second")
        history = site.history()
    command = [sys.executable, "-m", "agora_service", "savings", "--json"]
    return Story(queued, resized, history, json.loads(subprocess.check_output(command, env=os.environ | settings)))


def test_the_task_queued_as_written_and_was_then_given_one_executor(story):
    assert story.queued.queued_s > QUEUE_S / 2
    assert [len(night.times_s("ExecutorAdded")) for night in (story.queued, story.resized)] == [2, 1]


def test_the_saving_is_what_the_event_logs_add_up_to(story):
    (total,) = story.savings["totals"]
    as_written, resized = story.queued.core_seconds, story.resized.core_seconds

    assert (total["unit"], total["not_compared"]) == ("core-hours", {})
    claimed = [total["realised"][name] * 3600 for name in ("as_written_cost", "cost", "saving")]
    assert claimed == pytest.approx([as_written, resized, as_written - resized], rel=0.1, abs=0.01)


def test_the_queued_run_is_not_learnt_as_slower(story):
    first, second = story.history
    without_queueing_s = story.queued.runtime_s - story.queued.queued_s

    assert first["runtime_s"] == pytest.approx(story.queued.runtime_s)
    assert first["work_s"] <= without_queueing_s + 2
    assert second["attempt"]["baseline"]["predicted_s"] == pytest.approx(first["work_s"], rel=0.1)
