"""Follows a log's stages, jobs and executors from event to event, and sums up each at the end."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from math import ceil
from statistics import median_high, median_low

from agora_predictor.eventlog.memory_use import megabytes
from agora_predictor.eventlog.properties import Environment, ExecutorShape
from agora_predictor.eventlog.queries import StageSource
from agora_predictor.eventlog.schema import (
    ExecutorChange,
    ExecutorInfo,
    JobEnd,
    JobStart,
    ResourceProfileAdded,
    StageInfo,
    TaskInfo,
    TaskMetrics,
)
from agora_predictor.eventlog.timeline import Held, LoggedJob, Stage

_NOT_FAILURES = frozenset({"Success", "TaskKilled", "TaskCommitDenied"})
_DATA = ("input_bytes", "output_bytes", "shuffle_read_bytes", "shuffle_write_bytes", "disk_spilled_bytes")
# A damaged count of tasks must not fill the memory.
_MOST_ESTIMATED_PER_LOGGED = 100

_CANCELLED = r"(\[SPARK_JOB_CANCELLED\] )?Job \d+ cancelled\b"
_BY_ADAPTIVE_EXECUTION = re.compile(
    rf"{_CANCELLED}(?! part of cancelled job).*(adaptive (query|execution|plan)|\bAQE\b|query stage)", re.IGNORECASE
)
# Before Spark 4 it gives no reason, or names a broadcast's group or tag. So do the web UI and a broadcast's timeout.
_BY_ANYONE = re.compile(
    rf"{_CANCELLED}\s*(part of cancelled job (group [0-9a-f-]{{36}}|tags? broadcast exchange .*))?\s*(SQLSTATE: \w+)?"
)
# Adaptive execution plans again, and cancels what it no longer needs, as soon as one of its jobs succeeds.
_REPLANNING_MS = 5_000

# Spark gives a free slot to a waiting task within this time, even if the task's data is elsewhere.
_LOCALITY_WAIT_MS = 10_000
_LAUNCH_MS = 2_000


def _column(values: Iterable[int] = ()) -> "array[int]":
    return array("q", values)


@dataclass(slots=True)
class StageAttempt:
    stage_id: int
    attempt: int
    parent_ids: tuple[int, ...] = ()
    submitted_ms: int = 0
    completed_ms: int = 0
    failed: bool = False
    tasks: int = 0
    successes: int = 0
    profile_id: int = 0
    launches_ms: "array[int]" = field(default_factory=_column)
    finishes_ms: "array[int]" = field(default_factory=_column)
    indexes: "array[int]" = field(default_factory=_column)
    failures: set[int] = field(default_factory=set)
    lost: set[tuple[int, int]] = field(default_factory=set)
    """The index and launch time of each attempt whose work was lost with an executor."""
    reads_bytes: "array[int]" = field(default_factory=_column)
    max_shuffle_read_bytes: int = 0
    peak_heap_bytes: int = 0
    source: StageSource = field(default_factory=StageSource)
    cpu_ns: int = 0
    totals: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    """The counts and sums of `Stage`, by the name of the field."""

    @property
    def start_ms(self) -> int:
        first_launch_ms = min(self.launches_ms)
        return min(self.submitted_ms or first_launch_ms, first_launch_ms)

    @property
    def end_ms(self) -> int:
        return max(self.completed_ms or max(self.finishes_ms), self.start_ms)

    @property
    def missing_tasks(self) -> int:
        """A later attempt at a stage may take over the results of an earlier one, so it need not run all its tasks."""
        is_whole = self.completed_ms and not self.failed and not self.attempt
        return max(self.tasks - self.successes, 0) if is_whole else 0

    @property
    def is_unfinished(self) -> bool:
        return not self.completed_ms and self.successes < self.tasks

    def update(self, info: StageInfo) -> None:
        self.parent_ids = info.parent_ids or self.parent_ids
        self.submitted_ms = max(info.submission_time or 0, 0) or self.submitted_ms
        self.completed_ms = max(info.completion_time or 0, 0) or self.completed_ms
        self.tasks = info.number_of_tasks or self.tasks
        self.profile_id = info.resource_profile_id or self.profile_id
        self.failed |= info.failure_reason is not None
        if info.rdd_info:
            self.source = StageSource.of(info.rdd_info)

    def add_task(self, task: TaskInfo, reason: str) -> None:
        if not task.finish_time >= task.launch_time > 0:
            return
        if task.speculative:  # A copy only uses a slot that is spare.
            self.totals["speculative_tasks"] += 1
            self.totals["speculative_ms"] += task.finish_time - task.launch_time
            return
        if reason not in _NOT_FAILURES:
            self.failures.add(len(self.indexes))
        self.launches_ms.append(task.launch_time)
        self.finishes_ms.append(task.finish_time)
        self.indexes.append(task.index)

    def add_effort(self, metrics: TaskMetrics) -> None:
        totals = self.totals
        self.cpu_ns += metrics.executor_cpu_time
        totals["gc_ms"] += metrics.jvm_gc_time
        totals["deserialize_ms"] += metrics.executor_deserialize_time
        if metrics.memory_bytes_spilled or metrics.disk_bytes_spilled:
            totals["memory_spilled_bytes"] += metrics.memory_bytes_spilled
            totals["disk_spilled_bytes"] += metrics.disk_bytes_spilled
        if metrics.peak_execution_memory > totals["peak_task_memory_bytes"]:
            totals["peak_task_memory_bytes"] = metrics.peak_execution_memory
        if (fetched := metrics.shuffle_read_metrics) and fetched.fetch_wait_time:
            totals["fetch_wait_ms"] += fetched.fetch_wait_time

    def add_data(self, metrics: TaskMetrics) -> None:
        input_bytes = shuffle_bytes = 0
        if (read := metrics.input_metrics) and (input_bytes := read.bytes_read):
            self.totals["input_bytes"] += input_bytes
        if (written := metrics.output_metrics) and written.bytes_written:
            self.totals["output_bytes"] += written.bytes_written
        if fetched := metrics.shuffle_read_metrics:
            shuffle_bytes = fetched.remote_bytes_read + fetched.local_bytes_read
            self.totals["shuffle_read_bytes"] += shuffle_bytes
            if shuffle_bytes > self.max_shuffle_read_bytes:
                self.max_shuffle_read_bytes = shuffle_bytes
        if shuffled := metrics.shuffle_write_metrics:
            self.totals["shuffle_write_bytes"] += shuffled.shuffle_bytes_written
        self.reads_bytes.append(input_bytes + shuffle_bytes)

    def _without(self, lost: set[int], order: list[int]) -> list[int]:
        """A task that had to run again takes the place that it first had."""
        first_place: dict[int, int] = {}
        for place, task in enumerate(order):
            if task in lost and self.indexes[task] >= 0:
                first_place.setdefault(self.indexes[task], place)
        places = {task: min(first_place.get(self.indexes[task], place), place) for place, task in enumerate(order)}
        return sorted((task for task in order if task not in lost), key=places.__getitem__)

    def summarise(
        self, origin_ms: int, job_id: int | None, cores_per_task: float | None, *, follows_partitions: bool
    ) -> Stage:
        start_ms, end_ms, launches_ms, finishes_ms = self.start_ms, self.end_ms, self.launches_ms, self.finishes_ms
        order = sorted(range(len(launches_ms)), key=launches_ms.__getitem__)
        first_launch_ms = launches_ms[order[0]]
        lost = {task for task in order if (self.indexes[task], launches_ms[task]) in self.lost} if self.lost else set()
        # A task that outlives its stage, as in a failed one, holds nothing up after that.
        if max(finishes_ms) > end_ms:
            finishes_ms = _column(
                max(min(finish_ms, end_ms), launch_ms)
                for launch_ms, finish_ms in zip(launches_ms, finishes_ms, strict=True)
            )
        if lost:
            order = self._without(lost, order)
        stage = Stage(
            start_s=(start_ms - origin_ms) / 1000,
            first_launch_s=(first_launch_ms - origin_ms) / 1000,
            end_s=(end_ms - origin_ms) / 1000,
            tail_s=max(end_ms - max(finishes_ms), 0) / 1000,
            tasks_ms=_column([finishes_ms[task] - launches_ms[task] for task in order]),
            launches_ms=_column([launches_ms[task] - start_ms for task in order]),
            task_indexes=_column(map(self.indexes.__getitem__, order)),
            failed_positions=_column(position for position, task in enumerate(order) if task in self.failures),
            stage_id=self.stage_id,
            attempt=self.attempt,
            parent_ids=self.parent_ids,
            job_id=job_id,
            failed=self.failed,
            cpu_ms=self.cpu_ns // 10**6,
            lost_ms=sum(finishes_ms[task] - launches_ms[task] for task in lost),
            cores_per_task=cores_per_task,
            max_task_shuffle_read_bytes=self.max_shuffle_read_bytes if self.reads_bytes else None,
            max_task_read_bytes=max(self.reads_bytes, default=None),
            median_task_read_bytes=median_low(self.reads_bytes) if self.reads_bytes else None,
            peak_heap_mb=megabytes(self.peak_heap_bytes) or None,
            follows_partitions=follows_partitions,
            **self.totals,
        )
        return _with_estimates(stage, self.missing_tasks, self.successes) if self.missing_tasks else stage


@dataclass(slots=True)
class _Job:
    """`start` and `end` are the places of its events in the log, since the oldest logs give jobs no times."""

    start: int = 0
    end: int = 0
    started_ms: int = 0
    ended_ms: int = 0
    failure: str | None = None

    @property
    def succeeded(self) -> bool:
        return bool(self.end) and self.failure is None


class JobTracker:
    def __init__(self) -> None:
        self.job_of_stage: dict[int, int] = {}
        self.query_of_stage: dict[int, int | None] = {}
        self._jobs: dict[int, _Job] = {}
        self._events = 0

    def start(self, event: JobStart) -> None:
        job = self._job(event.job_id)
        job.start, job.started_ms = self._events, event.submission_time or 0
        for stage_id in event.stage_ids:
            self.job_of_stage.setdefault(stage_id, event.job_id)
            self.query_of_stage.setdefault(stage_id, event.properties.query_id if event.properties else None)

    def end(self, event: JobEnd) -> None:
        job, result = self._job(event.job_id), event.job_result
        job.end, job.ended_ms = self._events, event.completion_time or 0
        if result.result != "JobSucceeded":
            job.failure = (result.exception and result.exception.message) or result.result

    def failures(self, cut_off_stages: Collection[int]) -> set[int]:
        """The jobs that failed or were cancelled, or of which the application's end cut off a stage."""
        last_success_ms = max((job.ended_ms for job in self._jobs.values() if job.succeeded), default=None)
        failed = {
            job_id for job_id, job in self._jobs.items() if job.failure and not _was_not_needed(job, last_success_ms)
        }
        cut_off = (self.job_of_stage[stage_id] for stage_id in cut_off_stages if stage_id in self.job_of_stage)
        return failed | {job_id for job_id in cut_off if not self._jobs[job_id].end}

    def ended_in(self, failures: Collection[int]) -> bool:
        """A job that was already running may well succeed after the failure that ends the application."""
        last_good_start = max((job.start for job in self._jobs.values() if job.succeeded), default=0)
        return any((self._jobs[job_id].end or self._jobs[job_id].start) > last_good_start for job_id in failures)

    def summarise(self, origin_ms: int, failures: Collection[int]) -> tuple[LoggedJob, ...]:
        """Jobs without times are left out."""
        jobs = []
        for job_id, job in sorted(self._jobs.items(), key=lambda item: item[1].started_ms):
            if job.started_ms > 0:
                end_s = (max(job.ended_ms, job.started_ms, origin_ms) - origin_ms) / 1000 if job.ended_ms else None
                jobs.append(LoggedJob(job_id, max(job.started_ms - origin_ms, 0) / 1000, end_s, job_id in failures))
        return tuple(jobs)

    def _job(self, job_id: int) -> _Job:
        self._events += 1
        return self._jobs.setdefault(job_id, _Job())


