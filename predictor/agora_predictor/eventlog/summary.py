"""What is kept of an event log. It holds no host name, user name, path, query text or unlisted property."""

import math
import re
from array import array
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

import msgspec
import zstandard

from agora_predictor.errors import PredictorError
from agora_predictor.eventlog.memory_use import MemoryFailure
from agora_predictor.eventlog.properties import Environment, ExecutorShape
from agora_predictor.eventlog.replay import Replay
from agora_predictor.eventlog.timeline import Allocation, Held, LoggedJob, Spans, Stage, held_until
from agora_predictor.prediction import Cluster, slots_in

# The share of a run's time that its tasks may leave unexplained, where events were dropped.
_MOST_UNEXPLAINED = 0.1
_JOB_OVERHEAD_S = 10
# The share of task time that must lie in stages with a sample of memory, for the highest sample to pass for the peak.
_WELL_SAMPLED = 0.9
_HEAVY_GC_SHARE = 0.15

_ADAPTIVE_BY_DEFAULT = (3, 2)

_TAG = b"AGLOG"
_VERSION = 1
_MAX_JSON_BYTES = 2**30
_DAMAGED = "These bytes are not the summary of an event log, or are damaged. Read the log again."


@dataclass(frozen=True)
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
    """The most that Spark announced at once. `cluster` has those that did the work."""
    peak_executors_per_host: int
    executor: ExecutorShape
    """The usual one."""
    cores_per_task: int | float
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
    jobs: tuple[LoggedJob, ...] = ()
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
    """Whether it exited with an error, or a job failed or was cancelled and none that started later succeeded."""
    failed_stages: int = 0
    unsuccessful_tasks: int = 0
    """Task attempts that failed or were killed."""
    out_of_memory: bool = False
    """Whether a task, an executor or the driver was lost for lack of memory."""
    peak_heap_mb: int | None = None
    """The most heap, garbage included, that any executor was seen to use. None where the log has no such metrics."""
    peak_managed_mb: int | None = None
    """The same for the part of the heap that Spark manages: execution memory and the cache."""
    peak_process_mb: int | None = None
    """The same for resident memory, Python workers included (spark.executor.processTreeMetrics.enabled)."""
    attempt_key: str | None = None
    """`spark.agora.key`, with which the Airflow plugin names the try of the task that started the application."""
    driver_instance_type: str | None = None
    mixed_held: tuple[Held, ...] = ()
    """`held`, where the executors differed in size, so that `executor_counts` does not tell it."""
    missing_tasks: int = 0
    """Tasks of completed stages whose events Spark dropped. `stages` has estimates for them, where any others ran."""
    # In the rest, None is unknown: the log does not tell, or the summary was stored by an earlier version.
    memory_failure: MemoryFailure | None = None
    """What ran out: an executor's heap, its memory outside the heap, or the driver's heap. None also where no size
    is the cure, as for metaspace."""
    peak_driver_heap_mb: int | None = None
    """Garbage included. Spark samples it only at each heartbeat, so a brief peak is missed."""
    peak_outside_heap_mb: int | None = None
    """The most that an executor held beside its heap, Python workers and off-heap memory included. It takes
    spark.executor.processTreeMetrics.enabled."""
    peak_storage_mb: int | None = None
    """The part of `peak_managed_mb` that is cache and broadcasts."""
    files_read: int | None = None
    """By the scans of SQL queries. A file that is scanned twice counts twice."""
    file_bytes_read: int | None = None
    """The whole size of those files."""
    partitions_decide_files: bool | None = None
    """Whether the shuffle partitions or the advisory size may decide how many files it writes."""
    depends_on_partitioning: bool | None = None
    """Whether a result may differ when rows are partitioned otherwise, as with `rand` or `first`. In doubt, true."""
    is_python: bool | None = None

    @property
    def partitions(self) -> int:
        """`spark.sql.shuffle.partitions`, as the application started."""
        return self.environment.partitions

    @property
    def _version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"[0-9]{1,4}", self.spark_version or "")[:2]))

    @cached_property
    def input_size_bytes(self) -> int:
        """How large its input was, to compare with other runs'; 0 if unknown.

        Spark 4's tasks report little of what they read of Parquet, and more the more they are, so the files count.
        """
        if self._version < (4,):
            return self.input_bytes
        has_read_plans = self.depends_on_partitioning is not None
        return max(self.input_bytes, self.file_bytes_read or 0) if has_read_plans else 0

    @property
    def adaptive(self) -> bool:
        """Whether adaptive execution was on."""
        by_default = self._version >= _ADAPTIVE_BY_DEFAULT or (self.vendor is not None and self._version >= (3,))
        return self.environment.is_on("spark.sql.adaptive.enabled", default=by_default)

    @property
    def coalesces_partitions(self) -> bool:
        """Whether adaptive execution merged small partitions, up to `advisory_partition_bytes`."""
        return self.adaptive and self.environment.is_on("spark.sql.adaptive.coalescePartitions.enabled", default=True)

    @property
    def advisory_partition_bytes(self) -> int:
        return self.environment.advisory_partition_bytes

    @property
    def driver_heap_mb(self) -> int:
        return self.environment.driver_heap_mb

    @property
    def short_of_memory(self) -> bool:
        """Whether its executors ran out of memory, spilled, or spent much of their time collecting garbage."""
        return bool(self._executors_ran_out or self.disk_spilled_bytes or self.collects_heavily)

    @property
    def collects_heavily(self) -> bool:
        """A JVM that is growing its heap also collects often, so this takes a heap that may be over half full."""
        heap_mb = self.driver_heap_mb if self.cluster_manager == "local" else self.executor.heap_mb
        return self.gc_share > _HEAVY_GC_SHARE and (self.peak_heap_mb or heap_mb) > heap_mb / 2

    @property
    def _executors_ran_out(self) -> bool:
        return self.out_of_memory and (self.memory_failure != "driver" or self.cluster_manager == "local")

    @property
    def well_sampled(self) -> bool:
        """Whether memory was sampled in nearly all of its work. Otherwise the real peaks may be far higher."""
        sampled_ms = sum(sum(stage.tasks_ms) for stage in self.stages if stage.peak_heap_mb)
        return sampled_ms > _WELL_SAMPLED * sum(sum(stage.tasks_ms) for stage in self.stages)

    def managed_heap_mb(self, cores: int | None = None) -> int | None:
        """The least heap in which an executor of so many cores has room for its cache and its largest tasks at once.

        With less it spills or evicts. The job's own objects come on top, and only `peak_heap_mb` bounds those.
        """
        if not self.well_sampled:
            return None
        slots, logged_slots = (slots_in(each or self.executor.cores, self.cores_per_task) for each in (cores, None))
        tasks_mb = max(stage.peak_task_memory_bytes * min(slots, stage.tasks) for stage in self.stages) / 2**20
        sampled_mb = (self.peak_managed_mb or 0) * max(slots / logged_slots, 1)
        heap_mb = self.environment.heap_mb_for(max(sampled_mb, tasks_mb + (self.peak_storage_mb or 0)))
        # A task's figure adds up its operators' peaks, so it can be more than there was.
        had_mb = max(self.executor.heap_mb, self.peak_heap_mb or 0) * max(slots / logged_slots, 1)
        return math.ceil(min(heap_mb, had_mb))

    @property
    def ended_at(self) -> datetime | None:
        """The end of the log, in UTC."""
        return self.started_at + timedelta(seconds=self.observed_s) if self.started_at else None

    @property
    def environment(self) -> Environment:
        return Environment(self.properties, self.cluster_manager, self.vendor)

    @property
    def dynamic_allocation(self) -> bool:
        return self.environment.dynamic_allocation

    @cached_property
    def scales(self) -> bool:
        """Whether dynamic allocation or the platform's autoscaling set the number of executors."""
        tag, environment = "spark.databricks.clusterUsageTags.cluster", self.environment
        return (
            self.dynamic_allocation
            or environment.is_on("spark.streaming.dynamicAllocation.enabled")
            or self.properties.get(f"{tag}ScalingType") == "autoscaling"
            or environment.count(f"{tag}MaxWorkers") > environment.count(f"{tag}MinWorkers")
        )

    @property
    def asked_executors(self) -> int | None:
        """The fixed number that it asked for, in the property that its cluster manager heeds."""
        if self.scales or self.cluster_manager == "local":
            return None
        if self.cluster_manager == "standalone":
            return self.environment.count("spark.cores.max") // self.executor.cores or None
        return self.environment.count("spark.executor.instances") or None

    @cached_property
    def held(self) -> tuple[Held, ...]:
        """Each change in what the executors held."""
        counts = self.executor_counts or ([(0.0, max(self.peak_executors, 1))] if self.stages else [])
        cores, memory_mb = self.executor.cores, self.executor.memory_mb
        return self.mixed_held or tuple(Held(at_s, count, count * cores, count * memory_mb) for at_s, count in counts)

    @property
    def core_seconds(self) -> float:
        return sum(held.cores * (until_s - held.at_s) for held, until_s in held_until(self.held, self.observed_s))

    @property
    def memory_mb_seconds(self) -> float:
        return sum(held.memory_mb * (until_s - held.at_s) for held, until_s in held_until(self.held, self.observed_s))

    @cached_property
    def allocation(self) -> Allocation:
        return Allocation(
            self.stages,
            self.jobs,
            self.held,
            self.observed_s,
            self.executor.cores,
            self.cores_per_task,
            self.environment,
            self.scales,
            self.asked_executors,
        )

    @cached_property
    def cluster(self) -> Cluster:
        """The executors that did the work, counted in those of the usual size. If it `scales`, at their peak."""
        return Cluster(self.allocation.executors, self.executor.cores, self.instance_type)

    @cached_property
    def runtime_s(self) -> float:
        """How long the run takes when all of `cluster` is there whenever it is wanted."""
        allocation = self.allocation
        longest_s = max(self.observed_s - allocation.stalled_s, min(self.observed_s, 0.001))
        lost_s = sum(stage.lost_ms for stage in self.stages) / 1000
        shortest_s = min(self.observed_s - allocation.shortages.total_s - lost_s, longest_s)
        if (shortest_s == longest_s and not allocation.had_extra_cores) or self._has_unlogged_stages:
            return longest_s
        replayed_s = max(self._replayed_s, shortest_s)
        return round(replayed_s if allocation.had_extra_cores else min(replayed_s, longest_s), 3) or longest_s

    @property
    def waiting_s(self) -> float:
        """How much longer the run took because executors were granted late or taken away."""
        return round(max(self.observed_s - self.runtime_s, self.allocation.stalled_s), 3)

    @property
    def driver_s(self) -> float:
        """The time in which no stage ran, but for any in which it may have been waiting for executors."""
        first_executor_s = next((held.at_s for held in self.held if held.executors), 0.0)
        in_stages = ((stage.start_s, stage.end_s) for stage in self.stages)
        explained = Spans([(0.0, first_executor_s), *self.allocation.shortages, *in_stages])
        return max(self.observed_s - explained.total_s, 0)

    @property
    def replayable(self) -> bool:
        """Whether its tasks account for its time. Otherwise it tells only a cluster and a runtime, like a plain run."""
        if self._has_unlogged_stages:
            return False
        return not self.missing_tasks or abs(self._replayed_s - self.runtime_s) <= _MOST_UNEXPLAINED * self.runtime_s

    @cached_property
    def _replayed_s(self) -> float:
        replay = Replay(self.allocation, self.observed_s)
        return replay.uncalibrated_s(replay.logged_slots)

    @cached_property
    def _has_unlogged_stages(self) -> bool:
        explained = Spans((stage.start_s, stage.end_s) for stage in self.stages) | self.allocation.shortages
        in_jobs = Spans((job.start_s, job.end_s) for job in self.jobs if job.end_s and not job.failed)
        unlogged_s = (in_jobs | explained).total_s - explained.total_s
        is_dropped = self.missing_tasks or unlogged_s > _JOB_OVERHEAD_S
        return bool(is_dropped) and unlogged_s > _MOST_UNEXPLAINED * self.observed_s

    @property
    def input_bytes(self) -> int:
        return sum(stage.input_bytes for stage in self.stages)

    @property
    def disk_spilled_bytes(self) -> int:
        return sum(stage.disk_spilled_bytes for stage in self.stages)

    @property
    def shuffle_disk_bytes(self) -> int:
        """What it wrote to the executors' local disks: shuffle and spill."""
        return sum(stage.shuffle_write_bytes for stage in self.stages) + self.disk_spilled_bytes

    @property
    def gc_share(self) -> float:
        """The share of task time that went to garbage collection."""
        task_ms = sum(sum(stage.tasks_ms) + stage.speculative_ms + stage.lost_ms for stage in self.stages)
        return min(sum(stage.gc_ms for stage in self.stages) / task_ms, 1.0) if task_ms else 0.0

    @property
    def complete(self) -> bool:
        """Whether the application's start and end are both there. Its jobs may still have failed."""
        return self.duration_s is not None

    @property
    def warnings(self) -> tuple[str, ...]:
        """What may make a prediction from this log unreliable."""
        cluster, asked, tasks = self.cluster, self.asked_executors or 0, self.successful_tasks + self.missing_tasks
        warnings = {
            f"The log is incomplete, so predictions cover only the {self.observed_s:.0f} s in it.": not self.complete,
            f"{self.failed_jobs} of the log's jobs failed, so a good run may take another time.": self.failed_jobs,
            "The application failed, so this is not the time of a good run.": self.failed,
            "The run lost a task or an executor for lack of memory.": self._executors_ran_out,
            "The driver ran out of memory.": self.memory_failure == "driver",
            f"{self.unreadable_lines} of the log's lines could not be read and were skipped.": self.unreadable_lines,
            f"Spark dropped the events of {self.missing_tasks} of the {tasks} tasks. Raise "
            "spark.scheduler.listenerbus.eventqueue.capacity.": self.missing_tasks,
            "The log lacks too many events to replay, so the job is assumed to scale like a typical one.": (
                not self.replayable
            ),
            f"The run lost {self.waiting_s:,.0f} s waiting for executors, which predictions leave out.": (
                self.waiting_s >= 1
            ),
            f"The run asked for {asked} executors and worked on {cluster.workers}.": (
                self.stages and asked > cluster.workers
            ),
            f"The executors differed in size, and count as {cluster.workers} of {cluster.cores_per_worker} cores.": (
                self.mixed_held
            ),
            "The log has no tasks, so its runtime is the same at every size.": not self.stages and self.replayable,
            "The log is of a run in local mode; a cluster adds network time.": self.cluster_manager == "local",
        }
        return tuple(warning for warning, applies in warnings.items() if applies)

    def to_bytes(self) -> bytes:
        """A compact form for storage, which `from_bytes` of this or any later version reads.

        It is a tag, a version, and the fields as JSON under zstd. A field that is added with a default needs no new
        version: older bytes take the default, and older code skips it.
        """
        fields = msgspec.json.encode(self, enc_hook=list)
        return _TAG + bytes([_VERSION]) + zstandard.ZstdCompressor(write_checksum=True).compress(fields)

    @staticmethod
    def from_bytes(content: bytes) -> "EventLog":
        """Raises `PredictorError` for bytes that `to_bytes` did not write."""
        log = _decode(bytes(content))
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


def _decode(stored: bytes) -> EventLog:
    if len(stored) <= len(_TAG) or not stored.startswith(_TAG):
        raise PredictorError(_DAMAGED)
    version, packed = stored[len(_TAG)], stored[len(_TAG) + 1 :]
    if version != _VERSION:
        raise PredictorError(f"This summary has version {version}, not {_VERSION}. Upgrade agora-scheduler.")
    try:
        if zstandard.frame_content_size(packed) > _MAX_JSON_BYTES:
            raise PredictorError(_DAMAGED)
        return msgspec.json.decode(zstandard.decompress(packed), type=EventLog)
    except (zstandard.ZstdError, msgspec.DecodeError):
        raise PredictorError(_DAMAGED) from None
