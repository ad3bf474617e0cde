"""`make bench-history`: how long savings and the pages take on a real `agora serve` with a million task runs.

The exit code is 1 when one of them takes over 2 s on a service that has caught up.
"""

import argparse
import io
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import Any

import httpx
from sqlalchemy import Connection, Table, delete, func, select

from agora_service.advising.stored import refresh_advice
from agora_service.analysis.savings.ledgers import refresh
from agora_service.history.queries import history_key, key_of_run_id
from agora_service.live.saved_plans import SavedPlans
from agora_service.settings import Settings
from agora_service.solve.registry import plan_problem
from agora_service.storage.database import Database, open_database
from agora_service.storage.log_figures import figures_of
from agora_service.storage.tables import attempts, event_logs, history_summaries, key_of, ledgers, runs, task_advice
from benchmarks.measuring import hardware, print_table
from benchmarks.pipelines import make_pipelines
from tests.support.postgres import running_postgres
from tests.support.samples import DAY_S, summary_of, worked_events
from tests.support.service import running_service

_NIGHTS = 365
_NIGHTS_AS_WRITTEN = 14
_WRITTEN, _SIZES = 8, (3, 4, 6)
_TARGET_S = 2.0
_REPEATS = 3
_PATHS = (
    "/savings",
    "/savings?days=365",
    "/savings.csv?days=365",
    "/histories",
    "/pages/waste",
    "/pages/waste?days=90&order=month",
    "/pages/waste.csv",
    "/pages/savings",
    "/pages/savings?days=365",
    "/pages/tasks",
    "/pages/task?id=dag-0/task-0",
    "/pages/task?id=dag-0/task-1",
    "/pages/plans",
    "/pages/plan?number=1",
)

Row = dict[str, Any]


def fill(database: Database, tasks: int) -> None:
    """Night by night, so that a task's rows lie as far apart as they do in use."""
    rng, now_s = random.Random(0), time.time()
    for night in range(_NIGHTS):
        ended_s = now_s - (_NIGHTS - night - 0.5) * DAY_S
        made = [_run(rng, night * tasks + task + 1, task, night, ended_s + task) for task in range(tasks)]
        with database.transaction() as connection:
            for table in (event_logs, runs, attempts):
                _insert(connection, table, [rows[table] for rows in made if table in rows])
    with database.transaction() as connection:
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.setval("runs_number_seq", _NIGHTS * tasks)))
            connection.exec_driver_sql("ANALYZE")
    SavedPlans(database).save(plan_problem(make_pipelines(10, vcpus=256, weight=0.5, seed=0)), None)


def _run(rng: random.Random, number: int, task: int, night: int, ended_s: float) -> dict[Table, Row]:
    """Every other task has event logs. After its first nights, one run in 50 is as written, and one in 100 fails."""
    history_id, is_resized = f"dag-{task // 10}/task-{task % 10}", night >= _NIGHTS_AS_WRITTEN and rng.random() > 0.02
    is_trial = is_resized and rng.random() < 0.05
    count = rng.choice(_SIZES) if is_trial else _SIZES[task % len(_SIZES)] if is_resized else _WRITTEN
    work_s, run_id = (5000 + 10 * task) * rng.uniform(0.95, 1.05), f"{history_id}#{night}"
    runtime_s, failed = 120 + work_s / (2 * count), rng.random() < 0.01
    facts = {"executors": count, "executor_cores": 2, "executor_memory_gb": 4.0, "runtime_s": runtime_s}
    facts |= {"ended_at": ended_s, "failed": failed, "stored_at": ended_s}
    keys = {"number": number, "history_key": history_key(history_id), "run_key": key_of_run_id(run_id)}
    log_id = f"log-{key_of(number)}" if task % 2 else None
    baseline = {"predicted_s": 120 + work_s / 16, "demand": _demand(_WRITTEN), "cost_per_hour": 16.0}
    rows = {
        runs: facts | keys | {"history_id": history_id, "run_id": run_id, "log_id": log_id},
        attempts: {
            "run_number": number,
            "dag_run_id": f"night {night}",
            "map_index": -1,
            "try_number": 1,
            "config": _config(count),
            "written": _config(_WRITTEN),
            "resized": is_resized,
            "trial": is_trial,
            "option": f"{count} executors" if is_resized else None,
            "out_of_memory": False,
            "predicted_s": runtime_s * rng.uniform(0.9, 1.1),
            "demand": json.dumps(_demand(count)),
            "cost_per_hour": 2.0 * count,
            "cost_unit": "core-hours",
            "baseline": json.dumps(baseline),
        },
    }
    if log_id:
        held = {"core_seconds": runtime_s * 2 * count, "gb_seconds": runtime_s * 4.4 * count, "task_seconds": work_s}
        rows[event_logs] = _log(count) | facts | held | {"id": log_id, "work_s": runtime_s, "input_gb": work_s / 100}
    return rows


