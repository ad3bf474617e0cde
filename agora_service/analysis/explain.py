"""Why a plan, or one task's option, is as it is, and what a change to the problem would bring.

`agora explain --json` prints the fields of `Explanation`. Every mistake in a question shows before any solving.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC
from typing import Literal

from pydantic import Field, InstanceOf

from agora_predictor import parse_duration
from agora_service.analysis.bottlenecks import Bottlenecks, Link, StartCauses, find_bottlenecks, most_pressed
from agora_service.model import (
    Dag,
    InvalidPlanError,
    Option,
    Plan,
    PlannedTask,
    Problem,
    ProblemError,
    Reference,
    TaskRef,
    Window,
)
from agora_service.model.checker import check_plan
from agora_service.model.errors import suggestion
from agora_service.model.plan import Result
from agora_service.model.quantities import TOLERANCE
from agora_service.problems.building import ProblemSource, SizedProblem, load_sized_problem
from agora_service.simulation.risk import Risk, assess_risk
from agora_service.sizing import Bill, Evidence
from agora_service.solve.reasons import listed
from agora_service.solve.registry import warm_up
from agora_service.solve.trials import Excess, Trial, try_other_options
from agora_service.text import wording
from agora_service.text.times import Span, parse_deadline

Verdict = Literal[
    "better",
    "tie",
    "dearer",
    "later",
    "dearer_and_later",
    "misses_deadline",
    "too_risky",
    "over_budget",
    "does_not_fit",
    "not_open_to_group",
]

_SAME_OBJECTIVE = 1e-9
_MOST_CAPACITY = 1e15
_DATA_SCALES = (0.001, 1000)
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[0-9]{1,2})?"
_AMOUNT = re.compile(rf"(?P<sign>[+-])?(?P<number>{_NUMBER})(?P<unit>[%x])?")
_SHIFT = re.compile(r"(?P<sign>[+-])(?P<span>.+)|(?P<worded>.+) (?P<way>earlier|later)")

_WRITTEN = "the runtime is written in the problem"
_STATED_CURVE = "the profile is a stated curve"
_NO_INPUT_SIZE = "no run states its input size"


@dataclass(frozen=True, slots=True)
class Alternative:
    """An option that was not chosen, and what it does to the whole plan's cost and time when it is tried there."""

    option: Option
    verdict: Verdict
    extra_cost: float | None = None
    extra_time_s: float | None = None
    excesses: tuple[Excess, ...] = ()
    """The limits that it breaks, the worst first."""


@dataclass(frozen=True, slots=True)
class BilledOption:
    """An option, with its bill if AGORA priced it."""

    option: Option
    bill: Bill | None


@dataclass(frozen=True, slots=True)
class TaskExplanation:
    dag: str
    task: str
    before: BilledOption
    after: BilledOption
    start: Link
    group_size: int
    """How many tasks take this choice together."""
    evidence: Evidence | None
    """None if its options are written in the problem."""
    doubts: tuple[str, ...]
    runner_up: Alternative | None
    others: tuple[Alternative, ...]


@dataclass(frozen=True, slots=True)
class WhatIf:
    """The plan for a changed problem. `not_rescaled` lists, by reason, the tasks that more data leaves as they are."""

    changes: tuple[str, ...]
    plan: Plan
    risk: Risk | None
    rescaled_tasks: int
    not_rescaled: Mapping[str, tuple[TaskRef, ...]]


class Explanation(Result):
    """Only the parts that were asked for are there, and none but a what-if without a plan."""

    plan: Plan
    task: TaskExplanation | None = None
    bottlenecks: Bottlenecks | None = None
    risk: Risk | None = None
    what_if: WhatIf | None = None
    problem: InstanceOf[Problem] = Field(exclude=True)


@dataclass(frozen=True, slots=True)
class Question:
    """The flags of `agora explain`, as they are typed."""

    task: str | None = None
    dag: str | None = None
    if_capacity: Sequence[str] = ()
    if_deadline: Sequence[str] = ()
    if_data: str | None = None
    replays: int | None = None
    assumed_spread: float | None = None


