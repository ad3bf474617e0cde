"""From a question about a problem file to its explanation. Every mistake in the question shows before any solving."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agora_service.app.explain.changes import parse_data_scale
from agora_service.app.explain.names import find_dags, find_task
from agora_service.app.explain.saved_plan import problem_behind
from agora_service.app.explain.task import explain_task
from agora_service.app.explain.what_if import Scenario, make_scenario, plan_scenario
from agora_service.app.problems import load_sized_problem
from agora_service.app.sized_problem import SizedProblem
from agora_service.model import Dag, Plan, Problem, TaskRef, Window
from agora_service.report.bottlenecks import find_bottlenecks, most_pressed
from agora_service.report.explanation import Explanation
from agora_service.simulate import Risk, assess_risk
from agora_service.simulate.risk import ASSUMED_SPREAD, REPLAYS


@dataclass(frozen=True, slots=True)
class Question:
    """The flags of `agora explain`, as they are typed."""

    task: str | None = None
    dag: str | None = None
    if_capacity: Sequence[str] = ()
    if_deadline: Sequence[str] = ()
    if_data: str | None = None
    replays: int = REPLAYS
    assumed_spread: float = ASSUMED_SPREAD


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
    file: Path,
    window: Mapping[str, str],
    adjust: Callable[[Problem], Problem],
    named_plan: tuple[Plan, str] | None,
    question: Question,
) -> Case:
    """`window` and `adjust` stand for the flags that win over the file. Raises `ProblemError`."""

    def load(keys: Mapping[str, str], data_scale: float = 1.0) -> SizedProblem:
        known = load_sized_problem(file, keys, data_scale)
        return replace(known, problem=adjust(known.problem))

    scale = None if question.if_data is None else parse_data_scale(question.if_data)
    saved, name = named_plan or (None, "")
    known = load({**_keys_of(saved.window if saved else None), **window})
    if saved:
        known = replace(known, problem=problem_behind(saved, known.problem, name))
    problem, scenario = known.problem, None
    task = None if question.task is None else find_task(problem, question.task, question.dag)
    dags = problem.dags if question.dag is None else find_dags(problem, question.dag)
    if scale or question.if_capacity or question.if_deadline:
        changed = load(_keys_of(problem.window), scale) if scale else known
        scenario = make_scenario(changed, scale, question.if_capacity, question.if_deadline)
    return Case(known, saved, task, dags, scenario)


def _keys_of(window: Window | None) -> dict[str, str]:
    """The very same window, though the file's may be 'today'."""
    return {"start": window.start.isoformat(), "end": window.end.isoformat()} if window else {}


def answer(case: Case, question: Question, solve: Callable[[Problem], Plan]) -> Explanation:
    def assess(problem: Problem, plan: Plan) -> Risk:
        seed, spread = problem.solver.seed, question.assumed_spread
        return assess_risk(problem, plan, replays=question.replays, seed=seed, assumed_spread=spread)

    problem, plan = case.problem, case.saved or solve(case.problem)
    what_if = plan_scenario(case.scenario, problem, plan, solve, assess) if case.scenario else None
    if not plan.tasks:
        return Explanation(plan, what_if=what_if)
    if case.task:
        risk = assess(problem, plan) if what_if else None
        return Explanation(plan, explain_task(case.known, plan, case.task), risk=risk, what_if=what_if)
    bottlenecks = find_bottlenecks(problem, plan, most_pressed(problem, plan, case.dags))
    return Explanation(plan, None, bottlenecks, assess(problem, plan), what_if)
