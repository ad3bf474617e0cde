"""Writes into the scanned DAGs the pools and limits on active tasks that could make a task wait.

The API does not say which tasks defer, and so wait without a slot. A limit is taken only if history has kept to it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from itertools import accumulate

from agora_service.model.overlap import most_at_once
from agora_service.problems.slots import DEFAULT_POOL
from agora_service.scanning.dags import ScannedDag
from agora_service.scanning.replies import ApiTask, TaskTry

_CLOCK_SKEW = timedelta(seconds=2)
_DEFAULT_ACTIVE_TASKS = 16
_NOT_KEPT = "More has run at once than {} allows, presumably since tasks defer, so it is not planned."


def limit_active_tasks(dag: ScannedDag, *, runs_share: bool) -> None:
    if not (limit := dag.record.dag.max_active_tasks) or limit < 0:
        return
    runs_compete = runs_share and limit < _DEFAULT_ACTIVE_TASKS
    if not runs_compete and _width(dag, dict.fromkeys(dag.upstream, 1)) <= limit:
        return
    together: defaultdict[str, list[tuple[TaskTry, int]]] = defaultdict(list)
    for each in dag.record.tries:
        together["" if runs_share else each.dag_run_id].append((each, 1))
    if any(_most_seen(tries) > limit for tries in together.values()):
        dag.todos.append(_NOT_KEPT.format(f"its max_active_tasks of {limit}"))
    else:
        dag.fields |= {"max_active_tasks": limit} | ({"runs_share_active_tasks": True} if runs_share else {})


def assign_pools(dags: Iterable[ScannedDag], sizes: Mapping[str, int]) -> dict[str, int]:
    """Return the sizes of those that are planned."""
    users: defaultdict[str, list[tuple[ScannedDag, list[ApiTask]]]] = defaultdict(list)
    for dag in dags:
        for pool, tasks in _by_pool(dag):
            users[pool].append((dag, tasks))
    planned = {}
    for pool, its in sorted(users.items()):
        if (size := sizes.get(pool, -1)) < 0:
            continue
        widths = (_width(dag, {task.task_id: task.pool_slots for task in tasks}) for dag, tasks in its)
        if pool == DEFAULT_POOL and sum(widths) <= size:
            continue
        if why := _why_not_planned(pool, size, its):
            for dag, _ in its:
                dag.todos.append(why)
            continue
        planned[pool] = size
        for dag, tasks in its:
            for task in tasks:
                fields = {"pool": pool} if pool != DEFAULT_POOL else {}
                slots = {"pool_slots": task.pool_slots} if task.pool_slots > 1 else {}
                scanned = dag.tasks[task.task_id]
                dag.tasks[task.task_id] = replace(scanned, fields={**fields, **slots, **scanned.fields})
    if DEFAULT_POOL in planned:  # Or the tasks of the other pools would be taken to be in it.
        for pool in users.keys() - planned.keys():
            for dag, tasks in users[pool]:
                for scanned in (dag.tasks[task.task_id] for task in tasks):
                    dag.tasks[scanned.id] = replace(scanned, fields={"pool_slots": 0, **scanned.fields})
    return planned


def _by_pool(dag: ScannedDag) -> Iterator[tuple[str, list[ApiTask]]]:
    tasks = [task for task in dag.record.tasks if task.task_id in dag.upstream]
    for pool in {task.pool for task in tasks if task.pool}:
        yield pool, [task for task in tasks if task.pool == pool]


def _why_not_planned(pool: str, size: int, users: Iterable[tuple[ScannedDag, list[ApiTask]]]) -> str | None:
    tasks = [(dag, task) for dag, its in users for task in its]
    if any(task.pool_slots > size for _, task in tasks):
        return f"Pool {pool!r} has {size} slots, too few for one of its tasks, so it is not planned."
    tries = ((each, task.pool_slots) for dag, task in tasks for each in dag.record.tries_of(task.task_id))
    return _NOT_KEPT.format(f"pool {pool!r}") if _most_seen(tries) > size else None


def _width(dag: ScannedDag, slots: Mapping[str, int]) -> int:
    upstream = {task: [other for other in its if isinstance(other, str)] for task, its in dag.upstream.items()}
    return most_at_once(upstream, {task: each * (dag.tasks[task].instances or 1) for task, each in slots.items()})


def _most_seen(tries: Iterable[tuple[TaskTry, int]]) -> int:
    windows = ((each.window, slots) for each, slots in tries if each.window and each.duration_s > _CLOCK_SKEW.seconds)
    changes = (change for (start, end), slots in windows for change in ((start, slots), (end - _CLOCK_SKEW, -slots)))
    return max(accumulate(slots for _, slots in sorted(changes)), default=0)
