"""An earlier plan, read back: as a warm start, or whole."""

from collections.abc import Iterator, Mapping

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from agora_service.model import Plan, ProblemError, TaskRef, WarmStart
from agora_service.model.quantities import Name

_LATEST_S = 1e11
"""A time that is much later has no date."""


class _Excerpt(BaseModel):
    model_config = ConfigDict(extra="ignore", frozen=True, coerce_numbers_to_str=True)


class EarlierTask(_Excerpt):
    """What a warm start reads of a planned task."""

    dag: Name
    task: Name
    option: Name
    start_s: FiniteFloat = 0.0


class EarlierPlan(_Excerpt):
    """A plan as AGORA gave it. Only its tasks' options and start order are read."""

    tasks: tuple[EarlierTask, ...] = Field(fail_fast=True)

    @model_validator(mode="before")
    @classmethod
    def _is_a_plan(cls, written: object) -> object:
        if isinstance(written, Plan | EarlierPlan):
            return written.model_dump()
        if not isinstance(written, Mapping) or "tasks" not in written:
            raise ValueError("it is not a plan, since it has no 'tasks'. Give the plan itself, as AGORA returned it")
        return written

    def as_warm_start(self) -> WarmStart:
        in_start_order = sorted(self.tasks, key=lambda task: task.start_s)
        return {TaskRef(task.dag, task.task): task.option for task in in_start_order}


def check_whole(plan: Plan) -> None:
    """Raise `ProblemError` unless it is a plan that can be saved and compared."""
    if not plan.dags:
        cause = f"The plan's status is {plan.status!r}" if plan.reason else "The plan has no 'dags'"
        raise ProblemError(f"{cause}. Give one that 'agora optimize --json' found, as it was printed.")
    if not _dags_match_tasks(plan):
        raise ProblemError("The plan's 'dags' and 'tasks' disagree. Edit the problem, not the plan, and plan again.")
    if any(abs(time_s) > _LATEST_S for time_s in _times_s(plan)):
        raise ProblemError(f"The plan has a time that is not finite, or is past {_LATEST_S:g} seconds. Make it again.")
    try:
        Plan.model_validate_json(plan.model_dump_json())
    except ValueError:
        raise ProblemError("The plan has a number that is not finite, or broken text. Make it again.") from None


def _times_s(plan: Plan) -> Iterator[float]:
    for task in plan.tasks:
        yield from (task.start_s, task.end_s, task.baseline_start_s or 0.0)
    for run in (run for dag in plan.dags for run in dag.runs):
        yield from (run.release_s, run.deadline_s or 0.0, run.end_s, run.baseline_end_s, run.buffer_s)


def _dags_match_tasks(plan: Plan) -> bool:
    planned = {(task.dag, task.task) for task in plan.tasks}
    changed = {(run.id, change.task) for dag in plan.dags for run in dag.runs for change in dag.changes}
    return changed <= planned and {run.id for dag in plan.dags for run in dag.runs} == {run for run, _ in planned}
