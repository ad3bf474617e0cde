"""Sets a saved plan beside its problem again, so that what is explained is what the user saw."""

import math
from dataclasses import replace
from pathlib import Path

from agora_service.model import InvalidPlanError, Plan, Problem, ProblemError, check_plan
from agora_service.solve.pricing import objective_of


def problem_behind(plan: Plan, problem: Problem, path: Path) -> Problem:
    """The problem at the weight that the plan was made with. Raises `ProblemError` if the plan is no answer to it."""
    if plan.tasks:
        problem = _weighted(problem, _weight_of(plan, problem))
    try:
        check_plan(problem, plan)
        _check_baseline_options(problem, plan)
    except InvalidPlanError as error:
        fault = str(error).removeprefix("The plan is not valid: ")
        raise ProblemError(
            f"{path} is not a plan for this problem: {fault} Give the flags that it was made with. "
            "If the problem or its history has changed since, leave out --plan to plan again."
        ) from None
    return problem


def _check_baseline_options(problem: Problem, plan: Plan) -> None:
    for task in plan.tasks:
        if task.baseline_option and not problem.tasks[task.ref].option(task.baseline_option):
            raise InvalidPlanError(f"{task.ref} has no option {task.baseline_option!r}.")


def _weighted(problem: Problem, weight: float) -> Problem:
    return replace(problem, objective=replace(problem.objective, weight=weight))


def _weight_of(plan: Plan, problem: Problem) -> float:
    """A plan does not state its weight, but its objective is linear in it."""
    stated, totals, baseline = plan.objective or 0.0, plan.totals, plan.baseline or plan.totals
    at_0, at_1 = (objective_of(_weighted(problem, weight), totals, baseline) for weight in (0.0, 1.0))
    if at_0 == at_1 or math.isclose(objective_of(problem, totals, baseline), stated, abs_tol=1e-9):
        return problem.objective.weight
    return min(max(round((stated - at_0) / (at_1 - at_0), 9), 0.0), 1.0) + 0.0
