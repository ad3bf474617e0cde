"""Calibration runs: a DAG run at its tasks' most telling sizes, which its owner triggers with `agora calibrate`."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel, Field, field_validator
from sqlalchemy import delete, select

from agora_service.dispatch import Mode, Outcome, PreparedRun, RunKey, RunStatus, TaskTraits, Trial
from agora_service.dispatch.status import AttemptStatus
from agora_service.history.ids import CALIBRATION_PREFIX, history_id_of, is_calibration
from agora_service.history.queries import STORED_RUNS, history_key, stored_run
from agora_service.history.records import StoredRun
from agora_service.live.submission import Submission
from agora_service.model import Plan, Task, TaskRef
from agora_service.model.goals import GOAL_WEIGHTS
from agora_service.model.quantities import HOUR_S, Name
from agora_service.storage.database import Database, DatabaseUnavailableError
from agora_service.storage.tables import attempts, calibrations, key_of, runs

LEASE_S = 600
"""How long a registration lasts. The command renews it while it waits, so one that is killed leaves none for long."""

Sizes = Mapping[str, str]
"""By task id, the name of an option."""

_REASON = "No other size would teach as much."
_NOTE = "This is a run of 'agora calibrate', which tries sizes and follows no goal, deadline or saved plan."
_UNREGISTERED = "'agora calibrate' was stopped before this run began, so no task is resized."
_NOT_ON_OFFER = "Task {task!r} runs as written, since {option!r} is no longer on offer."


class Registration(BaseModel):
    """A run that is about to be triggered, and the sizes that its owner has agreed to."""

    dag_id: Name
    run_id: Name = Field(description=f"It starts with `{CALIBRATION_PREFIX}`.")
    sizes: dict[Name, Name] = Field(description="By task, an option's name. Other tasks run as written.")

    @field_validator("run_id")
    @classmethod
    def _is_no_other_run(cls, run_id: str) -> str:
        if not is_calibration(run_id):
            raise ValueError(f"The id of a calibration run must start with {CALIBRATION_PREFIX!r}")
        return run_id


class PredictedSize(BaseModel):
    """A task on one size, as predicted."""

    option: str
    duration_s: float
    cost: float = Field(description="Of all its instances.")
    high_cost: float = Field(description="If it runs as long as the 90th percentile.")


class ProposedTask(BaseModel):
    """A measured task that AGORA could resize."""

    task_id: str
    as_written: PredictedSize
    telling: PredictedSize | None = Field(description="The size to try. Without one it runs as written.")
    best: PredictedSize | None = Field(description="The best of the sizes that it has run on.")
    outlook: str | None = Field(description="How its search stands, or why it has none.")


class Proposal(BaseModel):
    """A DAG's next calibration run. Its figures are predictions, which leave out the `unmeasured` tasks."""

    dag_id: str
    mode: Mode | None = Field(default=None, description="Of the DAG's latest run. Null if the service has seen none.")
    tasks: list[ProposedTask] = Field(default_factory=list)
    unmeasured: list[str] = Field(default_factory=list, description="Tasks that must first run as written.")
    over_budget: list[str] = Field(default_factory=list, description="Tasks whose sizes `max_cost` does not allow.")
    duration_s: float | None = Field(default=None, description="With the cluster to itself. Null if it is not known.")
    cost: float = 0.0
    high_cost: float = Field(default=0.0, description="If every task runs long, on the costlier of its two sizes.")
    baseline_cost: float = Field(default=0.0, description="As written.")
    cost_unit: str | None = None

    @property
    def sizes(self) -> dict[str, str]:
        return {task.task_id: task.telling.option for task in self.tasks if task.telling}

    @property
    def is_measured(self) -> bool:
        return self.mode is not None and not self.unmeasured


class MeasuredTry(BaseModel):
    """One try of one task instance in a calibration run."""

    task_id: str
    map_index: int
    try_number: int
    outcome: Outcome | None
    reason: str | None = Field(description="Why it was given its size.")
    option: str | None = Field(default=None, description="The size that it tried. Null if it ran as written.")
    predicted_s: float | None = None
    runtime_s: float | None = None
    cost: float | None = None
    has_log: bool = False


class Measurement(BaseModel):
    """What a calibration run has shown so far."""

    mode: Mode
    tries: list[MeasuredTry]
    cost: float = Field(description="Measured; or predicted, if that is more and a task's report is missing.")
    warnings: list[str]

    @property
    def is_whole(self) -> bool:
        """Whether every outcome has come, and the event log of every trial."""
        return all(each.outcome and (each.has_log or not each.option) for each in self.tries)


