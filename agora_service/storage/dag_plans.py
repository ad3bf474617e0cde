"""Plans that are kept for a DAG's next runs, by the DAG's structure."""

import time
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple
from uuid import uuid4

from sqlalchemy import delete, insert, select

from agora_service.storage.database import Database
from agora_service.storage.live_tables import dag_plans
from agora_service.storage.plans import Packed
from agora_service.storage.tables import key_of

Origin = Literal["live", "offline"]
"""A live plan is the service's own, and replaces the last. An offline one is a person's, and every version stays."""


class PlanSlot(NamedTuple):
    """One plan is in force in each."""

    dag_id: str
    structure: str
    origin: Origin


class PlanVersion(NamedTuple):
    id: str
    structure: str
    origin: Origin
    note: str | None
    created_at: float
    chosen_at: float


def structure_of(upstreams: Mapping[str, Iterable[str]]) -> str:
    """A fingerprint of task ids and edges alone, in any order, so that Airflow's REST API gives the same one."""
    return key_of(*(key_of(task, *sorted(set(upstreams[task]))) for task in sorted(upstreams)))


class DagPlanStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, slot: PlanSlot, document: bytes, *, assumptions: str | None = None, note: str | None = None) -> str:
        """Put a JSON document in force, and return the id of this version."""
        packed, now, version_id = Packed.of(document), time.time(), uuid4().hex
        about = {"id": version_id, "dag_id": slot.dag_id, "assumptions": assumptions, "note": note}
        row = about | {"created_at": now, "chosen_at": now, "format": packed.format, "content": packed.content}
        with self._database.transaction() as connection:
            if slot.origin == "live":
                connection.execute(delete(dag_plans).filter_by(**_columns_of(slot)))
            connection.execute(insert(dag_plans), {**row, **_columns_of(slot)})
        return version_id

    def in_force(self, slot: PlanSlot, assumptions: str | None = None) -> bytes | None:
        """None also if the plan was saved with other assumptions."""
        query = select(dag_plans).filter_by(**_columns_of(slot)).order_by(dag_plans.c.chosen_at.desc()).limit(1)
        with self._database.reading() as connection:
            row = connection.execute(query).first()
        return Packed(row.format, row.content).unpack() if row and row.assumptions == assumptions else None

    def versions(self, dag_id: str) -> list[PlanVersion]:
        """Oldest first."""
        query = select(*(dag_plans.c[name] for name in PlanVersion._fields)).filter_by(dag_key=key_of(dag_id))
        with self._database.reading() as connection:
            return [PlanVersion(*row) for row in connection.execute(query.order_by(dag_plans.c.created_at))]

    def choose(self, version_id: str) -> bool:
        """Go back to a version. False if there is none of that id."""
        with self._database.transaction() as connection:
            chosen = dag_plans.update().filter_by(id=version_id).values(chosen_at=time.time())
            return bool(connection.execute(chosen).rowcount)


def _columns_of(slot: PlanSlot) -> dict[str, str]:
    return {"dag_key": key_of(slot.dag_id), "structure": slot.structure, "origin": slot.origin}
