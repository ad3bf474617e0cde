"""How urgent each task is: its b-level, stretched by how soon its DAG is due."""

import heapq
import math

import numpy as np

from agora_service.solve.instance import Instance
from agora_service.solve.kernels.tables import NEVER, Floats, Ints


def due_times_to_try(instance: Instance, option: Ints) -> list[Ints]:
    """By DAG. A network that has learnt makespans ends small DAGs first only if it is told that they are due first."""
    deadline = instance.tables.deadline
    if instance.problem.objective.time == "makespan" or len(deadline) == 1:
        return [deadline]
    return [deadline, np.minimum(deadline, _ends_if_smallest_first(instance, option))]


def b_levels(instance: Instance, option: Ints, due: Ints) -> Ints:
    """The longest chain that begins with each task. Being due counts as a last link, the longer the sooner it is."""
    duration = instance.tables.duration[option]
    likely_end = (instance.heads(duration) + duration).max() + int(instance.load[option].sum(axis=0).max(initial=0))
    due = np.clip(due, 0, likely_end)
    return np.asarray(due.max() - instance.latest_ends(duration, due) + duration)


def _ends_if_smallest_first(instance: Instance, option: Ints) -> Ints:
    """No sooner than its longest chain allows."""
    tables, duration = instance.tables, instance.tables.duration[option]
    release = np.full(len(tables.deadline), NEVER)
    np.minimum.at(release, tables.dag, tables.release)
    load = instance.dag_totals(instance.load[option].max(axis=1, initial=0.0))
    ends = _least_load_left_first(release, load).astype(np.int64)
    return np.maximum(ends, instance.dag_ends(instance.heads(duration) + duration))


def _least_load_left_first(release: Ints, load: Floats) -> Floats:
    """When each DAG ends, if the one with the least load left always has the whole cluster."""
    ends, now = np.zeros(len(load)), 0.0
    waiting: list[tuple[float, int]] = []
    dags = np.argsort(release, kind="stable").tolist()
    for dag, next_release in zip(dags, [*release[dags[1:]].tolist(), math.inf], strict=True):
        now = float(release[dag])
        heapq.heappush(waiting, (load[dag], dag))
        while waiting and now + waiting[0][0] <= next_release:
            left, smallest = heapq.heappop(waiting)
            ends[smallest] = now = now + left
        if waiting:
            waiting[0] = waiting[0][0] - (next_release - now), waiting[0][1]
    return ends