class Registrations:
    """Its methods raise `DatabaseUnavailableError` while the database is away."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, registration: Registration, now_s: float) -> None:
        """Adding it again renews it."""
        row = {"expires_at": now_s + LEASE_S, "sizes": registration.sizes}
        upsert = self._database.insert(calibrations).on_conflict_do_update(index_elements=["run_key"], set_=row)
        with self._database.transaction() as connection:
            connection.execute(delete(calibrations).where(calibrations.c.expires_at <= now_s))
            connection.execute(upsert, {"run_key": key_of(registration.dag_id, registration.run_id), **row})

    def remove(self, key: RunKey) -> None:
        with self._database.transaction() as connection:
            connection.execute(delete(calibrations).filter_by(run_key=key_of(*key)))

    def sizes_of(self, key: RunKey, now_s: float) -> Sizes | None:
        query = select(calibrations.c.sizes).filter_by(run_key=key_of(*key)).where(calibrations.c.expires_at > now_s)
        with self._database.reading() as connection:
            sizes: Sizes | None = connection.scalar(query)
        return sizes


def as_registered(prepared: PreparedRun, key: RunKey, now_s: float, database: Database) -> PreparedRun:
    """A calibration run takes the sizes that its owner agreed to, or none."""
    sizes: Sizes | None = {}
    with suppress(DatabaseUnavailableError):  # It was then prepared as written, and says so.
        sizes = Registrations(database).sizes_of(key, now_s)
    run = narrowed(prepared, sizes or {})
    lost = [
        _NOT_ON_OFFER.format(task=task_id, option=name)
        for task_id, name in (sizes or {}).items()
        if task_id not in run.tasks or not run.tasks[task_id].option(name)
    ]
    return replace(run, warnings=(*run.warnings, *([_UNREGISTERED] if sizes is None else lost)))


def narrowed(prepared: PreparedRun, sizes: Sizes) -> PreparedRun:
    """Each task keeps its own size, for a retry or a limit, at a surcharge that no plan pays for any other cause.

    The run cares for cost alone and has no deadline, so it gives way to every run that has a time to keep.
    """
    tasks = [_narrowed_task(task, prepared.traits_of(task.id), sizes.get(task.id)) for task in prepared.dag.tasks]
    surcharge = math.fsum(_estimate(prepared, task.id, option.name).cost for task in tasks for option in task.options)
    return replace(
        prepared,
        dag=replace(prepared.dag, tasks=tuple(tasks)),
        traits={task.id: _with_trial(prepared.traits_of(task.id), task, surcharge) for task in tasks},
        weight=GOAL_WEIGHTS["cost"],
        has_goal=True,
        deadline_s=None,
        saved_plan=None,
    )


def propose(
    submission: Submission, prepared: PreparedRun, max_cost: float | None, plan: Callable[[PreparedRun], Plan]
) -> Proposal:
    """The sizes are those that a plan really takes, within the capacity and the DAG's timeout."""
    free = {task_id: traits for task_id, traits in prepared.traits.items() if not traits.control.fixes_size}
    searches = {task_id: traits.search for task_id, traits in free.items() if traits.search}
    wanted = {task_id: search.most_telling for task_id, search in searches.items() if search.most_telling}
    affordable = _affordable(prepared, wanted, math.inf if max_cost is None else max_cost)
    planned = plan(narrowed(prepared, affordable)).tasks
    sizes = {each.task: each.option for each in planned if each.option == affordable.get(each.task)}
    resizable = [task.id for task in submission.tasks if task.resizable and task.gated and task.id in prepared.tasks]
    untimed = [task_id for task_id in resizable if not prepared.traits_of(task_id).is_timed]
    unmeasured = [task_id for task_id in untimed if not prepared.traits_of(task_id).as_written]
    return Proposal(
        dag_id=submission.dag_id,
        mode=submission.mode,
        tasks=[_proposed(prepared, task_id, sizes.get(task_id)) for task_id in resizable if task_id not in untimed],
        unmeasured=unmeasured,
        over_budget=[task_id for task_id in wanted if task_id not in affordable],
        duration_s=None if untimed else max((each.end_s for each in planned), default=None),
        cost=math.fsum(_estimate(prepared, task_id, sizes.get(task_id)).cost for task_id in prepared.tasks),
        high_cost=_high_cost(prepared, sizes),
        baseline_cost=math.fsum(_estimate(prepared, task_id).cost for task_id in prepared.tasks),
        cost_unit=prepared.cost_unit,
    )


