"""Watches the live runs for deadlines that are at risk or missed."""

import time
from collections.abc import Iterator

from agora_service.dispatch import RunKey, RunStatus, RunSummary
from agora_service.history.ids import is_calibration
from agora_service.live.alerts.alert import Alert, AlertKind, raise_alerts
from agora_service.live.runs import LiveRuns
from agora_service.model.quantities import HOUR_S
from agora_service.storage.database import Database
from agora_service.text import wording
from agora_service.tuning.options import UNMEASURED

_LEAST_CHANCE = 0.8
"""Well below the usual confidence, or a DAG that is always a little tight would be reported every night."""
_NEWS_S = HOUR_S
_RUNS_AT_ONCE = 20


class DeadlineWatch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._at_risk: set[RunKey] = set()
        self._settled: set[RunKey] = set()

    def look(self, live: LiveRuns, now_s: float) -> None:
        keys = live.run_keys()
        self._at_risk.intersection_update(keys)
        self._settled.intersection_update(keys)
        watched = [key for key in keys if key not in self._settled and not is_calibration(key.run_id)]
        for start in range(0, len(watched), _RUNS_AT_ONCE):  # No task's question waits for them all.
            for run in live.summaries_of(watched[start : start + _RUNS_AT_ONCE]):
                self._look_at(run, live, now_s)
            time.sleep(0.001)

    def _look_at(self, run: RunSummary, live: LiveRuns, now_s: float) -> None:
        key = RunKey(run.dag_id, run.run_id)
        if run.deadline_s is None:
            if run.state == "planned" or run.finished:
                self._settled.add(key)
        elif run.late or run.finished:
            if run.late and (run.ended_s or now_s) > now_s - _NEWS_S:
                raise_alerts(self._database, [_missed(run, run.deadline_s, now_s)])
            self._settled.add(key)
        elif key not in self._at_risk and _is_at_risk(run, run.deadline_s, now_s):
            status = live.status(key)
            if status and _is_predictable(status):
                raise_alerts(self._database, [_at_risk(status, run.deadline_s, now_s)])
                self._at_risk.add(key)


def _is_at_risk(run: RunSummary, deadline_s: float, now_s: float) -> bool:
    return (run.predicted_end_s(now_s) or now_s) > deadline_s or (run.chance is not None and run.chance < _LEAST_CHANCE)


def _is_predictable(run: RunStatus) -> bool:
    """The runtime of a task that has never run is only assumed."""
    return all(task.state == "ended" or task.baseline_option != UNMEASURED for task in run.tasks)


def _at_risk(run: RunStatus, deadline_s: float, now_s: float) -> Alert:
    def sentences() -> Iterator[str]:
        if (end_s := run.predicted_end_s(now_s)) and end_s > deadline_s:
            yield f"It is predicted to end {wording.margin(deadline_s - end_s)}."
        elif run.chance is not None:
            yield f"Its chance of that is {wording.chance(run.chance)}."
        if held := next((task for task in run.tasks if task.held_because), None):
            yield f"Task {held.task_id} is held: {held.held_because}."

    return _about(run, "deadline_at_risk", f"has to end by {_time(deadline_s)}. {' '.join(sentences())}")


def _missed(run: RunSummary, deadline_s: float, now_s: float) -> Alert:
    text = f"missed its deadline of {_time(deadline_s)}."
    if end_s := run.ended_s or run.predicted_end_s(now_s):
        text += f" It {'ended' if run.finished else 'is predicted to end'} {wording.margin(deadline_s - end_s)}."
    return _about(run, "deadline_missed", text)


def _about(run: RunSummary, kind: AlertKind, news: str) -> Alert:
    text = f"Run {run.run_id} of DAG {run.dag_id} {news}"
    return Alert(kind, (run.dag_id, run.run_id), run.dag_id, text, "run", {"dag_id": run.dag_id, "run_id": run.run_id})


def _time(timestamp_s: float) -> str:
    return time.strftime("%d %b, %H:%M UTC", time.gmtime(timestamp_s))
