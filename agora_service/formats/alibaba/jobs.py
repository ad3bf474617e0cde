"""Makes a job of its rows, or says why it cannot be replayed."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from statistics import fmean

from agora_service.formats.alibaba.layouts import Layout, Row
from agora_service.model import Dag, Task, TaskRef
from agora_service.sizing.traced import CurvePicker, Recorded, fitted_curve, traced_options

_NUMBERED = re.compile(r"[A-Za-z]+([0-9]{1,18})(?:_Stg[0-9]+|_(.*?)(?:_Stg[0-9]+)?)?")
_LONGEST_NAME = 50
_WHOLE_MACHINE = 100


class UnusableJobError(Exception):
    """Its message is the reason under which the job is counted."""


@dataclass(frozen=True, slots=True)
class TraceTask:
    name: str
    parents: tuple[str, ...]
    recorded: Recorded


@dataclass(frozen=True, slots=True)
class TraceJob:
    name: str
    arrival_s: float
    tasks: tuple[TraceTask, ...]

    @property
    def may_have_lost_edges(self) -> bool:
        """The trace cuts names off, and with them the last parents."""
        return any(task.parents and len(task.name) == _LONGEST_NAME for task in self.tasks)

    def as_dag(self, curve_of: CurvePicker = fitted_curve) -> Dag:
        tasks = (
            Task(
                task.name,
                traced_options(task.recorded, curve_of(TaskRef(self.name, task.name))),
                tuple(TaskRef(self.name, parent) for parent in task.parents),
                current=str(task.recorded.size),
            )
            for task in self.tasks
        )
        return Dag(self.name, tuple(tasks), self.arrival_s)


def job_of(rows: Sequence[Row], layout: Layout) -> TraceJob:
    """Raise `UnusableJobError` with the first reason that holds."""
    if layout.lists_instances:
        rows = _tasks_of_instances(rows)
    names = [row.task for row in rows]
    if len(set(names)) < len(names):
        raise UnusableJobError("repeated_task")
    parents = _parents(names) if layout.has_edges else {}
    if any(row.start_s is None or row.duration_s is None or row.duration_s < 0 for row in rows):
        raise UnusableJobError("no_usable_times")
    tasks = tuple(TraceTask(row.task, parents.get(row.task, ()), _recorded(row)) for row in rows)
    return TraceJob(rows[0].job, min(row.start_s or 0.0 for row in rows), tasks)


def _parents(names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """`J4_2_3` is task 4, after tasks 2 and 3. `task_Nzg3` has no number, and is independent. `_Stg2` is a label."""
    numbered = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    name_of = {match[1].lstrip("0"): match[0] for match in numbered}
    if len(name_of) < len(numbered):
        raise UnusableJobError("repeated_task")
    # An empty part is what is left of a parent that was cut off.
    parents = {
        match[0]: [part and name_of.get(part.lstrip("0"), "") for part in match[2].split("_")]
        for match in numbered
        if match[2] is not None
    }
    try:
        TopologicalSorter(parents).prepare()
    except CycleError:
        raise UnusableJobError("cycle") from None
    if not all(map(all, parents.values())):
        raise UnusableJobError("lost_parent")
    return {name: tuple(dict.fromkeys(each)) for name, each in parents.items()}


def _recorded(row: Row) -> Recorded:
    size, cpu, memory = row.instances or 0.0, row.cpu or 0.0, row.memory
    if size < 1 or size % 1 or cpu <= 0 or memory is None or not 0 <= memory <= _WHOLE_MACHINE:
        raise UnusableJobError("no_usable_size")
    return Recorded(int(size), cpu / 100, memory, row.duration_s or 0.0)


def _tasks_of_instances(rows: Sequence[Row]) -> list[Row]:
    by_task = defaultdict(list)
    for row in rows:
        by_task[row.task].append(row)
    return [_task_of(instances) for instances in by_task.values()]


def _task_of(instances: Sequence[Row]) -> Row:
    durations_s = _known([row.duration_s for row in instances])
    cpu, memory = _known([row.cpu for row in instances]), _known([row.memory for row in instances])
    return instances[0]._replace(
        instances=len(instances),
        duration_s=max(durations_s, default=None),
        cpu=fmean(cpu) if cpu else None,
        memory=fmean(memory) if memory and max(memory) <= _WHOLE_MACHINE else None,
    )


def _known(values: Sequence[float | None]) -> list[float]:
    """All of them, or none if any is missing or marked as invalid."""
    known = [value for value in values if value is not None and value >= 0]
    return known if len(known) == len(values) else []
