"""Reads an Airflow and the event logs, matches the two, and decides how each DAG is written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from pathlib import Path

from agora_service.model import TaskRef
from agora_service.scanning.client import Login, connect
from agora_service.scanning.dags import ScannedDag, link_dags, scan_dag
from agora_service.scanning.logs import Application, LogVerdict, Matcher, NameRule, list_logs, read_logs
from agora_service.scanning.reading import Reading, Selection, read_airflow
from agora_service.scanning.replies import kind_of
from agora_service.scanning.slots import assign_pools, limit_active_tasks
from agora_service.scanning.tasks import Site, Tuner, scan_task
from agora_service.sizing import SizingSettings
from agora_service.sizing.catalogue import catalogue
from agora_service.text.validation import parse_as

_ONCE = "It is planned to run once, at the window's start. Give it a 'schedule', or remove it."


@dataclass(frozen=True, slots=True)
class ScanRequest:
    url: str
    login: Login
    folder: Path
    """Where the problem file will be."""
    selection: Selection = field(default_factory=Selection)
    logs: Sequence[str] = ()
    rules: Sequence[NameRule] = ()
    take_unfinished: bool = False
    zones: Sequence[tzinfo] = ()
    capacity: Mapping[str, float] = field(default_factory=dict)
    platform: str | None = None
    instance_type: str | None = None


@dataclass(frozen=True, slots=True)
class ScanFindings:
    request: ScanRequest
    site: Site
    url: str
    airflow_version: str
    at: datetime
    dags: Mapping[str, ScannedDag]
    left_out: Mapping[str, str]
    """Why each other DAG is not among `dags`."""
    is_whole: bool
    """Whether Airflow gave all that it was asked for."""
    logs: Sequence[LogVerdict]
    warnings: Sequence[str]
    pools: Mapping[str, int]


def gather(request: ScanRequest, progress: Callable[[float, str], None]) -> ScanFindings:
    """Raises `AirflowError`, or `ProblemError` for a mistake in the request."""
    now = datetime.now(UTC)
    parse_as(SizingSettings, {"platform": request.platform})
    if request.instance_type:
        catalogue().named(request.instance_type)
    found = list_logs(request.logs)
    with connect(request.url, request.login) as api:
        reading = read_airflow(api, request.selection, now, progress, has_logs=bool(found))
    matcher = Matcher(reading.records, request.rules)
    read = read_logs(found, request.take_unfinished, progress)
    logs = [matcher.match(each) if isinstance(each, Application) else each for each in read]
    apps = [log.application for log in logs if log.application and log.outcome == "matched"]
    tasks = [task for record in reading.records for task in record.tasks]
    site = Site.of(request.platform, request.instance_type, tasks, apps)
    dags = _scan_dags(reading, logs, Tuner(request.folder, site), request.zones, progress)
    link_dags(dags, reading.assets)
    pools = assign_pools(dags.values(), reading.pools)
    for dag in dags.values():
        limit_active_tasks(dag, runs_share=api.session.api_version == 1)
        if not dag.fields.keys() & {"schedule", "triggered_by"}:
            dag.todos.append(_ONCE)
    warnings = [*api.warnings, *(f"DAG {dag_id!r} is left out. {why}" for dag_id, why in reading.unreadable.items())]
    is_whole = not warnings
    if request.logs and not found:
        warnings.append("There are no event logs where --logs points.")
    left_out = dict(sorted((reading.left_out | reading.unreadable).items()))
    session = api.session
    return ScanFindings(
        request, site, session.url, session.airflow_version, now, dags, left_out, is_whole, logs, warnings, pools
    )


def _scan_dags(
    reading: Reading,
    logs: Sequence[LogVerdict],
    tuner: Tuner,
    zones: Sequence[tzinfo],
    progress: Callable[[float, str], None],
) -> dict[str, ScannedDag]:
    """A DAG of which no runtime is known is added to those that are left out."""
    matched: dict[TaskRef, list[LogVerdict]] = {}
    for log in logs:
        if log.outcome == "matched":
            matched.setdefault(log.tasks[0], []).append(log)
    dags = {}
    for done, record in enumerate(reading.records):
        progress(done / len(reading.records), "sizing tasks")
        tasks = {
            task.task_id: scan_task(record, task, matched.get(TaskRef(record.id, task.task_id), ()), tuner)
            for task in record.tasks
        }
        known = {tasks[task.task_id].status != "left out" for task in record.tasks if kind_of(task) != "empty"}
        if not tasks:
            reading.left_out[record.id] = "It has no tasks."
        elif known == {False}:
            cause = "No task of it has succeeded" if record.tries else "It has never run"
            reading.left_out[record.id] = f"{cause}, so no runtime is known."
        else:
            dags[record.id] = scan_dag(record, tasks, zones)
    return dags
