"""How a stored run is read from its three tables, and the quick answers that need no runs to be loaded."""

import unicodedata
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from statistics import median_high
from typing import Any

from sqlalchemy import ColumnElement, Row, case, false, func, or_, select

from agora_service.history.records import StoredAttempt, StoredRun
from agora_service.storage.database import Database
from agora_service.storage.tables import FACTS, attempts, event_logs, histories, key_of, runs

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_OF_EXECUTORS = ("executors", "executor_cores", "executor_memory_gb")

runs_and_logs = runs.outerjoin(event_logs)
runs_in_full = runs_and_logs.outerjoin(attempts)
# A cluster of one's own has no queue, and is paid for while its executors start.
_WAITING_S = case((runs.c.nodes.is_(None), event_logs.c.waiting_s))
_QUEUED_S = case((runs.c.nodes.is_(None), event_logs.c.runtime_s - event_logs.c.work_s))

_DAG_RUNS_COUNTED = 5


def fact(name: str) -> ColumnElement[Any]:
    """What is known of a run in `runs_and_logs`: what was stated, or else what its log says.

    The log knows best which executors ran. It knows neither the size nor the life of a cluster of whole nodes.
    """
    stated, logged = runs.c[name], event_logs.c[name]
    if name in (*_OF_EXECUTORS, "runtime_s"):
        of_executors = case((runs.c.nodes.is_(None), logged))
        return func.coalesce(stated, of_executors) if name == "runtime_s" else func.coalesce(of_executors, stated)
    return func.coalesce(stated, logged, *([runs.c.stored_at] if name == "ended_at" else []))


def _is_true(column: ColumnElement[bool]) -> ColumnElement[bool]:
    return func.coalesce(column, false())


LATEST_FIRST = (fact("ended_at").desc(), runs.c.number.desc())

IS_COMPLETE = runs.c.runtime_s.is_not(None) | (runs.c.nodes.is_(None) & _is_true(event_logs.c.complete))
IS_OUT_OF_MEMORY = or_(_is_true(attempts.c.out_of_memory), _is_true(event_logs.c.out_of_memory))
# As `Run.timed` has it: a stated runtime that is nearer to the log's work than to its whole did not see the queueing.
_SAW_QUEUEING = (fact("runtime_s") > event_logs.c.runtime_s - _QUEUED_S / 2) & (fact("runtime_s") > _QUEUED_S)
WORK_S = case(
    (runs.c.runtime_s.is_(None) & _QUEUED_S.is_not(None), event_logs.c.work_s),
    (_SAW_QUEUEING, fact("runtime_s") - _QUEUED_S),
    else_=fact("runtime_s"),
)
STORED_RUNS = select(
    *(fact(name).label(name) for name in FACTS),
    runs.c.run_id,
    runs.c.log_id,
    IS_COMPLETE.label("complete"),
    IS_OUT_OF_MEMORY.label("out_of_memory"),
    WORK_S.label("work_s"),
    _WAITING_S.label("waiting_s"),
    event_logs.c.core_seconds,
    event_logs.c.scales,
    event_logs.c.runtime_s.label("logged_s"),
    runs.c.instance_type.label("stated_type"),
    *(attempts.c[name].label(f"attempt_{name}") for name in StoredAttempt.model_fields),
).select_from(runs_in_full)
_STORED_NAMES = STORED_RUNS.selected_columns.keys()


def stored_run(row: Row[*tuple[Any, ...]]) -> StoredRun:
    fields = dict(zip(_STORED_NAMES, row, strict=False))  # A query may add columns.
    attempt = {name: fields[f"attempt_{name}"] for name in StoredAttempt.model_fields}
    known = {"ended_at": timestamp_of(row.ended_at), "attempt": None if attempt["dag_run_id"] is None else attempt}
    return StoredRun.model_validate(fields | known)


def timestamp_of(unix_s: float) -> datetime:
    """The first and last days of the calendar may lie outside it in UTC."""
    first, last = (limit.replace(tzinfo=UTC) - EPOCH for limit in (datetime.min, datetime.max))
    return EPOCH + min(max(timedelta(seconds=unix_s), first), last)


def composed(history_id: str) -> str:
    """An accent may be typed as part of its letter or after it. Letter case counts, as it does in Airflow."""
    whole = history_id.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # A file's name may be any bytes.
    return unicodedata.normalize("NFC", whole)


def history_key(history_id: str) -> str:
    return key_of(composed(history_id))


def key_of_run_id(run_id: str) -> str:
    return key_of("id", run_id)


def revisions_of(database: Database, history_ids: Collection[str]) -> list[tuple[str, int]]:
    """It changes whenever one of these histories does."""
    keys = histories.c.history_key
    query = select(keys, histories.c.revision).where(keys.in_(list(map(history_key, history_ids)))).order_by(keys)
    with database.reading() as connection:
        return [(key, revision) for key, revision in connection.execute(query)]


def usual_map_count(database: Database, history_id: str) -> int | None:
    """How many instances a mapped task had in its DAG's latest runs."""
    query = (
        select(func.max(attempts.c.map_index) + 1)
        .select_from(runs.join(attempts))
        .where(runs.c.history_key == history_key(history_id), attempts.c.map_index >= 0)
        .group_by(attempts.c.dag_run_id)
        .order_by(func.max(runs.c.number).desc())
        .limit(_DAG_RUNS_COUNTED)
    )
    with database.reading() as connection:
        counts: list[int] = list(connection.scalars(query))
    return median_high(counts) if counts else None
