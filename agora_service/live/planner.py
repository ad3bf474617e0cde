"""The orders that the planner's process carries out."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from agora_service.dispatch import (
    JointPlan,
    Planner,
    PreparedRun,
    RunStatus,
    Snapshot,
    plan_alone,
    plan_together,
)
from agora_service.history.ids import is_calibration
from agora_service.history.live_runs import decode_preparation
from agora_service.live.calibration import Measurement, Proposal, as_registered, measure, propose
from agora_service.live.controls.advice import ask_for_approvals
from agora_service.live.learning import learn_waiting
from agora_service.live.prepare import prepare_run
from agora_service.live.submission import LatestSubmissions, Submission
from agora_service.model import SolverSettings
from agora_service.settings import Settings
from agora_service.solve.registry import plan_problem, warm_up
from agora_service.storage.database import Database, DatabaseUnavailableError

# A new run's first task is waiting, and gives up its worker slot after a few seconds.
PLANNER = Planner(plan_problem, SolverSettings(time_limit_s=1.5))

_NICENESS = 4
"""A solve takes every core that it can get, and the web process must not wait for one."""

_last_decoded: dict[bytes, PreparedRun] = {}


def load_kernels(settings: Settings, database: Database) -> None:
    warm_up()
    os.nice(_NICENESS)


def prepared_run(submission: Submission, submitted_s: float, settings: Settings, database: Database) -> PreparedRun:
    with suppress(DatabaseUnavailableError):  # It is then prepared as written, and says so.
        learn_waiting(settings, database, submission.dag_id)  # Or it would repeat the last run's trials.
    prepared = prepare_run(submission, submitted_s, settings, database)
    if is_calibration(submission.run_id):
        return as_registered(prepared, submission.key, submitted_s, database)
    with suppress(DatabaseUnavailableError):  # They are asked for again when the next run is prepared.
        ask_for_approvals(prepared, submission, database)
    return prepared


def next_run(dag_id: str, now_s: float, settings: Settings, database: Database) -> PreparedRun | None:
    if (latest := LatestSubmissions(database).of(dag_id)) is None:
        return None
    learn_waiting(settings, database, dag_id)
    return prepare_run(*latest.next_after(now_s), settings, database)


def calibration_proposal(dag_id: str, max_cost: float | None, settings: Settings, database: Database) -> Proposal:
    """As of the latest run, whose data a calibration works on, and whose slack decides which sizes are of use."""
    if (latest := LatestSubmissions(database).of(dag_id)) is None:
        return Proposal(dag_id=dag_id)
    learn_waiting(settings, database, dag_id)
    plan = partial(plan_alone, capacity=settings.capacity, now_s=latest.submitted_s, planner=PLANNER)
    return propose(latest.submission, prepare_run(*latest, settings, database), max_cost, plan)


def calibration_measurement(run: RunStatus, settings: Settings, database: Database) -> Measurement:
    learn_waiting(settings, database, run.dag_id)
    return measure(run, database)


def joint_plan(
    snapshot: Snapshot, preparations: Sequence[bytes | None], settings: Settings, database: Database
) -> JointPlan:
    """Each run's preparation comes encoded, since pickling those of a midnight would take the web process seconds."""
    decoded = {each: _last_decoded.get(each) or decode_preparation(each) for each in preparations if each}
    _last_decoded.clear()
    _last_decoded.update(decoded)
    for run, encoded in zip(snapshot.runs, preparations, strict=True):
        run.prepared = decoded[encoded] if encoded else None
    return plan_together(snapshot, PLANNER)
