"""Tells operators apart by full class name: no provider is imported, and a namesake is not taken for the real one."""

from agora_airflow.compat import Operator


def lineage(task: Operator) -> dict[str, type]:
    """The class of a plain or mapped task and its bases, nearest first, by full name."""
    kind = task.operator_class if hasattr(task, "partial_kwargs") else type(task)
    return {f"{base.__module__}.{base.__qualname__}": base for base in kind.__mro__}


def is_a(task: Operator, class_name: str) -> bool:
    return class_name in lineage(task)
