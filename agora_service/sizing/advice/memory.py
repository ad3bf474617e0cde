"""The rules for an executor's heap, overhead and cores, and for the driver's heap."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from agora_predictor import Environment, EventLog, ExecutorShape
from agora_service.sizing.advice.use import (
    LIKE_LOAD,
    MB,
    Advised,
    LoggedUse,
    SettingChange,
    can_be_split,
    data_handled,
    has_heavy_key,
    is_whole,
    most_tasks_at_once,
    round_up,
    spills_heavily,
)
from agora_service.sizing.fit import HEAP_STEP_MB, LEAST_HEAP_MB
from agora_service.sizing.size import DRIVER_HEAP, EXECUTOR_CORES, HEAP, OVERHEAD, overhead_mb, spark_size
from agora_service.text.wording import count, data_size

_RUNS_TO_OUTLIVE_A_FAILURE = 5
# A cut that leaves more than this share is not worth its risk.
_WORTH_A_CUT = 0.8
_RAISE = 1.5
# How much larger a share of one heap than of another garbage alone may fill.
_GARBAGE_SPREAD = 1.5
_MOST_RAISE_WITHOUT_FAILURE = 2
_MANAGED_HEADROOM = 1.25
_NOTABLE_GROWTH = 1.2
_HEAP_PER_CORE_MB = 256
_DEFAULT_DRIVER_HEAP_MB = 1024
# One `collect` can fall between two samples, and a driver's failure ends the application.
_DRIVER_HEADROOM = 3
_LEAST_TELLING_GC_S = 10
_OVERHEAD_RAISE_MB = 1024
_NEARLY_FULL = 0.9
_IN_STEP = "Each core keeps its share of it."
_USUAL_CORES = 4
_MOST_CORES_PER_HEAP = 8


class Reshaped(NamedTuple):
    executor: ExecutorShape
    changes: tuple[SettingChange, ...] = ()


def peak_on(cores: int, peak_mb: float, seen_cores: int) -> float:
    """Part of a peak, such as broadcast data, does not shrink with the cores."""
    return peak_mb * max(cores / seen_cores, 1)


def safe_heap_mb(log: EventLog, cores: int, headroom: float) -> float:
    """The heap on which this run should neither fail nor spill with so many cores. 0 if its log has no peak."""
    if not log.peak_heap_mb:
        return 0.0
    by_peak_mb = peak_on(cores, _highest_mb(log, log.peak_heap_mb) * headroom, log.executor.cores)
    return max(by_peak_mb, (log.managed_heap_mb(cores) or 0) * _MANAGED_HEADROOM)


def advise_executor(use: LoggedUse, cores: int | None = None) -> Reshaped:
    """The heap and the overhead for an executor of so many cores: by default, today's."""
    today, pinned = use.executor, use.settings.pinned
    if use.is_local or use.has_fixed_memory:
        return Reshaped(today)
    scaled = _scaled(today, cores or today.cores)

    def with_heap(heap: Advised) -> Reshaped:
        overhead = None if "executor_overhead" in pinned else _overhead(use, scaled, heap.amount)
        shape = replace(scaled, heap_mb=heap.amount, overhead_mb=overhead.amount if overhead else scaled.overhead_mb)
        return _reshaped(today, shape, heap.reason, overhead.reason if overhead else _IN_STEP)

    if "executor_memory" not in pinned and (heap := _executor_heap(use, scaled)):
        advised = with_heap(heap)
        lacks_overhead = "executor_overhead" in pinned and _needs_more_overhead(use, scaled, heap.amount)
        if heap.amount > scaled.heap_mb or (advised.executor.memory_mb < scaled.memory_mb and not lacks_overhead):
            return advised
    return with_heap(Advised(scaled.heap_mb, _IN_STEP))


