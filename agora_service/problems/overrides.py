"""Settings given beside a problem, as flags or arguments, that win over those in it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from agora_service.model import Problem, ProblemError
from agora_service.model.goals import GOAL_WEIGHTS, Goal
from agora_service.model.quantities import Amount, Confidence, Effort, Name, Seed, Weight
from agora_service.problems.files import load_plan
from agora_service.problems.plans import EarlierPlan
from agora_service.text.validation import parse_as


def _flag(argument: str) -> str:
    return f"--{argument.removesuffix('_s').replace('_', '-')}"


class _Arguments(BaseModel):
    """Holds overrides to the ranges of the settings that they replace."""

    model_config = ConfigDict(extra="forbid")

    weight: Weight | None = None
    goal: Goal | None = None
    confidence: Confidence | None = None
    time_limit_s: Effort | None = None
    solver: Name | None = None
    seed: Seed | None = None
    capacity: dict[Name, Amount] = Field(default_factory=dict)
    warm_start: EarlierPlan | None = None


class _Flags(_Arguments):
    model_config = ConfigDict(alias_generator=_flag)


def override(problem: Problem, *, as_flags: bool = False, **arguments: object) -> Problem:
    """Return the problem with each setting that is not None replaced. `capacity` adds to the problem's.

    The settings are those of `agora_service.optimize`. With `as_flags`, an error names one as the command line does.
    """
    given = _check(_given(**arguments), as_flags=as_flags)
    weight = GOAL_WEIGHTS[given.goal] if given.goal else given.weight
    settings = _given(name=given.solver, time_limit_s=given.time_limit_s, seed=given.seed)
    return replace(
        problem,
        objective=replace(problem.objective, **_given(weight=weight)),
        confidence=given.confidence or problem.confidence,
        solver=replace(problem.solver, **settings),
        capacity={**problem.capacity, **given.capacity},
        warm_start=given.warm_start.as_warm_start() if given.warm_start else problem.warm_start,
        warnings=(*problem.warnings, *_kept_goals(problem, weight)),
    )


def window_keys(start: object, end: object) -> dict[str, str]:
    """The keys of a problem's `window` to replace, which is done while it is read. A date counts as its text."""
    return {key: str(time) for key, time in _given(start=start, end=end).items()}


def _kept_goals(problem: Problem, weight: float | None) -> Iterator[str]:
    """As in Airflow, a goal for all DAGs is one for those whose owners have named none."""
    kept = list(dict.fromkeys(dag.run_of or dag.id for dag in problem.dags if dag.weight not in (None, weight)))
    if kept and weight is not None:
        more = f" and {len(kept) - 1} more" if len(kept) > 1 else ""
        yield f"For DAG {kept[0]!r}{more}: Its own 'goal' holds, not the weight {weight:g}. Remove it to plan at that."


def _check(arguments: Mapping[str, Any], *, as_flags: bool) -> _Arguments:
    if "weight" in arguments and "goal" in arguments:
        raise ProblemError("Both a weight and a goal are given. A goal stands for a weight, so keep one of them.")
    if isinstance(path := arguments.get("warm_start"), str | PathLike):
        arguments = {**arguments, "warm_start": load_plan(Path(path))}
    if as_flags:
        return parse_as(_Flags, {_flag(name): value for name, value in arguments.items()})
    return parse_as(_Arguments, arguments)


def _given(**values: object) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
