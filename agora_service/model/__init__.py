"""The immutable problem and plan, and the checker that holds one to the other."""

from agora_service.model.errors import InvalidPlanError, ProblemError
from agora_service.model.plan import Change, Plan, PlannedDag, PlannedRun, PlannedTask, Status, Totals
from agora_service.model.problem import (
    DEFAULT_CONFIDENCE,
    Budgets,
    Dag,
    GoalScope,
    Objective,
    Option,
    Problem,
    Reference,
    SolverSettings,
    Started,
    Task,
    TaskRef,
    WarmStart,
    Window,
    longest_chains_s,
    structure_of,
)
from agora_service.model.validation import validate_problem

__all__ = [
    "DEFAULT_CONFIDENCE",
    "Budgets",
    "Change",
    "Dag",
    "GoalScope",
    "InvalidPlanError",
    "Objective",
    "Option",
    "Plan",
    "PlannedDag",
    "PlannedRun",
    "PlannedTask",
    "Problem",
    "ProblemError",
    "Reference",
    "SolverSettings",
    "Started",
    "Status",
    "Task",
    "TaskRef",
    "Totals",
    "WarmStart",
    "Window",
    "longest_chains_s",
    "structure_of",
    "validate_problem",
]
