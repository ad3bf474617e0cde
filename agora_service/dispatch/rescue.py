"""Gives more memory to the retry of a try that ran out of it, as far as its limits allow."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from agora_predictor import Environment, ExecutorShape, MemoryFailure
from agora_service.dispatch.dag_run import AttemptRecord, DagRun, MemoryLimits
from agora_service.dispatch.messages import Config
from agora_service.model import Option
from agora_service.model.problem import RESCUE
from agora_service.sizing.fit import HEAP_STEP_MB
from agora_service.sizing.size import (
    DRIVER_HEAP,
    EXECUTOR_CORES,
    HEAP,
    INSTANCES,
    MAX_EXECUTORS,
    OVERHEAD,
    TOTAL_CORES,
    autoscales,
    memory_mb_in,
    properties_in,
    size_in,
    spark_size,
)

SETTING_OF: Mapping[MemoryFailure, str] = {"heap": HEAP, "container": OVERHEAD, "driver": DRIVER_HEAP}

_IN_WORDS: Mapping[MemoryFailure, str] = {
    "heap": "ran out of heap",
    "container": "ran out of memory outside the heap",
    "driver": "ran out of memory in its driver",
}
# Most tasks have one retry, so a step has to be large enough at the first go.
_GROWTH = 2
# The default overhead is too small for twice as much to help a Python worker.
_LEAST_OVERHEAD_STEP_MB = 1024
_NO_LIMITS = MemoryLimits()


class Rescue(NamedTuple):
    """Without an option, the try gets its author's memory."""

    option: Option | None
    reason: str
    has_worked: bool = False


def rescue_of(run: DagRun, task_id: str, record: AttemptRecord) -> Rescue | None:
    """None unless a lack of memory in an earlier try bears on this one."""
    if run.mode != "apply" or not record.earlier:
        return None
    if any(each.report and each.report.got_no_executors for each in record.earlier):
        return Rescue(None, "the cluster had no room for an executor with more memory")
    last = record.earlier[-1]
    if failure := _memory_failure(run, last):
        return _Rescuer.of(run, task_id, record).after(last, failure)
    if last.rescue and last.rescue.name == RESCUE:
        return Rescue(last.rescue, f"it keeps the memory that try {last.try_number} was given")
    return None


def what_worked(run: DagRun, task_id: str, record: AttemptRecord) -> Rescue | None:
    """In place of the author's settings, if these ran out of memory in an earlier run that was then rescued."""
    limits = run.graph.memory_limits.get(task_id)
    if run.mode != "apply" or not (limits and limits.worked):
        return None
    option = _Rescuer.of(run, task_id, record).on_what_worked()
    reason = "it ran out of memory as written, and starts from what worked"
    # An option of the task's own comes with a note that says what to write.
    return Rescue(option, f"{reason}. {_to_keep(limits.worked)}" if option.name == RESCUE else reason, has_worked=True)


def is_known_to_fit(run: DagRun, task_id: str, option: Option) -> bool:
    placed_mb, asked_mb = run.graph.memory_limits.get(task_id, _NO_LIMITS).placed_mb, memory_mb_in(option.config)
    return all(asked_mb[key] <= placed_mb[key] for key in placed_mb.keys() & option.config.keys())


def _memory_failure(run: DagRun, record: AttemptRecord) -> MemoryFailure | None:
    """The task's own output has the last word, since a log ends where its driver does."""
    if (report := record.report) is None or report.outcome != "failed" or report.sized_itself:
        return None
    told = report.memory_failure or run.logged_failures.get(report.key or "")
    return told or ("heap" if report.out_of_memory else None)


