"""The methods of sections 5.1 and 5.2, and how the plan of each fares at other runtimes than it was made for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import fsum

import numpy as np

from agora_service.model import Plan, PlannedTask, Problem, Totals
from agora_service.simulation.risk import TimetableReplay
from agora_service.solve.registry import SOLVERS, solve


@dataclass(frozen=True)
class Method:
    """With a `sizer`, that solver fixes every task's option, and `solver` is left only the order."""

    solver: str
    sizer: str | None = None


AIRFLOW, AGORA = "Airflow", "AGORA"
PEERS: Mapping[str, Method] = {
    "Ernest + critical path": Method("ernest-cp"),
    "Ernest + MILP": Method("ernest-milp"),
    "Stratus": Method("stratus"),
}
HALVES: Mapping[str, Method] = {
    "Predictor only": Method("airflow", sizer="ernest-cp"),
    "Scheduler only": Method("agora", sizer="airflow"),
    "Separate": Method("agora", sizer="ernest-cp"),
}
METHODS: Mapping[str, Method] = {AIRFLOW: Method("airflow"), **PEERS, **HALVES, AGORA: Method("agora")}


def plan_with(method: Method, problem: Problem) -> Plan:
    if method.sizer:
        problem = _with_options_of(solve(problem, SOLVERS[method.sizer]), problem)
    return solve(problem, SOLVERS[method.solver])


def play(method: Method, plan: Plan, problem: Problem) -> Totals:
    """Run a plan at this problem's runtimes.

    Airflow's order is a rule, and AGORA keeps to its plan's edges. So that no other method loses by our choice of how
    to run it, each gets the better of two in hindsight: by its edges, or in its order whenever there is room.
    """
    if method.solver == "airflow":
        return solve(_with_options_of(plan, problem), SOLVERS["airflow"]).totals
    makespan_s = _makespan_s(problem, plan.tasks)
    if method != METHODS[AGORA]:
        eager = [task.model_copy(update={"after": ()}) for task in plan.tasks]
        makespan_s = min(makespan_s, _makespan_s(problem, eager))
    cost = fsum(problem.option_of(task.ref, task.option).cost or 0.0 for task in plan.tasks)
    return Totals(makespan_s=makespan_s, mean_completion_s=makespan_s, cost=cost)


def _makespan_s(problem: Problem, tasks: Sequence[PlannedTask]) -> float:
    chosen = {task.ref: task.option for task in tasks}
    durations_s = np.array([[problem.option_of(ref, chosen[ref]).duration_s] for ref in problem.tasks], float)
    return float(TimetableReplay(problem, tasks).dag_ends_s(durations_s).max())


def _with_options_of(plan: Plan, problem: Problem) -> Problem:
    (dag,) = problem.dags
    chosen = {task.task: problem.option_of(task.ref, task.option) for task in plan.tasks}
    tasks = tuple(replace(task, options=(chosen[task.id],), current=chosen[task.id].name) for task in dag.tasks)
    return replace(problem, dags=(replace(dag, tasks=tasks),))
