"""What is kept of an event log. It holds no host name, user name, path, query text or unlisted property."""

import math
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from agora_predictor.eventlog import stored
from agora_predictor.prediction import Cluster


@dataclass(frozen=True, slots=True)
class ExecutorShape:
    """The cores and memory of one executor. The defaults are Spark's."""

    cores: int = 1
    heap_mb: int = 1024
    overhead_mb: int | None = None
    overhead_factor: float = 0.1
    extra_mb: int = 0
    """Off-heap memory and Python's, where they are reserved."""

    @property
    def memory_mb(self) -> int:
        """All the memory that the executor takes from its node."""
        overhead_mb = max(math.floor(self.heap_mb * self.overhead_factor), 384)
        return self.heap_mb + (overhead_mb if self.overhead_mb is None else self.overhead_mb) + self.extra_mb


@dataclass(frozen=True, slots=True)
class Stage:
    """One attempt at a stage. Times count from the start of the log."""

    start_s: float
    first_launch_s: float
    end_s: float
    tail_s: float
    """From the end of its last task to its own end."""
    tasks_ms: Sequence[int]
    """How long each task attempt held its slot, in launch order. Failed attempts count; speculative copies do not."""
    launches_ms: Sequence[int] = ()
    """When each of `tasks_ms` was launched, counted from `start_s`."""
    task_indexes: Sequence[int] = ()
    """Which of the stage's tasks each of `tasks_ms` is an attempt at. A repeat is a retry; -1 is unknown."""
    failed_positions: Sequence[int] = ()
    """The positions in `tasks_ms` of the attempts that failed. One that was killed or outrun has not failed."""
    stage_id: int = 0
    attempt: int = 0
    parent_ids: tuple[int, ...] = ()
    """May name stages that were skipped, and so are not in the summary."""
    job_id: int | None = None
    failed: bool = False
    speculative_tasks: int = 0
    speculative_ms: int = 0
    """How long the speculative copies held slots, in all."""
    # Sums over every attempt. The times are parts of `tasks_ms` and `speculative_ms`.
    cpu_ms: int = 0
    """0 before Spark 2.1. It leaves out what Python workers use."""
    gc_ms: int = 0
    deserialize_ms: int = 0
    fetch_wait_ms: int = 0
    memory_spilled_bytes: int = 0
    disk_spilled_bytes: int = 0
    # Sums over the successful attempts.
    input_bytes: int = 0
    """Read from storage or from Spark's cache."""
    output_bytes: int = 0
    shuffle_read_bytes: int = 0
    shuffle_write_bytes: int = 0
    peak_task_memory_bytes: int = 0
    """The most execution memory that one task held; 0 where the log does not say."""


@dataclass(frozen=True, slots=True)
class Job:
    """One Spark job: an action, or a step of an adaptive query. Times count from the start of the log."""

    job_id: int
    start_s: float
    end_s: float | None
    """None if the log ends first."""
    failed: bool


