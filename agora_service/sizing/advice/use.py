"""What a job's logs show it to use, and the measures that the rules share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from agora_predictor import EventLog, ExecutorShape, Stage
from agora_service.sizing.settings import SizingSettings

MB = 2**20
# Five weeks of nights, so that a month's end is among them.
_RECENT_RUNS = 35
# A run that handled this share of another's data speaks for that one too.
LIKE_LOAD = 0.8
_HEAVY_SPILL_SHARE = 0.1
_HEAVY_KEY_SHARES = 3
SMALL_PARTITION = 16 * MB
SHORT_TASK_S = 5


@dataclass(frozen=True, slots=True)
class SettingChange:
    """Values are written as Spark reads them."""

    setting: str
    today: str
    advised: str
    reason: str


@dataclass(frozen=True, eq=False)
class LoggedUse:
    """What a job's logs show it to use, and the settings that changes are stated against."""

    logs: Sequence[EventLog]
    """Oldest first, of every kind of day and every outcome."""
    today: Mapping[str, str]
    executor: ExecutorShape
    settings: SizingSettings
    input_gb: float | None = None
    """The next run's."""

    @cached_property
    def recent(self) -> Sequence[EventLog]:
        telling = (log for log in self.logs if log.stages or log.out_of_memory)
        return [log for log in telling if log.executor.heap_mb and log.driver_heap_mb][-_RECENT_RUNS:]

    @cached_property
    def finished(self) -> Sequence[EventLog]:
        """The recent runs that show the whole job. Only these can speak for less of anything."""
        return list(filter(is_whole, self.recent))

    @property
    def is_local(self) -> bool:
        """Whether its tasks run in the driver, so that no setting of executors has any effect."""
        return bool(self.recent) and self.recent[-1].cluster_manager == "local"

    @property
    def has_fixed_memory(self) -> bool:
        """Whether the platform sizes the executors and the driver to their machines."""
        return self.settings.rules.sizes_executors or any(log.vendor == "databricks" for log in self.recent)

    @property
    def is_python(self) -> bool:
        return self.settings.pyspark or any(log.is_python for log in self.recent)

    @cached_property
    def may_change_partitions(self) -> bool:
        """A summary from before these were recorded says neither yes nor no."""
        results = {log.depends_on_partitioning for log in self.finished} - {None}
        files = {log.partitions_decide_files for log in self.finished} - {None}
        may_change_files = files == {False} or self.settings.change_file_count
        return "partitions" not in self.settings.pinned and results == {False} and may_change_files

    def growth(self, measured: Sequence[EventLog]) -> float:
        """How much larger the input may be than in any of these runs."""
        most_seen = max((log.input_size_bytes for log in measured), default=0)
        most = max([(self.input_gb or 0) * 2**30, *(log.input_size_bytes for log in self.recent)])
        return max(most / most_seen, 1) if most_seen else 1


def is_whole(log: EventLog) -> bool:
    """Whether it shows a good run to its end. Databricks ends a cluster before its log, but after the last job."""
    has_ended = log.complete or (log.vendor == "databricks" and all(job.end_s is not None for job in log.jobs))
    return has_ended and not log.failed


def has_heavy_key(stage: Stage) -> bool:
    """Whether one task reads so much more than its share of a shuffle that more partitions would not help it."""
    return (stage.max_task_shuffle_read_bytes or 0) * stage.tasks > _HEAVY_KEY_SHARES * stage.shuffle_read_bytes


class Advised(NamedTuple):
    amount: int
    reason: str


def data_handled(log: EventLog) -> int:
    return log.input_size_bytes + sum(stage.shuffle_write_bytes for stage in log.stages)


def task_time_s(stage: Stage) -> float:
    return sum(stage.tasks_ms) / 1000


def round_up(amount: float, steps: int = 4) -> int:
    """To a ladder with so many steps in each doubling, so that noise seldom changes the result."""
    step = max(2 ** math.floor(math.log2(max(amount, 1))) // steps, 1)
    return max(math.ceil(amount / step), 1) * step


def spills_heavily(stage: Stage) -> bool:
    handled = max(stage.input_bytes + stage.shuffle_read_bytes, stage.shuffle_write_bytes)
    return stage.disk_spilled_bytes > max(_HEAVY_SPILL_SHARE * handled, SMALL_PARTITION)


def most_tasks_at_once(stages: Sequence[Stage]) -> int:
    """That would have run, had there been cores for all."""
    steps = sorted(step for stage in stages for step in ((stage.start_s, stage.tasks), (stage.end_s, -stage.tasks)))
    return max([1, *accumulate(tasks for _, tasks in steps), *(stage.tasks for stage in stages)])


def can_be_split(stage: Stage) -> bool:
    return bool(stage.follows_partitions) and stage.shuffle_read_bytes >= SMALL_PARTITION * stage.tasks
