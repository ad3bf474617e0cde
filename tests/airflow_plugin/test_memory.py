"""Memory peaks, the cause of a lack of memory, and the try that follows it."""

import threading
from itertools import chain, repeat

import pytest

from agora_airflow import job_output
from agora_airflow.execution import Execution
from agora_airflow.job_output import JobOutput
from tests.airflow_plugin.support import GO, METRICS, SUBMIT, WRITTEN, Job, new_dag, new_job, run_job, size_of
from tests.airflow_plugin.workers import Worker

pytestmark = pytest.mark.usefixtures("cluster")

STAGE_METRICS, POLLING = METRICS
DRIVER = "spark.driver.memory"
RESCUE = GO | {"option": "rescue", "reason": "its driver ran out", "config": {DRIVER: "2g"}, "rescue": True}
HEAP_ERROR = "java.lang.OutOfMemoryError: Java heap space"
NO_EXECUTORS = "WARN TaskSchedulerImpl: Initial job has not accepted any resources; check your cluster UI"


@pytest.mark.parametrize("tag", ["agora", "agora:observe"])
@pytest.mark.parametrize(
    ("own", "added"),
    [
        ({}, METRICS),
        ({POLLING: "0"}, {STAGE_METRICS: "true"}),
        ({STAGE_METRICS: "false"}, {POLLING: "200ms"}),
        ({"spark.executor.processTreeMetrics.enabled": "true"}, {STAGE_METRICS: "true"}),
        ({"spark.eventLog.enabled": "false"}, {}),
    ],
)
def test_metrics_are_turned_on_where_the_author_has_not_said(said, tag, own, added):
    conf = run_job(new_dag([tag]), conf=WRITTEN | own).task.conf
    assert {key: value for key, value in conf.items() if key != "spark.agora.key"} == WRITTEN | own | added
    assert all(f"{key} is {value}" in said() for key, value in added.items())


def test_metrics_have_a_switch(monkeypatch):
    monkeypatch.setenv("AIRFLOW__AGORA__MEMORY_METRICS", "False")
    assert METRICS.keys().isdisjoint(run_job().task.conf)


def test_the_settings_inside_executors_are_reported_applied_and_logged(service, said):
    written = {"spark.sql.shuffle.partitions": "600", "spark.sql.adaptive.advisoryPartitionSizeInBytes": "8m"}
    config = {"spark.sql.shuffle.partitions": "16", "spark.executor.memoryOverhead": "1g", DRIVER: "3g"}
    service.answers = [SUBMIT, GO | {"config": config}]
    worker = run_job(conf=written, driver_memory="4g")
    (task,) = service.bodies("runs")[0]["tasks"]
    assert task["written"] == written | {DRIVER: "4g"}
    assert {*written, *config} <= set(task["tunable"])
    assert task["max_memory_mb"][DRIVER] > 0
    assert (worker.task._driver_memory, DRIVER in worker.task.conf) == ("3g", False)
    assert service.bodies("outcomes")[0]["config"] == written | config
    assert "spark.sql.shuffle.partitions is 16 (was 600)" in said()


@pytest.mark.parametrize(
    "config",
    [
        {"spark.sql.shuffle.partitions": "0"},
        {"spark.sql.adaptive.advisoryPartitionSizeInBytes": "1.5g"},
        {"spark.dynamicAllocation.executorAllocationRatio": "0.0"},
        {"spark.dynamicAllocation.executorAllocationRatio": "1.5"},
    ],
)
def test_a_value_that_spark_would_refuse_is_not_applied(service, config):
    service.answers = [GO | {"config": config}]
    assert size_of(run_job()) == WRITTEN


