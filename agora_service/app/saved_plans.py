"""Plans that people made offline and saved, for live runs to follow."""

from datetime import UTC, datetime
from typing import NamedTuple

from pydantic import BaseModel, Field

from agora_service.formats.plan import check_whole
from agora_service.model import Plan, PlannedDag, Totals, Window
from agora_service.storage.database import Database
from agora_service.storage.saved_plans import PlanRow, SavedPlanStore

LARGEST_NUMBER = 2**31 - 1


class PlanSummary(BaseModel):
    """What a plan covers, and its predicted totals."""

    window: Window | None
    dags: int
    changes: int = Field(description="How many tasks take another option than today's.")
    cost_unit: str
    predicted: Totals
    baseline: Totals | None


class SavedPlan(PlanSummary):
    """One version. Saving never replaces an earlier one."""

    number: int
    saved_at: datetime
    note: str | None
    dags_in_force: int = Field(description="How many of its DAGs follow it now.")


class SavedPlanList(BaseModel):
    plans: list[SavedPlan] = Field(description="Newest first.")


class SavedDag(NamedTuple):
    """What the plan in force says of one DAG."""

    number: int
    dag: PlannedDag


class SavedPlans:
    """A number that no plan has gives None. Raises `DatabaseUnavailableError` while the database is away."""

    def __init__(self, database: Database) -> None:
        self._store = SavedPlanStore(database)

    def save(self, plan: Plan, note: str | None = None) -> SavedPlan:
        """Put it in force for its DAGs. Others keep the plan that they follow."""
        check_whole(plan)
        parts = {dag.id: dag.model_dump_json().encode() for dag in plan.dags}
        number = self._store.add(plan.model_dump_json().encode(), parts, _summary(plan).model_dump(mode="json"), note)
        return _version(self._store.rows(number)[0])

    def versions(self) -> list[SavedPlan]:
        """Newest first."""
        return [_version(row) for row in self._store.rows()]

    def version(self, number: int) -> SavedPlan | None:
        return next(map(_version, self._store.rows(number)), None)

    def document(self, number: int) -> bytes | None:
        """The plan's JSON."""
        return self._store.document(number)

    def plan(self, number: int) -> Plan | None:
        document = self.document(number)
        return Plan.model_validate_json(document) if document else None

    def use(self, number: int) -> SavedPlan | None:
        """Go back to it, for all of its DAGs."""
        self._store.use(number)
        return self.version(number)

    def withdraw(self, number: int) -> SavedPlan | None:
        self._store.withdraw(number)
        return self.version(number)

    def in_force(self, dag_id: str) -> SavedDag | None:
        row = self._store.in_force(dag_id)
        return SavedDag(row.number, PlannedDag.model_validate_json(row.document)) if row else None


def _summary(plan: Plan) -> PlanSummary:
    return PlanSummary(
        window=plan.window,
        dags=len(plan.dags),
        changes=sum(len(dag.changes) for dag in plan.dags),
        cost_unit=plan.cost_unit,
        predicted=plan.totals,
        baseline=plan.baseline,
    )


def _version(row: PlanRow) -> SavedPlan:
    saved_at = datetime.fromtimestamp(round(row.saved_at), UTC)
    return SavedPlan(
        number=row.number, saved_at=saved_at, note=row.note, dags_in_force=row.dags_in_force, **row.summary
    )
