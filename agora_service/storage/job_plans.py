"""The plans that jobs have made, for people to browse."""

from typing import NamedTuple

from sqlalchemy import select

from agora_service.storage.database import Database
from agora_service.storage.job_tables import plans
from agora_service.storage.plans import read_plan, read_problem


class JobPlan(NamedTuple):
    id: str
    problem_id: str | None
    created_at: float


class JobPlanStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def newest_first(self) -> list[JobPlan]:
        with self._database.reading() as connection:
            rows = connection.execute(select(*plans.c[JobPlan._fields]).order_by(plans.c.created_at.desc()))
            return list(map(JobPlan._make, rows))

    def find(self, plan_id: str) -> JobPlan | None:
        with self._database.reading() as connection:
            row = connection.execute(select(*plans.c[JobPlan._fields]).filter_by(id=plan_id)).first()
        return JobPlan._make(row) if row else None

    def plan_json(self, plan: JobPlan) -> bytes | None:
        with self._database.reading() as connection:
            packed = read_plan(connection, plan.id)
        return packed.unpack() if packed else None

    def problem_json(self, plan: JobPlan) -> bytes | None:
        with self._database.reading() as connection:
            packed = read_problem(connection, plan.problem_id) if plan.problem_id else None
        return packed.unpack() if packed else None
