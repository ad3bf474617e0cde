"""The runs that the service has seen, as a workload."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from agora_service.app.live.saving import read_run
from agora_service.app.settings import Settings
from agora_service.app.simulate.recorded import Measured, MeasuredRuntimes, recorded_dag, why_unusable
from agora_service.app.simulate.workload import Workload, resources_of
from agora_service.dispatch import Run
from agora_service.formats.durations import parse_duration
from agora_service.formats.windows import parse_moment
from agora_service.model import ProblemError, TaskRef
from agora_service.model.window import Window
from agora_service.report.clock import Clock
from agora_service.storage.database import Database
from agora_service.storage.live_runs import KEPT_DAYS, LiveRunStore

_USUAL_SPAN = timedelta(days=7)
_LONGEST_AGE_S = 10 * 365 * 86400
_ASSUMPTIONS = (
    "Each run has the options and predictions that the service made when it arrived, so none knows its own outcome.",
    "A task that never reports, such as a sensor, lasts until the next task asked to start. Only last tries count.",
    "A policy knows on arrival how many instances a mapped task will have, which the service can only estimate.",
    "Deadlines are replayed. The service's and the DAGs' goals, saved plans, pools and limits on active tasks are not.",
)


def history_workload(database: Database, settings: Settings, window: Mapping[str, str], now: datetime) -> Workload:
    """The runs that arrived from the window's `start` and before its `end`; without them, in the last week."""
    end = _moment(window["end"], now) if "end" in window else now
    start = _moment(window["start"], now) if "start" in window else end - _USUAL_SPAN
    span = f"from {start:%d %b %Y, %H:%M} to {end:%d %b %Y, %H:%M} UTC"
    if end <= start:
        raise ProblemError(f"The window runs {span}. Give an earlier --from, such as 3d or 'yesterday 18:00'.")
    runs, skipped = _usable_runs(database, start.timestamp(), end.timestamp(), now.timestamp())
    if not runs and not skipped:
        raise ProblemError(
            f"The service saw no run {span}. It keeps those that the plugin submits, for {KEPT_DAYS} days."
        )
    units = Counter(unit for run in runs if (unit := _cost_unit(run)))
    cost_unit = max(units, key=units.__getitem__, default="USD")
    dags, measured = [], dict[TaskRef, Measured]()
    for run in runs:
        if _cost_unit(run) in (None, cost_unit):
            dag, its_measured = recorded_dag(run, start.timestamp())
            dags.append(dag)
            measured |= its_measured
        else:
            skipped["other_cost_unit"] += 1
    return Workload(
        source=f"the runs {span}",
        dags=lambda: dags,
        job_count=len(dags),
        capacity=settings.capacity,
        resources=resources_of(dags),
        cost_unit=cost_unit,
        weight=None,
        goal_scope=settings.goal_scope,
        runtimes=MeasuredRuntimes(measured=measured),
        skipped=lambda: skipped,
        assumptions=_ASSUMPTIONS,
        clock=Clock.of(Window(start, end)),
    )


def _moment(written: str, now: datetime) -> datetime:
    """A length of time, such as `3d`, counts back from now."""
    if (age_s := parse_duration(written)) is None:
        return parse_moment(written, UTC, now)
    return now - timedelta(seconds=min(age_s, _LONGEST_AGE_S))


def _usable_runs(database: Database, from_s: float, until_s: float, now_s: float) -> tuple[list[Run], Counter[str]]:
    runs, skipped = [], Counter[str]()
    for saved in LiveRunStore(database).past_and_live(from_s):
        if (run := read_run(saved)) is None:
            skipped["unreadable"] += 1
        elif from_s <= run.submitted_s < until_s:
            if reason := why_unusable(run, now_s):
                skipped[reason] += 1
            else:
                runs.append(run)
    return sorted(runs, key=lambda run: (run.submitted_s, run.key)), skipped


def _cost_unit(run: Run) -> str | None:
    is_priced = any(option.cost for task in run.shape.tasks.values() for option in task.options)
    return run.prepared.cost_unit if run.prepared and is_priced else None
