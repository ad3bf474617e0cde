"""Gathers the events of one attempt at a stage."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from agora_predictor.eventlog.schema import StageInfo, TaskInfo, TaskMetrics
from agora_predictor.eventlog.summary import Stage

_NOT_FAILURES = frozenset({"Success", "TaskKilled", "TaskCommitDenied"})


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
    launches_ms: "array[int]" = field(default_factory=_column)
    finishes_ms: "array[int]" = field(default_factory=_column)
    indexes: "array[int]" = field(default_factory=_column)
    failures: set[int] = field(default_factory=set)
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

    def update(self, info: StageInfo) -> None:
        self.parent_ids = info.parent_ids or self.parent_ids
        self.submitted_ms = max(info.submission_time or 0, 0) or self.submitted_ms
        self.completed_ms = max(info.completion_time or 0, 0) or self.completed_ms
        self.failed |= info.failure_reason is not None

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
        self.cpu_ns += metrics.executor_cpu_time
        self.totals["gc_ms"] += metrics.jvm_gc_time
        self.totals["deserialize_ms"] += metrics.executor_deserialize_time
        self.totals["memory_spilled_bytes"] += metrics.memory_bytes_spilled
        self.totals["disk_spilled_bytes"] += metrics.disk_bytes_spilled
        if metrics.peak_execution_memory > self.totals["peak_task_memory_bytes"]:
            self.totals["peak_task_memory_bytes"] = metrics.peak_execution_memory
        if fetched := metrics.shuffle_read_metrics:
            self.totals["fetch_wait_ms"] += fetched.fetch_wait_time

    def add_data(self, metrics: TaskMetrics) -> None:
        if read := metrics.input_metrics:
            self.totals["input_bytes"] += read.bytes_read
        if written := metrics.output_metrics:
            self.totals["output_bytes"] += written.bytes_written
        if fetched := metrics.shuffle_read_metrics:
            self.totals["shuffle_read_bytes"] += fetched.remote_bytes_read + fetched.local_bytes_read
        if shuffled := metrics.shuffle_write_metrics:
            self.totals["shuffle_write_bytes"] += shuffled.shuffle_bytes_written

    def summarise(self, origin_ms: int, job_id: int | None) -> Stage:
        start_ms, end_ms, launches_ms, finishes_ms = self.start_ms, self.end_ms, self.launches_ms, self.finishes_ms
        order = sorted(range(len(launches_ms)), key=launches_ms.__getitem__)
        return Stage(
            start_s=(start_ms - origin_ms) / 1000,
            first_launch_s=(launches_ms[order[0]] - origin_ms) / 1000,
            end_s=(end_ms - origin_ms) / 1000,
            tail_s=max(end_ms - max(finishes_ms), 0) / 1000,
            # A task that outlives its stage, as in a failed one, holds nothing up after that.
            tasks_ms=_column(max(min(finishes_ms[task], end_ms) - launches_ms[task], 0) for task in order),
            launches_ms=_column(launches_ms[task] - start_ms for task in order),
            task_indexes=_column(map(self.indexes.__getitem__, order)),
            failed_positions=_column(position for position, task in enumerate(order) if task in self.failures),
            stage_id=self.stage_id,
            attempt=self.attempt,
            parent_ids=self.parent_ids,
            job_id=job_id,
            failed=self.failed,
            cpu_ms=self.cpu_ns // 10**6,
            **self.totals,
        )
