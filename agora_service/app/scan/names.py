"""How strongly an application's name points to a task."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePosixPath

from agora_service.formats.airflow_api.replies import Rendered
from agora_service.formats.errors import quoted
from agora_service.model import ProblemError, TaskRef

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


class Likeness(IntEnum):
    NONE = 0
    DAG = 1
    """It names only the DAG."""
    TASK = 2
    """It names the task, or the file that the task submits."""
    EXACT = 3
    """It is the name that the task gives, or names both the DAG and the task."""
    STATED = 4


@dataclass(frozen=True, slots=True)
class NameRule:
    """The user's word that applications named like `pattern` are a task's."""

    pattern: str
    task: TaskRef

    def covers(self, name: str) -> bool:
        return name == self.pattern or fnmatchcase(name, self.pattern)


def parse_name_rule(text: str) -> NameRule:
    pattern, _, target = text.rpartition("=")
    dag, _, task = target.strip().partition("/")
    if not (pattern.strip() and dag and task):
        raise ProblemError(f"--match is {quoted(text)}. Write NAME=DAG/TASK, as in 'Sales ETL*=nightly/load'.")
    return NameRule(pattern.strip(), TaskRef(dag, task))


def likeness(name: str, task: TaskRef, rendered: Rendered, rules: Sequence[NameRule]) -> tuple[Likeness, int]:
    """Of two that are alike, the one with more words wins: `load_orders` over `load`."""
    if stated := [rule.task for rule in rules if rule.covers(name)]:
        return Likeness.STATED if task in stated else Likeness.NONE, 0
    words, dag_words = _words(name), _words(task.dag)
    has_dag = _shared(dag_words, words)
    # A task in a group is `group.task`, and its job may go by either.
    has_task = _shared(_words(task.task), words) or _shared(_words(task.task.rpartition(".")[2]), words)
    if name == rendered.name:
        return Likeness.EXACT, words.count(" ")
    if has_dag and has_task and _shared(_words(task.task.rpartition(".")[2]), words.replace(dag_words, " ", 1)):
        return Likeness.EXACT, has_dag + has_task
    if shared := max(has_task, _shared(_words(PurePosixPath(rendered.application or "").stem), words)):
        return Likeness.TASK, shared
    return (Likeness.DAG, has_dag) if has_dag else (Likeness.NONE, 0)


def _shared(part: str, whole: str) -> int:
    """How many words `part` has, if they all stand together in `whole`."""
    return len(part.split()) if part in whole else 0


@lru_cache(maxsize=65_536)
def _words(name: str) -> str:
    """`LoadOrders-v2` is ` load orders v2 `."""
    return f" {' '.join(filter(None, _WORD_BREAK.split(name))).lower()} "
