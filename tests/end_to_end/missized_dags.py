"""Two jobs with an executor too many; then one with far too much heap, and one with too little."""

from datetime import timedelta
from pathlib import Path

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG

JOBS = Path(__file__).parent / "jobs"
RETRIES = {"retries": 1, "retry_delay": timedelta(seconds=1)}

# As written, the cluster has room for one of them at a time.
with DAG("wide", tags=["agora"], default_args=RETRIES):
    for name in ("left", "right"):
        SparkSubmitOperator(
            task_id=name,
            name=name,
            application=str(JOBS / "tiny_job.py"),
            num_executors=2,
            total_executor_cores=2,
            executor_cores=1,
            executor_memory="2g",
        )

# The rescue makes the first run late, so without a goal the second would have no time for a trial.
with DAG("missized", tags=["agora"], default_args=RETRIES, params={"agora": {"goal": "cost"}}):
    for name, heap, held_mb in (("oversized", "4g", 1), ("hungry", "512m", 480)):
        SparkSubmitOperator(
            task_id=name,
            name=name,
            application=str(JOBS / "heap_job.py"),
            application_args=[str(held_mb)],
            total_executor_cores=1,
            executor_cores=1,
            executor_memory=heap,
            conf={"spark.task.maxFailures": "1"},
        )
