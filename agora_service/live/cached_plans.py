"""Serves a DAG's next run from its last plan, for as long as nothing that the plan assumed has changed."""

import json
import time
from uuid import uuid4

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import delete, insert, select

from agora_service.dispatch import PreparedRun
from agora_service.history.bans import BanStore
from agora_service.history.queries import evidence_digest, usual_map_count
from agora_service.live.dag_params import timed
from agora_service.live.saved_plans import SavedPlans
from agora_service.live.submission import Submission
from agora_service.live.tasks import shared_history_id, states_runtime
from agora_service.settings import Settings
from agora_service.storage.database import Database
from agora_service.storage.documents import Packed
from agora_service.storage.tables import dag_plans, key_of
from agora_service.version import installed_version

_PREPARED = TypeAdapter(PreparedRun)


class CachedPlans:
    """Neither method sizes or solves anything. Both raise `DatabaseUnavailableError` while the database is away."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    def find(self, submission: Submission, submitted_s: float) -> PreparedRun | None:
        assumptions = assumptions_of(submission, self._settings, self._database)
        query = select(dag_plans.c.format, dag_plans.c.content).filter_by(**_slot(submission), assumptions=assumptions)
        with self._database.reading() as connection:
            row = connection.execute(query).first()
        try:
            prepared = _PREPARED.validate_json(Packed(*row).unpack()) if row else None
        except ValidationError:
            return None  # It is only a head start, and is made again.
        return timed(prepared, submission, submitted_s) if prepared and prepared.cached_plan else None

    def keep(self, submission: Submission, prepared: PreparedRun) -> None:
        """It replaces the last plan of this DAG and structure, which is dropped even if this one cannot be kept."""
        packed, slot = Packed.of(_PREPARED.dump_json(prepared)), _slot(submission)
        row = {"id": uuid4().hex, "assumptions": prepared.assumptions, "created_at": time.time(), **slot}
        with self._database.transaction() as connection:
            connection.execute(delete(dag_plans).filter_by(**slot))
            if prepared.assumptions and prepared.cached_plan:
                connection.execute(insert(dag_plans), {**row, "format": packed.format, "content": packed.content})


def assumptions_of(submission: Submission, settings: Settings, database: Database) -> str:
    """A digest of all that a prepared run follows from, besides the time at which it starts."""
    tasks = sorted(submission.tasks, key=lambda task: task.id)
    predicted = [task for task in tasks if not states_runtime(task)]
    history_ids = [*map(submission.history_id, predicted), *filter(None, map(shared_history_id, predicted))]
    bans = BanStore(database).of_each([submission.history_id(task) for task in tasks])
    written = [
        submission.model_dump(include={"params", "timeout_s", "max_active_tasks"}),
        [task.model_dump(exclude={"upstream"}) for task in tasks],
        settings.model_dump(include={"capacity", "prices", "goal", "balanced_weight", "confidence", "sizing"}),
        settings.rescue_max_factor,
    ]
    return key_of(
        installed_version(),
        json.dumps(written, sort_keys=True, default=str),
        [ban.id for each in bans.values() for ban in each],
        SavedPlans(database).number_in_force(submission.dag_id),
        evidence_digest(database, history_ids),
        [usual_map_count(database, submission.history_id(t)) for t in tasks if t.mapped and t.map_count is None],
    )


def _slot(submission: Submission) -> dict[str, str]:
    return {"dag_key": key_of(submission.dag_id), "structure": submission.structure}
