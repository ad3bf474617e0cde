"""Watches the live runs for deadlines that are at risk or missed."""

import math
import time

from agora_service.alerts.alert import Alert, AlertKind, raise_alerts
from agora_service.dispatch import RunKey, RunStatus, RunSummary
from agora_service.history.ids import is_calibration
from agora_service.live.runs import LiveRuns
from agora_service.model.quantities import HOUR_S
from agora_service.storage.database import Database
from agora_service.text import wording
from agora_service.tuning.options import UNMEASURED

_LEAST_CHANCE = 0.8
"""Well below the usual confidence, or a DAG that is always a little tight would be reported every night."""
_NEWS_S = HOUR_S
_AT_LEISURE_S = 30
_RUNS_AT_ONCE = 20


class DeadlineWatch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._due_s: dict[RunKey, float] = {}

    def look(self, live: LiveRuns, now_s: float) -> None:
        self._due_s = {key: self._due_s.get(key, 0.0) for key in live.run_keys() if not is_calibration(key.run_id)}
        due = [key for key, due_s in self._due_s.items() if due_s <= now_s]
        for start in range(0, len(due), _RUNS_AT_ONCE):  # No task's question waits for them all.
            for run in live.summaries_of(due[start : start + _RUNS_AT_ONCE]):
                self._due_s[RunKey(run.dag_id, run.run_id)] = self._look_at(run, live, now_s)
            time.sleep(0.001)

    def _look_at(self, run: RunSummary, live: LiveRuns, now_s: float) -> float:
        """Return when to look again. A run that has ended may be cleared, and a control may give it a deadline."""
        if (deadline_s := run.deadline_s) is None:
            return math.inf if run.finished else now_s if run.state == "planning" else now_s + _AT_LEISURE_S
        if now_s > deadline_s:
            if (run.late or run.outcome == "failed") and max(run.ended_s or now_s, deadline_s) > now_s - _NEWS_S:
                raise_alerts(self._database, [_missed(run, deadline_s, now_s)])
            return math.inf
        if run.finished:
            return min(now_s + _AT_LEISURE_S, deadline_s)
        if (run.predicted_end_s(now_s) or now_s) > deadline_s or _is_unlikely(run):
            status = live.status(RunKey(run.dag_id, run.run_id))
            if status and (risk := _risk(status, deadline_s, now_s)):
                held = [
                    f"Task {task.task_id} is held: {task.held_because}." for task in status.tasks if task.held_because
                ]
                news = " ".join([f"has to end by {_time(deadline_s)}.", risk, *held[:1]])
                raise_alerts(self._database, [_about(run, "deadline_at_risk", news)])
                return deadline_s
        return now_s


def _is_unlikely(run: RunSummary) -> bool:
    return run.chance is not None and run.chance < _LEAST_CHANCE


def _risk(run: RunStatus, deadline_s: float, now_s: float) -> str | None:
    """The runtime of a task that has never run is only assumed, so it does not count."""
    untimed = (task for task in run.tasks if task.baseline_option == UNMEASURED and task.state != "ended")
    assumed_s = sum((task.expected_end_s or 0) - (task.expected_start_s or 0) for task in untimed)
    if (end_s := (run.predicted_end_s(now_s) or now_s) - assumed_s) > deadline_s:
        return f"It is predicted to end {'at least ' if assumed_s else ''}{wording.margin(deadline_s - end_s)}."
    return f"Its chance of that is {wording.chance(run.chance or 0)}." if _is_unlikely(run) and not assumed_s else None


def _missed(run: RunSummary, deadline_s: float, now_s: float) -> Alert:
    text = f"missed its deadline of {_time(deadline_s)}."
    if run.outcome == "failed":
        text += " It has failed."
    elif end_s := run.ended_s or run.predicted_end_s(now_s):
        text += f" It {'ended' if run.finished else 'is predicted to end'} {wording.margin(deadline_s - end_s)}."
    return _about(run, "deadline_missed", text)


def _about(run: RunSummary, kind: AlertKind, news: str) -> Alert:
    text = f"Run {run.run_id} of DAG {run.dag_id} {news}"
    return Alert(kind, (run.dag_id, run.run_id), run.dag_id, text, "run", {"dag_id": run.dag_id, "run_id": run.run_id})


def _time(timestamp_s: float) -> str:
    return time.strftime("%d %b, %H:%M UTC", time.gmtime(timestamp_s))
