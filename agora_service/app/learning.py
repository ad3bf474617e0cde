"""Turns what an attempt did into a run in its task's history."""

from contextlib import suppress
from dataclasses import asdict, replace

from agora_predictor import PredictorError
from agora_service.app.history import StoredHistory
from agora_service.app.history_access import history_id_in, history_id_of
from agora_service.app.live_sizing import LiveSizing
from agora_service.app.settings import Settings
from agora_service.dispatch import Observation
from agora_service.model import ProblemError, TaskRef
from agora_service.sizing import Size
from agora_service.sizing.configs import Config, properties_in, size_in
from agora_service.sizing.written import Written
from agora_service.storage.database import Database
from agora_service.storage.run_records import StoredAttempt, StoredBaseline

UNMEASURED = "unmeasured"
"""The only option of a task with no history. Its duration is no prediction."""

_HOUR_S = 3600
_RUNTIMES_S = (0.001, 1e9)
_OTHER_SIZE_KEYS = ("instance_type", "nodes", "tier")


def learn(observation: Observation, settings: Settings, database: Database) -> None:
    """Record an attempt once, however often it is reported. Raises `DatabaseUnavailableError`."""
    if observation.outcome == "skipped":
        return
    history, attempt = StoredHistory(database), observation.attempt
    sizing = LiveSizing(settings, history)
    history_id = history_id_of(TaskRef(attempt.dag_id, attempt.task_id))
    key = observation.key
    if not key or history_id_in(key) != history_id:
        key = f"{history_id}#{attempt.run_id}/{attempt.map_index}/{attempt.try_number}"
    size = size_in(observation.config, observation.platform)
    facts = {
        **(size.model_dump() if size else {}),
        "runtime_s": _runtime_s(observation, size),
        "ended_at": observation.ended_s,
        "failed": observation.outcome == "failed",
    }
    record = _record_of(observation).model_copy(update=_rate_of(observation, size, sizing))
    if record.resized:
        record = record.model_copy(update={"baseline": _baseline_of(observation, sizing)})
    if history.runs.add_attempt(history_id, key, facts, record):
        history.review(history_id, key, sizing.known_types)


def size_keys_of(config: Config) -> dict[str, str]:
    """Any other setting may hold a secret, and is never stored."""
    others = {key: str(config[key]) for key in _OTHER_SIZE_KEYS if config.get(key) is not None}
    return {**properties_in(config), **others}


def _runtime_s(observation: Observation, size: Size | None) -> float | None:
    # Without its run, a task that only created a cluster cannot be told from one that waited for the cluster's end.
    may_be_cut_short = not observation.run_is_known and size and size.nodes and observation.platform != "databricks"
    if observation.runtime_s is None or may_be_cut_short:
        return None
    return min(max(observation.runtime_s, _RUNTIMES_S[0]), _RUNTIMES_S[1])


def _record_of(observation: Observation) -> StoredAttempt:
    attempt, planned = observation.attempt, observation.planned
    config, written = size_keys_of(observation.config), size_keys_of(observation.written)
    # An option may be the author's own size, or change what is not a size.
    changes_nothing = (planned and not planned.config) or (written and config == written)
    resized = observation.option is not None and not changes_nothing
    is_predicted = not (planned and planned.name == UNMEASURED)
    return StoredAttempt(
        dag_run_id=attempt.run_id,
        map_index=attempt.map_index,
        try_number=attempt.try_number,
        platform=observation.platform,
        config=config,
        written=written if resized else config,
        resized=resized,
        option=observation.option if resized else None,
        out_of_memory=observation.out_of_memory,
        predicted_s=observation.predicted_s if is_predicted else None,
        **(observation.interval._asdict() if observation.interval else {}),
    )


def _rate_of(observation: Observation, size: Size | None, sizing: LiveSizing) -> dict[str, object]:
    """The plan's figures, which know the task's own settings and its logs; or else those of its config alone."""
    planned = observation.planned
    if planned and planned.cost and planned.duration_s:
        per_hour = planned.cost * _HOUR_S / planned.duration_s
        return {"demand": dict(planned.demand), "cost_per_hour": per_hour, "cost_unit": observation.cost_unit}
    with suppress(ProblemError, PredictorError):
        if rate := sizing.sizer(observation.platform, size).rate(Written(size, observation.config)):
            return asdict(rate)
    return {"demand": dict(planned.demand) if planned else {}}


def _baseline_of(observation: Observation, sizing: LiveSizing) -> StoredBaseline:
    """The task as written, priced in the same way as the size that it ran on."""
    option, written = observation.baseline, observation.written
    rate = _rate_of(
        replace(observation, planned=option, config=written), size_in(written, observation.platform), sizing
    )
    return StoredBaseline.model_validate(rate | {"predicted_s": option.duration_s if option else None})