@dataclass(frozen=True, slots=True)
class _Executor:
    added_ms: int
    removed_ms: int | None = None
    cores: int | None = None
    profile_id: int = 0


@dataclass(slots=True)
class _TaskTimes:
    launches_ms: "array[int]" = field(default_factory=lambda: array("q"))
    finishes_ms: "array[int]" = field(default_factory=lambda: array("q"))

    @property
    def most_at_once(self) -> int:
        """Spark notes a task's end a little after it has filled the slot again, so only its first half counts."""
        middles_ms = (sum(times) / 2 for times in zip(self.launches_ms, self.finishes_ms, strict=True))
        changes = sorted([*((ms, 1) for ms in self.launches_ms), *((ms, -1) for ms in middles_ms)])
        return max(1, *accumulate(change for _, change in changes))


class ExecutorTracker:
    """The peaks are of announced executors, in file order. What was held is in the order of the clock."""

    def __init__(self) -> None:
        self.peak = self.peak_per_host = 0
        self.announced: dict[str, _Executor] = {}
        self._hosts: dict[str, str | None] = {}
        self._on_host: Counter[str | None] = Counter()
        self._removed_ms: dict[str, int] = {}
        self._unannounced: defaultdict[str | None, _TaskTimes] = defaultdict(_TaskTimes)

    def add(self, event: ExecutorChange) -> None:
        info = event.executor_info or ExecutorInfo()
        self._forget(event.executor_id)
        self._hosts[event.executor_id] = info.host
        self._on_host[info.host] += 1
        executor = _Executor(event.timestamp or 0, None, info.total_cores or None, info.resource_profile_id)
        self.announced.setdefault(event.executor_id, executor)
        self.peak = max(self.peak, len(self._hosts))
        self.peak_per_host = max(self.peak_per_host, self._on_host[info.host] if info.host else 1)

    def remove(self, event: ExecutorChange) -> None:
        self._forget(event.executor_id)
        if event.timestamp:
            self._removed_ms.setdefault(event.executor_id, event.timestamp)

    def note_unannounced(self, task: TaskInfo) -> None:
        if task.finish_time >= task.launch_time > 0:
            tasks = self._unannounced[task.executor_id]
            tasks.launches_ms.append(task.launch_time)
            tasks.finishes_ms.append(task.finish_time)

    def summarise(self, attempts: Sequence[StageAttempt], environment: Environment) -> list[_Executor]:
        """Those that were announced, and those that only their tasks tell of."""
        unannounced = {
            name: tasks
            for name, tasks in self._unannounced.items()
            if name not in self.announced and not (name is None and self.announced)
        }
        inferred = _inferred(unannounced, attempts, environment, _usual_cores(self.announced.values(), environment))
        return [
            replace(each, removed_ms=self._removed_ms.get(name or "", each.removed_ms))
            for name, each in (*self.announced.items(), *inferred.items())
        ]

    def _forget(self, executor: str) -> None:
        if executor in self._hosts:
            self._on_host[self._hosts.pop(executor)] -= 1


