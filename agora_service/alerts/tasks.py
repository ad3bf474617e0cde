"""What a task's latest runs give cause to report: a resize that went wrong, and a job that has grown by itself."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from statistics import median
from typing import NamedTuple

from agora_service.alerts.alert import Alert, AlertKind, was_raised
from agora_service.analysis.savings.changes import level_of, tolerance_of
from agora_service.dispatch import RESCUE
from agora_service.history.bans import is_overrun
from agora_service.history.ids import is_calibration, task_of
from agora_service.history.records import StoredAttempt, StoredRun
from agora_service.history.store import StoredHistory
from agora_service.model.quantities import HOUR_S
from agora_service.storage.database import Database
from agora_service.text import wording

_RUNS_READ = 60
_NEWS = timedelta(days=1)
_STREAK = 3
"""So many high runs in a row are a change, and so many before them say what was usual."""
_RUNG = math.log(1.2)

_Try = tuple[StoredRun, StoredAttempt]
_Figure = Callable[[StoredRun], float | None]


class _Regression(NamedTuple):
    change: str
    figure: float
    comparison: str


def alerts_of(history_id: str, history: StoredHistory, database: Database) -> Iterator[Alert]:
    runs = history.latest_runs(history_id, _RUNS_READ)
    tries = [(run, run.attempt) for run in runs if run.attempt and not is_calibration(run.attempt.dag_run_id)]
    task = task_of(history_id)

    def alert(kind: AlertKind, subject: tuple[str, ...], news: str) -> Alert:
        text = f"Task {task.task} of DAG {task.dag} {news}"
        return Alert(kind, subject, task.dag, text, "task", {"id": history_id})

    for run, attempt in tries:
        if run.ended_at > runs[-1].ended_at - _NEWS and (news := _undone(run, attempt)):
            yield alert("resize_undone", (history_id, attempt.dag_run_id), news)
    if regression := _regression(tries):
        # A level is reported once, and scatter must not make a new one of it.
        rung = math.floor(level_of(regression.figure) / _RUNG)
        subjects = [(history_id, regression.change, str(rung + off)) for off in (0, -1, 1)]
        if not was_raised(database, "job_regressed", subjects):
            yield alert("job_regressed", subjects[0], f"got {regression.change} by itself: {regression.comparison}.")


def _undone(run: StoredRun, attempt: StoredAttempt) -> str | None:
    if not attempt.resized or attempt.option == RESCUE:
        return None
    size = f"the {'trial ' if attempt.trial else ''}size {attempt.option}, in run {attempt.dag_run_id}"
    if run.failed:
        retry = "It had no retry left." if attempt.last_try else "The resize is undone for its retry."
        return f"{'ran out of memory' if run.out_of_memory else 'failed'} on {size}. {retry}"
    if run.work_s and is_overrun(run, run.work_s):
        return f"took {wording.duration(run.work_s)} on {size}, far longer than predicted. The resize is undone."
    return None


def _regression(tries: Sequence[_Try]) -> _Regression | None:
    """Only runs on one size compare, so no resize is the cause."""
    if not (good := [(run, attempt) for run, attempt in tries if run.is_good]):
        return None
    latest = good[-1][1]
    alike = [run for run, attempt in good if (attempt.config, attempt.map_index) == (latest.config, latest.map_index)]
    measures: tuple[tuple[str, _Figure, Callable[[float], str]], ...] = (
        ("slower", lambda run: run.work_s, wording.duration),
        ("more expensive", lambda run: run.core_seconds, lambda held: f"{wording.amount(held / HOUR_S)} core-hours"),
    )
    for change, figure_of, shown in measures:
        figures = [figure for run in alike if (figure := figure_of(run))]
        if (at := rise_in(figures)) is not None:
            now, before = median(figures[-_STREAK:]), median(figures[:at])
            return _Regression(change, now, f"{shown(now)} a run, where {shown(before)} was usual on the same size")
    return None


def rise_in(figures: Sequence[float]) -> int | None:
    """Where the latest figures begin that are all above the usual. None after a like spell, as at month ends."""
    if len(figures) < 2 * _STREAK:
        return None
    levels = list(map(level_of, figures))
    tolerance = tolerance_of(levels[:-_STREAK])
    limit = median(levels[:-_STREAK]) + tolerance
    start = 1 + max(at for at, level in enumerate(levels) if level <= limit)
    if (length := len(levels) - start) < _STREAK:
        return None
    like = max(limit, min(levels[-_STREAK:]) - tolerance)
    return None if any(min(levels[at : at + length]) > like for at in range(start - length + 1)) else start
