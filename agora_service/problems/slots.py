"""A problem's pools and limits on active tasks, as resources. Those that cannot run short are left out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from agora_service.model import Dag, Problem, Task, TaskRef
from agora_service.model.errors import DocumentError, suggestion
from agora_service.model.overlap import most_at_once
from agora_service.problems.document import DagDocument, ProblemDocument, TaskDocument
from agora_service.text.errors import MAX_RESOURCES

DEFAULT_POOL = "default_pool"

_TOO_MANY = (
    f"Only the first {MAX_RESOURCES:,} resources are planned, so some runs may exceed a pool or 'max_active_tasks'. "
    "Plan a shorter window."
)


def check_pools(written: ProblemDocument) -> None:
    for dag_index, dag in enumerate(written.dags):
        for index, task in enumerate(dag.tasks):
            pool, place = task.pool or DEFAULT_POOL, ("dags", dag_index, "tasks", index)
            if pool not in written.pools and pool != DEFAULT_POOL:
                message = f"There is no pool {pool!r}.{suggestion(pool, written.pools)} Give its slots under 'pools'."
                raise DocumentError(f"In {TaskRef(dag.id, task.id)}: {message}", (*place, "pool"))
            if task.pool_slots > (size := written.pools.get(pool, task.pool_slots)):
                message = f"It needs {task.pool_slots} slots of pool {pool!r}, which has {size}. Correct one of them."
                raise DocumentError(f"In {TaskRef(dag.id, task.id)}: {message}", (*place, "pool_slots"))


def with_slots(problem: Problem, written: ProblemDocument) -> Problem:
    """`problem` has each run as a DAG of its own."""
    if not (written.pools or any(dag.max_active_tasks for dag in written.dags)):
        return problem
    dags = {dag.id: dag for dag in written.dags}
    sizes: dict[str, int] = {}
    peaks: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    claims: defaultdict[TaskRef, dict[str, int]] = defaultdict(dict)
    for run in problem.dags:
        dag, holds = dags[run.run_of or run.id], defaultdict[str, dict[str, int]](dict)
        for task in dag.tasks:
            for resource, size, slots in _claims(written.pools, dag, task, run):
                sizes[resource] = size
                holds[resource][task.id] = claims[TaskRef(run.id, task.id)][resource] = slots
        upstream = {task.id: [ref.task for ref in task.upstream if ref.dag == run.id] for task in run.tasks}
        for resource, its in holds.items():
            peaks[resource][dag.id].append(most_at_once(upstream, its))

    def peak(resource: str) -> int:
        return sum(sum(its[: dags[dag_id].max_active_runs]) for dag_id, its in peaks[resource].items())

    scarce = [resource for resource, size in sizes.items() if peak(resource) > size]
    planned = {resource: sizes[resource] for resource in scarce[: max(MAX_RESOURCES - len(problem.capacity), 0)]}
    return replace(
        problem,
        dags=tuple(
            replace(run, tasks=tuple(_holding(task, claims[TaskRef(run.id, task.id)], planned) for task in run.tasks))
            for run in problem.dags
        ),
        capacity={**problem.capacity, **planned},
        warnings=(*problem.warnings, *([_TOO_MANY] if len(planned) < len(scarce) else [])),
    )


def _claims(pools: Mapping[str, int], dag: DagDocument, task: TaskDocument, run: Dag) -> Iterator[tuple[str, int, int]]:
    """Each resource, its size, and what the task takes of it."""
    if (pool := task.pool or DEFAULT_POOL) in pools:
        yield f"slots of {pool}", pools[pool], task.pool_slots
    if dag.max_active_tasks:
        is_shared = dag.runs_share_active_tasks or dag.max_active_runs == 1
        yield f"active tasks of {dag.id if is_shared else run.id}", dag.max_active_tasks, 1


def _holding(task: Task, claims: Mapping[str, int], planned: Mapping[str, int]) -> Task:
    if not (slots := {resource: amount for resource, amount in claims.items() if resource in planned}):
        return task
    return replace(task, options=tuple(replace(option, demand={**option.demand, **slots}) for option in task.options))
