"""Writes a scan as a problem file for a person to read and edit."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from itertools import count

from agora_service.app.history_access import history_id_of
from agora_service.app.scan.dags import ScannedDag
from agora_service.app.scan.heading import heading_of
from agora_service.app.scan.scanning import Scan
from agora_service.app.scan.tasks import ScannedTask
from agora_service.formats.yaml_writing import block, comment, inline
from agora_service.model import TaskRef

_WIDTH = 112


def problem_text(scan: Scan) -> str:
    writer = _DagWriter(scan.dags)
    lines = [*heading_of(scan), "", "dags:"]
    for dag in scan.dags.values():
        lines += [*_indented(writer.dag(dag)), ""]
    if scan.left_out:
        lines += [
            comment("DAGs that are left out:"),
            *(comment(f"  {dag}: {why}") for dag, why in scan.left_out.items()),
        ]
    return "\n".join(lines).rstrip() + "\n"


class _DagWriter:
    def __init__(self, dags: Mapping[str, ScannedDag]) -> None:
        self._dags = dags
        self._anchors = (f"mapped{number}" for number in count(1))

    def dag(self, dag: ScannedDag) -> Iterator[str]:
        yield f"- id: {inline(dag.id)}"
        fields = dict(dag.fields)
        if sources := fields.get("triggered_by"):
            fields["triggered_by"] = self._references(dag, sources)
            if len({source.dag for source in sources}) == 1:
                fields.pop("trigger_when", None)
        lines = [line for todo in dag.todos for line in _wrapped(f"TODO: {todo}")]
        lines += block(fields)
        lines += [f"structure: {inline(dag.structure)}  # ties a saved plan to this version of the DAG", "tasks:"]
        for task in dag.tasks.values():
            lines += _indented(self._task(dag, task))
        yield from _indented(lines)

    def _task(self, dag: ScannedDag, task: ScannedTask) -> Iterator[str]:
        if task.status == "left out":
            yield from _wrapped(f"TODO: {task.id} ({task.operator}) is left out. {task.reason}")
            yield comment(f"- {{id: {inline(task.id)}, duration_s: ...}}")
            return
        yield from _wrapped(f"{task.status.capitalize()} ({task.operator}). {task.reason}")
        upstream = self._references(dag, dag.upstream[task.id])
        fields = {**({"upstream": upstream} if upstream else {}), **task.fields}
        first, *others = _instances_of(task)
        if task.instances:
            shared = history_id_of(TaskRef(dag.id, task.id))
            fields |= {"history_id": shared, "option_group": shared}
        anchor = next(self._anchors) if others else None
        yield from [f"- &{anchor}", f"  id: {inline(first)}"] if anchor else [f"- id: {inline(first)}"]
        yield from _indented(block(fields))
        yield from (f"- {{<<: *{anchor}, id: {inline(name)}}}" for name in others)

    def _references(self, dag: ScannedDag, others: Iterable[str | TaskRef]) -> list[object]:
        references: list[object] = []
        for other in others:
            if isinstance(other, str):
                references += _instances_of(dag.tasks[other])
            else:
                names = _instances_of(self._dags[other.dag].tasks[other.task])
                references += ({"dag": other.dag, "task": name} for name in names)
        return references


def _instances_of(task: ScannedTask) -> list[str]:
    return [f"{task.id}[{index}]" for index in range(task.instances)] if task.instances else [task.id]


def _wrapped(text: str) -> list[str]:
    return [comment(line) for line in textwrap.wrap(text, _WIDTH, break_long_words=False, break_on_hyphens=False)]


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]