def measure(run: RunStatus, database: Database) -> Measurement:
    """Raises `DatabaseUnavailableError`."""
    stored = _stored_tries(run, database)
    tries = [
        _measured_try(task.task_id, each, stored.get((task.task_id, each.map_index, each.try_number)))
        for task in run.tasks
        for each in (*task.earlier_attempts, *task.attempts)
        if each.start_s is not None and each.outcome != "skipped"
    ]
    planned = {task.task_id for task in run.tasks if task.option}
    cost = math.fsum(each.cost or 0.0 for each in tries)
    if any(each.runtime_s is None and each.task_id in planned for each in tries):
        cost = max(cost, run.cost or 0.0)
    return Measurement(mode=run.mode, tries=tries, cost=cost, warnings=run.warnings)


def _narrowed_task(task: Task, traits: TaskTraits, size: str | None) -> Task:
    kept = (task.current, traits.control.size, size if traits.search else None)
    return replace(task, options=tuple(option for option in task.options if option.name in kept))


def _with_trial(traits: TaskTraits, task: Task, surcharge: float) -> TaskTraits:
    traits = replace(traits, saved_option=None, saved_warning=_NOTE)
    if not (traits.search and task.current):
        return traits
    risky = traits.search.risky | traits.cuts_memory
    trials = {
        option.name: Trial(_REASON, on_last_try=task.current if option.name in risky else option.name)
        for option in task.options
        if option.name != task.current
    }
    surcharges = {task.current: surcharge} if trials else {}
    return replace(traits, search=replace(traits.search, surcharges=surcharges, trials=trials))


def _affordable(prepared: PreparedRun, sizes: Sizes, max_cost: float) -> Sizes:
    """As many of the sizes as fit, so those that add least to the cost."""
    left, kept = max_cost - _high_cost(prepared, {}), {}
    for task_id in sorted(sizes, key=lambda task_id: _extra_cost(prepared, task_id, sizes[task_id])):
        left -= _extra_cost(prepared, task_id, sizes[task_id])
        if left >= 0:
            kept[task_id] = sizes[task_id]
    return kept


def _high_cost(prepared: PreparedRun, sizes: Sizes) -> float:
    as_written = math.fsum(_estimate(prepared, task_id).high_cost for task_id in prepared.tasks)
    return as_written + math.fsum(_extra_cost(prepared, task_id, name) for task_id, name in sizes.items())


def _extra_cost(prepared: PreparedRun, task_id: str, name: str) -> float:
    """A cheaper size saves nothing that can be counted on, since the task may yet run as written."""
    return max(_estimate(prepared, task_id, name).high_cost - _estimate(prepared, task_id).high_cost, 0.0)


def _estimate(prepared: PreparedRun, task_id: str, name: str | None = None) -> PredictedSize:
    option = prepared.option(task_id, name)
    cost = (option.cost or 0.0) * (prepared.traits_of(task_id).map_count or 1)
    high_cost = cost * option.longest_s / option.duration_s if option.duration_s else cost
    return PredictedSize(option=option.name, duration_s=option.duration_s, cost=cost, high_cost=high_cost)


def _proposed(prepared: PreparedRun, task_id: str, size: str | None) -> ProposedTask:
    traits = prepared.traits_of(task_id)
    return ProposedTask(
        task_id=task_id,
        as_written=_estimate(prepared, task_id),
        telling=_estimate(prepared, task_id, size) if size else None,
        best=_estimate(prepared, task_id, traits.search.best) if traits.search else None,
        outlook=traits.as_written or _controlled(traits) or (traits.search.outlook if traits.search else None),
    )


def _controlled(traits: TaskTraits) -> str | None:
    return f"It tries no size, since {traits.control.reason}." if traits.control.fixes_size else None


def _measured_try(task_id: str, given: AttemptStatus, stored: StoredRun | None) -> MeasuredTry:
    told = MeasuredTry(
        task_id=task_id,
        map_index=given.map_index,
        try_number=given.try_number,
        outcome=given.outcome,
        reason=given.reason,
    )
    if stored and (attempt := stored.attempt):
        told.option, told.predicted_s, told.runtime_s = attempt.option, attempt.predicted_s, stored.runtime_s
        told.cost = stored.runtime_s and attempt.cost_per_hour and stored.runtime_s * attempt.cost_per_hour / HOUR_S
        told.has_log = stored.log_id is not None
    return told


def _stored_tries(run: RunStatus, database: Database) -> dict[tuple[str, int, int], StoredRun]:
    """By task id, map index and try number."""
    task_ids = {history_key(history_id_of(TaskRef(run.dag_id, task.task_id))): task.task_id for task in run.tasks}
    of_run = (runs.c.history_key.in_(task_ids), attempts.c.dag_run_id == run.run_id)
    with database.reading() as connection:
        rows = connection.execute(STORED_RUNS.add_columns(runs.c.history_key).where(*of_run)).all()
    return {(task_ids[row.history_key], row.attempt_map_index, row.attempt_try_number): stored_run(row) for row in rows}
