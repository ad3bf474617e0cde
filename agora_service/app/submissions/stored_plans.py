"""Serves a DAG's next run from its last plan, for as long as nothing that the plan assumed has changed."""

import json

from pydantic import TypeAdapter, ValidationError

from agora_service.app.settings import Settings
from agora_service.app.submissions.params import shared_history_id, states_runtime
from agora_service.app.submissions.submission import Submission
from agora_service.app.submissions.wishes import timed
from agora_service.app.version import installed_version
from agora_service.dispatch import PreparedRun
from agora_service.storage.bans import BanStore
from agora_service.storage.dag_plans import DagPlanStore, PlanSlot
from agora_service.storage.database import Database
from agora_service.storage.run_digests import evidence_digest, usual_map_count
from agora_service.storage.saved_plans import SavedPlanStore
from agora_service.storage.tables import key_of

_PREPARED = TypeAdapter(PreparedRun)


class StoredPlans:
    """Neither method sizes or solves anything. Both raise `DatabaseUnavailableError` while the database is away."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._store = DagPlanStore(database)

    def find(self, submission: Submission, submitted_s: float) -> PreparedRun | None:
        stored = self._store.find(_slot(submission), assumptions_of(submission, self._settings, self._database))
        try:
            return timed(_PREPARED.validate_json(stored), submission, submitted_s) if stored else None
        except ValidationError:
            return None  # It is only a head start, and is made again.

    def keep(self, submission: Submission, prepared: PreparedRun) -> None:
        if prepared.assumptions and prepared.stored_plan:
            self._store.save(_slot(submission), _PREPARED.dump_json(prepared), prepared.assumptions)


def assumptions_of(submission: Submission, settings: Settings, database: Database) -> str:
    """A digest of all that a prepared run follows from, besides the time at which it starts."""
    tasks = sorted(submission.tasks, key=lambda task: task.id)
    predicted = [task for task in tasks if not states_runtime(task)]
    history_ids = [*map(submission.history_id, predicted), *filter(None, map(shared_history_id, predicted))]
    bans = BanStore(database).of_each([submission.history_id(task) for task in tasks])
    saved = SavedPlanStore(database).in_force(submission.dag_id)
    written = [
        submission.model_dump(include={"params", "timeout_s", "max_active_tasks"}),
        [task.model_dump(exclude={"upstream"}) for task in tasks],
        settings.model_dump(include={"capacity", "prices", "goal", "balanced_weight", "sizing"}),
    ]
    return key_of(
        installed_version(),
        json.dumps(written, sort_keys=True, default=str),
        [ban.id for each in bans.values() for ban in each],
        saved and saved.number,
        evidence_digest(database, history_ids),
        [usual_map_count(database, submission.history_id(t)) for t in tasks if t.mapped and t.map_count is None],
    )


def _slot(submission: Submission) -> PlanSlot:
    return PlanSlot(submission.dag_id, submission.structure)
