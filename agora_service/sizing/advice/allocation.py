"""The rules for dynamic allocation's floor, start and ratio. Its ceiling is sized like any count."""

import math
from dataclasses import replace
from functools import lru_cache

from agora_predictor import Environment, EventLog
from agora_service.sizing.advice.use import (
    SHORT_TASK_S,
    Advised,
    LoggedUse,
    SettingChange,
    most_tasks_at_once,
    round_up,
    task_time_s,
)
from agora_service.sizing.size import ALLOCATION_RATIO, INITIAL_EXECUTORS, INSTANCES, MIN_EXECUTORS, is_dynamic_in
from agora_service.text.wording import count

_MOSTLY_IDLE = 0.5
_LOWER_RATIO = 0.5
_RAMP_UP_S = 60


def advise_allocation(use: LoggedUse, ceiling: int | None = None) -> tuple[SettingChange, ...]:
    """Dynamic allocation's floor, start and ratio. They are only ever lowered, and stay under `ceiling`."""
    return tuple(
        replace(change, advised=str(ceiling))
        if ceiling and change.setting != ALLOCATION_RATIO and int(change.advised) > ceiling
        else change
        for change in _changes(use)
    )


@lru_cache(maxsize=1)  # A job is asked about hundreds of counts in a row.
def _changes(use: LoggedUse) -> tuple[SettingChange, ...]:
    is_tunable = is_dynamic_in(use.today) and "dynamic_allocation" not in use.settings.pinned
    return (*_lower_bounds(use), *_lower_ratio(use)) if is_tunable and use.finished else ()


def _lower_bounds(use: LoggedUse) -> list[SettingChange]:
    """The evidence is the work itself, which stays the same once the executors are no longer idle."""
    written, logs = Environment(use.today), use.finished
    busy = max(_busy_cores_s(log) / max(log.observed_s, 1) for log in logs) / use.executor.cores
    at_first = max(_first_tasks(log) * log.cores_per_task for log in logs)
    floor = Advised(round_up(busy, 2), f"Its tasks keep {busy:.1f} executors busy on average.")
    start = Advised(
        round_up(max(at_first / use.executor.cores, busy), 2),
        f"The stages of its first minute have work for {count(math.ceil(at_first), 'core')}.",
    )
    changes = []
    for key, advised in ((MIN_EXECUTORS, floor), (INITIAL_EXECUTORS, start), (INSTANCES, start)):
        today = written.count(key)
        if advised.amount <= _MOSTLY_IDLE * today and "executors" not in use.settings.pinned:
            changes.append(SettingChange(key, str(today), str(advised.amount), advised.reason))
    return changes


def _lower_ratio(use: LoggedUse) -> list[SettingChange]:
    """Spark asks for a core for every waiting task, and short tasks are done before those executors have started."""
    today, logs = use.today.get(ALLOCATION_RATIO, "1.0"), use.finished
    tasks = sum(stage.tasks for log in logs for stage in log.stages)
    busy_s, held_s = sum(map(_busy_cores_s, logs)), sum(log.core_seconds for log in logs)
    if float(today) <= _LOWER_RATIO or not (tasks and held_s) or busy_s / tasks > SHORT_TASK_S:
        return []
    start = max(Environment(use.today).count(key) for key in (MIN_EXECUTORS, INITIAL_EXECUTORS, INSTANCES))
    is_wasteful = busy_s < _MOSTLY_IDLE * held_s and any(log.peak_executors > 2 * max(start, 1) for log in logs)
    was_lowered = any(float(log.properties.get(ALLOCATION_RATIO, 1)) < float(today) for log in logs)
    if not (is_wasteful or was_lowered):
        return []
    idle = f"{max(1 - busy_s / held_s, 0):.0%} of the executors' time was idle"
    reason = f"Tasks take {busy_s / tasks:.2g} s on average, less than an executor takes to start, and {idle}."
    return [SettingChange(ALLOCATION_RATIO, today, str(_LOWER_RATIO), reason)]


def _busy_cores_s(log: EventLog) -> float:
    return sum(map(task_time_s, log.stages)) * log.cores_per_task


def _first_tasks(log: EventLog) -> int:
    return most_tasks_at_once([stage for stage in log.stages if stage.start_s <= log.stages[0].start_s + _RAMP_UP_S])
