"""Adapters read an operator's size as a config, and write one onto it. An operator that has none is left as it is."""

from agora_airflow.adapters.base import Adapter, RefusedError
from agora_airflow.adapters.spark_submit import SparkSubmitAdapter
from agora_airflow.compat import Operator

__all__ = ["Adapter", "RefusedError", "adapter_for", "declaration_mistakes", "forwards_params", "hide_params"]

# By full name: no provider need be installed, and an in-house class with a stock name is not mistaken for it.
_ADAPTERS: dict[str, Adapter] = {
    "airflow.providers.apache.spark.operators.spark_submit.SparkSubmitOperator": SparkSubmitAdapter(),
}


def adapter_for(task: Operator) -> Adapter | None:
    return next((_ADAPTERS[name] for name in _class_names(task) if name in _ADAPTERS), None)


def declaration_mistakes() -> list[str]:
    """What is wrong in `[agora] operators`."""
    return []


def forwards_params(task: Operator) -> bool:
    """Whether the operator passes its `params` on to the job, which must not see the `agora` one."""
    return any(name.startswith("airflow.providers.databricks.") for name in _class_names(task))


def hide_params(task: Operator) -> None:
    if forwards_params(task) and "agora" in task.params:
        task.params = {name: task.params[name] for name in task.params if name != "agora"}


def _class_names(task: Operator) -> list[str]:
    return [f"{base.__module__}.{base.__qualname__}" for base in type(task).__mro__]
