"""Chooses the DAGs to scan, and reads them side by side."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property
from urllib.parse import quote

from agora_service.model import ProblemError
from agora_service.model.errors import suggestion
from agora_service.problems.slots import DEFAULT_POOL
from agora_service.scanning.client import AirflowApi, AirflowError, RefusedError
from agora_service.scanning.replies import ApiAsset, ApiDag, ApiPool, ApiRun, ApiTask, TaskTry, schedule_in

_REQUESTS_AT_ONCE = 8
_MOST_SERVER_ERRORS_IN_A_ROW = 8


@dataclass(frozen=True)
class DagRecord:
    """A DAG as it is now, and its latest runs."""

    dag: ApiDag
    tasks: Sequence[ApiTask]
    tries: Sequence[TaskTry]
    """The latest try of each task instance, oldest first."""
    earlier_tries: Sequence[TaskTry] = ()
    since: datetime | None = None
    """Where the history that was read begins. None if it is all there is."""

    @property
    def id(self) -> str:
        return self.dag.dag_id

    def tries_of(self, task_id: str) -> Sequence[TaskTry]:
        return self._by_task.get(task_id, ())

    @cached_property
    def _by_task(self) -> dict[str, list[TaskTry]]:
        by_task: dict[str, list[TaskTry]] = {}
        for each in self.tries:
            by_task.setdefault(each.task_id, []).append(each)
        return by_task


@dataclass(frozen=True, slots=True)
class Selection:
    """A DAG must fit one of the patterns and have one of the tags, where any are given."""

    patterns: Sequence[str] = ()
    tags: Sequence[str] = ()
    with_paused: bool = False
    runs: int = 70
    """Enough for a daily DAG to show two ends of a month."""


@dataclass
class Reading:
    records: list[DagRecord] = field(default_factory=list)
    assets: list[ApiAsset] = field(default_factory=list)
    pools: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why, by DAG id."""
    unreadable: dict[str, str] = field(default_factory=dict)


def read_airflow(
    api: AirflowApi, selection: Selection, now: datetime, progress: Callable[[float, str], None], *, has_logs: bool
) -> Reading:
    """A DAG that cannot be read does not stop the rest, unless it looks as if none can."""
    reading = Reading()
    chosen = _chosen(list_dags(api), selection)
    reading.left_out = {dag.dag_id: why for dag in chosen if (why := _why_idle(dag, selection, now))}
    wanted = [dag.dag_id for dag in chosen if dag.dag_id not in reading.left_out]
    pool, server_errors = ThreadPoolExecutor(_REQUESTS_AT_ONCE), 0
    try:
        futures = [pool.submit(read_dag, api, each, selection.runs, with_earlier_tries=has_logs) for each in wanted]
        for done, (dag_id, future) in enumerate(zip(wanted, futures, strict=True)):
            progress(done / len(wanted), f"{done:,} of {len(wanted):,} DAGs")
            try:
                record, server_errors = future.result(), 0
            except RefusedError as error:
                reading.unreadable[dag_id] = str(error)
                server_errors += (error.status or 0) >= 429
                if server_errors == _MOST_SERVER_ERRORS_IN_A_ROW or len(reading.unreadable) == len(wanted):
                    raise
            else:
                if why := _why_idle(record.dag, selection, now):
                    reading.left_out[dag_id] = why
                else:
                    reading.records.append(record)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    try:
        reading.assets = _list_assets(api)
    except RefusedError as error:
        api.warnings.append(f"Dependencies through assets are missing. {error}")
    used = {task.pool for record in reading.records for task in record.tasks if task.pool}
    try:
        reading.pools = {each.name: each.slots for each in api.rows("/pools", "pools", ApiPool, {})} if used else {}
    except RefusedError as error:
        if used != {DEFAULT_POOL}:
            api.warnings.append(f"Pools are not planned. {error}")
    return reading


