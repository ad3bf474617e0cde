"""What a job's log shows that no advised setting cures, and what the log lacks for better advice."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from agora_predictor import EventLog, Stage
from agora_service.sizing import SizingSettings
from agora_service.text.wording import count, data_size, duration

Kind = Literal["skew", "idle_executors", "small_files", "partitions", "spare_memory", "missing_metrics", "failure"]

_STRAGGLER_MEDIANS = 3
_NOTABLE_SHARE = 0.1
_LEAST_SKEW_S = 2
_IDLE_SHARE = 0.3
_LEAST_IDLE_S = 20
_MANY_FILES = 500
_SMALL_FILE_BYTES = 4 * 2**20
_MERGED_SHARE = 0.25
_SPARE_SHARE = 0.25
_MANY_TASKS = 200
_TINY_PARTITION_BYTES = 2**20
_TINY_TASK_MS = 500

_HEAP_METRICS = "spark.eventLog.logStageExecutorMetrics=true and spark.executor.metrics.pollingInterval=200ms"
_PROCESS_METRICS = "spark.executor.processTreeMetrics.enabled"


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that the job's code, its data or its logging must change for."""

    kind: Kind
    message: str


def findings_in(log: EventLog, settings: SizingSettings) -> list[Finding]:
    messages: dict[Kind, list[str | None]] = {
        "failure": [_failure(log)],
        "skew": [_skew(log)],
        "idle_executors": [_idle_executors(log)],
        "small_files": [_small_files_read(log), _small_files_written(log)],
        "partitions": [_partitions_left_alone(log, settings), _partitions_set_in_code(log)],
        "missing_metrics": [_missing_metrics(log)],
    }
    return [Finding(kind, message) for kind, found in messages.items() for message in found if message]


def spare_heap(logs: Sequence[EventLog]) -> list[Finding]:
    """For a job on its own nodes, whose heap is cut only where that lets them hold more executors."""
    peak_mb, heap_mb = max(log.peak_heap_mb or 0 for log in logs), logs[-1].executor.heap_mb
    if not 0 < peak_mb <= _SPARE_SHARE * heap_mb or any(log.short_of_memory for log in logs):
        return []
    seen = f"An executor's heap peaked at {data_size(peak_mb * 2**20)} of {data_size(heap_mb * 2**20)}"
    return [Finding("spare_memory", f"{seen}, but less would not make its nodes cheaper.")]


def _failure(log: EventLog) -> str | None:
    if log.memory_failure or not (log.failed or log.out_of_memory):
        return None
    if log.out_of_memory:
        return "It ran out of a kind of memory that no size adds to, such as metaspace. See the executors' own logs."
    return "Its latest run failed, and not for lack of memory. See the driver's own log."


def _skew(log: EventLog) -> str | None:
    worst = max(filter(_has_straggler, log.stages), key=_straggling_s, default=None)
    if not worst or _straggling_s(worst) < max(_NOTABLE_SHARE * log.observed_s, _LEAST_SKEW_S):
        return None
    longest = f"{duration(max(worst.tasks_ms) / 1000)} against a median of {duration(median(worst.tasks_ms) / 1000)}"
    largest = f"{data_size(worst.max_task_read_bytes or 0)} against {data_size(worst.median_task_read_bytes or 0)}"
    cure = "Salt or filter the heavy keys" if worst.shuffle_read_bytes else "Split the large files"
    return (
        f"Stage {worst.stage_id} is skewed: its longest task took {longest}, and its largest read {largest}. "
        f"More partitions or executors do not help. {cure}."
    )


def _has_straggler(stage: Stage) -> bool:
    """Whether a task both reads and takes far more than is usual, be it of files or of a shuffle."""
    return min(stage.read_skew or 1, stage.time_skew) > _STRAGGLER_MEDIANS


def _straggling_s(stage: Stage) -> float:
    return (max(stage.tasks_ms) - median(stage.tasks_ms)) / 1000


