"""What a task's latest runs give cause to report: a resize that went wrong, and a job that has grown by itself."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from statistics import median

from agora_service.analysis.savings.changes import level_of, tolerance_of
from agora_service.dispatch import RESCUE
from agora_service.history.bans import is_overrun
from agora_service.history.ids import is_calibration, task_of
from agora_service.history.records import StoredAttempt, StoredRun
from agora_service.history.store import StoredHistory
from agora_service.live.alerts.alert import Alert, AlertKind
from agora_service.model.quantities import HOUR_S
from agora_service.text import wording

_RUNS_READ = 60
_NEWS = timedelta(days=1)
_STREAK = 3
"""So many high runs in a row are a change, and so many before them say what was usual."""

_Try = tuple[StoredRun, StoredAttempt]
_Figure = Callable[[StoredRun], float | None]


def alerts_of(history_id: str, history: StoredHistory) -> Iterator[Alert]:
    runs = history.latest_runs(history_id, _RUNS_READ)
    tries = [(run, run.attempt) for run in runs if run.attempt and not is_calibration(run.attempt.dag_run_id)]
    task = task_of(history_id)

    def alert(kind: AlertKind, attempt: StoredAttempt, news: str) -> Alert:
        text = f"Task {task.task} of DAG {task.dag} {news}"
        return Alert(kind, (history_id, attempt.dag_run_id), task.dag, text, "task", {"id": history_id})

    for run, attempt in tries:
        if run.ended_at > runs[-1].ended_at - _NEWS and (news := _undone(run, attempt)):
            yield alert("resize_undone", attempt, news)
    if regression := _regression(tries):
        yield alert("job_regressed", *regression)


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


def _regression(tries: Sequence[_Try]) -> tuple[StoredAttempt, str] | None:
    """With the first try that showed it. Only runs on one size compare, so no resize is the cause."""
    if not (good := [(run, attempt) for run, attempt in tries if run.is_good]):
        return None
    latest = good[-1][1]
    alike = [each for each in good if (each[1].config, each[1].map_index) == (latest.config, latest.map_index)]
    measures: tuple[tuple[str, _Figure, Callable[[float], str]], ...] = (
        ("slower", lambda run: run.work_s, wording.duration),
        ("more expensive", lambda run: run.core_seconds, lambda held: f"{wording.amount(held / HOUR_S)} core-hours"),
    )
    for change, figure_of, shown in measures:
        known = [(figure, attempt) for run, attempt in alike if (figure := figure_of(run))]
        figures = [figure for figure, _ in known]
        if (at := rise_in(figures)) is not None:
            now, before = shown(median(figures[at:])), shown(median(figures[:at]))
            return known[at][1], f"got {change} with no change of size: {now} a run, where {before} was usual."
    return None


def rise_in(figures: Sequence[float]) -> int | None:
    """Where the latest figures begin that are all above the usual. None if it has had such spells, as at month ends."""
    if len(figures) < 2 * _STREAK:
        return None
    levels = list(map(level_of, figures))
    before = levels[:-_STREAK]
    limit = median(before) + tolerance_of(before)
    marks = "".join("^" if level > limit else "_" for level in levels)
    earlier, streak = marks.rstrip("^"), "^" * _STREAK
    return len(earlier) if marks.endswith(streak) and streak not in earlier else None
