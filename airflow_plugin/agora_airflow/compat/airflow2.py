"""Airflow 2.11, whose workers and triggerer read the database. `interface` describes each function."""

# Types are checked against Airflow 3.
# mypy: disable-error-code="attr-defined, import-not-found, import-untyped"

import logging
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

from airflow.exceptions import TaskDeferred
from airflow.hooks.base import BaseHook as BaseHook
from airflow.models.baseoperator import BaseOperator as BaseOperator
from airflow.models.mappedoperator import MappedOperator as MappedOperator
from airflow.models.taskinstance import TaskInstance
from airflow.sensors.base import BaseSensorOperator as BaseSensorOperator
from airflow.utils.context import context_get_outlet_events
from airflow.utils.operator_helpers import ExecutionCallableRunner
from airflow.utils.session import create_session

from agora_airflow.compat.interface import Context, Dag, Hook, Pool, TaskStates

RUNS_SHARE_ACTIVE_TASKS = True
COUNTS_DEFERRED_INSTANCES = False

_TASK_LOG = logging.getLogger("airflow.task")


def private_names() -> Mapping[str, bool]:
    return {f"TaskInstance.{name}": hasattr(TaskInstance, name) for name in ("next_method", "next_kwargs")}


def calls_hook(operator_class: type[Any]) -> bool:
    return operator_class.pre_execute is BaseOperator.pre_execute  # It is this method that calls the hook.


def run_hook(hook: Hook, context: Context) -> None:
    ExecutionCallableRunner(hook, context_get_outlet_events(context), logger=_TASK_LOG).run(context)


def resume_method(context: Context) -> str | None:
    method: str | None = context["ti"].next_method
    return method


def deferral(trigger: Any, method_name: str, timeout: timedelta) -> BaseException:
    error: BaseException = TaskDeferred(trigger=trigger, method_name=method_name, timeout=timeout)
    return error


def end_hold(context: Context) -> BaseException | None:
    # Airflow reads these after the hook. Without them it calls `execute` itself, with the whole timeout.
    context["ti"].next_method = context["ti"].next_kwargs = None
    return None


def was_rescheduled(context: Context) -> bool:
    return False


def restart_clock(context: Context) -> None:
    # Saved if the operator goes on to defer, from when the timeout is counted from this date.
    context["ti"].start_date = datetime.now(timezone.utc)


def task_states(dag_id: str, run_id: str) -> TaskStates:
    with create_session() as session:
        query = session.query(TaskInstance.task_id, TaskInstance.map_index, TaskInstance.state)
        return [(task_id, index, state) for task_id, index, state in query.filter_by(dag_id=dag_id, run_id=run_id)]


def triggerer_is_alive(timeout_s: float) -> bool | None:
    from airflow.jobs.job import most_recent_job

    job = most_recent_job("TriggererJob")
    return job is not None and bool(job.is_alive())


def pools(names: Collection[str]) -> Mapping[str, Pool]:
    from airflow.models.pool import Pool as Row

    with create_session() as session:
        rows = session.query(Row.pool, Row.slots, Row.include_deferred)
        return {str(name): Pool(slots, bool(deferred)) for name, slots, deferred in rows if name in names}


def watch_log(on_line: Callable[[str], None]) -> Callable[[], None]:
    watcher = _Watcher(on_line)
    _TASK_LOG.addHandler(watcher)
    return lambda: _TASK_LOG.removeHandler(watcher)


class _Watcher(logging.Handler):
    def __init__(self, on_line: Callable[[str], None]) -> None:
        super().__init__()
        self._on_line = on_line

    def emit(self, record: logging.LogRecord) -> None:
        # Not formatted: a mistake in someone's arguments would raise here, in the middle of their task.
        arguments = record.args if isinstance(record.args, tuple) else ()
        for text in (record.msg, *arguments):
            if isinstance(text, str):
                self._on_line(text)


def load_dags(folder: str) -> tuple[list[Dag], Mapping[str, str]]:
    from airflow.models.dagbag import DagBag

    bag = DagBag(folder, include_examples=False)
    return list(bag.dags.values()), bag.import_errors


def act_as_command() -> None:
    """Every process can."""