def _idle_executors(log: EventLog) -> str | None:
    if log.cluster_manager == "local" or log.driver_s < max(_IDLE_SHARE * log.observed_s, _LEAST_IDLE_S):
        return None
    if log.scales and log.core_seconds < (1 - _IDLE_SHARE) * log.cluster.cores * log.observed_s:
        return None  # It gave them back.
    return (
        f"No task ran for {duration(log.driver_s)} of its {duration(log.observed_s)}, so its executors were idle while "
        "the driver worked or waited. Look for work in the driver, such as collect, listing files or a call to "
        "another system."
    )


def _small_files_read(log: EventLog) -> str | None:
    files, size = log.files_read or 0, log.file_bytes_read
    if files < _MANY_FILES or size is None or size / files > _SMALL_FILE_BYTES:
        return None
    return (
        f"It read {files:,} small files, of {data_size(size / files)} on average. Compact them where they are written."
    )


def _small_files_written(log: EventLog) -> str | None:
    writing = (stage for stage in log.stages if 0 < stage.output_bytes <= _SMALL_FILE_BYTES * stage.tasks)
    stage = max(writing, key=lambda stage: stage.tasks, default=None)
    if not stage or stage.tasks < _MANY_FILES:
        return None
    return (
        f"Stage {stage.stage_id} wrote {data_size(stage.output_bytes)} from {stage.tasks:,} tasks, which makes many "
        "small files. Coalesce before the write."
    )


def _partitions_left_alone(log: EventLog, settings: SizingSettings) -> str | None:
    """Why a count of partitions that looks far too high gets no change."""
    stages = [stage for stage in log.stages if stage.follows_partitions]
    largest = max((stage.shuffle_read_bytes for stage in stages), default=0)
    if not stages or largest > log.partitions * _SMALL_FILE_BYTES or log.cluster.cores > _MERGED_SHARE * log.partitions:
        return None
    seen = f"It has {log.partitions:,} shuffle partitions for {data_size(largest)}"
    if (tasks := max(stage.tasks for stage in stages)) <= _MERGED_SHARE * log.partitions and log.coalesces_partitions:
        is_written = "spark.sql.shuffle.partitions" in log.properties
        return f"{seen}, but adaptive execution merges them into {count(tasks, 'task')}." if is_written else None
    if log.depends_on_partitioning:
        return f"{seen}. They are left alone, since its result may depend on them, as with rand or first."
    if log.partitions_decide_files and not settings.change_file_count:
        return f"{seen}. They decide how many files it writes, so they change only with --change-file-count."
    return None


def _partitions_set_in_code(log: EventLog) -> str | None:
    tiny = (
        stage
        for stage in log.stages
        if stage.follows_partitions is False
        and 0 < stage.shuffle_read_bytes <= _TINY_PARTITION_BYTES * stage.tasks
        and median(stage.tasks_ms) < _TINY_TASK_MS
    )
    stage = max(tiny, key=lambda stage: stage.tasks, default=None)
    if not stage or stage.tasks < max(_MANY_TASKS, log.cluster.cores / _MERGED_SHARE):
        return None
    return (
        f"Stage {stage.stage_id} has {stage.tasks:,} partitions for {data_size(stage.shuffle_read_bytes)}. They do not "
        "follow the application's spark.sql.shuffle.partitions, so lower them where the job's code sets them."
    )


def _missing_metrics(log: EventLog) -> str | None:
    if not log.stages or log.vendor == "databricks":
        return None
    lacks_outside = log.cluster_manager in ("yarn", "kubernetes") and not log.environment.is_on(_PROCESS_METRICS)
    outside = f" For the overhead, also set {_PROCESS_METRICS}=true." if lacks_outside else ""
    if not log.peak_heap_mb:
        return f"The log has no peaks of memory, so none is cut. On Spark 3 or later, set {_HEAP_METRICS}.{outside}"
    if not log.well_sampled:
        return f"Memory was seldom sampled, so the heap keeps twice the usual headroom. Set {_HEAP_METRICS}.{outside}"
    if not log.peak_driver_heap_mb and log.cluster_manager != "local":
        return f"The log has no peak for the driver. Set spark.eventLog.logStageExecutorMetrics=true.{outside}"
    return f"The log has no peak outside the heap. Set {_PROCESS_METRICS}=true." if lacks_outside else None