@dataclass(frozen=True, slots=True)
class EventLog:
    """The summary of one run of a Spark application."""

    spark_version: str | None
    duration_s: float | None
    """From application start to end; None unless the log has both."""
    observed_s: float
    """The time that the log covers: the duration, if it is complete."""
    completed_stages: int
    successful_tasks: int
    failed_jobs: int
    unreadable_lines: int
    peak_executors: int
    peak_executors_per_host: int
    executor: ExecutorShape
    cores_per_task: int
    cluster_manager: str | None
    """yarn, kubernetes, standalone or local."""
    vendor: str | None
    """emr, dataproc or databricks."""
    instance_type: str | None
    """The workers' type, which few logs name."""
    properties: Mapping[str, str]
    """The Spark properties that set the number and size of executors."""
    stages: tuple[Stage, ...]
    """The stages that ran a task, in order of start."""
    jobs: tuple[Job, ...] = ()
    """In order of start. They may overlap."""
    executor_counts: tuple[tuple[float, int], ...] = ()
    """Each change in the number of live executors, as (seconds from the start of the log, the new number)."""
    app_id: str | None = None
    app_attempt: str | None = None
    app_name: str | None = None
    """With anything that looks like a secret masked."""
    started_at: datetime | None = None
    """The start of the log, in UTC."""
    failed: bool = False
    """Whether it exited with an error, or a job failed and none that started later succeeded."""
    failed_stages: int = 0
    unsuccessful_tasks: int = 0
    """Task attempts that failed or were killed."""
    out_of_memory: bool = False
    """Whether a task or an executor was lost for lack of memory."""
    peak_heap_mb: int | None = None
    """The most heap, garbage included, that any executor was seen to use. None where the log has no such metrics."""
    peak_managed_mb: int | None = None
    """The same for the part of the heap that Spark manages: execution memory and the cache."""
    peak_process_mb: int | None = None
    """The same for resident memory, Python workers included (spark.executor.processTreeMetrics.enabled)."""
    attempt_key: str | None = None
    """`spark.agora.key`, with which the Airflow plugin names the try of the task that started the application."""

    @property
    def ended_at(self) -> datetime | None:
        """The end of the log, in UTC."""
        return self.started_at + timedelta(seconds=self.observed_s) if self.started_at else None

    @property
    def dynamic_allocation(self) -> bool:
        return self.properties.get("spark.dynamicAllocation.enabled", "").lower() == "true"

    @property
    def input_bytes(self) -> int:
        return sum(stage.input_bytes for stage in self.stages)

    @property
    def disk_spilled_bytes(self) -> int:
        return sum(stage.disk_spilled_bytes for stage in self.stages)

    @property
    def gc_share(self) -> float:
        """The share of task time that went to garbage collection."""
        task_ms = sum(sum(stage.tasks_ms) + stage.speculative_ms for stage in self.stages)
        return min(sum(stage.gc_ms for stage in self.stages) / task_ms, 1.0) if task_ms else 0.0

    @property
    def complete(self) -> bool:
        """Whether the application's start and end are both there. Its jobs may still have failed."""
        return self.duration_s is not None

    @property
    def cluster(self) -> Cluster:
        """The executors that it ran on, at their peak."""
        return Cluster(max(self.peak_executors, 1), self.executor.cores, self.instance_type)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to doubt a prediction from this log."""
        doubts = {
            f"The log is incomplete, so predictions cover only the {self.observed_s:.0f} s in it.": not self.complete,
            f"{self.failed_jobs} of the log's jobs failed, so a good run may take another time.": self.failed_jobs,
            "The application failed, so this is not the time of a good run.": self.failed,
            "The run lost a task or an executor for lack of memory.": self.out_of_memory,
            f"{self.unreadable_lines} of the log's lines could not be read and were skipped.": self.unreadable_lines,
            "The log has no tasks, so its runtime is the same at every size.": not self.stages,
            "The log is of a run in local mode; a cluster adds network time.": self.cluster_manager == "local",
        }
        return tuple(doubt for doubt, applies in doubts.items() if applies)

    def to_bytes(self) -> bytes:
        """A compact form for storage, which `from_bytes` of this or any later version reads."""
        return stored.encode(self)

    @staticmethod
    def from_bytes(content: bytes) -> "EventLog":
        """Raises `PredictorError` for bytes that `to_bytes` did not write."""
        log = stored.decode(bytes(content), EventLog)
        return replace(log, stages=tuple(map(_with_arrays, log.stages)))


def _with_arrays(stage: Stage) -> Stage:
    """As the reader makes it: an array takes a fifth of a list's memory."""
    return replace(
        stage,
        tasks_ms=array("q", stage.tasks_ms),
        launches_ms=array("q", stage.launches_ms),
        task_indexes=array("q", stage.task_indexes),
        failed_positions=array("q", stage.failed_positions),
    )