def advise_cores(use: LoggedUse) -> Reshaped | None:
    """Other cores per executor, with the memory that goes with them, where the logs speak for that."""
    settings, today = use.settings, use.executor
    if "executor_cores" in settings.pinned or use.has_fixed_memory or use.is_local or not use.finished:
        return None
    if any(log.cores_per_task != 1 for log in use.recent):
        return None
    if (widest := max(most_tasks_at_once(log.stages) for log in use.finished)) <= today.cores / 2:
        executor, changes = advise_executor(use)
        shaped = Reshaped(replace(executor, cores=widest), changes)
        reason = f"It never had more than {count(widest, 'task')} to run at once."
    elif (other := _other_cores(use)) and not {"executor_memory", "executor_overhead"} & set(settings.pinned):
        shaped, reason = advise_executor(use, other.amount), other.reason
    else:
        return None
    if settings.executor_cores and shaped.executor.cores not in settings.executor_cores:
        return None
    change = SettingChange(EXECUTOR_CORES, str(today.cores), str(shaped.executor.cores), reason)
    return Reshaped(shaped.executor, (change, *shaped.changes))


def advise_driver(use: LoggedUse) -> tuple[SettingChange, ...]:
    if "driver_memory" in use.settings.pinned or use.has_fixed_memory:
        return ()
    today_mb = Environment(use.today).driver_heap_mb
    heap = _heap(use, [_driver_heap_use(use, log) for log in use.recent], today_mb, _DEFAULT_DRIVER_HEAP_MB)
    if heap and heap.amount < today_mb and _python_shares_the_drivers_container(use):
        return ()
    return (SettingChange(DRIVER_HEAP, spark_size(today_mb), spark_size(heap.amount), heap.reason),) if heap else ()


def _python_shares_the_drivers_container(use: LoggedUse) -> bool:
    """Then it may live on heap that the JVM leaves unused, as after `toPandas`, and no log shows how much."""
    latest = use.recent[-1]
    is_yarn_client = latest.cluster_manager == "yarn" and latest.properties.get("spark.submit.deployMode") != "cluster"
    return use.is_python and not (is_yarn_client or latest.cluster_manager in ("standalone", "local"))


def _memory(megabytes: float) -> str:
    return data_size(megabytes * MB)


class _HeapUse(NamedTuple):
    """One run's use of a heap, scaled to the cores that are asked about."""

    log: EventLog
    heap_mb: int
    peak_mb: float | None
    need_mb: float
    """With headroom."""
    seen: str
    is_tight: bool
    """Whether it shows that this heap must not be cut."""
    shortage: str | None
    """What shows that it should be raised."""

    @property
    def went_well(self) -> bool:
        return is_whole(self.log) and not self.is_tight

    def speaks_for(self, other: "_HeapUse") -> bool:
        return self.went_well and data_handled(self.log) >= LIKE_LOAD * data_handled(other.log)


def _executor_heap(use: LoggedUse, shape: ExecutorShape) -> Advised | None:
    uses = [_executor_heap_use(use, log, shape.cores) for log in use.recent]
    heap = _heap(use, uses, shape.heap_mb, max(_HEAP_PER_CORE_MB * (shape.cores + 1), LEAST_HEAP_MB))
    # A heap that no property states may be any size.
    return heap if heap and (HEAP in use.today or heap.amount > shape.heap_mb) else None


def _executor_heap_use(use: LoggedUse, log: EventLog, cores: int) -> _HeapUse:
    factor, heap_mb, peak_mb = cores / log.executor.cores, log.executor.heap_mb, log.peak_heap_mb
    need_mb, seen = safe_heap_mb(log, cores, use.settings.memory_headroom), ""
    if peak_mb:
        seen = f"An executor's heap peaked at {_memory(peak_mb)} of {_memory(heap_mb)}"
        if (managed_mb := log.managed_heap_mb(cores)) and managed_mb * _MANAGED_HEADROOM >= need_mb > LEAST_HEAP_MB:
            seen += f", and its tasks and cache need {_memory(managed_mb)}"
    shortage = _shortage(use, log, heap_mb)
    scaled_peak_mb = peak_mb and peak_mb * factor
    return _HeapUse(log, math.ceil(heap_mb * factor), scaled_peak_mb, need_mb, seen, log.short_of_memory, shortage)