def list_dags(api: AirflowApi) -> list[ApiDag]:
    """Those that still have a file, paused or not."""
    return api.rows("/dags", "dags", ApiDag, {"order_by": "dag_id"})


def read_dag(api: AirflowApi, dag_id: str, runs: int, *, with_earlier_tries: bool) -> DagRecord:
    """With the history of its latest `runs` runs that have ended, and of any since."""
    path = f"/dags/{quote(dag_id, safe='')}"
    dag = api.get(f"{path}/details", ApiDag)
    tasks, _ = api.page(f"{path}/tasks", "tasks", ApiTask, {})
    since = _start_of_latest(api, path, runs)
    query = {"start_date_gte": since.isoformat()} if since else {}
    if api.session.api_version == 2:
        query["order_by"] = "id"
    listed = api.rows(f"{path}/dagRuns/~/taskInstances", "task_instances", TaskTry, query)
    tries = sorted(listed, key=lambda each: each.start_date.timestamp() if each.start_date else 0)
    earlier = list(_earlier_tries(api, path, tries)) if with_earlier_tries else []
    return DagRecord(dag, tasks, tries, earlier, since)


def _start_of_latest(api: AirflowApi, path: str, runs: int) -> datetime | None:
    latest = api.rows(f"{path}/dagRuns", "dag_runs", ApiRun, {"state": ["success", "failed"], "order_by": "-id"}, runs)
    starts = [run.start_date for run in latest if run.start_date]
    return min(starts) if starts and len(latest) == runs else None


def _earlier_tries(api: AirflowApi, path: str, tries: Sequence[TaskTry]) -> Iterator[TaskTry]:
    for last in tries:
        if last.try_number <= 1:
            continue
        index = f"/{last.map_index}" if last.map_index >= 0 else ""
        instance = f"{path}/dagRuns/{quote(last.dag_run_id, safe='')}/taskInstances/{quote(last.task_id, safe='')}"
        try:
            listed, _ = api.page(f"{instance}{index}/tries", "task_instances", TaskTry, {})
        except RefusedError:
            return  # Airflow keeps them from 2.10 on. Without them, their logs are only listed as unmatched.
        earlier = (each for each in listed if each.try_number < last.try_number)
        yield from (each.model_copy(update={"rendered": last.rendered}) for each in earlier)


def _list_assets(api: AirflowApi) -> list[ApiAsset]:
    name = "assets" if api.session.api_version == 2 else "datasets"
    return api.rows(f"/{name}", name, ApiAsset, {"order_by": "id"})


def _chosen(dags: Sequence[ApiDag], selection: Selection) -> list[ApiDag]:
    if not dags:
        raise AirflowError("Airflow shows this login no DAGs. Give it the Viewer role, or check the address.")
    ids, tags = [dag.dag_id for dag in dags], {tag for dag in dags for tag in dag.tags}
    for pattern in selection.patterns:
        if not any(fnmatchcase(dag_id, pattern) for dag_id in ids):
            raise ProblemError(f"No DAG is named like {pattern!r}.{suggestion(pattern, ids)} Correct --dag.")
    for tag in set(selection.tags) - tags:
        raise ProblemError(f"No DAG has the tag {tag!r}.{suggestion(tag, tags)} Correct --tag.")
    return [
        dag
        for dag in dags
        if any(fnmatchcase(dag.dag_id, pattern) for pattern in selection.patterns or ["*"])
        and (not selection.tags or set(selection.tags) & set(dag.tags))
    ]


def _why_idle(dag: ApiDag, selection: Selection, now: datetime) -> str | None:
    """A DAG that is asked for by its very name is always taken."""
    if dag.dag_id in selection.patterns:
        return None
    if dag.is_paused and not selection.with_paused:
        return "It is paused. Add --paused to take it."
    if schedule_in(dag.timetable) == "@once" or (dag.end_date and dag.end_date < now):
        return "Its schedule has ended. Name it with --dag to take it."
    return None
