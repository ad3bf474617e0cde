"""The DAGs of `make bench-spark`, once for each arm. In each, a query follows the one before it in workload.json."""

import json
import os
from pathlib import Path

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, chain

HERE = Path(__file__).parent
WORKLOAD = json.loads((HERE / "workload.json").read_text())


def query(name, written, arm):
    conf = {
        "spark.sql.shuffle.partitions": written["partitions"],
        "spark.sql.adaptive.enabled": str(written["adaptive"]).lower(),
    }
    if arm == "dynamic":
        conf |= {
            "spark.sql.adaptive.enabled": "true",
            "spark.dynamicAllocation.enabled": "true",
            "spark.dynamicAllocation.shuffleTracking.enabled": "true",
            "spark.dynamicAllocation.initialExecutors": 1,
            "spark.dynamicAllocation.maxExecutors": written["executors"],
        }
    return SparkSubmitOperator(
        task_id=name,
        name=name,
        application=os.environ["BENCH_JAR"],
        java_class="RunQueries",
        application_args=[os.environ["BENCH_DATA"], os.environ["BENCH_ROWS"], f"{HERE.parent}/queries/{name}.sql"],
        total_executor_cores=written["executors"],
        executor_cores=1,
        executor_memory=written["heap"],
        conf=conf,
    )


for arm, tags in {"written": [], "dynamic": [], "agora": ["agora"]}.items():
    for dag_name, queries in WORKLOAD.items():
        with DAG(f"{dag_name}_{arm}", tags=tags, schedule=None, default_args={"retries": 1, "retry_delay": 5}):
            chain(*(query(name, written, arm) for name, written in queries.items()))

with DAG("warm_up", schedule=None):
    query("discount_cost", WORKLOAD["sales"]["discount_cost"], "written")