def _driver_heap_use(use: LoggedUse, log: EventLog) -> _HeapUse:
    heap_mb, peak_mb = log.driver_heap_mb, log.peak_driver_heap_mb or 0
    need_mb = peak_mb * max(use.settings.memory_headroom, _DRIVER_HEADROOM)
    shortage = f"The driver ran out of its {_memory(heap_mb)} of heap." if log.memory_failure == "driver" else None
    is_tight = shortage is not None
    if use.is_local:
        peak_mb = max(peak_mb, log.peak_heap_mb or 0)
        by_peak_mb = _highest_mb(log, peak_mb) * use.settings.memory_headroom
        need_mb = max(need_mb, by_peak_mb, (log.managed_heap_mb() or 0) * _MANAGED_HEADROOM)
        shortage, is_tight = shortage or _shortage(use, log, heap_mb), is_tight or log.short_of_memory
    seen = f"The driver's heap peaked at {_memory(peak_mb)} of {_memory(heap_mb)}"
    return _HeapUse(log, heap_mb, peak_mb or None, need_mb, seen, is_tight, shortage)


def _highest_mb(log: EventLog, peak_mb: float) -> float:
    if log.well_sampled:
        return peak_mb
    # Sparse samples may miss the peak. What each task held is recorded exactly.
    held = (stage.peak_task_memory_bytes * min(stage.tasks, log.executor.cores) for stage in log.stages)
    return 2 * max(peak_mb, max(held, default=0) / MB)


def _shortage(use: LoggedUse, log: EventLog, heap_mb: int) -> str | None:
    heap = f"{_memory(heap_mb)} of heap"
    if log.memory_failure == "heap":
        return f"A task ran out of memory on {heap}."
    if _loses_time_collecting(log):
        return f"Garbage collection took {log.gc_share:.0%} of task time on {heap}."
    # More partitions cure a spill at no cost, and no amount of memory is worth adding to every executor for one key.
    spilling = [stage for stage in log.stages if spills_heavily(stage) and not has_heavy_key(stage)]
    if uncured := [stage for stage in spilling if not (use.may_change_partitions and can_be_split(stage))]:
        worst = max(uncured, key=lambda stage: stage.disk_spilled_bytes)
        return f"Stage {worst.stage_id} spilled {data_size(worst.disk_spilled_bytes)} to disk on {heap}."
    return None


def _loses_time_collecting(log: EventLog) -> bool:
    return log.collects_heavily and sum(stage.gc_ms for stage in log.stages) / 1000 >= _LEAST_TELLING_GC_S


def _heap(use: LoggedUse, uses: Sequence[_HeapUse], today_mb: int, least_mb: int) -> Advised | None:
    """The most that any run calls for. Only a shortage takes it above today's. None if today's is right."""
    standing = [each for at, each in enumerate(uses) if not _is_outlived(each, uses[at + 1 :])]
    raises = [_raised(each, uses, today_mb) for each in standing if each.shortage]
    measured = [each for each in standing if each.went_well and each.peak_mb]
    growth = use.growth([each.log for each in measured])
    needs = [
        _needed(each, growth, least_mb)
        for each in standing
        if (each.peak_mb or each.is_tight) and not any(_supersedes(other, each) for other in measured)
    ]
    # A cut takes a measured run. After a rescue, what worked may be more than today's.
    most = max(raises, default=Advised(0, ""))
    if most.amount <= today_mb:
        most = max([most, *needs]) if measured else Advised(today_mb, "")
        return most if most.amount <= _WORTH_A_CUT * today_mb else None
    needed = max(needs, default=most)
    return most._replace(amount=max(most.amount, min(needed.amount, max(each.heap_mb for each in standing))))


def _is_outlived(earlier: _HeapUse, later: Sequence[_HeapUse]) -> bool:
    """Whether a tight run was followed by good ones on no more heap, because the job or its partitions changed."""
    good = sum(each.speaks_for(earlier) and each.heap_mb <= earlier.heap_mb for each in later)
    return earlier.is_tight and good >= (_RUNS_TO_OUTLIVE_A_FAILURE if earlier.log.out_of_memory else 1)


def _supersedes(lean: _HeapUse, roomy: _HeapUse) -> bool:
    """A JVM lets garbage fill a share of any heap, so of two such peaks the one on the smaller heap tells the need."""
    if roomy.is_tight or lean.heap_mb >= roomy.heap_mb or not lean.speaks_for(roomy):
        return False
    return (roomy.peak_mb or 0) / roomy.heap_mb <= _GARBAGE_SPREAD * (lean.peak_mb or 0) / lean.heap_mb


