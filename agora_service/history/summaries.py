"""How many runs each history has. The counts are stored, and made again for a history that has changed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import func, select

from agora_service.history.queries import fact, runs_and_logs, timestamp_of
from agora_service.history.records import HistorySummary
from agora_service.history.revisions import Revision, unless_read_only
from agora_service.storage.database import Database
from agora_service.storage.tables import history_summaries, runs

_HISTORIES_AT_ONCE = 100
_COUNTS = select(
    runs.c.history_key,
    func.count().label("runs"),
    func.count(runs.c.log_id).label("logs"),
    func.max(fact("ended_at")).label("last_ended_at"),
).select_from(runs_and_logs)

_Rows = dict[str, Mapping[str, Any]]


def summaries_of(database: Database, wanted: Sequence[Revision]) -> list[HistorySummary]:
    """In the same order, but without those that have been deleted meanwhile."""
    rows, counted = _up_to_date(database, wanted), _Rows()
    for batch in _counted(database, [each for each in wanted if each.key not in rows]):
        counted |= batch
    with unless_read_only():
        _keep(database, counted)
    rows |= counted
    return [
        HistorySummary(
            history_id=each.history_id,
            runs=row["runs"],
            logs=row["logs"],
            last_ended_at=timestamp_of(row["last_ended_at"]),
        )
        for each in wanted
        if (row := rows.get(each.key))
    ]


def catch_up_summaries(database: Database, wanted: Sequence[Revision]) -> Iterator[None]:
    """Bring them up to date, a few at each step."""
    rows = _up_to_date(database, wanted)
    for batch in _counted(database, [each for each in wanted if each.key not in rows]):
        _keep(database, batch)
        yield


def _up_to_date(database: Database, wanted: Sequence[Revision]) -> _Rows:
    numbers = {each.key: each.number for each in wanted}
    with database.reading() as connection:
        stored = connection.execute(select(history_summaries)).all()
    return {row.history_key: row._asdict() for row in stored if numbers.get(row.history_key) == row.revision}


def _counted(database: Database, stale: Sequence[Revision]) -> Iterator[_Rows]:
    for start in range(0, len(stale), _HISTORIES_AT_ONCE):
        numbers = {each.key: each.number for each in stale[start : start + _HISTORIES_AT_ONCE]}
        query = _COUNTS.where(runs.c.history_key.in_(list(numbers))).group_by(runs.c.history_key)
        with database.reading() as connection:
            rows = connection.execute(query).all()
        yield {row.history_key: row._asdict() | {"revision": numbers[row.history_key]} for row in rows}


def _keep(database: Database, rows: _Rows) -> None:
    if rows:
        insert = database.insert(history_summaries)
        replace = insert.on_conflict_do_update(index_elements=["history_key"], set_=dict(insert.excluded))
        with database.transaction() as connection:
            connection.execute(replace, [rows[key] for key in sorted(rows)])  # In one order, against deadlocks.
