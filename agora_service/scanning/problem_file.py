"""Writes a scan as a problem file for a person to read and edit."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from itertools import accumulate, count

from agora_service.history.ids import history_id_of
from agora_service.model import TaskRef
from agora_service.problems.schedules import parse_schedule
from agora_service.scanning.dags import ScannedDag
from agora_service.scanning.findings import ScanFindings
from agora_service.scanning.tasks import ScannedTask
from agora_service.text.documents import block, comment, inline
from agora_service.text.times import parse_timestamp, parse_zone

_WIDTH = 112


def problem_text(found: ScanFindings) -> str:
    writer = _DagWriter(found.dags)
    lines = [*_heading(found), "", "dags:"]
    for dag in found.dags.values():
        lines += [*_indented(writer.dag(dag)), ""]
    if found.left_out:
        lines += [
            comment("DAGs that are left out:"),
            *(comment(f"  {dag}: {why}") for dag, why in found.left_out.items()),
        ]
    return "\n".join(lines).rstrip() + "\n"


def _heading(found: ScanFindings) -> Iterator[str]:
    yield comment(f"Written by `agora scan` from {found.url} (Airflow {found.airflow_version}) on {found.at:%F}.")
    yield comment("Edit it freely. Each TODO marks something that Airflow could not tell.")
    yield comment("A DAG is never planned to end later than today unless you give it a goal or a deadline, such as")
    yield comment('`goal: cost` or `deadline: "06:30 Europe/Berlin"`.')
    for section in (_window, _objective, _capacity, _sizing):
        yield ""
        yield from section(found)
    if found.pools:
        yield from ["", f"pools: {inline(found.pools)}"]


def _window(found: ScanFindings) -> Iterator[str]:
    zones = Counter(dag.fields.get("timezone", "UTC") for dag in found.dags.values() if "schedule" in dag.fields)
    zone = max(zones, key=zones.__getitem__, default="UTC")
    yield f"window: {inline({'start': _first_day(found, zone), 'timezone': zone})}  # a day, unless it has an end"


def _first_day(found: ScanFindings, zone_name: str) -> str:
    """Tomorrow, unless nothing is due then."""
    zone = parse_zone(zone_name)
    tomorrow = parse_timestamp("tomorrow", zone, found.at)
    firsts = []
    for fields in (dag.fields for dag in found.dags.values()):
        if "schedule" in fields:
            own_zone = parse_zone(fields.get("timezone", zone_name))
            anchor = parse_timestamp(fields.get("anchor", "today"), own_zone, tomorrow)
            firsts.append(next(parse_schedule(fields["schedule"]).times_from(tomorrow, own_zone, anchor), None))
    day = min(filter(None, firsts), default=tomorrow).astimezone(zone).date()
    return "tomorrow" if day == found.at.astimezone(zone).date() + timedelta(days=1) else day.isoformat()


def _objective(found: ScanFindings) -> Iterator[str]:
    yield "objective: {weight: 0.5}  # 1 is the fastest plan, 0 the cheapest"


def _capacity(found: ScanFindings) -> Iterator[str]:
    if found.request.capacity:
        yield f"capacity: {inline(found.request.capacity)}"
        return
    yield comment("TODO: Say what these DAGs may use at once. Until then, plans take the cluster to be unlimited.")
    if cores := _most_cores_at_once(found):
        yield comment(f"The event logs show up to {cores:,} executor cores in use at once.")
    yield comment("capacity: {vcpus: ..., memory_gb: ...}")


def _most_cores_at_once(found: ScanFindings) -> int:
    apps = [log.application for log in found.logs if log.application and log.outcome == "matched"]
    changes = sorted(change for app in apps for change in ((app.start, app.cores), (app.end, -app.cores)))
    return max(accumulate(cores for _, cores in changes), default=0)


def _sizing(found: ScanFindings) -> Iterator[str]:
    site = found.site
    if site.has_rented and not site.platform:
        yield comment("Each task's platform is taken from its operator or its logs.")
        if site.has_shared:
            yield comment("TODO: Some tasks share a cluster, which has no price, so all are costed in core-hours. For")
            yield comment("a bill in USD, replace `bill_by_core` with the `core_hour_price` of that cluster.")
    elif not site.platform:
        yield comment("TODO: No operator rents a cluster, so tasks are taken to share one, costed in core-hours. If")
        yield comment("each rents its own, write emr, dataproc, databricks or vms, and each profile's `instance_type`.")
        if vendors := {log.application.vendor for log in found.logs if log.application} - {None}:
            yield comment(f"The event logs come from {' and '.join(sorted(map(str, vendors)))}.")
    yield f"sizing: {inline(site.sizing)}  # live runs seldom take a smaller heap"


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