def _needed(run: _HeapUse, growth: float, least_mb: int) -> Advised:
    if run.is_tight:
        # One step back, or the heap would stay where the job spills.
        return Advised(round_up(run.heap_mb + 1), f"It was short of memory on {_memory(run.heap_mb)} of heap.")
    need_mb = max(run.need_mb * growth, least_mb)
    # A high peak may be garbage, so it is no reason for more than the run had.
    enough_mb = round_up(run.heap_mb * growth) if growth > _NOTABLE_GROWTH else run.heap_mb
    heap_mb = min(round_up(max(need_mb, run.heap_mb / 2)), enough_mb)
    if _WORTH_A_CUT * run.heap_mb < heap_mb < run.heap_mb:
        heap_mb = run.heap_mb
    grown = f", and the input may be {growth:.1f} times as large" if growth > _NOTABLE_GROWTH else ""
    is_a_step = round_up(need_mb) <= _WORTH_A_CUT * heap_mb
    step = " It is halved at most, until a run on that shows the new peak." if is_a_step else ""
    return Advised(heap_mb, f"{run.seen}{grown}.{step}")


def _raised(run: _HeapUse, uses: Sequence[_HeapUse], today_mb: int) -> Advised:
    worked_mb = [each.heap_mb for each in uses if each.heap_mb > run.heap_mb and each.speaks_for(run)]
    heap_mb = min([round_up(run.heap_mb * _RAISE), *worked_mb])
    if run.heap_mb < today_mb:
        heap_mb = min(heap_mb, today_mb)
    elif not run.log.out_of_memory:
        heap_mb = min(heap_mb, _MOST_RAISE_WITHOUT_FAILURE * today_mb)
    return Advised(heap_mb, run.shortage or "")


def _overhead(use: LoggedUse, today: ExecutorShape, heap_mb: int) -> Advised | None:
    """None if the overhead may stay as it is set, be that an amount or a share of the new heap."""
    today_mb, unasked_mb = overhead_mb(today), overhead_mb(replace(today, heap_mb=heap_mb))
    if killed := _overhead_after_a_kill(use, today):
        return killed if killed.amount > unasked_mb else None
    if use.recent and use.recent[-1].cluster_manager == "standalone":
        return None  # It neither reserves an overhead nor enforces one.
    measured = [log for log in use.finished if log.peak_outside_heap_mb and log.well_sampled]
    if not measured:
        reason = f"Python runs outside the heap, and no log shows how much it uses, so it keeps {_memory(today_mb)}."
        return Advised(today_mb, reason) if use.is_python and unasked_mb < today_mb else None
    return _measured_overhead(use, measured, today, heap_mb)


def _measured_overhead(
    use: LoggedUse, measured: Sequence[EventLog], today: ExecutorShape, heap_mb: int
) -> Advised | None:
    today_mb, unasked_mb = overhead_mb(today), overhead_mb(replace(today, heap_mb=heap_mb))
    peak_mb = max(peak_on(today.cores, log.peak_outside_heap_mb or 0, log.executor.cores) for log in measured)
    need_mb = round_up(peak_mb * use.growth(measured) * use.settings.memory_headroom - today.extra_mb)
    reason = f"Memory outside the heap peaked at {_memory(peak_mb)}, with {_memory(today_mb + today.extra_mb)} for it."
    if need_mb > unasked_mb:
        # What overflows the overhead lives in unused heap, until that is cut or fills up.
        overflows = peak_mb > _NEARLY_FULL * (today_mb + today.extra_mb)
        is_full = any((log.peak_process_mb or 0) > _NEARLY_FULL * log.executor.memory_mb for log in measured)
        is_raised = all(_overhead_in(log, today) > today_mb for log in measured)
        if not (overflows and (is_full or is_raised or heap_mb < today.heap_mb)):
            need_mb = min(need_mb, today_mb)
        return Advised(need_mb, reason) if need_mb > unasked_mb else None
    half_mb = min(_overhead_in(log, today) * today.cores / log.executor.cores for log in measured) / 2
    cut_mb = max(need_mb, round_up(half_mb), overhead_mb(ExecutorShape(heap_mb=heap_mb)), today.min_overhead_mb)
    cut_mb = math.ceil(cut_mb / HEAP_STEP_MB) * HEAP_STEP_MB
    return Advised(cut_mb, reason) if cut_mb <= _WORTH_A_CUT * unasked_mb else None


