"""The rules for shuffle partitions, and for the advisory size where adaptive execution merges them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from agora_predictor import Environment, EventLog, Stage
from agora_service.sizing.advice.memory import advise_executor
from agora_service.sizing.advice.use import (
    LIKE_LOAD,
    MB,
    SHORT_TASK_S,
    SMALL_PARTITION,
    Advised,
    LoggedUse,
    SettingChange,
    can_be_split,
    data_handled,
    has_heavy_key,
    round_up,
    spills_heavily,
    task_time_s,
)
from agora_service.sizing.fit import LEAST_HEAP_MB
from agora_service.sizing.size import ADVISORY_SIZE, PARTITIONS, spark_size
from agora_service.text.wording import count, data_size, duration

_USUAL_PARTITION, _LARGE_PARTITION, _HUGE_PARTITION = 64 * MB, 128 * MB, 512 * MB
_LONG_TASK_S = 10
_NEAR = 1.5
# Rows take several times their shuffled size in memory, and a task has about half of its share of the heap for them.
_HEAP_PER_SHUFFLED_BYTE = 16
# What even an empty task may take. It goes away with the task.
_TASK_OVERHEAD_S = 0.1
# Partitions are cut only if there are this many times too many.
_PARTITION_EXCESS = 4


def advise_partitions(use: LoggedUse, cores: int) -> tuple[SettingChange, ...]:
    """The shuffle partitions and the advisory size, on so many cores in all."""
    if not (shuffles := _shuffles_of(use)):
        return ()
    slots = max(int(cores / use.recent[-1].cores_per_task), 1)
    changes = []
    if advised := _partitions(shuffles, slots):
        changes.append(SettingChange(PARTITIONS, str(shuffles.today), str(advised.amount), advised.reason))
    if shuffles.coalesces and (advised := _advisory_size(shuffles, slots)):
        today, size = (spark_size(n // MB) if n % MB == 0 else str(n) for n in (shuffles.advisory, advised.amount))
        changes.append(SettingChange(ADVISORY_SIZE, today, size, advised.reason))
    return tuple(changes)


@dataclass(frozen=True, slots=True)
class _Shuffles:
    """What the stages that follow the shuffle partitions call for, on any number of cores."""

    today: int
    advisory: int
    coalesces: bool
    leaves_cores_idle: bool
    """Whether adaptive execution merges partitions with no regard to the number of cores."""
    has_unmerged: bool
    largest: Stage
    longest_even: Stage | None
    """The one with most work, of those that are not skewed."""
    wanted: float
    """The fewest partitions that keep tasks small and short."""
    least: Advised
    """The fewest that avoid a spill."""
    most_advisory: Advised | None
    tried: tuple[int, ...]
    """The partitions of the runs that did not spill, latest first."""


@lru_cache(maxsize=1)  # A job is asked about hundreds of counts in a row.
def _shuffles_of(use: LoggedUse) -> _Shuffles | None:
    staged = [(log, stage) for log in use.finished for stage in log.stages if stage.follows_partitions and stage.tasks]
    if not (staged and use.may_change_partitions):
        return None
    written, latest, stages = Environment(use.today), use.finished[-1], [stage for _, stage in staged]
    today = written.partitions
    advisory = written.advisory_partition_bytes or _USUAL_PARTITION
    growth, executor = use.growth(use.finished), advise_executor(use).executor
    partition = min(
        _USUAL_PARTITION, max(executor.heap_mb, LEAST_HEAP_MB) * MB / executor.cores / _HEAP_PER_SHUFFLED_BYTE
    )
    # A join may write far more than it reads.
    handled = max(max(stage.shuffle_read_bytes, stage.shuffle_write_bytes, stage.output_bytes) for stage in stages)
    work_s = max(task_time_s(stage) - _TASK_OVERHEAD_S * stage.tasks for stage in stages)
    even = [stage for stage in stages if not has_heavy_key(stage)]
    spills = [(log, stage) for log, stage in staged if stage.disk_spilled_bytes and not _has_stopped_spilling(use, log)]
    return _Shuffles(
        today,
        advisory,
        latest.coalesces_partitions,
        not latest.environment.is_on("spark.sql.adaptive.coalescePartitions.parallelismFirst", default=True),
        any(log.partitions < today or not _is_merged(log, stage) for log, stage in staged),
        max(stages, key=lambda stage: stage.shuffle_read_bytes),
        max(even, key=task_time_s, default=None),
        growth * max(handled / partition, work_s / SHORT_TASK_S),
        _least_partitions(use, today, spills, even),
        _most_advisory(use, advisory, spills),
        tuple(log.partitions for log in reversed(use.finished) if not log.disk_spilled_bytes),
    )


def _is_merged(log: EventLog, stage: Stage) -> bool:
    return log.coalesces_partitions and stage.tasks < log.partitions


def _has_stopped_spilling(use: LoggedUse, log: EventLog) -> bool:
    later = use.finished[next(at for at, each in enumerate(use.finished) if each is log) + 1 :]
    return any(
        not each.disk_spilled_bytes
        and data_handled(each) >= LIKE_LOAD * data_handled(log)
        and each.partitions <= log.partitions
        and each.advisory_partition_bytes >= log.advisory_partition_bytes
        and each.executor.heap_mb <= log.executor.heap_mb
        for each in later
    )


def _least_partitions(
    use: LoggedUse, today: int, spills: Sequence[tuple[EventLog, Stage]], even: Sequence[Stage]
) -> Advised:
    floors = [Advised(0, "")]
    for log, stage in spills:
        if log.partitions < today:
            floors.append(Advised(min(2 * log.partitions, today), _spill_of(stage)))
        elif spills_heavily(stage) and can_be_split(stage) and not (has_heavy_key(stage) or _is_merged(log, stage)):
            wanted = max(2 * log.partitions, math.ceil(stage.shuffle_read_bytes / _LARGE_PARTITION))
            floors.append(Advised(wanted, _spill_of(stage)))
        else:
            floors.append(Advised(today, ""))
    if largest := max(even, key=lambda stage: stage.shuffle_read_bytes, default=None):
        each = largest.shuffle_read_bytes * use.growth(use.finished) / today
        reason = f"{_read_by(largest)}, which is {data_size(each)} for each of {today:,} partitions."
        if each > _HUGE_PARTITION:
            floors.append(Advised(math.ceil(each * today / _LARGE_PARTITION), reason))
        # The spill that called for more may be older than the logs at hand.
        if each >= SMALL_PARTITION and (fewest := min(log.partitions for log in use.finished)) > today:
            floors.append(Advised(fewest, reason))
    return max(floors)


def _most_advisory(use: LoggedUse, today: int, spills: Sequence[tuple[EventLog, Stage]]) -> Advised | None:
    ceilings = [
        Advised(_power_of_two(stage.shuffle_read_bytes / stage.tasks * 2 / 3), _spill_of(stage))
        for log, stage in spills
        if _is_merged(log, stage) and spills_heavily(stage) and can_be_split(stage) and not has_heavy_key(stage)
    ]
    if MB <= (largest := max(log.advisory_partition_bytes for log in use.finished)) < today:
        ceilings.append(Advised(largest, f"Its recent runs all had partitions of up to {data_size(largest)}."))
    return min(ceilings, default=None)


def _partitions(shuffles: _Shuffles, slots: int) -> Advised | None:
    today, least, longest = shuffles.today, shuffles.least, shuffles.longest_even
    if least.amount > today:
        return least._replace(amount=_in_waves(shuffles, least.amount, slots))
    if longest and today < slots and task_time_s(longest) / today > _LONG_TASK_S:
        work = f"Stage {longest.stage_id} has {duration(task_time_s(longest))} of work"
        return Advised(slots, f"{work}, and {count(today, 'partition')} leave some of {slots:,} cores idle.")
    wanted = _in_waves(shuffles, max(shuffles.wanted, least.amount, 2), slots)
    if shuffles.has_unmerged and wanted * _PARTITION_EXCESS <= today:
        largest = shuffles.largest
        each = (
            f"{data_size(largest.shuffle_read_bytes / largest.tasks)} and {task_time_s(largest) / largest.tasks:.2g} s"
        )
        waves = (
            f"{wanted:,} partitions make {count(math.ceil(wanted / slots), 'wave')} of tasks on {count(slots, 'core')}"
        )
        return Advised(wanted, f"{_read_by(largest)}, the most of any: {each} a task. {waves}.")
    return None


def _in_waves(shuffles: _Shuffles, partitions: float, slots: int) -> int:
    """A whole number for each core. One that has run well is kept while it is near."""
    fewest = max(partitions / _NEAR, shuffles.least.amount)
    near = (tried for tried in shuffles.tried if tried % slots == 0 and fewest <= tried <= 2 * max(partitions, slots))
    return next(near, None) or slots * round_up(partitions / slots, steps=2)


def _advisory_size(shuffles: _Shuffles, slots: int) -> Advised | None:
    today, largest, longest = shuffles.advisory, shuffles.largest, shuffles.longest_even
    if most := shuffles.most_advisory:
        return most if most.amount < today else None
    if shuffles.leaves_cores_idle and longest and longest.shuffle_read_bytes >= slots * MB:
        tasks, size = math.ceil(longest.shuffle_read_bytes / today), _power_of_two(longest.shuffle_read_bytes / slots)
        if tasks <= slots / 2 and task_time_s(longest) / tasks > _LONG_TASK_S:
            work = f"{_read_by(longest)} for {duration(task_time_s(longest))} of work"
            return Advised(size, f"{work}. Merged into {count(tasks, 'task')}, it leaves most of {slots:,} cores idle.")
    size = _power_of_two(largest.shuffle_read_bytes / max(shuffles.wanted, slots))
    if size >= _PARTITION_EXCESS * today and not shuffles.least.amount:
        tasks = math.ceil(largest.shuffle_read_bytes / max(today, 1))
        return Advised(size, f"{_read_by(largest)}, which today's size cuts into up to {tasks:,} short tasks.")
    return None


def _power_of_two(size: float) -> int:
    """Rounded down."""
    return 1 << (max(int(size), 1).bit_length() - 1)


def _read_by(stage: Stage) -> str:
    return (
        f"Stage {stage.stage_id} read {data_size(stage.shuffle_read_bytes)} of shuffle in {count(stage.tasks, 'task')}"
    )


def _spill_of(stage: Stage) -> str:
    return f"{_read_by(stage)}, and spilled {data_size(stage.disk_spilled_bytes)} to disk."