def usual_shape(executors: Sequence[_Executor], environment: Environment) -> ExecutorShape:
    cores = _usual_cores(executors, environment) or 1
    return environment.executor(max(cores, ceil(environment.cores_per_task)))


def held_over_time(
    executors: Iterable[_Executor],
    usual: ExecutorShape,
    environment: Environment,
    profiles: Mapping[int, ResourceProfileAdded],
    origin_ms: int,
) -> tuple[Held, ...]:
    """An executor without a start time was there from the start."""
    changes: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
    for each in executors:
        cores, added_ms = each.cores or usual.cores, max(each.added_ms, origin_ms)
        if each.profile_id and each.profile_id in profiles:
            memory_mb = _with_profile(usual, profiles[each.profile_id]).memory_mb
        elif environment.count("spark.executor.cores") == usual.cores:
            memory_mb = usual.memory_mb * cores // usual.cores  # As EMR fits executors to nodes of several types.
        else:
            memory_mb = usual.memory_mb  # A standalone executor takes all of a worker's cores, with the same heap.
        changes[added_ms].append((1, cores, memory_mb))
        if each.removed_ms:
            changes[max(each.removed_ms, added_ms)].append((-1, -cores, -memory_mb))
    held, totals = [], (0, 0, 0)
    for timestamp_ms in sorted(changes):
        count, cores, memory_mb = map(sum, zip(totals, *changes[timestamp_ms], strict=True))
        if (count, cores, memory_mb) != totals:
            totals = count, cores, memory_mb
            held.append(Held((timestamp_ms - origin_ms) / 1000, *totals))
    return tuple(held)