@dataclass(frozen=True, slots=True)
class Scenario:
    """A changed problem, and how it differs."""

    problem: Problem
    changes: tuple[str, ...]
    rescaled_tasks: int = 0
    not_rescaled: Mapping[str, tuple[TaskRef, ...]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Case:
    """All that a question is about."""

    known: SizedProblem
    saved: Plan | None
    task: TaskRef | None
    dags: Sequence[Dag]
    scenario: Scenario | None

    @property
    def problem(self) -> Problem:
        return self.known.problem


def read_case(
    source: ProblemSource,
    window: Mapping[str, str],
    adjust: Callable[[Problem], Problem],
    named_plan: tuple[Plan, str] | None,
    question: Question,
) -> Case:
    """`window` and `adjust` stand for the flags that win over the file. Raises `ProblemError`."""

    def load(keys: Mapping[str, str], data_scale: float = 1.0) -> SizedProblem:
        known = load_sized_problem(source, keys, data_scale)
        return replace(known, problem=adjust(known.problem))

    scale = None if question.if_data is None else parse_data_scale(question.if_data)
    saved, name = named_plan or (None, "")
    known = load({**_keys_of(saved.window if saved else None), **window})
    if saved:
        known = replace(known, problem=_problem_behind(saved, known.problem, name))
    problem, scenario = known.problem, None
    task = None if question.task is None else find_task(problem, question.task, question.dag)
    dags = problem.dags if question.dag is None else find_dags(problem, question.dag)
    if scale or question.if_capacity or question.if_deadline:
        changed = load(_keys_of(problem.window), scale) if scale else known
        scenario = _make_scenario(changed, scale, question.if_capacity, question.if_deadline)
    return Case(known, saved, task, dags, scenario)


def answer(case: Case, question: Question, solve: Callable[[Problem], Plan]) -> Explanation:
    def assess(problem: Problem, plan: Plan) -> Risk:
        return assess_risk(problem, plan, replays=question.replays, assumed_spread=question.assumed_spread)

    problem, plan = case.problem, case.saved or solve(case.problem)
    what_if = _plan_scenario(case.scenario, problem, plan, solve, assess) if case.scenario else None
    if not plan.tasks:
        return Explanation(problem=problem, plan=plan, what_if=what_if)
    if case.task:
        risk = assess(problem, plan) if what_if else None
        task = explain_task(case.known, plan, case.task)
        return Explanation(problem=problem, plan=plan, task=task, risk=risk, what_if=what_if)
    bottlenecks = find_bottlenecks(problem, plan, most_pressed(problem, plan, case.dags))
    return Explanation(problem=problem, plan=plan, bottlenecks=bottlenecks, risk=assess(problem, plan), what_if=what_if)


def explain_task(known: SizedProblem, plan: Plan, ref: TaskRef) -> TaskExplanation:
    problem, sized = known.problem, known.sized.get(ref)
    position = [planned.ref for planned in plan.tasks].index(ref)
    planned, group = plan.tasks[position], problem.tasks[ref].option_group

    def choice(name: str) -> BilledOption:
        return BilledOption(problem.option_of(ref, name), sized.bills.get(name) if sized else None)

    alternatives = _alternatives(problem, plan, ref)
    return TaskExplanation(
        dag=ref.dag,
        task=ref.task,
        before=choice(planned.baseline_option or planned.option),
        after=choice(planned.option),
        start=StartCauses(problem, plan).links[position],
        group_size=sum(task.option_group == group for task in problem.tasks.values()) if group else 1,
        evidence=sized.evidence if sized else None,
        doubts=sized.warnings if sized else (),
        runner_up=alternatives[0] if alternatives else None,
        others=tuple(alternatives[1:]),
    )


def changed_options(problem: Problem, before: Plan, after: Plan) -> list[tuple[PlannedTask, PlannedTask]]:
    """Each task that takes another option in `after`, once for all its runs; the largest change in cost first."""
    written, earlier = {dag.id: dag.run_of or dag.id for dag in problem.dags}, {task.ref: task for task in before.tasks}
    pairs = {(written[task.dag], task.task): (earlier[task.ref], task) for task in after.tasks}
    changed = [(was, now) for was, now in pairs.values() if was.option != now.option]
    return sorted(changed, key=lambda pair: -abs(pair[1].cost - pair[0].cost))


def parse_data_scale(text: str) -> float:
    scale, (least, most) = _amount(text, 1.0), _DATA_SCALES
    if scale is None or not least <= scale <= most:
        raise ProblemError(f"--if-data is {text!r}. Give a multiple from {least} to {most}, such as 2, 2x or +50%.")
    return scale


def with_capacity(problem: Problem, text: str) -> tuple[Problem, list[str]]:
    """`vcpus=512,memory_gb=+50%`; or, without a name, a multiple of every resource."""
    capacity = dict(problem.capacity)
    for part in text.split(","):
        name, _, written = (word.strip() for word in part.rpartition("="))
        if not problem.capacity:
            raise ProblemError("The problem has no 'capacity' to change. Give today's with --capacity.")
        if name and name not in capacity:
            hint = suggestion(name, capacity)
            raise ProblemError(
                f"--if-capacity names {name!r}, but the problem limits only {', '.join(capacity)}.{hint}"
            )
        for resource in [name] if name else capacity:
            amount = _amount(written, problem.capacity[resource])
            is_clear = name or len(capacity) == 1 or not written[-1:].isdigit()
            if amount is None or not is_clear or not 0 <= amount <= _MOST_CAPACITY:
                raise ProblemError(f"--if-capacity is {text!r}. Write it as vcpus=512, vcpus=+64, vcpus=+50% or 2x.")
            capacity[resource] = round(amount, 9)
    changed = [name for name in capacity if capacity[name] != problem.capacity[name]]
    described = [f"{name} {problem.capacity[name]:,.10g} -> {capacity[name]:,.10g}" for name in changed]
    return replace(problem, capacity=capacity), described or ["capacity as it is"]


def with_deadline(problem: Problem, text: str) -> tuple[Problem, list[str]]:
    """`[DAG=]WHEN`. Without a DAG it is for those that have a deadline or, if none has, for all."""
    name, _, when = (word.strip() for word in text.rpartition("="))
    dags = find_dags(problem, name) if name else [dag for dag in problem.dags if dag.deadline_s is not None]
    deadlines_s = {dag.id: _deadline_s(problem, dag, when) for dag in dags or problem.dags}

    def changed(dag: Dag) -> Dag:
        return replace(dag, deadline_s=deadlines_s[dag.id]) if dag.id in deadlines_s else dag

    owners = name or (next(iter(deadlines_s)) if len(deadlines_s) == 1 else wording.count(len(deadlines_s), "DAG"))
    return replace(problem, dags=tuple(map(changed, problem.dags))), [f"deadline of {owners}: {when}"]


def find_dags(problem: Problem, name: str) -> list[Dag]:
    """The DAG of this id, or all its runs."""
    if found := [dag for dag in problem.dags if name in (dag.id, dag.run_of)]:
        return found
    hint = suggestion(name, {dag.run_of or dag.id for dag in problem.dags})
    raise ProblemError(f"The problem has no DAG {name!r}{_due(problem)}.{hint}")


def find_task(problem: Problem, name: str, dag_name: str | None = None) -> TaskRef:
    """Read `task`, `dag.task` or `dag/task`. Of a recurring task's runs, take the first."""
    dags = problem.dags if dag_name is None else find_dags(problem, dag_name)
    pairs = [(dag, task.id) for dag in dags for task in dag.tasks]
    found: dict[str, TaskRef] = {}
    for dag, task in pairs:
        if name in (task, *(f"{owner}{mark}{task}" for owner in {dag.id, dag.run_of or dag.id} for mark in "./")):
            found.setdefault(f"{dag.run_of or dag.id}/{task}", TaskRef(dag.id, task))
    if not found:
        known = {spelling for dag, task in pairs for spelling in (task, f"{dag.run_of or dag.id}/{task}")}
        owner = "The problem" if dag_name is None else f"DAG {dag_name!r}"
        raise ProblemError(f"{owner} has no task {name!r}{_due(problem)}.{suggestion(name, known)}")
    if len(found) > 1:
        raise ProblemError(f"Several tasks are called {name!r}. Name one of: {listed(list(found))}.")
    return next(iter(found.values()))


def _alternatives(problem: Problem, plan: Plan, ref: TaskRef) -> list[Alternative]:
    """Any that beats the plan, the best first; then the nearest to it in score; then those that cannot be taken."""
    warm_up()

    def rank(trial: Trial, alternative: Alternative) -> tuple[float, ...]:
        if trial.objective is None:
            return 2, max((excess.needed - excess.limit for excess in trial.too_large), default=math.inf)
        behind = round(trial.objective - (plan.objective or 0.0), 9)
        ties = alternative.extra_cost or 0.0, alternative.extra_time_s or 0.0
        return (0, behind, *ties) if alternative.verdict == "better" else (1, abs(behind), *ties)

    judged = [(trial, _judged(problem, plan, trial)) for trial in try_other_options(problem, plan, ref)]
    return [alternative for _, alternative in sorted(judged, key=lambda pair: rank(*pair))]


def _judged(problem: Problem, plan: Plan, trial: Trial) -> Alternative:
    if trial.totals is None or trial.objective is None:
        closed: Verdict = "does_not_fit" if trial.too_large else "not_open_to_group"
        return Alternative(trial.option, closed, excesses=trial.too_large)
    extra_cost = round(trial.totals.cost - plan.totals.cost, 9)
    extra_time_s = round(trial.totals.time_s(problem.objective.time) - plan.time_s(problem.objective.time), 6)
    verdict: Verdict
    if excesses := trial.late or trial.over_budget:
        verdict = "misses_deadline" if trial.late else "over_budget"
    else:
        verdict = _on_merit(trial.objective - (plan.objective or 0.0), extra_cost, extra_time_s)
    if verdict in ("better", "tie") and trial.too_risky:
        verdict, excesses = "too_risky", trial.too_risky
    worst_first = sorted(excesses, key=lambda excess: excess.limit - excess.needed)
    return Alternative(trial.option, verdict, extra_cost, extra_time_s, tuple(worst_first))


def _on_merit(behind: float, extra_cost: float, extra_time_s: float) -> Verdict:
    costs_more, is_later = extra_cost > 0, extra_time_s > TOLERANCE
    has_gain = extra_cost < 0 or extra_time_s < -TOLERANCE
    if behind < -_SAME_OBJECTIVE or (has_gain and not (costs_more or is_later)):
        return "better"
    if not (costs_more or is_later) or (has_gain and behind <= _SAME_OBJECTIVE):
        return "tie"
    return "dearer_and_later" if costs_more and is_later else "dearer" if costs_more else "later"


def _problem_behind(plan: Plan, problem: Problem, name: str) -> Problem:
    """The problem at the weight that the plan was made with. Raises `ProblemError` if the plan is no answer to it."""
    if plan.weight is not None:
        problem = replace(problem, objective=replace(problem.objective, weight=plan.weight))
    try:
        check_plan(problem, plan)
        _check_baseline_options(problem, plan)
    except InvalidPlanError as error:
        error_text = str(error).removeprefix("The plan is not valid: ")
        raise ProblemError(
            f"{name} is not a plan for this problem: {error_text} Give the flags that it was made with. "
            "If the problem or its history has changed since, leave out --plan to plan again."
        ) from None
    return problem


def _check_baseline_options(problem: Problem, plan: Plan) -> None:
    for task in plan.tasks:
        if task.baseline_option and not problem.tasks[task.ref].option(task.baseline_option):
            raise InvalidPlanError(f"{task.ref} has no option {task.baseline_option!r}.")


def _due(problem: Problem) -> str:
    """One that is written in the file is left out if it has no run."""
    return " that runs in this window" if problem.window else ""


def _amount(text: str, now: float) -> float | None:
    """Read `512`, `+64`, `+50%`, `150%` or `2x`."""
    found = _AMOUNT.fullmatch("".join(text.lower().replace("\N{MULTIPLICATION SIGN}", "x").split()))
    if not found or (found["sign"] and found["unit"] == "x"):
        return None
    amount = float(found["number"]) * {"%": now / 100, "x": now}.get(found["unit"], 1)
    return {"+": now + amount, "-": now - amount}.get(found["sign"], amount)


def _deadline_s(problem: Problem, dag: Dag, when: str) -> float:
    if (shift_s := _shift_s(when)) is not None:
        if dag.deadline_s is None:
            raise ProblemError(f"DAG {dag.id!r} has no deadline to move. Give --if-deadline a span, such as 2h.")
        return max(dag.deadline_s + shift_s, 0.0)
    deadline = parse_deadline(when)
    if isinstance(deadline, Span):
        return dag.release_s + deadline.length.total_seconds()
    if (window := problem.window) is None:
        raise ProblemError(f"The problem has no 'window', so {when!r} is not on its clock. Give a span, such as 2h.")
    return window.seconds(deadline.first_after(window.timestamp(dag.release_s), window.zone or UTC))


def _shift_s(when: str) -> float | None:
    found = _SHIFT.fullmatch(when.lower())
    seconds = parse_duration(found["span"] or found["worded"]) if found else None
    if not found or seconds is None or not math.isfinite(seconds):
        return None
    return -seconds if found["sign"] == "-" or found["way"] == "earlier" else seconds


def _make_scenario(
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


def _plan_scenario(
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


def _keys_of(window: Window | None) -> dict[str, str]:
    """The very same window, though the file's may be 'today'."""
    return {"start": window.start.isoformat(), "end": window.end.isoformat()} if window else {}
