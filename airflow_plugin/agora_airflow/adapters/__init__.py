"""Adapters read an operator's size as a config, and write one onto it. An operator that has none is left as it is."""

import logging
from functools import cache

from agora_airflow.adapters import declarations
from agora_airflow.adapters.base import Adapter
from agora_airflow.adapters.classes import lineage
from agora_airflow.adapters.databricks import DatabricksAdapter, forwards_params, hide_params
from agora_airflow.adapters.dataproc_batch import DataprocBatchAdapter
from agora_airflow.adapters.dataproc_cluster import DataprocClusterAdapter
from agora_airflow.adapters.declarations import CLASS_ATTRIBUTE, SETTING
from agora_airflow.adapters.emr_job_flow import ADD_STEPS, EmrJobFlowAdapter
from agora_airflow.adapters.emr_serverless import EmrServerlessAdapter
from agora_airflow.adapters.emr_steps import EmrAddStepsAdapter
from agora_airflow.adapters.errors import DeclarationError, RefusedError
from agora_airflow.adapters.in_house import InHouseAdapter
from agora_airflow.adapters.kubernetes import SparkKubernetesAdapter
from agora_airflow.adapters.spark_submit import SparkSqlAdapter, SparkSubmitAdapter
from agora_airflow.compat import Operator

__all__ = ["Adapter", "RefusedError", "adapter_for", "declaration_mistakes", "forwards_params", "hide_params"]

_log = logging.getLogger("airflow.task.agora")

_STOCK: dict[str, Adapter] = {
    "airflow.providers.apache.spark.operators.spark_submit.SparkSubmitOperator": SparkSubmitAdapter(),
    "airflow.providers.apache.spark.operators.spark_sql.SparkSqlOperator": SparkSqlAdapter(),
    "airflow.providers.amazon.aws.operators.emr.EmrCreateJobFlowOperator": EmrJobFlowAdapter(),
    ADD_STEPS: EmrAddStepsAdapter(),
    "airflow.providers.amazon.aws.operators.emr.EmrServerlessStartJobOperator": EmrServerlessAdapter(),
    "airflow.providers.databricks.operators.databricks.DatabricksSubmitRunOperator": DatabricksAdapter(),
    "airflow.providers.google.cloud.operators.dataproc.DataprocCreateClusterOperator": DataprocClusterAdapter(),
    "airflow.providers.google.cloud.operators.dataproc.DataprocCreateBatchOperator": DataprocBatchAdapter(),
    "airflow.providers.cncf.kubernetes.operators.spark_kubernetes.SparkKubernetesOperator": SparkKubernetesAdapter(),
}


def adapter_for(task: Operator) -> Adapter | None:
    """The adapter of the task's nearest class that has one. It may read a file, so it is not for use while parsing."""
    try:
        configured = declarations.configured()
        for name, kind in lineage(task).items():
            if name in configured:
                return _declared(task, configured[name], f"{SETTING}, under {name}")
            if CLASS_ATTRIBUTE in vars(kind):
                return _declared(task, vars(kind)[CLASS_ATTRIBUTE], f"{kind.__name__}.{CLASS_ATTRIBUTE}")
            if name in _STOCK:
                return _STOCK[name]
    except DeclarationError as mistake:
        _warn_once(str(mistake))
    return None


def declaration_mistakes() -> list[str]:
    """What is wrong in `[agora] operators`, as far as can be told without the operators themselves."""
    mistakes = []
    try:
        configured = declarations.configured()
    except DeclarationError as mistake:
        return [str(mistake)]
    for name, lines in configured.items():
        try:
            declarations.parse(lines, f"{SETTING}, under {name}")
        except DeclarationError as mistake:
            mistakes.append(str(mistake))
    return mistakes


def _declared(task: Operator, lines: object, source: str) -> Adapter | None:
    if (declaration := declarations.parse(lines, source)) is None:
        return None
    adapter = InHouseAdapter(declaration)
    adapter.check_attributes(task, source)
    return adapter


@cache
def _warn_once(mistake: str) -> None:
    _log.warning("AGORA: %s The tasks that it concerns keep their size.", mistake)
