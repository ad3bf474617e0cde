"""Quick answers about histories that do not need their runs to be loaded."""

from collections.abc import Collection
from statistics import median_high

from sqlalchemy import and_, case, func, or_, select

from agora_service.storage.database import Database
from agora_service.storage.history_tables import attempts, runs
from agora_service.storage.run_queries import IS_COMPLETE, fact, history_key, runs_in_full
from agora_service.storage.tables import key_of

_SIZE = ("instance_type", "nodes", "executors", "executor_cores", "executor_memory_gb")
# One run in five is outside its interval by design. That alone is no news.
_SURPRISING_FACTOR = 1.25
_SURPRISING_S = 10
_DAG_RUNS_COUNTED = 5


def evidence_digest(database: Database, history_ids: Collection[str]) -> str:
    """Changes when a history gains a size, a size gains its first log, or a good run was not as predicted."""
    runtime_s = fact("runtime_s")
    is_news = or_(
        attempts.c.high_s.is_(None),
        runtime_s > attempts.c.high_s * _SURPRISING_FACTOR + _SURPRISING_S,
        runtime_s < attempts.c.low_s / _SURPRISING_FACTOR - _SURPRISING_S,
    )
    size = [fact(name) for name in _SIZE]
    query = (
        select(runs.c.history_key, *size, func.count(runs.c.log_id) > 0, func.max(case((is_news, runs.c.number))))
        .select_from(runs_in_full)
        .where(runs.c.history_key.in_([history_key(each) for each in history_ids]), and_(IS_COMPLETE, ~fact("failed")))
        .group_by(runs.c.history_key, *size)
    )
    with database.reading() as connection:
        return key_of(*sorted(repr(tuple(row)) for row in connection.execute(query)))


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
