"""The same DAG-writing names on both versions of Airflow, and the answers that the tests' service gives."""

from datetime import UTC, datetime

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.triggers.base import BaseTrigger, TriggerEvent

from tests.airflow_plugin.workers import AIRFLOW_2, Worker

if AIRFLOW_2:
    from airflow import DAG
    from airflow.decorators import task, task_group
    from airflow.exceptions import AirflowSkipException
    from airflow.models.baseoperator import BaseOperator
    from airflow.operators.bash import BashOperator
    from airflow.operators.empty import EmptyOperator
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.bash import BashSensor
    from airflow.sensors.external_task import ExternalTaskSensor
else:
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.bash import BashSensor
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.sdk import DAG, BaseOperator, task, task_group
    from airflow.sdk.exceptions import AirflowSkipException

__all__ = [
    "AirflowSkipException",
    "BaseOperator",
    "BashOperator",
    "BashSensor",
    "EmptyOperator",
    "ExternalTaskSensor",
    "TriggerDagRunOperator",
    "task",
    "task_group",
]

WRITTEN = {"spark.executor.memory": "8g"}
PLANNED = {"spark.executor.memory": "4g"}
METRICS = {"spark.eventLog.logStageExecutorMetrics": "true", "spark.executor.metrics.pollingInterval": "200ms"}
GO = {"decision": "go", "reason": "it is faster", "option": "lean", "config": PLANNED, "from_a_later_version": 1}
WAIT = {"decision": "wait", "reason": "it is planned after other"}
SUBMIT = {"decision": "submit", "reason": "the service does not know this run"}
ATTEMPT = {"dag_id": "dag", "run_id": "run", "task_id": "job", "map_index": -1, "try_number": 1}


def new_dag(tags=("agora",), dag_id="dag", **arguments):
    arguments["default_args"] = {"retries": 1, **arguments.get("default_args", {})}
    start = datetime(2020, 1, 1, tzinfo=UTC)
    return DAG(dag_id, tags=list(tags), schedule=None, start_date=start, **arguments)


class Job(SparkSubmitOperator):
    """Calls `work` where it would start Spark."""

    def __init__(self, work=None, **arguments):
        super().__init__(**arguments)
        self.work = work

    def execute(self, context):
        return self.work(self) if self.work else None

    def execute_complete(self, context, event):
        pass

    def on_kill(self):
        pass


class Done(BaseTrigger):
    def serialize(self):
        return f"{__name__}.Done", {}

    async def run(self):
        yield TriggerEvent("done")


def leave_worker(operator):
    operator.defer(trigger=Done(), method_name="execute_complete")


def new_job(dag=None, **arguments):
    return Job(**{"task_id": "job", "dag": dag or new_dag(), "conf": WRITTEN} | arguments)


def run_job(dag=None, **arguments):
    return Worker(new_job(dag, **arguments)).start()


def size_of(worker):
    """What a task that succeeded ran on."""
    assert worker.state == "success", worker.error
    return {name: value for name, value in worker.task.conf.items() if name not in {"spark.agora.key", *METRICS}}