def _demand(count: int) -> dict[str, float]:
    return {"vcpus": 2 * count, "memory_gb": 4.4 * count}


@cache
def _config(count: int) -> str:
    return json.dumps(
        {"spark.executor.instances": str(count), "spark.executor.cores": "2", "spark.executor.memory": "4g"}
    )


@cache
def _log(count: int) -> Row:
    log = summary_of(worked_events("", count))
    return figures_of(log) | {"summary": log.to_bytes()}


def _insert(connection: Connection, table: Table, rows: Sequence[Row]) -> None:
    into, values = f"{table.name} ({', '.join(rows[0])})", [tuple(row.values()) for row in rows]
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"INSERT INTO {into} VALUES ({', '.join('?' * len(rows[0]))})", values)
        return
    with connection.connection.cursor().copy(f"COPY {into} FROM STDIN") as copy:
        for row in values:
            copy.write_row(row)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _catch_up(database: Database) -> None:
    with database.transaction() as connection:
        for table in (ledgers, history_summaries, task_advice):
            connection.execute(delete(table))
    while refresh(database) or refresh_advice(database, Settings()):
        pass


def _answers(url: str) -> Iterator[tuple[str, float]]:
    with (
        redirect_stdout(io.StringIO()),  # The service's log.
        running_service({"AGORA_DATABASE_URL": url}) as address,
        httpx.Client(base_url=address, timeout=600, trust_env=False) as client,
    ):

        def get(path: str) -> None:
            client.get(path).raise_for_status()

        yield "The first page after a start", _seconds(partial(get, "/pages/plans"))
        for path in _PATHS:
            yield f"GET {path}", max(_seconds(partial(get, path)) for _ in range(_REPEATS))
    command, env = [sys.executable, "-m", "agora_service", "savings"], os.environ | {"AGORA_DATABASE_URL": url}
    for days in ("30", "365"):
        run = partial(subprocess.run, [*command, "--days", days], env=env, check=True, stdout=subprocess.DEVNULL)
        yield f"agora savings --days {days}", max(_seconds(run) for _ in range(_REPEATS))


def _report(title: str, seconds: Mapping[str, float]) -> None:
    print_table(title, ["Work", "Seconds"], ([name, f"{each:.2f}"] for name, each in seconds.items()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=3000, help=f"each has {_NIGHTS} runs")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--postgres", action="store_true", help="start a PostgreSQL server, in place of SQLite")
    where.add_argument("--url", help="a database for this benchmark alone, which is filled if it has no runs, and kept")
    parser.add_argument("--caught-up", action="store_true", help="with --url: keep what an earlier run worked out")
    arguments = parser.parse_args()
    print(hardware(), end="\n\n")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(running_postgres(folder)).url if arguments.postgres else arguments.url
        url = url or f"sqlite:///{folder}/agora.db"
        with closing(open_database(url)) as database:
            with database.reading() as connection:
                is_empty = connection.scalar(select(runs.c.number).limit(1)) is None
            if is_empty:
                fill(database, arguments.tasks)
            if not arguments.caught_up:
                _report("With nothing worked out", {"Catching up": _seconds(partial(_catch_up, database))})
        seconds = dict(_answers(url))
    _report(f"Caught up: the slowest of {_REPEATS}", seconds)
    return int(max(seconds.values()) > _TARGET_S)


if __name__ == "__main__":
    sys.exit(main())
