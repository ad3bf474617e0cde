"""Reads a folder of event logs, and finds the task that each belongs to."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

import numpy as np

from agora_predictor import EventLog, PredictorError, read_event_log
from agora_service.history.ids import history_id_in, history_id_of
from agora_service.history.sources import FoundLog, Unlisted, find_logs, log_source
from agora_service.model import ProblemError, TaskRef
from agora_service.model.errors import suggestion
from agora_service.scanning.reading import DagRecord
from agora_service.scanning.replies import Rendered, TaskTry, kind_of
from agora_service.sizing import Size
from agora_service.sizing.size import size_in
from agora_service.text.errors import quoted

Outcome = Literal["matched", "ambiguous", "unmatched", "unreadable", "skipped"]

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")

_CLOCK_SKEW_S = 30
_MOST_NAMED = 4
_SAY_WHICH = "Say whose it is with --match."


@dataclass(frozen=True, slots=True)
class Application:
    """A Spark application that ended well."""

    path: str
    """From the folder that was given."""
    location: str
    name: str
    key: str | None
    start: datetime
    end: datetime
    cores: int
    vendor: str | None
    cluster_manager: str | None
    instance_type: str | None
    properties: Mapping[str, str]
    scales: bool
    size: Size | None

    @property
    def duration_s(self) -> float:
        return (self.end - self.start).total_seconds()


@dataclass(frozen=True, slots=True)
class LogVerdict:
    """What became of one log."""

    path: str
    outcome: Outcome
    reason: str
    application: Application | None = None
    tasks: tuple[TaskRef, ...] = ()
    """The task that it belongs to or, if it is ambiguous, those that it may belong to."""
    task_try: TaskTry | None = None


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


def list_logs(locations: Sequence[str]) -> list[FoundLog | Unlisted]:
    """Raises `ProblemError` for a location that cannot be listed at all."""
    found: list[FoundLog | Unlisted] = []
    for source in map(log_source, locations):
        listed = list(find_logs(source.location))
        if listed and isinstance(listed[0], Unlisted) and not listed[0].path:
            raise ProblemError(f"The event logs at {source.shown} cannot be listed: {listed[0].cause}")
        if source.shown != source.location:
            raise ProblemError(
                f"{source.shown} holds a login or a query, which would be written into the problem file. "
                "Leave it out, and give a store's credentials in the environment, or a History Server's in ~/.netrc."
            )
        found += listed
    return found


def read_logs(
    found: Sequence[FoundLog | Unlisted], take_unfinished: bool, progress: Callable[[float, str], None]
) -> Iterator[Application | LogVerdict]:
    """Each application once, and why every other file is of no use."""
    seen: dict[object, str] = {}
    for done, each in enumerate(found):
        progress(done / len(found), f"{done:,} of {len(found):,} event logs")
        if isinstance(each, Unlisted):
            yield LogVerdict(each.path, "unreadable", f"It cannot be listed: {each.cause}")
        else:
            yield _read(each, take_unfinished, seen)


class _Likeness(IntEnum):
    NONE = 0
    DAG = 1
    """It names only the DAG."""
    TASK = 2
    """It names the task, or the file that the task submits."""
    EXACT = 3
    """It is the name that the task gives, or names both the DAG and the task."""
    STATED = 4


class _RunningTry(NamedTuple):
    task: TaskRef
    is_spark: bool
    task_try: TaskTry
    start_s: float
    end_s: float


class Matcher:
    """Time alone is never enough: jobs that Airflow knows nothing of share its cluster."""

    def __init__(self, records: Sequence[DagRecord], rules: Sequence[NameRule]) -> None:
        refs = [TaskRef(record.id, task.task_id) for record in records for task in record.tasks]
        self._tasks = {history_id_of(ref): ref for ref in refs}
        for rule in rules:
            if (named := history_id_of(rule.task)) not in self._tasks:
                raise ProblemError(f"--match names {named!r}, which was not scanned.{suggestion(named, self._tasks)}")
        self._rules = rules
        self._candidates = [candidate for record in records for candidate in _candidates_in(record)]
        self._starts_s = np.array([each.start_s for each in self._candidates])
        self._ends_s = np.array([each.end_s for each in self._candidates])
        # Before this, some DAG's tries were not read, so a log that fits none may simply be old.
        self._whole_since = max((record.since for record in records if record.since), default=None)

    def match(self, app: Application) -> LogVerdict:
        return self._by_key(app, app.key) if app.key else self._by_name(app, self._running_around(app))

    def _running_around(self, app: Application) -> list[_RunningTry]:
        """Clocks that differ shift a try, but never make it shorter than the application inside it."""
        had_started = self._starts_s <= app.start.timestamp() + _CLOCK_SKEW_S
        had_not_ended = self._ends_s >= app.end.timestamp() - _CLOCK_SKEW_S
        is_long_enough = self._ends_s - self._starts_s >= app.duration_s - 1
        return [self._candidates[index] for index in np.flatnonzero(had_started & had_not_ended & is_long_enough)]

    def _by_key(self, app: Application, key: str) -> LogVerdict:
        if task := self._tasks.get(history_id_in(key)):
            return LogVerdict(app.path, "matched", "By spark.agora.key.", app, (task,))
        reason = f"Its spark.agora.key names {quoted(history_id_in(key) or key, 200)}, which was not scanned."
        return LogVerdict(app.path, "unmatched", reason, app)

    def _by_name(self, app: Application, running: Sequence[_RunningTry]) -> LogVerdict:
        ranked = [(rank, each) for each in running if (rank := self._rank(app, each))]
        if not ranked:
            return self._unnamed(app, running)
        top = max(rank for rank, _ in ranked)
        best = [each for rank, each in ranked if rank == top]
        tasks = tuple(dict.fromkeys(each.task for each in best))
        if len(tasks) > 1:
            reason = f"Its name, {quoted(app.name)}, and its time fit {_listed(tasks)}. {_SAY_WHICH}"
            return LogVerdict(app.path, "ambiguous", reason, app, tasks)
        # Instances of a mapped task run side by side, so the tightest window is the likeliest.
        tightest = min(best, key=lambda each: each.end_s - each.start_s)
        return LogVerdict(app.path, "matched", "By name and time.", app, tasks, tightest.task_try)

    def _rank(self, app: Application, each: _RunningTry) -> tuple[_Likeness, int, bool] | None:
        alike, words = _likeness(app.name, each.task, each.task_try.rendered, self._rules)
        if alike is _Likeness.NONE or (alike is _Likeness.DAG and not each.is_spark):
            return None
        return alike, words, each.start_s <= app.start.timestamp() and app.end.timestamp() <= each.end_s

    def _unnamed(self, app: Application, running: Sequence[_RunningTry]) -> LogVerdict:
        tasks = tuple(dict.fromkeys(each.task for each in running if each.is_spark))
        if tasks and not any(rule.covers(app.name) for rule in self._rules):
            reason = f"Its time fits {_listed(tasks)}, but its name, {quoted(app.name)}, does not. {_SAY_WHICH}"
            return LogVerdict(app.path, "ambiguous", reason, app, tasks)
        reason = f"No task that goes by {quoted(app.name)} ran from {_clock(app.start)} to {_clock(app.end)} UTC."
        if self._whole_since and app.start < self._whole_since:
            reason += " It may be older than the runs that were read: see --runs."
        return LogVerdict(app.path, "unmatched", reason, app)


def _read(found: FoundLog, take_unfinished: bool, seen: dict[object, str]) -> Application | LogVerdict:
    try:
        log = read_event_log(found.location, name=found.path)
    except PredictorError as error:
        return LogVerdict(found.path, "unreadable", str(error))
    if log.failed:
        return LogVerdict(found.path, "skipped", "The application failed.")
    if not (log.complete or take_unfinished):
        return LogVerdict(found.path, "skipped", "It has no end. If it never will, use --take-unfinished.")
    if not (log.started_at and log.ended_at):
        return LogVerdict(found.path, "unmatched", "It does not say when it ran.")
    identity = (log.app_id, log.app_name, log.attempt_key, log.started_at, log.ended_at)
    if identity in seen:
        return LogVerdict(found.path, "skipped", f"It is a copy of {seen[identity]}.")
    seen[identity] = found.path
    return Application(
        found.path,
        found.location,
        log.app_name or "",
        log.attempt_key,
        log.started_at,
        log.ended_at,
        log.cluster.cores,
        log.vendor,
        log.cluster_manager,
        log.instance_type,
        log.properties,
        log.scales,
        _size_of(log),
    )


def _size_of(log: EventLog) -> Size | None:
    """What it asked for, or where its properties do not say, what it got."""
    got = Size(executors=log.cluster.workers, executor_cores=log.cluster.cores_per_worker)
    return size_in(log.properties, log.cluster_manager, got)


def _candidates_in(record: DagRecord) -> list[_RunningTry]:
    kinds = {task.task_id: kind_of(task) for task in record.tasks}
    return [
        _RunningTry(TaskRef(record.id, each.task_id), kind == "spark", each, *(end.timestamp() for end in each.window))
        for each in (*record.tries, *record.earlier_tries)
        if each.window and (kind := kinds.get(each.task_id)) in ("spark", "other")
    ]


def _listed(tasks: Sequence[TaskRef]) -> str:
    names = ", ".join(map(history_id_of, tasks[:_MOST_NAMED]))
    return f"{names} and {len(tasks) - _MOST_NAMED} more" if tasks[_MOST_NAMED:] else names


def _clock(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def _likeness(name: str, task: TaskRef, rendered: Rendered, rules: Sequence[NameRule]) -> tuple[_Likeness, int]:
    """Of two that are alike, the one with more words wins: `load_orders` over `load`."""
    if stated := [rule.task for rule in rules if rule.covers(name)]:
        return _Likeness.STATED if task in stated else _Likeness.NONE, 0
    words, dag_words = _words(name), _words(task.dag)
    has_dag = _shared(dag_words, words)
    # A task in a group is `group.task`, and its job may go by either.
    has_task = _shared(_words(task.task), words) or _shared(_words(task.task.rpartition(".")[2]), words)
    if name == rendered.name:
        return _Likeness.EXACT, words.count(" ")
    if has_dag and has_task and _shared(_words(task.task.rpartition(".")[2]), words.replace(dag_words, " ", 1)):
        return _Likeness.EXACT, has_dag + has_task
    if shared := max(has_task, _shared(_words(PurePosixPath(rendered.application or "").stem), words)):
        return _Likeness.TASK, shared
    return (_Likeness.DAG, has_dag) if has_dag else (_Likeness.NONE, 0)


def _shared(part: str, whole: str) -> int:
    """How many words `part` has, if they all stand together in `whole`."""
    return len(part.split()) if part in whole else 0


@lru_cache(maxsize=65_536)
def _words(name: str) -> str:
    """`LoadOrders-v2` is ` load orders v2 `."""
    return f" {' '.join(filter(None, _WORD_BREAK.split(name))).lower()} "
