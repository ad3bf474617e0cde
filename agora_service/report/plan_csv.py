"""A plan's tasks as CSV."""

import json

from agora_service.model import Plan, PlannedTask, Problem
from agora_service.report.changes import task_changes
from agora_service.report.clock import Clock
from agora_service.report.csv_text import Cell, csv_text

_PLANNED = ("dag", "task", "option", "start_s", "end_s", "start_at", "end_at", "duration_s", "cost", "cost_unit")
_HEADER = (*_PLANNED, "baseline_option", "baseline_duration_s", "baseline_cost", "config")


def plan_csv(plan: Plan, problem: Problem | None = None, clock: Clock | None = None) -> str:
    """One row for each task, in start order. The baseline's figures need the problem, and times of day the clock."""
    before = {change.planned.ref: change.before for change in task_changes(problem, plan)} if problem else {}

    def time_of_day(seconds: float) -> str | None:
        moment = clock.moment(seconds) if clock else None
        return moment.isoformat() if moment else None

    def row(task: PlannedTask) -> list[Cell]:
        baseline = before.get(task.ref)
        return [
            *(task.dag, task.task, task.option),
            *(_tidy(task.start_s), _tidy(task.end_s), time_of_day(task.start_s), time_of_day(task.end_s)),
            *(_tidy(task.end_s - task.start_s), _tidy(task.cost), plan.cost_unit, task.baseline_option),
            *((_tidy(baseline.duration_s), _tidy(baseline.cost or 0.0)) if baseline else (None, None)),
            json.dumps(task.model_dump(mode="json")["config"], ensure_ascii=False) if task.config else None,
        ]

    return csv_text(_HEADER, map(row, plan.tasks))


def _tidy(figure: float) -> float:
    """Drop the noise of binary fractions."""
    return round(figure, 9)
