"""The time limits in a DAG that a hold, or a slower size, could break."""

import math
from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta

from agora_airflow.compat import Dag, Operator, operators


def task_timeout_s(task: Operator) -> float | None:
    """Its `execution_timeout`, or for a sensor its `timeout` if that is shorter."""
    patience = operators.argument(task, "timeout") if operators.is_sensor(task) else None
    return shortest_s(task.execution_timeout, patience)


def run_timeout_s(dag: Dag, params: Mapping[str, object]) -> float | None:
    """Its `dagrun_timeout`, or the `timeout_s` in its `agora` params if that is shorter. That one fails no run."""
    stated = params.get("timeout_s")
    if stated is not None and _seconds(stated) is None:
        raise ValueError(f"The timeout_s of DAG {dag.dag_id!r} is {stated!r}. Make it a number of seconds above 0.")
    return shortest_s(dag.dagrun_timeout, stated)


def timeouts_beside_s(task: Operator, ended: Collection[str]) -> Iterator[float]:
    """Those of the sensors that can run while the task is held, any of which may be waiting for what it makes."""
    in_line = task.get_flat_relative_ids(upstream=True) | task.get_flat_relative_ids(upstream=False)
    for other in task.dag.tasks:
        is_beside = other.task_id not in in_line and other.task_id not in ended
        if is_beside and operators.is_sensor(other) and (timeout_s := task_timeout_s(other)):
            yield timeout_s


def awaited_dag_id(task: Operator) -> str | None:
    """The DAG for whose run an `ExternalTaskSensor` or a `TriggerDagRunOperator` waits."""
    name = "trigger_dag_id" if operators.argument(task, "wait_for_completion") else "external_dag_id"
    dag_id = operators.argument(task, name)
    return dag_id if isinstance(dag_id, str) and task.task_type != "ExternalTaskMarker" else None


def shortest_s(*limits: object) -> float | None:
    return min(filter(None, map(_seconds, limits)), default=None)


def _seconds(limit: object) -> float | None:
    if isinstance(limit, timedelta):
        limit = limit.total_seconds()
    if isinstance(limit, bool) or not isinstance(limit, int | float):
        return None
    return float(limit) if 0 < limit < math.inf else None
