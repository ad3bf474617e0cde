"""DAGs for Airflow 2 and 3 and a cluster of 8 cores. Each job is written for one core, and is better on more."""

from datetime import UTC, datetime, timedelta

from airflow import __version__
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator

if __version__.startswith("2."):
    from airflow import DAG
    from airflow.decorators import task
    from airflow.operators.empty import EmptyOperator
    from airflow.sensors.python import PythonSensor
    from airflow.triggers.temporal import TimeDeltaTrigger
    from airflow.utils.task_group import TaskGroup
else:
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.sensors.python import PythonSensor
    from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
    from airflow.sdk import DAG, TaskGroup, task

CORES = 8
PATIENT = {"agora": {"goal": "balanced"}}
"""Lets a run be held beyond its usual end."""


def pipeline(dag_id, tags=("agora",), schedule=None, **arguments):
    retries = {"retries": 1, "retry_delay": timedelta(seconds=1)}  # A last try is never deferred.
    return DAG(dag_id, tags=list(tags), schedule=schedule, catchup=False, default_args=retries, **arguments)


def job_arguments(task_id, cores=2, duration_s=100, written_s=50_000):
    config = {"spark.executor.instances": cores, "spark.executor.cores": 1, "spark.executor.memory": "600m"}
    options = [
        {"name": "narrow", "duration_s": written_s, "cost": 50, "demand": {"vcpus": 1}},
        {"name": "wide", "duration_s": duration_s, "cost": 1, "demand": {"vcpus": cores}, "config": config},
    ]
    return {
        "task_id": task_id,
        "application": "job.py",
        "total_executor_cores": 1,
        "executor_cores": 1,
        "executor_memory": "512m",
        "params": {"agora": {"current": "narrow", "options": options}},
    }


def job(task_id, *flags, cores=2, duration_s=100, written_s=50_000, operator=SparkSubmitOperator, **arguments):
    sizes = job_arguments(task_id, cores, duration_s, written_s)
    return operator(**sizes, application_args=["--sleep", *flags], **arguments)


class DeferringSparkOperator(SparkSubmitOperator):
    """Leaves its worker by itself, and submits when it is back."""

    def execute(self, context):
        self.defer(trigger=TimeDeltaTrigger(timedelta(seconds=10)), method_name="submit")

    def submit(self, context, event):
        super().execute(context)


with pipeline("blocker"):
    job("only", cores=CORES, duration_s=1000)

with pipeline("long", params=PATIENT):
    job("only", cores=CORES, duration_s=1000, priority_weight=100)

with pipeline("short", params=PATIENT):
    job("only", cores=CORES, duration_s=10)

with pipeline("ordered"):
    # Airflow would start `second` first. The best plan starts `first`, because a long step follows it.
    job("second", cores=CORES, priority_weight=100)
    job("first", cores=CORES) >> EmptyOperator(task_id="settle", params={"agora": {"duration_s": 1000}})

with pipeline("grouped"), TaskGroup("outer"):
    extract = job("extract")
    with TaskGroup("inner"):
        extract >> job("load")

with pipeline("mapped"):

    @task
    def days():
        return [["--sleep", "monday"], ["--sleep", "tuesday"]]

    SparkSubmitOperator.partial(**job_arguments("literal")).expand(application_args=[["a"], ["b"]])
    SparkSubmitOperator.partial(**job_arguments("computed")).expand(application_args=days())

with pipeline("branched"):

    @task.branch
    def choose():
        return "taken"

    choose() >> [job("taken"), job("passed", cores=CORES)] >> job("join", trigger_rule="none_failed_min_one_success")

with pipeline("failing"):
    fails = job("fails", "--fail-try=1", retries=0)
    fails >> [job("follows", cores=CORES), job("rescues", trigger_rule="one_failed")]

with pipeline("sensing"):
    PythonSensor(task_id="sensor", python_callable=lambda: True, mode="reschedule") >> job("after")

with pipeline("bracketed"):
    setup = job("setup")
    setup >> job("work") >> job("teardown").as_teardown(setups=setup)

# A second try runs as written. If that took long, it would pay to run the widest jobs as written beside it.
with pipeline("retried", params=PATIENT):
    job("only", "--fail-try=1", duration_s=10, written_s=300)

with pipeline("cleared", params=PATIENT):
    job("only", duration_s=10, written_s=300)

with pipeline("deferring"):
    job("only", operator=DeferringSparkOperator)

DAY = datetime(2024, 1, 1, tzinfo=UTC)
with pipeline("backfilled", schedule="@daily", start_date=DAY, end_date=DAY + timedelta(days=1)):
    job("only")

with pipeline("unknown", params=PATIENT):
    SparkSubmitOperator(**job_arguments("only") | {"params": {}})

with pipeline("calibrated"):
    SparkSubmitOperator(**job_arguments("only") | {"params": {}, "total_executor_cores": 4})

with pipeline("impatient"):
    job("only", execution_timeout=timedelta(seconds=60))

with pipeline("awaited"):
    job("only", duration_s=10, written_s=20, retries=0)

with pipeline("outage"):
    job("held") >> job("later")

for name in ("twice", "undeferrable"):
    with pipeline(name):
        job("only")

with pipeline("observed", tags=["agora:observe"]):
    job("only")

with pipeline("untagged", tags=[]):
    job("only")
