"""What was decided for one task and why, as its runs have kept it. Nothing is worked out anew."""

from collections.abc import Iterator
from datetime import UTC, datetime

from pydantic import BaseModel, Field

from agora_service.dispatch import DagRun, Outcome
from agora_service.history.live_runs import LiveRunStore
from agora_service.live.controls.desk import ControlDesk
from agora_service.live.controls.records import Approval, ControlState, Scope

_RUNS_READ, _MOST_DECISIONS = 10, 20


class Decision(BaseModel):
    """The latest answer to one try."""

    run_id: str
    map_index: int
    try_number: int
    asked_at: datetime
    held: bool
    option: str | None = Field(description="Null if it was to run as written.")
    config: dict[str, object]
    trial: bool
    outcome: Outcome | None
    reason: str = Field(description="As in the task's log.")

    @property
    def sentence(self) -> str:
        if self.held:
            return f"It is held, since {self.reason}."
        if self.option is None:
            return f"It runs as written, since {self.reason}."
        return f"It gets option {self.option!r}: {self.reason}."


class OfferedSize(BaseModel):
    """With its predictions."""

    name: str
    is_written: bool
    config: dict[str, object]
    runtime_s: float
    cost: float | None


class TaskExplanation(BaseModel):
    """Why a live task runs on its size."""

    dag: str
    task: str
    reason: str = Field(description="Of the latest decision, or else why there is none.")
    control: ControlState
    waiting: Approval | None
    decisions: list[Decision] = Field(description="Newest first.")
    sizes: list[OfferedSize] = Field(description="Those of its latest run.")
    cost_unit: str | None
    is_known: bool = Field(description="Whether a recent run has the task, or a control names it.")


def explain_task(scope: Scope, desk: ControlDesk) -> TaskExplanation:
    """Raises `ProblemError` and `DatabaseUnavailableError`."""
    dag_id, task_id = scope.ref.dag, scope.ref.task
    runs = [run for run in LiveRunStore(desk.database).latest_of(dag_id, _RUNS_READ) if _has(run, task_id)]
    runs.sort(key=lambda run: run.submitted_s, reverse=True)
    made = (decision for run in runs for decision in _decisions(run, task_id))
    decisions = sorted(made, key=lambda each: (each.asked_at, each.try_number), reverse=True)[:_MOST_DECISIONS]
    prepared, control = next((run.graph for run in runs if task_id in run.graph.tasks), None), desk.state(scope)
    options = prepared.tasks[task_id].options if prepared and prepared.traits_of(task_id).is_timed else ()
    return TaskExplanation(
        dag=dag_id,
        task=task_id,
        reason=decisions[0].sentence if decisions else _why_none(runs[0] if runs else None, control, task_id),
        control=control,
        waiting=next(iter(desk.approvals(scope).approvals), None),
        decisions=decisions,
        sizes=[
            OfferedSize(
                name=option.name,
                is_written=prepared is not None and option is prepared.option(task_id),
                config=dict(option.config),
                runtime_s=option.duration_s,
                cost=option.cost,
            )
            for option in options
        ],
        cost_unit=prepared.cost_unit if prepared else None,
        is_known=bool(runs or control.own or control.is_known),
    )


def _has(run: DagRun, task_id: str) -> bool:
    return task_id in run.graph.tasks or task_id in run.graph.cluster_of or task_id in run.attempts


def _decisions(run: DagRun, task_id: str) -> Iterator[Decision]:
    for map_index, latest in run.attempts.get(task_id, {}).items():
        for record in (*latest.earlier, latest):
            if (given := record.admission) and (given.decision == "go" or (record.held and record is latest)):
                yield Decision(
                    run_id=run.key.run_id,
                    map_index=map_index,
                    try_number=record.try_number,
                    asked_at=datetime.fromtimestamp(record.first_asked_s, UTC),
                    held=given.decision == "wait",
                    option=given.option,
                    config=dict(given.config),
                    trial=record.is_trial,
                    outcome=record.outcome,
                    reason=given.explanation,
                )


def _why_none(run: DagRun | None, control: ControlState, task_id: str) -> str:
    if run is None and control.is_known:
        return "It has not asked to start in any run that is kept."
    if run is None:
        return f"No run from Airflow has had {control.scope.name!r}. Check the name, and that its DAG is enrolled."
    traits, step = run.traits_of(task_id), run.step(task_id)
    planned = f"Run {run.key.run_id} plans {step.option!r} for it." if step and traits.is_timed else None
    return " ".join(filter(None, ("It has not asked to start yet.", planned, traits.note or traits.basis)))
