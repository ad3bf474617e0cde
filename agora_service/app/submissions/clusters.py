"""Collapses each cluster, from the task that creates it to the one that deletes it, into one task."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from agora_service.app.submissions.submission import SubmittedTask

_Edges = Mapping[str, Collection[str]]


@dataclass
class Collapsed:
    """A DAG in which each cluster has the id of the task that creates it."""

    upstream: dict[str, list[str]]
    members: dict[str, list[str]] = field(default_factory=dict)
    """By cluster: its other tasks, with the one that deletes it."""
    tangled: list[str] = field(default_factory=list)
    """The create tasks whose clusters cannot be one task."""


def collapse(tasks: Sequence[SubmittedTask]) -> Collapsed:
    known = {task.id for task in tasks}
    dag = Collapsed({task.id: [other for other in dict.fromkeys(task.upstream) if other in known] for task in tasks})
    clusters = {task.id: task.cluster_end for task in tasks if task.cluster_end not in (None, task.id)}
    # Of two clusters that overlap, neither is one task with one size.
    spans = {start: _between(start, str(end), dag.upstream) for start, end in clusters.items()}
    for start, span in spans.items():
        overlaps = any(span & others for other, others in spans.items() if other != start)
        # Collapsing one cluster can put it inside another, if each has a task that waits for one of the other's.
        if not span or overlaps or _between(start, str(clusters[start]), dag.upstream) != span:
            dag.tangled.append(start)
        else:
            _merge(dag, start, span)
    return dag


def _between(start: str, end: str, upstream: _Edges) -> set[str]:
    """The tasks on any path from `start` to `end`, and those two. Empty if there is no such path."""
    before = _reached(end, upstream) if end in upstream else set()
    downstream: dict[str, list[str]] = {task: [] for task in before}
    for task in before:
        for other in upstream[task]:
            downstream[other].append(task)
    return _reached(start, downstream) if start in before else set()


def _reached(start: str, edges: _Edges) -> set[str]:
    reached, pending = {start}, [start]
    while pending:
        new = set(edges[pending.pop()]) - reached
        reached |= new
        pending += new
    return reached


def _merge(dag: Collapsed, start: str, span: Collection[str]) -> None:
    dag.members[start] = [task for task in dag.upstream if task in span and task != start]
    for member in dag.members[start]:
        dag.upstream[start] += dag.upstream.pop(member)
    for task, upstream in dag.upstream.items():
        renamed = dict.fromkeys(start if other in span else other for other in upstream)
        dag.upstream[task] = [other for other in renamed if other != task]
