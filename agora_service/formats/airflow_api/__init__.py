"""Reads DAGs and their history from Airflow's REST API: v2 on Airflow 3, v1 on Airflow 2."""

from agora_service.formats.airflow_api.client import AirflowApi, connect
from agora_service.formats.airflow_api.errors import AirflowError, RefusedError
from agora_service.formats.airflow_api.login import Login
from agora_service.formats.airflow_api.reader import DagRecord, list_assets, list_dags, read_dag
from agora_service.formats.airflow_api.replies import ApiAsset, ApiDag, ApiTask, TaskTry

__all__ = [
    "AirflowApi",
    "AirflowError",
    "ApiAsset",
    "ApiDag",
    "ApiTask",
    "DagRecord",
    "Login",
    "RefusedError",
    "TaskTry",
    "connect",
    "list_assets",
    "list_dags",
    "read_dag",
]
