"""Plans a changed problem so that it can be set beside the plan without the change."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from agora_service.app.explain.changes import with_capacity, with_deadline
from agora_service.app.sized_problem import SizedProblem
from agora_service.model import Plan, Problem, Reference, TaskRef
from agora_service.report.explanation import WhatIf
from agora_service.simulate import Risk

_WRITTEN = "the runtime is written in the problem"
_STATED_CURVE = "the profile is a stated curve"
_NO_INPUT_SIZE = "no run states its input size"


@dataclass(frozen=True, slots=True)
class Scenario:
    """A changed problem, and how it differs."""

    problem: Problem
    changes: tuple[str, ...]
    rescaled_tasks: int = 0
    not_rescaled: Mapping[str, tuple[TaskRef, ...]] = field(default_factory=dict)


def make_scenario(
    known: SizedProblem, data_scale: float | None, capacities: Sequence[str], deadlines: Sequence[str]
) -> Scenario:
    """`known` must have been sized at `data_scale` already. Raises `ProblemError`."""
    problem, changes = known.problem, [] if data_scale is None else [f"{data_scale:g} times the data"]
    for change, texts in ((with_capacity, capacities), (with_deadline, deadlines)):
        for text in texts:
            problem, described = change(problem, text)
            changes += described
    if data_scale is None:
        return Scenario(problem, tuple(changes))
    left = _not_rescaled(known)
    return Scenario(problem, tuple(changes), len(problem.tasks) - sum(map(len, left.values())), left)


def _not_rescaled(known: SizedProblem) -> dict[str, tuple[TaskRef, ...]]:
    reasons: dict[str, list[TaskRef]] = {}
    for ref in known.problem.tasks:
        if (sized := known.sized.get(ref)) is None:
            reasons.setdefault(_WRITTEN, []).append(ref)
        elif sized.evidence.input_gb is None:
            reasons.setdefault(_NO_INPUT_SIZE if sized.evidence.runs else _STATED_CURVE, []).append(ref)
    return {reason: tuple(refs) for reason, refs in reasons.items()}


def plan_scenario(
    scenario: Scenario,
    before: Problem,
    plan: Plan,
    solve: Callable[[Problem], Plan],
    assess: Callable[[Problem, Plan], Risk],
) -> WhatIf:
    """Start from `plan`, at its rate of exchange between time and cost, so that what differs is due to the change."""
    given = {key: value for key, value in asdict(before.objective.reference).items() if value is not None}
    reference = Reference(**(plan.baseline.model_dump() if plan.baseline else {}) | given)
    problem = replace(
        scenario.problem,
        objective=replace(before.objective, reference=reference),
        warm_start={task.ref: task.option for task in plan.tasks} or None,
    )
    changed = solve(problem)
    risk = assess(problem, changed) if changed.tasks else None
    return WhatIf(scenario.changes, changed, risk, scenario.rescaled_tasks, scenario.not_rescaled)