def _needs_more_overhead(use: LoggedUse, today: ExecutorShape, heap_mb: int) -> bool:
    advised = _overhead(use, today, heap_mb)
    return advised is not None and advised.amount > overhead_mb(replace(today, heap_mb=heap_mb))


def _overhead_after_a_kill(use: LoggedUse, today: ExecutorShape) -> Advised | None:
    def had_mb(log: EventLog) -> int:
        return math.ceil(_overhead_in(log, today) * max(today.cores / log.executor.cores, 1))

    kills = [log for log in use.recent if log.memory_failure == "container"]
    if not kills:
        return None
    killed_mb, today_mb = max(map(had_mb, kills)), overhead_mb(today)
    since = use.recent[max(at for at, log in enumerate(use.recent) if log is kills[-1]) + 1 :]
    good_mb = [had_mb(log) for log in since if is_whole(log)]
    if killed_mb < today_mb or sum(mb <= killed_mb for mb in good_mb) >= _RUNS_TO_OUTLIVE_A_FAILURE:
        amount_mb = today_mb
    else:
        raised_mb = round_up(max(killed_mb + _OVERHEAD_RAISE_MB, killed_mb * _RAISE))
        amount_mb = min((mb for mb in good_mb if mb > killed_mb), default=raised_mb)
    return Advised(amount_mb, f"An executor ran out of memory outside its heap, with {_memory(killed_mb)} of overhead.")


def _overhead_in(log: EventLog, today: ExecutorShape) -> int:
    """A platform may give a larger share than its logs state."""
    return overhead_mb(replace(log.executor, overhead_factor=max(log.executor.overhead_factor, today.overhead_factor)))


def _other_cores(use: LoggedUse) -> Advised | None:
    today = use.executor
    if today.extra_mb or HEAP not in use.today:
        return None  # Off-heap and Python memory are the job's own settings, made for today's cores.
    collecting = [log for log in use.recent if _loses_time_collecting(log)]
    if collecting and today.cores >= _MOST_CORES_PER_HEAP and today.cores % 2 == 0:
        share = max(log.gc_share for log in collecting)
        reason = f"Garbage collection took {share:.0%} of task time, and each pause stops {today.cores} tasks."
        return Advised(today.cores // 2, reason)
    executors = min(log.cluster.cores for log in use.finished)
    if today.cores > 1 or executors < 2 * _USUAL_CORES or use.is_python or any(x.short_of_memory for x in use.recent):
        return None
    single, shared = (advise_executor(use, cores).executor for cores in (1, _USUAL_CORES))
    if shared.memory_mb > _WORTH_A_CUT * _USUAL_CORES * single.memory_mb:
        return None
    reason = f"Each of its {executors} executors has one core, and {_memory(overhead_mb(single))} of overhead for it."
    return Advised(_USUAL_CORES, reason)


def _scaled(today: ExecutorShape, cores: int) -> ExecutorShape:
    if cores == today.cores:
        return today
    factor = cores / today.cores
    amount_mb = today.overhead_mb and max(math.ceil(today.overhead_mb * factor), today.min_overhead_mb)
    heap_mb = max(math.ceil(today.heap_mb * factor), LEAST_HEAP_MB)
    return replace(today, cores=cores, heap_mb=heap_mb, overhead_mb=amount_mb)


def _reshaped(today: ExecutorShape, shape: ExecutorShape, heap_reason: str, overhead_reason: str) -> Reshaped:
    changes = []
    if shape.heap_mb != today.heap_mb:
        changes.append(SettingChange(HEAP, spark_size(today.heap_mb), spark_size(shape.heap_mb), heap_reason))
    if shape.overhead_mb is not None and shape.overhead_mb != today.overhead_mb:
        before = "unset" if shape.overhead_mb == overhead_mb(today) else spark_size(overhead_mb(today))
        changes.append(SettingChange(OVERHEAD, before, spark_size(shape.overhead_mb), overhead_reason))
    return Reshaped(shape, tuple(changes))
