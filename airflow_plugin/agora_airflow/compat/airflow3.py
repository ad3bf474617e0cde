"""Airflow 3.1 and later, whose workers and triggerer ask the API server. `interface` describes each function."""

import json
import logging
import os
import re
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta, timezone
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import structlog
from airflow.sdk import BaseHook as BaseHook
from airflow.sdk import BaseOperator as BaseOperator
from airflow.sdk import BaseSensorOperator as BaseSensorOperator
from airflow.sdk import exceptions
from airflow.sdk.api.datamodels._generated import TIRunContext
from airflow.sdk.definitions.mappedoperator import MappedOperator as MappedOperator
from airflow.sdk.execution_time.callback_runner import create_executable_runner
from airflow.sdk.execution_time.context import context_get_outlet_events
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

from agora_airflow.compat.interface import FAILED_DEFERRAL, Context, Dag, Hook, Pool, TaskStates, config_value
from agora_airflow.transport import exchange, within

RUNS_SHARE_ACTIVE_TASKS = False
COUNTS_DEFERRED_INSTANCES = True

# Longer than the time in which Airflow can fail a task for coming back (apache/airflow#72716).
_RESCHEDULE_DELAY = timedelta(seconds=15)
_MAPPED_KEY = re.compile(r"(.+)_(\d+)")


def private_names() -> Mapping[str, bool]:
    from_server = "_ti_context_from_server"
    return {
        f"RuntimeTaskInstance.{from_server}": from_server in RuntimeTaskInstance.__private_attributes__,
        "TIRunContext.next_method": "next_method" in TIRunContext.model_fields,
        "TIRunContext.task_reschedule_count": "task_reschedule_count" in TIRunContext.model_fields,
    }


def calls_hook(operator_class: type[Any]) -> bool:
    return True


def run_hook(hook: Hook, context: Context) -> None:
    logger = logging.getLogger("airflow.task")
    create_executable_runner(hook, context_get_outlet_events(context), logger=logger).run(context)


def resume_method(context: Context) -> str | None:
    method: str | None = context["ti"]._ti_context_from_server.next_method
    return method


def deferral(trigger: Any, method_name: str, timeout: timedelta) -> BaseException:
    return _exception("TaskDeferred", trigger=trigger, method_name=method_name, timeout=timeout)


def end_hold(context: Context) -> BaseException | None:
    if resume_method(context) != FAILED_DEFERRAL:
        return None
    # Airflow has already chosen to call the method that fails the task. A reschedule uses up no try.
    return _exception("AirflowRescheduleException", reschedule_date=datetime.now(timezone.utc) + _RESCHEDULE_DELAY)


def _exception(name: str, **arguments: object) -> BaseException:
    """Later versions keep Airflow's exceptions in the task SDK, and warn of the old place."""
    kind: type[BaseException] = getattr(exceptions, name, None) or getattr(import_module("airflow.exceptions"), name)
    return kind(**arguments)


def was_rescheduled(context: Context) -> bool:
    return bool(context.get("task_reschedule_count"))


def restart_clock(context: Context) -> None:
    """The timeout starts with each call of the operator."""


def task_states(dag_id: str, run_id: str) -> TaskStates:
    def read(task_ids: list[str] | None = None) -> dict[str, str | None]:
        return dict(RuntimeTaskInstance.get_task_states(dag_id, task_ids=task_ids, run_ids=[run_id]).get(run_id, {}))

    # Airflow's key `load_2` is either a task of that name or an instance of `load`. Asking for `load` tells which.
    states = read()
    split = {key: (match[1], int(match[2])) for key in states if (match := _MAPPED_KEY.fullmatch(key))}
    stems = {task_id for task_id, _ in split.values()}
    mapped = (read(sorted(stems)).keys() - stems) if stems else set()
    return [(*(split[key] if key in mapped else (key, -1)), state) for key, state in states.items()]


def triggerer_is_alive(timeout_s: float) -> bool | None:
    execution_api = config_value("core", "execution_api_server_url").rstrip("/")
    server = execution_api.removesuffix("/execution") or config_value("api", "base_url").rstrip("/")
    if "://" not in server:
        return None
    answer = within(timeout_s, lambda: exchange("GET", f"{server}/api/v2/monitor/health", timeout_s=timeout_s))
    return bool(json.loads(answer.body)["triggerer"]["status"] == "healthy")


def pools(names: Collection[str]) -> Mapping[str, Pool]:
    return {}  # The execution API has no route for them, and the public one needs a login.


def watch_log(on_line: Callable[[str], None]) -> Callable[[], None]:
    def watcher(logger: object, level: str, event: Any) -> Any:
        for text in (event.get("event"), *(event.get("positional_args") or ())):
            if isinstance(text, str):
                on_line(text)
        return event

    # Loggers that already exist share this list, so it is edited in place.
    processors = structlog.get_config()["processors"]
    processors.insert(0, watcher)
    return lambda: processors.remove(watcher)


def load_dags(folder: str) -> tuple[list[Dag], Mapping[str, str]]:
    moved = "airflow.dag_processing.dagbag"  # In 3.2.
    bag = import_module(moved if find_spec(moved) else "airflow.models.dagbag").DagBag(folder)
    return list(bag.dags.values()), bag.import_errors


def act_as_command() -> None:
    os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")
