"""What finished jobs leave behind, wherever they ran: their plans, and how long they took."""

import threading
import time
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import func, select

from agora_predictor import PredictorError
from agora_service.history.store import StoredHistory
from agora_service.model import InvalidPlanError, Plan, Problem, ProblemError
from agora_service.model.checker import check_plan
from agora_service.problems.building import build_problem
from agora_service.problems.files import parse_body
from agora_service.settings import Settings
from agora_service.storage.database import Database, DatabaseUnavailableError
from agora_service.storage.documents import read_document
from agora_service.storage.tables import jobs, plans, problems

# Jobs are not committed in quite the order in which they finish, so each look goes back over the end of the last.
_OVERLAP_S = 60.0


class JobPlan(NamedTuple):
    id: str
    problem_id: str | None
    created_at: float


def job_plans(database: Database, **where: str) -> list[JobPlan]:
    """Newest first."""
    listed = select(*plans.c[JobPlan._fields]).filter_by(**where).order_by(plans.c.created_at.desc())
    with database.reading() as connection:
        return list(map(JobPlan._make, connection.execute(listed)))


def plan_of(database: Database, stored: JobPlan) -> Plan | None:
    with database.reading() as connection:
        packed = read_document(connection, plans, stored.id)
    return Plan.model_validate_json(packed.unpack()) if packed else None


def problem_of(database: Database, stored: JobPlan, plan: Plan, settings: Settings) -> Problem | None:
    """None if it no longer gives the plan's options, as when a history or a price has changed."""
    with database.reading() as connection:
        packed = read_document(connection, problems, stored.problem_id) if stored.problem_id else None
    with suppress(ProblemError, PredictorError, InvalidPlanError):
        if packed:
            body = parse_body(packed.unpack())
            problem = build_problem(body, prices=settings.prices, history=StoredHistory(database))
            if plan.tasks:
                check_plan(problem, plan)
            return problem
    return None


class SolveTimes:
    """Follows the jobs that get done from now on."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._seen: set[str] = set()
        self._after = time.time()
        with suppress(DatabaseUnavailableError), database.reading() as connection:  # Its clock may be another.
            self._after = connection.execute(select(func.max(jobs.c.finished_at))).scalar() or 0.0

    def take_new(self) -> list[float]:
        """The seconds that each job's last attempt took. No job is given twice."""
        done = select(jobs.c.id, jobs.c.started_at, jobs.c.finished_at).where(jobs.c.state == "done")
        with self._lock, self._database.reading() as connection:
            rows = connection.execute(done.where(jobs.c.finished_at > self._after)).all()
            new = [row.finished_at - row.started_at for row in rows if row.id not in self._seen]
            self._seen = {row.id for row in rows}
            self._after = max([self._after, *(row.finished_at - _OVERLAP_S for row in rows)])
        return new
