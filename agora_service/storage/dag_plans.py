"""The service's own latest plan for each DAG, kept for its next runs."""

import time
from typing import NamedTuple
from uuid import uuid4

from sqlalchemy import delete, insert, select

from agora_service.storage.database import Database
from agora_service.storage.live_tables import dag_plans
from agora_service.storage.plans import Packed
from agora_service.storage.tables import key_of


class PlanSlot(NamedTuple):
    """One plan is kept in each."""

    dag_id: str
    structure: str


class DagPlanStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, slot: PlanSlot, document: bytes, assumptions: str) -> None:
        """Put a JSON document in place of the slot's last."""
        packed, columns = Packed.of(document), _columns_of(slot)
        row = {"id": uuid4().hex, "assumptions": assumptions, "created_at": time.time(), **columns}
        with self._database.transaction() as connection:
            connection.execute(delete(dag_plans).filter_by(**columns))
            connection.execute(insert(dag_plans), {**row, "format": packed.format, "content": packed.content})

    def find(self, slot: PlanSlot, assumptions: str) -> bytes | None:
        """None also if the plan was saved with other assumptions."""
        query = select(dag_plans.c.format, dag_plans.c.content).filter_by(**_columns_of(slot), assumptions=assumptions)
        with self._database.reading() as connection:
            row = connection.execute(query).first()
        return Packed(*row).unpack() if row else None


def _columns_of(slot: PlanSlot) -> dict[str, str]:
    return {"dag_key": key_of(slot.dag_id), "structure": slot.structure}