@pytest.mark.parametrize(
    ("lines", "failure"),
    [
        (
            [f"Lost task 0.0 in stage 1.0 (TID 2) (10.0.0.1 executor 0): {HEAP_ERROR}", f"Caused by: {HEAP_ERROR}"],
            "heap",
        ),
        (["Lost executor 1 on 10.0.0.1: Command exited with code 52"], "heap"),
        (["Lost executor 1 on a: Container killed by YARN for exceeding physical memory limits."], "container"),
        (["Lost task 1.0 (a executor 2): java.lang.OutOfMemoryError: Direct buffer memory"], "container"),
        ([f"Lost task 0.0 in stage 0.0 (TID 0) (a executor driver): {HEAP_ERROR}"], "driver"),
        (["Lost executor 1 on a: Command exited with code 52", f'Exception in thread "main" {HEAP_ERROR}'], "driver"),
        ([f"An error occurred while calling o41.collectToPython.\n: {HEAP_ERROR}"], "driver"),
        (["SparkException: Not enough memory to build and broadcast the table to all worker nodes."], "driver"),
        ([HEAP_ERROR], None),
    ],
)
def test_the_output_tells_what_ran_out(service, lines, failure):
    def work(job):
        for line in lines:
            job.log.warning(line)
        raise RuntimeError("Error code is: 1.")

    run_job(work=work)
    assert service.bodies("outcomes")[0].items() >= {"out_of_memory": True, "memory_failure": failure}.items()


def test_a_job_in_local_mode_is_rescued_though_it_is_never_resized(service, said):
    service.answers = [SUBMIT, RESCUE]
    assert size_of(run_job(conf={"spark.master": "local[2]"}))[DRIVER] == "2g"
    assert service.bodies("runs")[0]["tasks"][0]["tunable"] == [DRIVER]
    assert "this task is rescued, since its driver ran out" in said()


def test_a_rescue_that_gets_no_executor_is_stopped(service, monkeypatch):
    monkeypatch.setenv("AIRFLOW__AGORA__MAX_RESCUE_WAIT_S", "0")
    killed = threading.Event()

    class Waiting(Job):
        def execute(self, context):
            self.log.warning(NO_EXECUTORS)
            assert not killed.wait(60)

        def on_kill(self):
            killed.set()

    service.answers = [RESCUE | {"heartbeat_s": 0.1}]
    Worker(Waiting(task_id="job", dag=new_dag())).start()
    assert service.bodies("outcomes")[0].items() >= {"outcome": "failed", "got_no_executors": True}.items()


@pytest.mark.parametrize(
    ("answer", "running_tasks", "waits_s", "stopped_after_s"),
    [
        ({}, [1], [599, 601], 601),
        ({"fits": True}, [1], [601, 86_400], None),
        ({}, [2], [601, 3599, 3601], 3601),
        ({}, [None], [601, 3601], 3601),
        ({}, [2, 1], [900, 1499, 1501], 1501),
    ],
    ids=["idle", "known to fit", "busy", "an older service", "busy and then idle"],
)
def test_a_rescue_that_may_be_queueing_is_given_time(
    service, monkeypatch, answer, running_tasks, waits_s, stopped_after_s
):
    contexts, stops_s = [], []

    def queue(job):
        execution = Execution.find(contexts[0])
        job.on_kill = lambda: stops_s.append(execution.output.waited_for_executors_s)
        for waited_s, running in zip(waits_s, chain(running_tasks, repeat(running_tasks[-1])), strict=False):
            monkeypatch.setattr(JobOutput, "waited_for_executors_s", waited_s)
            service.info["running_tasks"] = running
            execution.stop_hopeless_rescue()

    service.answers = [RESCUE | answer]
    worker = Worker(new_job(work=queue, pre_execute=contexts.append))
    assert worker.start().state == "success", worker.error
    assert stops_s == ([stopped_after_s] if stopped_after_s else [])


def test_the_wait_for_executors_is_over_once_spark_stops_warning(monkeypatch):
    output, waits_s = JobOutput(), []
    for now_s, line in [(0, NO_EXECUTORS), (15, NO_EXECUTORS), (30, NO_EXECUTORS), (60, "Starting task 0.0")]:
        with monkeypatch.context() as patch:
            patch.setattr(job_output.time, "monotonic", lambda now_s=now_s: now_s)
            output.read_line(line)
            waits_s.append(output.waited_for_executors_s)
    assert waits_s == [0, 15, 30, 0]