def _with_estimates(stage: Stage, missing: int, logged: int) -> Stage:
    """Take the tasks whose events were dropped to be like the others. They may have been the first or the last."""
    failed = set(stage.failed_positions)
    like_ms = [task_ms for position, task_ms in enumerate(stage.tasks_ms) if position not in failed]
    if not (like_ms and logged):
        return stage
    count = min(missing, _MOST_ESTIMATED_PER_LOGGED * logged)
    estimates_ms = [like_ms[task * len(like_ms) // count] for task in range(count)]
    last_launch_ms = max(round((stage.end_s - stage.start_s) * 1000) - min(estimates_ms), max(stage.launches_ms))
    return replace(
        stage,
        first_launch_s=stage.start_s,
        tail_s=0.0,
        tasks_ms=_column([*stage.tasks_ms, *estimates_ms]),
        launches_ms=_column([*stage.launches_ms, *[last_launch_ms] * count]),
        task_indexes=_column([*stage.task_indexes, *[-1] * count]),
        **{name: getattr(stage, name) * (logged + missing) // logged for name in _DATA},
    )


def _was_not_needed(job: _Job, last_success_ms: int | None) -> bool:
    """Adaptive execution cancels jobs that it no longer needs, which is no failure."""
    message = job.failure or ""
    went_on = last_success_ms is not None and last_success_ms >= job.ended_ms - _REPLANNING_MS
    return bool(_BY_ADAPTIVE_EXECUTION.match(message) or (went_on and _BY_ANYONE.fullmatch(message)))


def _inferred(
    unannounced: Mapping[str | None, _TaskTimes],
    attempts: Sequence[StageAttempt],
    environment: Environment,
    usual_cores: int | None,
) -> dict[str | None, _Executor]:
    """Each came with its first task. It was gone after its last, if others then waited for a slot."""
    if not (unannounced and attempts):
        return {}
    first_ms = attempts[0].start_ms + _LAUNCH_MS
    waits_ms = ((attempt.start_ms, max(attempt.launches_ms)) for attempt in attempts)
    backlog_ms = max((last_ms for start_ms, last_ms in waits_ms if last_ms - start_ms > _LOCALITY_WAIT_MS), default=0)
    widths = {name: ceil(tasks.most_at_once * environment.cores_per_task) for name, tasks in unannounced.items()}
    usual_cores = usual_cores or median_high(widths.values())
    executors = {}
    for name, tasks in unannounced.items():
        launch_ms, finish_ms = min(tasks.launches_ms), max(tasks.finishes_ms)
        cores = max(widths[name] // usual_cores, 1) * usual_cores
        is_gone = finish_ms + _LOCALITY_WAIT_MS < backlog_ms
        executors[name] = _Executor(launch_ms if launch_ms > first_ms else 0, finish_ms if is_gone else None, cores)
    return executors


def _usual_cores(executors: Iterable[_Executor], environment: Environment) -> int | None:
    """The size that the logged heap goes with: the one asked for, unless no executor has it."""
    asked = environment.count("spark.executor.cores") if environment.cluster_manager != "local" else 0
    sizes = Counter(each.cores for each in executors if each.cores and not each.profile_id)
    return (asked or None) if asked in sizes or not sizes else sizes.most_common(1)[0][0]


def _with_profile(usual: ExecutorShape, profile: ResourceProfileAdded) -> ExecutorShape:
    asked_mb = {name: int(request.amount) for name, request in profile.executor_resource_requests.items()}
    return replace(
        usual,
        heap_mb=asked_mb.get("memory", usual.heap_mb),
        overhead_mb=asked_mb.get("memoryOverhead", usual.overhead_mb),
        extra_mb=asked_mb.get("offHeap", 0) + asked_mb.get("pyspark.memory", 0) or usual.extra_mb,
    )
