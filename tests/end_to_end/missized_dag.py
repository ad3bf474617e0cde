"""One job with far too much heap, and one with too little."""

from datetime import timedelta
from pathlib import Path

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG

RETRIES = {"retries": 1, "retry_delay": timedelta(seconds=1)}

# The rescue makes the first run late, so without a goal the second would have no time for a trial.
with DAG("missized", tags=["agora"], default_args=RETRIES, params={"agora": {"goal": "cost"}}):
    for name, heap, held_mb in (("oversized", "4g", 1), ("hungry", "512m", 480)):
        SparkSubmitOperator(
            task_id=name,
            name=name,
            application=str(Path(__file__).parent / "jobs" / "heap_job.py"),
            application_args=[str(held_mb)],
            total_executor_cores=1,
            executor_cores=1,
            executor_memory=heap,
            conf={"spark.task.maxFailures": "1"},
        )
