"""Finds the task or the DAG that a user names. A recurring DAG may be named without its run."""

from agora_service.model import Dag, Problem, ProblemError, TaskRef
from agora_service.model.errors import suggestion
from agora_service.solve.reasons import listed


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


def _due(problem: Problem) -> str:
    """One that is written in the file is left out if it has no run."""
    return " that runs in this window" if problem.window else ""
