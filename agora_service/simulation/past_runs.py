"""The runs that the service has seen, as a workload."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from agora_predictor import parse_duration
from agora_service.dispatch import DagRun, DispatchTiming
from agora_service.dispatch.dag_run import AttemptRecord
from agora_service.history.live_runs import KEPT_DAYS, LiveRunStore
from agora_service.model import Dag, ProblemError, Task, TaskRef
from agora_service.model.problem import Window
from agora_service.settings import Settings
from agora_service.simulation.noise import Measured, MeasuredRuntimes
from agora_service.simulation.workloads import Workload, resources_of
from agora_service.storage.database import Database
from agora_service.text.times import parse_timestamp
from agora_service.text.wording import Clock

_USUAL_SPAN = timedelta(days=7)
_LONGEST_AGE_S = 10 * 365 * 86400
_ASSUMPTIONS = (
    "Each run has the options and predictions that the service made when it arrived, so none knows its own outcome.",
    "A task that never reports, such as a sensor, lasts until the next task asked to start. Only last tries count.",
    "A policy knows on arrival how many instances a mapped task will have, which the service can only estimate.",
    "Deadlines are replayed. The service's and the DAGs' goals, saved plans, pools and limits on active tasks are not.",
)


def why_unusable(run: DagRun, now_s: float) -> str | None:
    """A task that has not come may be on a branch that was not taken, but only a day's silence shows that."""
    records = [record for task_id in run.attempts for record in run.records(task_id)]
    if run.prepared is None:
        return "not_prepared"
    if run.outcome == "failed" or any(record.outcome == "failed" and record.is_final for record in records):
        return "failed"
    unheard = [task_id for task_id in run.graph.tasks.keys() - run.ended if run.traits_of(task_id).managed]
    may_go_on = unheard and now_s < run.last_event_s + DispatchTiming().retention_s
    if may_go_on or any(record.outcome in (None, "failed") for record in records):
        return "unfinished"
    if not records or any(record.outcome == "success" and _runtime_s(record) is None for record in records):
        return "no_usable_times"
    return None


def recorded_dag(run: DagRun, origin_s: float) -> tuple[Dag, dict[TaskRef, Measured]]:
    """Its times count from `origin_s`. Each instance of a mapped task is a task of its own."""
    dag_id, shape = " ".join(run.key), run.graph
    instances = {task_id: dict(_instances(run, task_id, dag_id)) for task_id in shape.tasks}
    tasks = (
        Task(ref.task, task.options, upstream, task.current, scatter=task.scatter)
        for task in shape.tasks.values()
        for upstream in [tuple(ref for other in shape.upstream[task.id] for ref in instances[other])]
        for ref in instances[task.id]
    )
    dag = Dag(dag_id, tuple(tasks), run.submitted_s - origin_s, run_of=run.key.dag_id)
    if prepared := run.prepared:
        deadline_s, latest_end_s = (at_s and at_s - origin_s for at_s in (prepared.deadline_s, prepared.latest_end_s))
        dag = replace(dag, deadline_s=deadline_s, latest_end_s=latest_end_s)
        dag = replace(dag, confidence=prepared.confidence, correlation=prepared.correlation)
    return dag, {ref: measured for each in instances.values() for ref, measured in each.items()}


def _instances(run: DagRun, task_id: str, dag_id: str) -> Iterator[tuple[TaskRef, Measured]]:
    records = run.attempts.get(task_id, {})
    if not records:
        is_silent = not run.traits_of(task_id).managed
        yield TaskRef(dag_id, task_id), Measured(_silent_wait_s(run, task_id) if is_silent else 0.0, 0.0)
    for index, record in sorted(records.items()):
        option = run.graph.option(task_id, record.report.option if record.report else record.booked)
        runtime_s = _runtime_s(record, is_cluster=bool(run.traits_of(task_id).members)) or 0.0
        yield TaskRef(dag_id, task_id if index < 0 else f"{task_id}[{index}]"), Measured(runtime_s, option.duration_s)


def _runtime_s(record: AttemptRecord, *, is_cluster: bool = False) -> float | None:
    """A cluster's report covers only its creation."""
    if record.report and record.report.runtime_s is not None and not is_cluster:
        return record.report.runtime_s
    return None if record.start_s is None or record.end_s is None else max(record.end_s - record.start_s, 0.0)


def _silent_wait_s(run: DagRun, task_id: str) -> float:
    """A sensor never reports. It shows only where a task after it asked to start later than its others explain."""
    asked_s = [
        first_s
        for other in run.graph.downstream[task_id]
        if (first_s := min((record.first_asked_s for record in run.records(other)), default=0.0))
        > _last_heard_end_s(run, other) + DispatchTiming().absence_s
    ]
    return min(asked_s) - _last_heard_end_s(run, task_id) if asked_s else 0.0


def _last_heard_end_s(run: DagRun, task_id: str) -> float:
    """Of the tasks that this one waits for, looking through those that never reported."""
    end_s, pending, seen = run.submitted_s, list(run.graph.upstream[task_id]), set()
    while pending:
        if (other := pending.pop()) not in seen:
            seen.add(other)
            end_s = max([end_s, *(record.end_s or 0.0 for record in run.records(other))])
            pending += [] if run.records(other) else run.graph.upstream[other]
    return end_s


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
        dag_count=len(dags),
        capacity=settings.capacity,
        resources=resources_of(dags),
        cost_unit=cost_unit,
        goal_scope=settings.goal_scope,
        runtimes=MeasuredRuntimes(measured=measured),
        skipped=lambda: skipped,
        assumptions=_ASSUMPTIONS,
        clock=Clock.of(Window(start, end)),
    )


def _moment(written: str, now: datetime) -> datetime:
    """A length of time, such as `3d`, counts back from now."""
    if (age_s := parse_duration(written)) is None:
        return parse_timestamp(written, UTC, now)
    return now - timedelta(seconds=min(age_s, _LONGEST_AGE_S))


def _usable_runs(database: Database, from_s: float, until_s: float, now_s: float) -> tuple[list[DagRun], Counter[str]]:
    runs, skipped = [], Counter[str]()
    for run in LiveRunStore(database).past_and_live(from_s):
        if run is None:
            skipped["unreadable"] += 1
        elif from_s <= run.submitted_s < until_s:
            if reason := why_unusable(run, now_s):
                skipped[reason] += 1
            else:
                runs.append(run)
    return sorted(runs, key=lambda run: (run.submitted_s, run.key)), skipped


def _cost_unit(run: DagRun) -> str | None:
    is_priced = any(option.cost for task in run.graph.tasks.values() for option in task.options)
    return run.prepared.cost_unit if run.prepared and is_priced else None
