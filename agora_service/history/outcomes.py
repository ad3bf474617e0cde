"""The outcomes that were acknowledged, and wait to be learnt from.

A row holds an `Observation` as JSON, and may outlast an upgrade. So a new field there takes a default, and none is
renamed: tests/storage/kept has one to read.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from pydantic import ConfigDict, TypeAdapter
from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, select, update

from agora_service.dispatch import Observation
from agora_service.storage.database import Database
from agora_service.storage.documents import Now, Packed
from agora_service.storage.tables import key_of, outcomes

_OBSERVATION = TypeAdapter(Observation | None, config=ConfigDict(ser_json_inf_nan="constants"))


class WaitingOutcome(NamedTuple):
    number: int
    tries: int
    packed: Packed

    def read(self) -> Observation:
        observation = _OBSERVATION.validate_json(self.packed.unpack())
        assert observation is not None
        return observation


class OutcomeBacklog(NamedTuple):
    outcomes: int
    oldest_s: float


def add_outcomes(connection: Connection, observations: Sequence[Observation]) -> None:
    def row_of(observation: Observation) -> dict[str, object]:
        packed = Packed.of(_OBSERVATION.dump_json(observation))
        return {"dag_key": key_of(observation.attempt.dag_id), "format": packed.format, "content": packed.content}

    if observations:
        new = insert(outcomes).values(received_at=Now(), tries=0, put_off_until=0)
        connection.execute(new, list(map(row_of, observations)))


class WaitingOutcomes:
    """Of one DAG, or of all. Its methods raise `DatabaseUnavailableError` while the database is away."""

    def __init__(self, database: Database, dag_id: str | None = None) -> None:
        self._database = database
        self._are_due: list[ColumnElement[bool]] = [outcomes.c.put_off_until <= Now()]
        if dag_id is not None:
            self._are_due.append(outcomes.c.dag_key == key_of(dag_id))

    def any(self) -> bool:
        with self._database.reading() as connection:
            return bool(connection.scalar(select(exists().where(*self._are_due))))

    def take(self, most: int) -> list[WaitingOutcome]:
        """The oldest, each with one more try counted. They go on waiting until they are removed."""
        if not self.any():
            return []
        oldest = select(outcomes.c.number).where(*self._are_due).order_by(outcomes.c.number).limit(most)
        taken = outcomes.c.number.in_(oldest.with_for_update().correlate(None))
        with self._database.transaction() as connection:
            rows = connection.execute(
                update(outcomes).where(taken).values(tries=outcomes.c.tries + 1).returning(outcomes)
            )
            return sorted(WaitingOutcome(row.number, row.tries, Packed(row.format, row.content)) for row in rows)

    def remove(self, numbers: Collection[int]) -> None:
        # Locked in the same order as they are taken, so that two learners cannot deadlock.
        these = select(outcomes.c.number).where(outcomes.c.number.in_(numbers)).order_by(outcomes.c.number)
        with self._database.transaction() as connection:
            connection.execute(delete(outcomes).where(outcomes.c.number.in_(these.with_for_update().correlate(None))))

    def put_off(self, number: int, for_s: float) -> None:
        with self._database.transaction() as connection:
            connection.execute(update(outcomes).filter_by(number=number).values(put_off_until=Now() + for_s))


def outcome_backlog(database: Database) -> OutcomeBacklog:
    with database.reading() as connection:
        count, oldest_s = connection.execute(select(func.count(), Now() - func.min(outcomes.c.received_at))).one()
    return OutcomeBacklog(count, max(oldest_s or 0.0, 0.0))
