"""Everything that differs between Airflow's versions, and every private name of Airflow's core that is used.

It also hides the difference between a plain task and a mapped one, which keeps its arguments in `partial_kwargs`.
Airflow loads policies while it is still starting, so its modules are imported only when they are needed.
"""

import inspect
import math
import sys
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache
from importlib import import_module
from types import CodeType
from typing import Any

from agora_airflow.compat.interface import FAILED_DEFERRAL as FAILED_DEFERRAL
from agora_airflow.compat.interface import RESUME_METHOD as RESUME_METHOD
from agora_airflow.compat.interface import Airflow
from agora_airflow.compat.interface import Context as Context
from agora_airflow.compat.interface import Dag as Dag
from agora_airflow.compat.interface import Hook as Hook
from agora_airflow.compat.interface import Operator as Operator
from agora_airflow.compat.interface import Pool as Pool
from agora_airflow.compat.interface import config_value as config_value

HOOK = "pre_execute"


@cache
def airflow() -> Airflow:
    if version() < (3, 0):
        from agora_airflow.compat import airflow2

        return airflow2
    from agora_airflow.compat import airflow3

    return airflow3


def version() -> tuple[int, ...]:
    from airflow import __version__

    return tuple(int(part) for part in __version__.split(".")[:2])


def unsupported_reason() -> str | None:
    """Why the plugin has to stay off on this Airflow, if it does."""
    name = "Airflow " + ".".join(map(str, version()))
    if version() != (2, 11) and version() < (3, 1):
        return f"it needs Airflow 2.11, or 3.1 or later, and this is {name}"
    try:
        names = {**_private_names(), **airflow().private_names()}
    except (ImportError, AttributeError) as error:
        return f"{name} lacks something that the plugin uses ({error})"
    missing = ", ".join(private for private, found in names.items() if not found)
    return f"{name} lacks {missing}, which the plugin uses" if missing else None


def running_task(context: Context) -> Operator:
    """The rendered copy that will be executed. In Airflow 3.1, `context["task"]` is the DAG's own task instead."""
    return context["ti"].task


def scheduled_at(dag_run: object) -> datetime | None:
    """Airflow 2 has no `run_after`."""
    return getattr(dag_run, "run_after", None) or getattr(dag_run, "data_interval_end", None)


def has_skipped_itself(context: Context) -> bool:
    """Airflow 2 calls the success callbacks of such a task too."""
    return bool(getattr(context["ti"], "state", None) == "skipped")


def policy_manager() -> Any:
    """The pluggy manager of the cluster policies that Airflow has loaded."""
    settings = import_module("airflow.settings")
    get = getattr(settings, "get_policy_plugin_manager", None)  # In later versions of Airflow 3.
    return get() if get else settings.POLICY_PLUGIN_MANAGER


def worker_slots() -> int:
    """How many tasks Airflow is sure to be able to run at once."""
    executor = config_value("core", "executor")
    if "Sequential" in executor or "Debug" in executor:
        return 1
    limits = [config_value("core", "parallelism")]
    if "Celery" in executor:  # There may be only one worker.
        limits.append(config_value("celery", "worker_concurrency"))
    return min((int(limit) for limit in limits if limit not in ("", "0")), default=sys.maxsize)


def operator_class(task: Operator) -> type[Any]:
    return task.operator_class if _is_expanded(task) else type(task)


def is_sensor(task: Operator) -> bool:
    return issubclass(operator_class(task), airflow().BaseSensorOperator)


def is_mapped(task: Operator) -> bool:
    """Whether the task has many instances, by `expand` or by a mapped task group."""
    return _is_expanded(task) or task.get_closest_mapped_task_group() is not None


def literal_map_count(task: Operator) -> int | None:
    """How many instances a mapped task has, if the DAG's text says."""
    inputs = [getattr(group, "_expand_input", None) for group in task.iter_mapped_task_groups()]
    if _is_expanded(task):
        inputs.append(task._get_specified_expand_input())
    values = [getattr(each, "value", None) for each in inputs]
    axes: list[Any] = [axis for value in values for axis in (value.values() if isinstance(value, dict) else [value])]
    if axes and all(isinstance(axis, list | tuple | dict) for axis in axes):
        return math.prod(len(axis) for axis in axes)
    return None


def argument(task: Operator, name: str) -> Any:
    """A task's hook, callbacks or other argument. A mapped task takes some from `default_args` only when it runs."""
    if not _is_expanded(task):
        return getattr(task, _attribute(name), None)
    defaults = {**task.dag.default_args, **(task.task_group.default_args if task.task_group else {})}
    return {**defaults, **task.partial_kwargs.get("default_args", {}), **task.partial_kwargs}.get(name)


def callbacks(task: Operator, name: str) -> list[Hook]:
    """As a new list: tasks share theirs through `default_args`."""
    found = argument(task, name) or []
    return [found] if callable(found) else list(found)


def set_argument(task: Operator, name: str, value: object) -> None:
    if _is_expanded(task):
        task.partial_kwargs = {**task.partial_kwargs, name: value}
    else:
        setattr(task, _attribute(name), value)


def takes_arguments(task: Operator, names: set[str]) -> bool:
    """Whether these can be set. A mapped task gets them through its constructor, where they could clash."""
    if not _is_expanded(task):
        return True
    expanded = task._get_specified_expand_input().value
    rows = expanded if isinstance(expanded, list | tuple) else [expanded]
    taken = {name for row in rows if isinstance(row, Mapping) for name in row}
    for members in _members_of_subclasses(task):
        taken |= _names_in(members.get("__init__"))
    return names.isdisjoint(taken)


def may_defer(task: Operator) -> bool:
    """Whether the operator may leave its worker of its own accord."""
    if (deferrable := argument(task, "deferrable")) is None and _is_expanded(task):
        parameter = inspect.signature(operator_class(task).__init__).parameters.get("deferrable")
        deferrable = parameter and parameter.default
    if isinstance(deferrable, bool):
        return deferrable
    methods = (method for members in _members_of_subclasses(task) for method in members.values())
    return any({"defer", "TaskDeferred"} & _names_in(method) for method in methods)


def is_rescheduled(task: Operator) -> bool:
    """Whether it is a sensor that leaves its worker between pokes."""
    return is_sensor(task) and argument(task, "mode") == "reschedule"


def _private_names() -> Mapping[str, bool]:
    base, mapped = airflow().BaseOperator, airflow().MappedOperator
    return {
        "BaseOperator._pre_execute_hook": hasattr(base, "_pre_execute_hook")
        or "_pre_execute_hook" in _names_in(base.__init__),
        "MappedOperator.partial_kwargs": "partial_kwargs" in inspect.signature(mapped).parameters,
        "MappedOperator._get_specified_expand_input": hasattr(mapped, "_get_specified_expand_input"),
    }


def _is_expanded(task: Operator) -> bool:
    return isinstance(task, airflow().MappedOperator)


def _attribute(name: str) -> str:
    return "_pre_execute_hook" if name == HOOK else name


def _members_of_subclasses(task: Operator) -> Iterator[Mapping[str, object]]:
    return (vars(each) for each in operator_class(task).__mro__ if each not in airflow().BaseOperator.__mro__)


def _names_in(function: object) -> set[str]:
    """The variables, attributes, keywords and strings that a function's code mentions."""
    code = getattr(inspect.unwrap(function), "__code__", None) if inspect.isfunction(function) else None
    if not isinstance(code, CodeType):
        return set()
    constants = [each for constant in code.co_consts for each in (constant if type(constant) is tuple else [constant])]
    return {*code.co_names, *code.co_varnames, *(each for each in constants if isinstance(each, str))}
