"""What the plugin says in a task's log, and how it keeps its own faults from the task."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

task_log = logging.getLogger("airflow.task.agora")


@contextmanager
def tolerated(consequence: str) -> Iterator[None]:
    """Turn any error into a warning that says what follows from it."""
    try:
        yield
    except Exception as error:
        task_log.warning("AGORA: %s. %s", consequence, error)
