"""The runs that AGORA resized, with the earlier runs of the same tasks that it left alone."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import and_, func, or_, select

from agora_service.storage.database import Database
from agora_service.storage.history_tables import FACTS, attempts, runs
from agora_service.storage.run_queries import IS_COMPLETE, fact, runs_in_full

_ROWS_AT_ONCE = 2000


class RunRow(NamedTuple):
    """A run, far cheaper to load than a `StoredRun`. From `resized` on, its fields are None without an attempt."""

    history_id: str
    log_id: str | None
    complete: bool
    instance_type: str | None
    nodes: int | None
    executors: int | None
    executor_cores: int | None
    executor_memory_gb: float | None
    runtime_s: float | None
    input_gb: float | None
    ended_at: float
    failed: bool | None
    resized: bool | None
    map_index: int | None
    platform: str | None
    written: Mapping[str, str] | None
    predicted_s: float | None
    demand: Mapping[str, float] | None
    cost_per_hour: float | None
    cost_unit: str | None
    baseline: Mapping[str, Any] | None


_OF_ATTEMPT = RunRow._fields[RunRow._fields.index("resized") :]


def resized_histories(database: Database, since_s: float) -> Iterator[list[RunRow]]:
    """For each task that was resized since a Unix time: those runs and its good ones as written, oldest first."""
    ended_at = fact("ended_at")
    resizing = (
        select(runs.c.history_key, func.min(ended_at).label("first"), func.max(ended_at).label("last"))
        .select_from(runs_in_full)
        .where(attempts.c.resized)
        .group_by(runs.c.history_key)
        .subquery()
    )
    # Once resizing has begun, a log that no attempt claims may be a resized run's.
    is_as_written = or_(~attempts.c.resized, and_(attempts.c.resized.is_(None), ended_at < resizing.c.first))
    is_good = and_(IS_COMPLETE, fact("failed").is_not(True))
    query = (
        select(runs.c.history_id, runs.c.log_id, IS_COMPLETE, *map(fact, FACTS), *attempts.c[_OF_ATTEMPT])
        .select_from(runs_in_full.join(resizing, resizing.c.history_key == runs.c.history_key))
        .where(resizing.c.last >= since_s)
        .where(or_(and_(attempts.c.resized, ended_at >= since_s), and_(is_as_written, is_good)))
        .order_by(runs.c.history_key, ended_at, runs.c.number)
    )
    with database.reading() as connection:
        rows = map(RunRow._make, connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)))
        for _, history in groupby(rows, key=lambda row: row.history_id):
            yield list(history)
