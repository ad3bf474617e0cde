"""Hides the difference between a plain task and a mapped one, which keeps its arguments in `partial_kwargs`."""

import inspect
import math
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any

from agora_airflow.compat import Hook, Operator, airflow

HOOK = "pre_execute"


def private_names() -> Mapping[str, bool]:
    base, mapped = airflow().BaseOperator, airflow().MappedOperator
    return {
        "BaseOperator._pre_execute_hook": hasattr(base, "_pre_execute_hook")
        or "_pre_execute_hook" in _names_in(base.__init__),
        "MappedOperator.partial_kwargs": "partial_kwargs" in inspect.signature(mapped).parameters,
        "MappedOperator._get_specified_expand_input": hasattr(mapped, "_get_specified_expand_input"),
    }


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
    if isinstance(deferrable := getattr(task, "deferrable", None), bool):
        return deferrable
    methods = (method for members in _members_of_subclasses(task) for method in members.values())
    return any({"defer", "TaskDeferred"} & _names_in(method) for method in methods)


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
