"""The example pipeline: an indexing job, then three machine-learning jobs that read what it wrote.

Only the `agora` tag is there for AGORA. The first run goes as written, with every job on two executors, and later runs
are planned from what was measured. Without the tag, or without the service, it is an ordinary DAG.

It needs a `spark_default` connection, and `spark-submit` on the workers' PATH. If the executors run on other machines,
set the Airflow variable `analytics_data` to a location that they share.
"""

from pathlib import Path

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG

JOBS = Path(__file__).parent / "jobs"
DATA = "{{ var.value.get('analytics_data', '/tmp/agora-analytics') }}"


def spark_job(name: str) -> SparkSubmitOperator:
    return SparkSubmitOperator(
        task_id=name,
        name=name,
        application=str(JOBS / f"{name}.py"),
        application_args=[f"--data={DATA}", "--scale={{ params.scale }}", "--partitions={{ params.partitions }}"],
        num_executors=2,
        total_executor_cores=2,  # A standalone cluster takes the count from this.
        executor_cores=1,
        executor_memory="2g",
    )


with DAG(
    "analytics_pipeline",
    doc_md=__doc__,
    tags=["agora"],
    max_active_runs=1,  # Runs share one data folder.
    default_args={"retries": 1},
    params={"scale": 100, "partitions": 32},  # The jobs' own: at scale 1 there are 150,000 rows.
):
    spark_job("index") >> [spark_job("sentiment"), spark_job("airline_delay"), spark_job("recommendation")]
