"""Airflow's own limits on what runs at once. Airflow enforces them, so they shape plans and are never booked."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from agora_service.dispatch.dag_run import DagRun
from agora_service.model.overlap import most_at_once

LimitName = tuple[str, ...]
"""Its kind, and then all that share it."""


class Claim(NamedTuple):
    """What one instance of a task takes of one limit."""

    limit: LimitName
    size: int
    slots: int = 1


def claims_of(run: DagRun, task_id: str) -> Iterator[Claim]:
    """Only on limits whose size is known. One of 0 stops the task, which then goes absent like any other."""
    prepared, traits, (dag_id, run_id) = run.graph, run.traits_of(task_id), run.key
    if traits.is_empty:
        return
    if traits.pool and traits.pool_slots and (size := prepared.pools.get(traits.pool)):
        yield Claim(("pool", traits.pool), size, min(traits.pool_slots, size))
    if traits.keeps_worker and prepared.max_active_tasks:
        limit = ("dag", dag_id) if prepared.runs_share_active_tasks else ("run", dag_id, run_id)
        yield Claim(limit, prepared.max_active_tasks)
    if traits.max_active_per_dag:
        yield Claim(("task", dag_id, task_id), traits.max_active_per_dag)


def most_instances(run: DagRun, task_id: str, count: int) -> int:
    """How many of `count` instances Airflow lets run at once."""
    fitting = (claim.size // claim.slots for claim in claims_of(run, task_id))
    return min(count, run.traits_of(task_id).max_active or count, *fitting)


def shuts_out(run: DagRun, task_id: str, other_run: DagRun, other_id: str) -> bool:
    """Whether Airflow cannot start the other task while this one has its slots."""
    spare = {claim.limit: claim.size - claim.slots for claim in claims_of(run, task_id)}
    return any(claim.slots > spare.get(claim.limit, claim.slots) for claim in claims_of(other_run, other_id))


def peak_shares(run: DagRun) -> dict[LimitName, float]:
    """The most that what is left of the run could take at once of each limit that runs share, as a part of it."""
    holds: defaultdict[tuple[LimitName, int], dict[str, int]] = defaultdict(dict)
    for task_id in run.graph.tasks.keys() - run.ended:
        for limit, size, slots in claims_of(run, task_id):
            if limit[0] != "run":
                holds[limit, size][task_id] = slots * most_instances(run, task_id, run.instances(task_id))
    # The closer bound is worth its time only for a pool, which could link every run to every other.
    shares = {
        limit: (most_at_once(run.graph.upstream, its) if limit[0] == "pool" else sum(its.values())) / size
        for (limit, size), its in holds.items()
    }
    if run.graph.max_active_runs and not run.is_finished:
        shares["runs", run.key.dag_id] = 1 / run.graph.max_active_runs
    return shares
