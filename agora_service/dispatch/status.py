"""A run's planned and real course, for people to read. Times are on the dispatcher's clock."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from agora_service.dispatch.board import Board
from agora_service.dispatch.messages import Config, Mode, Outcome, TaskKey
from agora_service.dispatch.order import awaited_by
from agora_service.dispatch.run import AttemptRecord, Run

_MISSED_DEADLINE = (
    "No plan was found that meets its deadline without making another DAG later than it may be, "
    "so it is planned to end as early as it can."
)


@dataclass(frozen=True, slots=True)
class TaskName:
    """Names one task of one run."""

    dag_id: str
    run_id: str
    task_id: str


@dataclass(frozen=True, slots=True)
class AttemptStatus:
    """The latest try of a task instance. `reason` is the last answer's; without an `option` it runs as written."""

    map_index: int
    try_number: int
    first_asked_s: float
    start_s: float | None
    end_s: float | None
    outcome: Outcome | None
    option: str | None
    reason: str | None
    overdraft: bool


@dataclass(frozen=True, slots=True)
class TaskStatus:
    """The plan as it stood when the task started. Of its `after` tasks, it still `waits_for` these."""

    task_id: str
    state: Literal["pending", "held", "running", "absent", "ended"]
    upstream: list[str]
    option: str | None
    baseline_option: str | None
    config: Config
    planned_start_s: float | None
    planned_end_s: float | None
    after: list[TaskName]
    waits_for: list[TaskName]
    attempts: list[AttemptStatus]


@dataclass(frozen=True)
class RunSummary:
    """`reason` says why it is `unplanned`, and so runs as written. Costs and ends are predictions."""

    dag_id: str
    run_id: str
    mode: Mode
    state: Literal["planning", "planned", "unplanned"]
    reason: str | None
    finished: bool
    submitted_s: float
    deadline_s: float | None
    baseline_end_s: float | None
    planned_end_s: float | None
    cost: float | None
    baseline_cost: float | None
    cost_unit: str | None
    used_stored_plan: bool
    warnings: list[str]


@dataclass(frozen=True)
class RunStatus(RunSummary):
    """A run with its tasks, in planned order."""

    tasks: list[TaskStatus]


def is_finished(run: Run) -> bool:
    return run.prepared is not None and run.ended.issuperset(run.shape.tasks)


def summary_of(run: Run) -> RunSummary:
    prepared, steps = run.prepared, run.steps or {}
    return RunSummary(
        *run.key,
        mode=run.mode,
        state="planning" if run.awaits_plan else "unplanned" if run.steps is None else "planned",
        reason=run.no_plan_reason,
        finished=is_finished(run),
        submitted_s=run.submitted_s,
        deadline_s=prepared.deadline_s if prepared else None,
        baseline_end_s=run.baseline_end_s,
        planned_end_s=max((step.end_s for step in steps.values()), default=None),
        cost=_cost(run, ((task_id, step.option) for task_id, step in steps.items())) if steps else None,
        baseline_cost=_cost(run, ((task_id, None) for task_id in steps)) if steps else None,
        cost_unit=prepared.cost_unit if prepared else None,
        used_stored_plan=run.used_stored_plan,
        warnings=[
            *(prepared.warnings if prepared else ()),
            *run.plan_warnings,
            *([_MISSED_DEADLINE] if run.misses_deadline else ()),
        ],
    )


def status_of(board: Board, run: Run) -> RunStatus:
    tasks = [_task_status(board, run, task_id) for task_id in dict.fromkeys((*run.shape.tasks, *run.attempts))]
    tasks.sort(key=lambda task: math.inf if task.planned_start_s is None else task.planned_start_s)
    return RunStatus(**vars(summary_of(run)), tasks=tasks)


def _cost(run: Run, options: Iterable[tuple[str, str | None]]) -> float:
    return math.fsum((run.shape.option(task, name).cost or 0.0) * run.instances(task) for task, name in options)


def _task_status(board: Board, run: Run, task_id: str) -> TaskStatus:
    step, is_managed = run.step(task_id), run.traits_of(task_id).managed
    option = run.shape.option(task_id, step.option) if step and is_managed else None
    return TaskStatus(
        task_id=task_id,
        state=_state_of(run, task_id),
        upstream=run.shape.upstream.get(task_id, []),
        option=option.name if option else None,
        baseline_option=run.shape.option(task_id).name if is_managed else None,
        config=option.config if option else {},
        planned_start_s=step.start_s if step else None,
        planned_end_s=step.end_s if step else None,
        after=_names(step.after if step else ()),
        waits_for=_names(() if task_id in run.ended else awaited_by(board, run, task_id)),
        attempts=[_attempt_status(*pair) for pair in sorted(run.attempts.get(task_id, {}).items())],
    )


def _state_of(run: Run, task_id: str) -> Literal["pending", "held", "running", "absent", "ended"]:
    records = run.records(task_id)
    if any(record.running for record in records):
        return "running"
    if any(record.held for record in records):
        return "held"
    return "ended" if task_id in run.ended else "absent" if task_id in run.absent else "pending"


def _names(keys: Iterable[TaskKey]) -> list[TaskName]:
    return [TaskName(*key.run, key.task_id) for key in keys]


def _attempt_status(map_index: int, record: AttemptRecord) -> AttemptStatus:
    admission, report = record.admission, record.report
    return AttemptStatus(
        map_index=map_index,
        try_number=record.try_number,
        first_asked_s=record.first_asked_s,
        start_s=record.start_s,
        end_s=record.end_s,
        outcome=report.outcome if report else record.outcome,
        option=admission.option if admission else None,
        reason=admission.reason if admission else None,
        overdraft=record.overdraft,
    )