@dataclass(frozen=True)
class _Rescuer:
    limits: MemoryLimits
    today: Option
    written: Config
    """With the cluster's defaults."""

    @classmethod
    def of(cls, run: DagRun, task_id: str, record: AttemptRecord) -> "_Rescuer":
        limits = run.graph.memory_limits.get(task_id, _NO_LIMITS)
        today = run.graph.option(task_id) if task_id in run.graph.tasks else Option(RESCUE, 0)
        return cls(limits, today, {**limits.defaults, **(record.ask.written or run.traits_of(task_id).written)})

    def after(self, failed: AttemptRecord, failure: MemoryFailure) -> Rescue:
        cause, key = f"try {failed.try_number} {_IN_WORDS[failure]}", SETTING_OF[failure]
        ran_on = {**self.written, **_config_of(failed)}
        had_mb, usual_mb = memory_mb_in(ran_on), memory_mb_in(self._usual)
        had_mb[HEAP] = had_mb[HEAP] * _executor(self._usual).cores // _executor(ran_on).cores
        # What overflows the overhead lives in unused heap, so a smaller heap can get a container killed too.
        causes = (key, HEAP) if failure == "container" else (key,)
        if any(had_mb[name] < usual_mb[name] for name in causes) or self._has_smaller_nodes(ran_on):
            return Rescue(None, f"{cause} on less than its author's memory")
        if failure != "driver" and _partitions(ran_on) < _partitions(self._usual):
            return Rescue(None, f"{cause} on fewer than its author's partitions")
        if key not in self.limits.settings and failure != "driver" and self.limits.larger_nodes:
            return self._with_larger_nodes(ran_on, cause)
        grown = (name for name in self.limits.settings if name in ran_on and had_mb[name] > usual_mb[name])
        kept = {**self.limits.worked, **{name: spark_size(had_mb[name]) for name in sorted(grown)}}
        size_mb, obstacle = self._grown(kept, key, had_mb[key])
        if size_mb > had_mb[key]:
            changes = {**kept, key: spark_size(size_mb)}
            growth = f"its {key} goes from {spark_size(had_mb[key])} to {changes[key]}"
            limit = f", the most that {obstacle} allows" if obstacle else ""
            return Rescue(self._option(changes), f"{cause}: {growth}{limit}. {_to_keep(changes)}")
        has_grown = kept != self.limits.worked and not self._obstacle(kept)
        return Rescue(self._option(kept) if has_grown else None, f"{cause}, but {obstacle} allows no more {key}")

    def on_what_worked(self) -> Option:
        worked = self.limits.worked
        if "instance_type" in worked:
            return self._on_larger_nodes(str(worked["instance_type"]))
        option = self._option(worked)
        return self.today if option.config.items() <= self.today.config.items() else option

    def _on_larger_nodes(self, instance_type: str) -> Option:
        demand = dict(self.today.demand)
        if "memory_gb" in demand:
            demand["memory_gb"] *= self.limits.larger_nodes[instance_type]
        return Option(RESCUE, self.today.duration_s, self.today.cost, demand, config={"instance_type": instance_type})

    @cached_property
    def _usual(self) -> Config:
        return {**self.written, **self.limits.worked}

    def _has_smaller_nodes(self, ran_on: Config) -> bool:
        """Or may have: its author's type and the richer ones are all that is known here."""
        types = (self.written.get("instance_type"), *self.limits.larger_nodes)
        return ran_on.get("instance_type") not in types

    def _with_larger_nodes(self, ran_on: Config, cause: str) -> Rescue:
        nodes = self.limits.larger_nodes
        had = nodes.get(str(ran_on.get("instance_type")), 1.0)
        largest = max(nodes, key=nodes.__getitem__)
        name = min((name for name in nodes if nodes[name] > had), key=nodes.__getitem__, default=largest)
        option = self._on_larger_nodes(name)
        return Rescue(option, f"{cause}: its workers are {name}, which has more memory. {_to_keep(option.config)}")

    def _grown(self, kept: Config, key: str, had_mb: int) -> tuple[int, str | None]:
        """The next size of a setting, and what keeps it from being a whole step."""
        if key not in self.limits.settings:
            return had_mb, "its pin" if key in self.limits.pinned else "its operator"
        wanted_mb = max(_GROWTH * had_mb, had_mb + _LEAST_OVERHEAD_STEP_MB if key == OVERHEAD else 0)

        def obstacle_to(size_mb: int) -> str | None:
            return self._limit_passed(key, size_mb) or self._obstacle({**kept, key: spark_size(size_mb)})

        if not obstacle_to(wanted_mb):
            return wanted_mb, None
        sizes_mb = range((had_mb // HEAP_STEP_MB + 1) * HEAP_STEP_MB, wanted_mb, HEAP_STEP_MB)
        allowed = bisect_left(sizes_mb, True, key=lambda size_mb: obstacle_to(size_mb) is not None)
        too_much_mb = sizes_mb[allowed] if allowed < len(sizes_mb) else wanted_mb
        return sizes_mb[allowed - 1] if allowed else had_mb, obstacle_to(too_much_mb)

    def _limit_passed(self, key: str, size_mb: int) -> str | None:
        limits, written_mb = self.limits, memory_mb_in(self.written)[key]
        counted_mb = max(written_mb, _LEAST_OVERHEAD_STEP_MB if key == OVERHEAD else 0)
        if limits.max_factor == 1 or size_mb > limits.max_factor * counted_mb:
            return "AGORA_RESCUE_MAX_FACTOR"
        if size_mb > limits.most_mb.get(key, math.inf):
            return "its service or its worker"
        if not limits.is_watched and size_mb > limits.placed_mb.get(key, math.inf):
            return "what is known to fit without sizing.node"
        # A driver with a limit of its own does not run on the cluster's nodes.
        is_on_a_node = key == DRIVER_HEAP and key not in limits.most_mb
        return "a node" if is_on_a_node and ExecutorShape(1, size_mb).memory_mb > (limits.node_mb or math.inf) else None

    def _obstacle(self, changes: Config) -> str | None:
        """What would keep a job with these changes from being scheduled."""
        executor_mb = _executor({**self._usual, **changes}).memory_mb
        if executor_mb > max(self.limits.node_mb or math.inf, _executor(self._usual).memory_mb):
            return "a node"
        return "the capacity" if self._executors and self._fitting(changes) < self._fewest else None

    @property
    def _fewest(self) -> int:
        return min(self._executors, self.limits.min_executors or self._executors)

    @cached_property
    def _executors(self) -> int:
        """How many it holds as written, or at least. 0 on nodes of its own, whose demand stays the same."""
        if self.limits.rents_nodes:
            return 0
        size = size_in(self._usual, self.limits.platform)
        by_demand = int(self.today.demand.get("vcpus", 0)) // _executor(self._usual).cores
        return (size and size.executors) or by_demand or 1

    def _driver_mb(self, changes: Config) -> float:
        """What is booked for it besides its executors."""
        booked_mb = 1024 * self.today.demand.get("memory_gb", 0) - self._executors * _executor(self._usual).memory_mb
        before, after = (ExecutorShape(1, memory_mb_in({**self._usual, **its})[DRIVER_HEAP]) for its in ({}, changes))
        is_among_them = booked_mb > 1 and DRIVER_HEAP not in self.limits.most_mb
        return max(booked_mb, 0.0) + (after.memory_mb - before.memory_mb if is_among_them else 0)

    def _fitting(self, changes: Config) -> int:
        """As many of its executors as the capacity holds."""
        if self.limits.capacity_mb is None:
            return self._executors
        room_mb = self.limits.capacity_mb - self._driver_mb(changes)
        return min(self._executors, int(room_mb // max(_executor({**self._usual, **changes}).memory_mb, 1)))

    def _option(self, changes: Config) -> Option:
        option = Option(RESCUE, self.today.duration_s, self.today.cost, self.today.demand, config=dict(changes))
        if not self._executors:
            return option
        executor, demand = _executor({**self._usual, **changes}), dict(option.demand)
        count = max(self._fitting(changes), self._fewest)
        if demand:
            demand["memory_gb"] = round((count * executor.memory_mb + self._driver_mb(changes)) / 1024, 3)
        if count == self._executors:
            return replace(option, demand=demand)
        if "vcpus" in demand:
            demand["vcpus"] = max(demand["vcpus"] - (self._executors - count) * executor.cores, count * executor.cores)
        duration_s, config = option.duration_s * self._executors / count, {**changes, **self._counted(count)}
        return replace(option, duration_s=duration_s, demand=demand, config=config)

    def _counted(self, executors: int) -> dict[str, str]:
        """In the settings by which its author counts them."""
        if autoscales(self._usual):
            return {MAX_EXECUTORS: str(executors)}
        counts = {INSTANCES: str(executors), TOTAL_CORES: str(executors * _executor(self._usual).cores)}
        return {key: count for key, count in counts.items() if key in self._usual} or counts


def _config_of(record: AttemptRecord) -> Config:
    reported = record.report.config if record.report else {}
    return reported or (record.admission.config if record.admission else {})


def _executor(config: Config) -> ExecutorShape:
    environment = Environment(properties_in(config))
    return environment.executor(environment.count(EXECUTOR_CORES) or 1)


def _partitions(config: Config) -> int:
    return Environment(properties_in(config)).partitions


def _to_keep(changes: Config) -> str:
    return f"To keep that, set {' and '.join(f'{key} to {value}' for key, value in changes.items())} in the DAG"
