"""Finds the task of each Spark application: by its key, or else by its name and when it ran."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from agora_service.app.history_access import history_id_in, history_id_of
from agora_service.app.scan.logs import Application, LogVerdict
from agora_service.app.scan.names import Likeness, NameRule, likeness
from agora_service.app.scan.operators import kind_of
from agora_service.formats.airflow_api import DagRecord, TaskTry
from agora_service.formats.errors import quoted
from agora_service.model import ProblemError, TaskRef
from agora_service.model.errors import suggestion

_CLOCK_SKEW_S = 30
_MOST_NAMED = 4
_SAY_WHICH = "Say whose it is with --match."


class _Candidate(NamedTuple):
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

    def _running_around(self, app: Application) -> list[_Candidate]:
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

    def _by_name(self, app: Application, running: Sequence[_Candidate]) -> LogVerdict:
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

    def _rank(self, app: Application, each: _Candidate) -> tuple[Likeness, int, bool] | None:
        alike, words = likeness(app.name, each.task, each.task_try.rendered, self._rules)
        if alike is Likeness.NONE or (alike is Likeness.DAG and not each.is_spark):
            return None
        return alike, words, each.start_s <= app.start.timestamp() and app.end.timestamp() <= each.end_s

    def _unnamed(self, app: Application, running: Sequence[_Candidate]) -> LogVerdict:
        tasks = tuple(dict.fromkeys(each.task for each in running if each.is_spark))
        if tasks and not any(rule.covers(app.name) for rule in self._rules):
            reason = f"Its time fits {_listed(tasks)}, but its name, {quoted(app.name)}, does not. {_SAY_WHICH}"
            return LogVerdict(app.path, "ambiguous", reason, app, tasks)
        reason = f"No task that goes by {quoted(app.name)} ran from {_clock(app.start)} to {_clock(app.end)} UTC."
        if self._whole_since and app.start < self._whole_since:
            reason += " It may be older than the runs that were read: see --runs."
        return LogVerdict(app.path, "unmatched", reason, app)


def _candidates_in(record: DagRecord) -> list[_Candidate]:
    kinds = {task.task_id: kind_of(task) for task in record.tasks}
    return [
        _Candidate(TaskRef(record.id, each.task_id), kind == "spark", each, *(end.timestamp() for end in each.window))
        for each in (*record.tries, *record.earlier_tries)
        if each.window and (kind := kinds.get(each.task_id)) in ("spark", "other")
    ]


def _listed(tasks: Sequence[TaskRef]) -> str:
    names = ", ".join(map(history_id_of, tasks[:_MOST_NAMED]))
    return f"{names} and {len(tasks) - _MOST_NAMED} more" if tasks[_MOST_NAMED:] else names


def _clock(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
