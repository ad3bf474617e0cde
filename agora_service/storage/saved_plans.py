"""The plans that people saved. Each DAG follows at most one of them."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, insert, select, update

from agora_service.storage.database import Database
from agora_service.storage.live_tables import saved_dags, saved_plans
from agora_service.storage.plans import Packed
from agora_service.storage.tables import key_of


class PlanRow(NamedTuple):
    number: int
    saved_at: float
    note: str | None
    summary: Mapping[str, Any]
    dags_in_force: int


class DagRow(NamedTuple):
    """What the plan of this number says of one DAG, as JSON."""

    number: int
    document: bytes


class SavedPlanStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, document: bytes, dags: Mapping[str, bytes], summary: Mapping[str, Any], note: str | None) -> int:
        """Put a plan in force for each of its `dags`, and return its number."""
        row = {"saved_at": time.time(), "note": note, "summary": summary, **_packed(document)}
        parts = [{"dag_key": key_of(dag_id), "in_force": False, **_packed(part)} for dag_id, part in dags.items()]
        with self._database.transaction() as connection:
            number: int = connection.execute(insert(saved_plans).returning(saved_plans.c.number), row).scalar_one()
            connection.execute(insert(saved_dags).values(plan_number=number), parts)
            _put_in_force(connection, number)
        return number

    def use(self, number: int) -> None:
        with self._database.transaction() as connection:
            _put_in_force(connection, number)

    def withdraw(self, number: int) -> None:
        """Its DAGs then follow no plan. An earlier one does not come back unasked."""
        with self._database.transaction() as connection:
            connection.execute(update(saved_dags).filter_by(plan_number=number).values(in_force=False))

    def rows(self, number: int | None = None) -> list[PlanRow]:
        """All of them, newest first, or the one of this number."""
        plan = saved_plans.c
        in_force = select(func.count()).where(saved_dags.c.plan_number == plan.number, saved_dags.c.in_force)
        query = select(plan.number, plan.saved_at, plan.note, plan.summary, in_force.scalar_subquery())
        query = query if number is None else query.where(plan.number == number)
        with self._database.reading() as connection:
            return [PlanRow(*row) for row in connection.execute(query.order_by(plan.number.desc()))]

    def document(self, number: int) -> bytes | None:
        query = select(saved_plans.c.format, saved_plans.c.content).filter_by(number=number)
        with self._database.reading() as connection:
            row = connection.execute(query).first()
        return Packed(*row).unpack() if row else None

    def in_force(self, dag_id: str) -> DagRow | None:
        query = select(saved_dags).filter_by(dag_key=key_of(dag_id), in_force=True)
        with self._database.reading() as connection:
            # Two plans that are saved at the same moment do not see each other. The later one wins.
            row = connection.execute(query.order_by(saved_dags.c.plan_number.desc())).first()
        return DagRow(row.plan_number, Packed(row.format, row.content).unpack()) if row else None


def _put_in_force(connection: Connection, number: int) -> None:
    its = saved_dags.alias()
    is_covered = saved_dags.c.dag_key.in_(select(its.c.dag_key).where(its.c.plan_number == number))
    connection.execute(update(saved_dags).where(is_covered).values(in_force=saved_dags.c.plan_number == number))


def _packed(document: bytes) -> dict[str, object]:
    packed = Packed.of(document)
    return {"format": packed.format, "content": packed.content}
