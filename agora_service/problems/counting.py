"""Refuses JSON that is past a limit before it is parsed, which would take ten times the memory of its text.

The outlines below name only what is counted. The decoder skips the rest, and builds nothing for it.
"""

import codecs
import re
from collections import Counter
from contextlib import suppress
from contextvars import ContextVar
from typing import ClassVar

import msgspec
from msgspec import Raw, Struct, field

from agora_predictor import decode_text
from agora_service.model import ProblemError
from agora_service.problems.document import ProblemDocument
from agora_service.sizing.profile import MAX_RUNS
from agora_service.text.errors import (
    MAX_DEPTH,
    MAX_OPTIONS,
    MAX_OPTIONS_OF_A_TASK,
    MAX_RESOURCES,
    MAX_TASKS,
    MAX_UPSTREAMS,
    MAX_VALUES,
    quoted,
)
from agora_service.text.validation import parse_as

_NOT_MARKS = bytes(set(range(256)) - set(b'",[]{}'))
_ONE_KIND_OF_BRACKET = bytes.maketrans(b"{}", b"[]")
_STRING = re.compile(rb'"[^"]*"')

_counts: ContextVar[Counter[str]] = ContextVar("counts")


class _PastLimitError(Exception):
    """Not a `ValueError`, which the decoder would report as a mistake of its own."""


def check_json_counts(content: bytes) -> None:
    """Raise `ProblemError` if it is past a limit. Any other mistake is left to the parser, which says it better."""
    content = decode_text(content).encode() if b"\0" in content[:4] else content.removeprefix(codecs.BOM_UTF8)
    _counts.set(Counter())
    try:
        _check_shape(content)  # First, since it bounds what the outline can take.
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            outline = msgspec.json.decode(content, type=_Document, dec_hook=_drop)
            if isinstance(outline.solver, dict):
                parse_as(ProblemDocument, {"solver": outline.solver, "dags": []})
    except _PastLimitError as error:
        raise ProblemError(str(error)) from None


def _check_shape(content: bytes) -> None:
    if b"\\" in content:
        content = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = _STRING.sub(b"", content.translate(_ONE_KIND_OF_BRACKET, _NOT_MARKS).replace(b'""', b""))
    if len(marks) - marks.count(b"]") > MAX_VALUES:
        raise _PastLimitError(f"The document has more than the limit of {MAX_VALUES:,} values. Split it.")
    brackets = marks.replace(b",", b"")
    for _ in range(MAX_DEPTH + 1):
        brackets = brackets.replace(b"[]", b"")  # The innermost level.
    if b"[]" in brackets:
        raise _PastLimitError(f"The document is nested more than {MAX_DEPTH} levels deep. Flatten it.")


def _count(things: str, limit: int, more: int = 1) -> None:
    counts = _counts.get()
    counts[things] += more
    if counts[things] > limit:
        raise _PastLimitError(f"The document has more than the limit of {limit:,} {things}. Split it.")


class _Entry:
    """A value of any type, which is dropped."""

    resources_under: ClassVar[str | None] = None


class _Capacity(_Entry):
    resources_under = "capacity"


class _Budget(_Entry):
    resources_under = "budgets.consumes"


_DROPPED = {kind: kind() for kind in (_Entry, _Capacity, _Budget)}


def _drop(kind: type[_Entry], _: object) -> _Entry:
    if kind.resources_under:  # As they come, since each name takes memory.
        _count(f"resources under {kind.resources_under!r}", MAX_RESOURCES)
    return _DROPPED[kind]


class _Skipped(Struct, gc=False):
    """A mapping of any content."""


class _Profile(Struct, gc=False):
    runs: list[_Skipped] | None = None


class _Task(Struct, gc=False):
    id: Raw = field(default_factory=Raw)
    upstream: list[_Entry] | _Skipped | str | float | None = None
    options: list[_Skipped] | None = None
    profile: _Profile | None = None

    def __post_init__(self) -> None:
        self._check("options", self.options, MAX_OPTIONS_OF_A_TASK)
        self._check("runs", self.profile.runs if self.profile else None, MAX_RUNS)
        _count("tasks", MAX_TASKS)
        _count("options", MAX_OPTIONS, len(self.options or ()))
        _count("'upstream' entries", MAX_UPSTREAMS, len(self.upstream) if isinstance(self.upstream, list) else 0)
        self.upstream = self.options = self.profile = None

    def _check(self, things: str, items: list[_Skipped] | None, limit: int) -> None:
        if items and len(items) > limit:
            name = quoted(bytes(self.id).decode(errors="replace").strip('"'))
            raise _PastLimitError(
                f"Task {name} has {len(items):,} {things}, over the limit of {limit:,} for one task. List fewer."
            )


class _Dag(Struct, gc=False):
    tasks: list[_Task] | None = None

    def __post_init__(self) -> None:
        _count("DAGs", MAX_TASKS)


class _Budgets(Struct):
    consumes: dict[str, _Budget] | None = None


class _Workflow(Struct):
    specification: _Dag | None = None


class _Document(Struct):
    """A problem, a WfFormat record, or with `tasks` a plan or a submitted run."""

    dags: list[_Dag] | None = None
    capacity: dict[str, _Capacity] | None = None
    budgets: _Budgets | None = None
    solver: dict[str, str | int | float | None] | str | None = None
    workflow: _Workflow | None = None
    tasks: list[_Task] | None = None
