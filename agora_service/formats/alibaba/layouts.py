"""The ways in which the traces' columns are laid out, and how each is recognised."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agora_service.formats.errors import quoted

Number = Callable[[str], float | None]
"""Reads a cell. An empty one is None."""


class Row(NamedTuple):
    """A task, or one instance of it. What the trace does not know is None."""

    job: str
    task: str
    start_s: float | None
    duration_s: float | None
    instances: float | None
    cpu: float | None
    """Of each instance; 100 is one core."""
    memory: float | None
    """Of each instance; 100 is one machine's."""


@dataclass(frozen=True, slots=True)
class Layout:
    """`read` takes the cells in the order of `columns`, which is also the order in a file without a header."""

    name: str
    columns: tuple[str, ...]
    shape: str
    """A pattern for a row's cells, joined by tabs."""
    read: Callable[[Sequence[str], Number], Row]
    machines: int = 4034
    cores_per_machine: int = 96
    has_edges: bool = True
    lists_instances: bool = False
    assumptions: tuple[str, ...] = ()

    @property
    def capacity(self) -> Mapping[str, float]:
        """The traced cluster, less the 20% of cores and 40% of memory that the paper leaves to online services."""
        return {"vcpus": self.machines * self.cores_per_machine * 80 // 100, "memory": self.machines * 60}

    def fits(self, cells: Sequence[str]) -> bool:
        return len(cells) == len(self.columns) and bool(re.fullmatch(self.shape, "\t".join(cells), re.IGNORECASE))

    def positions_in(self, header: Sequence[str]) -> list[int] | None:
        """Where its columns are, if the header names them all."""
        names = [re.sub(r"[\s-]+", "_", cell.lower().lstrip("# ")) for cell in header]
        names = [_OTHER_NAMES.get(name, name) for name in names]
        return [names.index(name) for name in self.columns] if set(self.columns) <= set(names) else None


def _times(status: str, start_s: float | None, end_s: float | None) -> tuple[float | None, float | None]:
    """A time of 0 or less was not recorded, and only a task that ran to its end has a duration."""
    if status and not (status.isascii() and status.isalpha()):
        raise ValueError(f"{quoted(status)} is not a status. Write one such as Terminated.")
    if start_s is None or start_s <= 0:
        return None, None
    return start_s, end_s - start_s if end_s is not None and status.lower() == "terminated" else None


def _batch_task(cells: Sequence[str], number: Number) -> Row:
    task, instances, job, _, status, start, end, cpu, memory = cells
    start_s, duration_s = _times(status, number(start), number(end))
    return Row(job.strip(), task.strip(), start_s, duration_s, number(instances), number(cpu), number(memory))


def _batch_task_2017(cells: Sequence[str], number: Number) -> Row:
    start, end, job, task, instances, status, cpu, share = cells
    start_s, duration_s = _times(status, number(start), number(end))
    memory = number(share)
    return Row(job.strip(), task.strip(), start_s, duration_s, number(instances), number(cpu), memory and 100 * memory)


def _sampled_task(cells: Sequence[str], number: Number) -> Row:
    arrival, job, task, duration, cpu, memory, count = cells
    return Row(job.strip(), task.strip(), number(arrival), number(duration), number(count), number(cpu), number(memory))


def _sampled_instance(cells: Sequence[str], number: Number) -> Row:
    arrival, job, task, _, duration, cpu, memory = cells
    return Row(job.strip(), task.strip(), number(arrival), number(duration), 1, number(cpu), number(memory))


def _shape(kinds: str) -> str:
    patterns = {"number": r"[-+\d.,e]*", "name": r"[a-z][^\t]*", "any": r"[^\t]*"}
    return "\t".join(patterns[kind] for kind in kinds.split())


_OTHER_NAMES = {
    "task_create_time": "create_timestamp",
    "task_end_time": "modify_timestamp",
    "number_of_instances": "instance_num",
    "number_of_cpus_requested_per_instance_in_the_task": "plan_cpu",
    "normalized_memory_requested_per_instance_in_the_task": "plan_mem",
}

LAYOUTS = (
    Layout(
        "Alibaba 2018 batch_task",
        (
            "task_name",
            "instance_num",
            "job_name",
            "task_type",
            "status",
            "start_time",
            "end_time",
            "plan_cpu",
            "plan_mem",
        ),
        _shape("name number any any name number number number number"),
        _batch_task,
    ),
    Layout(
        "Alibaba 2018 task sample",
        ("arrival", "job_name", "task_name", "duration", "plan_cpu", "plan_mem", "instance_num"),
        _shape("number any name number number number number"),
        _sampled_task,
    ),
    Layout(
        "Alibaba 2018 instance sample",
        ("arrival", "job_name", "task_name", "instance_name", "duration", "cpu", "mem"),
        _shape("number any name name number number number"),
        _sampled_instance,
        lists_instances=True,
        assumptions=("A task lasts as long as its longest instance, and plans what its instances used on average.",),
    ),
    Layout(
        "Alibaba 2017 batch_task",
        ("create_timestamp", "modify_timestamp", "job_id", "task_id", "instance_num", "status", "plan_cpu", "plan_mem"),
        _shape("number number any any number name number number"),
        _batch_task_2017,
        machines=1313,
        cores_per_machine=64,
        has_edges=False,
        assumptions=("The 2017 trace has no dependencies, so all of a job's tasks are ready when it arrives.",),
    ),
)
