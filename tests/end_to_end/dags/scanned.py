"""Untagged DAGs for `agora scan` and the tutorial. Each stays paused until a test wants it."""

import json
import os
from datetime import timedelta
from pathlib import Path

import pendulum
from airflow import __version__
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator

if __version__.startswith("2."):
    from airflow import DAG
    from airflow import Dataset as Asset
    from airflow.operators.bash import BashOperator
    from airflow.operators.empty import EmptyOperator
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.external_task import ExternalTaskSensor
else:
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.sdk import DAG, Asset

SALES, STOCK = Asset("file:///sales"), Asset("file:///stock")


def pipeline(dag_id, schedule, zone="Europe/Berlin", **arguments):
    start = pendulum.datetime(2024, 1, 1, tz=zone)
    return DAG(dag_id, schedule=schedule, start_date=start, catchup=False, is_paused_upon_creation=True, **arguments)


with pipeline("scan_source", "30 2 * * *", params={"agora": {"deadline": "06:30 Europe/Berlin"}}):
    conf = {"spark.executor.instances": 2, "spark.executor.cores": 2, "spark.sql.shuffle.partitions": 7}
    load = SparkSubmitOperator(
        task_id="load", name="Sales ETL", application="job.py", application_args=["--sleep"], conf=conf, outlets=[SALES]
    )
    load >> TriggerDagRunOperator(task_id="hand_over", trigger_dag_id="scan_child", logical_date="{{ logical_date }}")
    BashOperator.partial(task_id="mail").expand(bash_command=["true", "true"])
    for number in range(20):
        EmptyOperator(task_id=f"{number:02}") >> load

with pipeline("scan_child", None):
    ExternalTaskSensor(task_id="wait", external_dag_id="scan_source", external_task_id="load", poke_interval=1)

with pipeline("scan_often", timedelta(minutes=90)):
    EmptyOperator(task_id="count", outlets=[STOCK], params={"agora": {"duration_s": 5}})

with pipeline("scan_consumer", SALES | STOCK):
    EmptyOperator(task_id="no")

with pipeline("scan_tokyo", "@daily", "Asia/Tokyo"):
    EmptyOperator(task_id="only")

with pipeline("scan_new", "@daily"):
    BashOperator(task_id="untried", bash_command="true")

# The tutorial's test edits this DAG by leaving its new arguments in a file.
EDITS = Path(os.environ["AIRFLOW_HOME"], "nightly.json")

with pipeline("nightly", "0 2 * * *", "UTC", **json.loads(EDITS.read_text()) if EDITS.exists() else {}):
    size = {"num_executors": 2, "total_executor_cores": 2, "executor_cores": 1, "executor_memory": "2g"}
    index, sentiment = (
        SparkSubmitOperator(task_id=name, name=name, application=f"{name}.py", **size)
        for name in ("index", "sentiment")
    )
    index >> sentiment
