"""Each DAG's next run, sized and planned ahead. It serves for as long as nothing that it assumed has changed."""

import json
import math
import time
from dataclasses import dataclass
from uuid import uuid4

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import delete, insert, select

from agora_service.dispatch import PreparedRun
from agora_service.history.bans import BanStore
from agora_service.history.ids import is_calibration
from agora_service.history.outcomes import WaitingOutcomes
from agora_service.history.queries import revisions_of
from agora_service.live.controls.advice import ask_for_approvals
from agora_service.live.controls.store import ControlStore
from agora_service.live.dag_params import timed
from agora_service.live.saved_plans import SavedPlans
from agora_service.live.submission import Submission, Submitted
from agora_service.live.tasks import shared_history_id, states_runtime
from agora_service.settings import Settings
from agora_service.storage.database import Database
from agora_service.storage.documents import Packed
from agora_service.storage.tables import dag_plans, key_of
from agora_service.version import installed_version

_OF_ONE_RUN = {"run_id", "run_type", "mode", "age_s", "scheduled_age_s", "tasks"}
_SETTINGS = {"capacity", "pools", "prices", "goal", "balanced_weight", "confidence", "sizing", "rescue_max_factor"}
# A search weighs its sizes by the time to the deadline, which may be off by the larger of these.
_LIKE_SHARE, _LIKE_S = 0.05, 120


@dataclass(frozen=True)
class _Circumstances:
    """Those of one run that its preparation depends on. The others are None."""

    due_hours: list[str] | None
    may_try: bool | None
    allowed_s: float | None

    @classmethod
    def of(cls, prepared: PreparedRun, submission: Submission, submitted_s: float) -> "_Circumstances":
        searches = [traits.search for traits in prepared.traits.values() if traits.search]
        return cls(
            sorted({f"{due:%Y-%m-%d %H}" for due in submission.due_at(submitted_s)}) if prepared.varies else None,
            None if all(search.is_settled for search in searches) else submission.may_make_trials,
            prepared.deadline_s - submitted_s if searches and prepared.deadline_s else None,
        )

    def is_like(self, other: "_Circumstances") -> bool:
        allowed_s = (self.allowed_s or math.inf, other.allowed_s or math.inf)
        has_like_time = math.isclose(*allowed_s, rel_tol=_LIKE_SHARE, abs_tol=_LIKE_S)
        return has_like_time and (self.due_hours, self.may_try) == (other.due_hours, other.may_try)


_KEPT = TypeAdapter(tuple[PreparedRun, _Circumstances])


class PreparedAhead:
    """No method sizes or solves anything. All raise `DatabaseUnavailableError` while the database is away."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._service = key_of(installed_version(), _text_of(settings.model_dump(include=_SETTINGS)))

    def find(self, submission: Submission, submitted_s: float) -> PreparedRun | None:
        query = select(dag_plans).filter_by(dag_key=key_of(submission.dag_id), structure=submission.structure)
        with self._database.reading() as connection:
            row = connection.execute(query).first()
        # In this order, since an outcome stops waiting only after it has changed its history.
        if row is None or WaitingOutcomes(self._database, submission.dag_id).any():
            return None
        if row.assumptions != self.assumptions_of(submission):
            return None
        try:
            kept, assumed = _KEPT.validate_json(Packed(row.format, row.content).unpack())
        except ValidationError:
            return None  # It is only a head start, and is made again.
        return _retimed(kept, assumed, submission, submitted_s)

    def keep(self, submission: Submission, submitted_s: float, prepared: PreparedRun, assumptions: str) -> None:
        packed = Packed.of(_KEPT.dump_json((prepared, _Circumstances.of(prepared, submission, submitted_s))))
        row = {"id": uuid4().hex, "dag_key": key_of(submission.dag_id), "structure": submission.structure}
        row |= {"assumptions": assumptions}
        with self._database.transaction() as connection:
            connection.execute(delete(dag_plans).filter_by(dag_key=row["dag_key"]))
            stored = {"created_at": time.time(), "format": packed.format, "content": packed.content}
            connection.execute(insert(dag_plans), {**row, **stored})
        ask_for_approvals(prepared, submission, self._database)

    def assumptions_of(self, submission: Submission) -> str:
        """A digest of all that a prepared run follows from, besides its circumstances."""
        tasks = sorted(submission.tasks, key=lambda task: task.id)
        learnt = [task for task in tasks if task.mapped or not states_runtime(task)]
        history_ids = [*map(submission.history_id, learnt), *filter(None, map(shared_history_id, learnt))]
        bans = BanStore(self._database).of_each([submission.history_id(task) for task in tasks])
        return key_of(
            self._service,
            _definition_of(submission),
            [ban.id for each in bans.values() for ban in each],
            ControlStore(self._database).of_dag(submission.dag_id).digest,
            SavedPlans(self._database).number_in_force(submission.dag_id),
            revisions_of(self._database, history_ids),
        )


def for_another_run(prepared: PreparedRun, made_for: Submitted, other: Submitted) -> PreparedRun | None:
    """What was just prepared also serves the runs of its DAG that were waiting, unless they differ."""
    if any(is_calibration(each.submission.run_id) for each in (made_for, other)):
        return None
    if _definition_of(made_for.submission) != _definition_of(other.submission):
        return None
    return _retimed(prepared, _Circumstances.of(prepared, *made_for), *other)


def _retimed(
    kept: PreparedRun, assumed: _Circumstances, submission: Submission, submitted_s: float
) -> PreparedRun | None:
    prepared = timed(kept, submission, submitted_s)
    return prepared if _Circumstances.of(prepared, submission, submitted_s).is_like(assumed) else None


def _definition_of(submission: Submission) -> str:
    tasks = {task.id: task.model_dump(exclude={"upstream"}, exclude_unset=True) for task in submission.tasks}
    return _text_of([submission.model_dump(exclude=_OF_ONE_RUN), submission.structure, tasks])


def _text_of(document: object) -> str:
    return json.dumps(document, sort_keys=True, default=str)
