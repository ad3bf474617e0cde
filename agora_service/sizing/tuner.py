"""The settings that a job's tuned options get: what its logs advise, and what it has already run well on."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from agora_predictor import Cluster, Environment, EventLog, ExecutorShape, Run, oldest_first
from agora_service.sizing import advice
from agora_service.sizing.advice import LoggedUse, Reshaped, SettingChange
from agora_service.sizing.deployment import Deployment, autoscaling_of, settings_in_effect
from agora_service.sizing.size import (
    ADVISORY_SIZE,
    ALLOCATION_RATIO,
    DRIVER_HEAP,
    MAX_EXECUTORS,
    PARTITIONS,
    STARTS,
    ClusterLayout,
    Tuning,
    driver_heap_mb,
    is_same_setting,
    lower_ceiling,
    overhead_mb,
)

_TUNED = (DRIVER_HEAP, PARTITIONS, ADVISORY_SIZE, ALLOCATION_RATIO)
# Advice moves a little with every log. Within this factor of it, settings that have run well are kept instead.
_NEAR = 1.3
# Too few partitions only spill, so they are given up later than too little memory.
_FEWEST_PARTITIONS = 0.5


class Tuner:
    """It advises nothing for a job without logs, nor for a live cluster, whose jobs set their own executors."""

    def __init__(self, deployment: Deployment) -> None:
        job = deployment.job
        self._deployment = deployment
        self._today = settings_in_effect(job) or (job.latest_log.properties if job.latest_log else {})
        self._scales = autoscaling_of(deployment) is not None
        self._use = _logged_use(deployment, self._today)
        self._changes: dict[tuple[int, int], tuple[SettingChange, ...]] = {}
        self._as_run: dict[tuple[Cluster, Tuning], ClusterLayout] = {}

    @cached_property
    def executor(self) -> ExecutorShape:
        """Today's cores, with the memory that they need."""
        return self._reshaped(self._deployment.executor.cores).executor

    @cached_property
    def other_cores(self) -> Reshaped | None:
        return advice.advise_cores(self._use) if self._use and self._may_reshape else None

    @property
    def has_logs(self) -> bool:
        return self._use is not None

    def tuning(self, executors: int, cores_each: int) -> Tuning:
        changes = self._beside_the_shape(executors, cores_each)
        return self._tuning_in({change.setting: change.advised for change in changes}, executors)

    def changes_in(self, layout: ClusterLayout, config: Mapping[str, object]) -> tuple[SettingChange, ...]:
        """What a tuned option's config changes besides its size, and why."""
        if not layout.is_tuned:
            return ()
        cores = layout.executor.cores
        advised = (*self._reshaped(cores).changes, *self._beside_the_shape(layout.executors, cores))
        values = ((change, str(config.get(change.setting, change.today))) for change in advised)
        return tuple(
            replace(change, advised=value)
            for change, value in values
            if not is_same_setting(change.setting, value, change.today)
        )

    def as_run(self, run: Run) -> ClusterLayout | None:
        """What AGORA gave it, if it was resized. Under dynamic allocation its count is its ceiling."""
        if not run.ended_at or (config := self._deployment.job.resized.get(run.ended_at)) is None:
            return None
        if (key := (run.cluster, tuple(config.items()))) not in self._as_run:
            self._as_run[key] = self._layout_of(run.cluster, config)
        return self._as_run[key]

    @cached_property
    def proven(self) -> list[ClusterLayout]:
        """The tuned sizes on which it has succeeded, as long as its logs and its pins still allow them."""
        history = self._deployment.job.history
        layouts = dict.fromkeys(filter(None, map(self.as_run, history.current_runs if history and self._use else ())))
        return [each for each in layouts if (each.is_reshaped or each.tuning) and self._is_still_enough(each)]

    def has_stand_in(self, executor: ExecutorShape, executors: int) -> bool:
        """Whether it has run well on nearly what is advised for this size, so that a trial would teach nothing."""
        alike = (each for each in self.proven if (each.executors, each.executor.cores) == (executors, executor.cores))
        return any(
            all(1 / _NEAR <= share <= _NEAR for share in self._shares_of_advised(each).values()) for each in alike
        )

    def _layout_of(self, cluster: Cluster, config: Mapping[str, str]) -> ClusterLayout:
        today = self._deployment.executor
        executor = replace(
            today,
            cores=cluster.cores_per_worker,
            heap_mb=round(cluster.memory_gb * 1024) if cluster.memory_gb else today.heap_mb,
            overhead_mb=Environment(config).executor(1).overhead_mb or today.overhead_mb,
        )
        count = int(config.get(MAX_EXECUTORS, cluster.workers)) if self._scales else cluster.workers
        tuning = self._tuning_in(config, count)
        return ClusterLayout(executor, is_reshaped=executor != today, executors=count, is_tuned=True, tuning=tuning)

    def _is_still_enough(self, layout: ClusterLayout) -> bool:
        today, own, pinned = self._deployment.executor, layout.executor, self._deployment.settings.pinned
        changed = {
            "executor_cores": own.cores != today.cores,
            "executor_memory": own.heap_mb != today.heap_mb,
            "executor_overhead": own.overhead_mb is not None and own.overhead_mb != overhead_mb(today),
            "driver_memory": DRIVER_HEAP in dict(layout.tuning),
        }
        withdrawn = dict(layout.tuning).keys() - dict(self.tuning(layout.executors, own.cores)).keys() - {DRIVER_HEAP}
        if withdrawn or any(changed.get(pin) for pin in pinned):
            return False
        shares = self._shares_of_advised(layout)
        least = 1 if self._use and any(log.short_of_memory for log in self._use.logs[-1:]) else 1 / _NEAR
        has_memory = min(shares["heap"], shares["overhead"], shares["driver"]) >= least
        return has_memory and shares["partitions"] >= _FEWEST_PARTITIONS

    def _shares_of_advised(self, layout: ClusterLayout) -> dict[str, float]:
        cores = layout.executor.cores
        advised = self._amounts(self._reshaped(cores).executor, self.tuning(layout.executors, cores))
        own = self._amounts(layout.executor, layout.tuning)
        return {name: max(amount, 1e-9) / max(advised[name], 1e-9) for name, amount in own.items()}

    def _amounts(self, executor: ExecutorShape, tuning: Tuning) -> dict[str, float]:
        settings = Environment({**self._today, **dict(tuning)})
        return {
            "heap": executor.heap_mb,
            "overhead": overhead_mb(executor),
            "driver": settings.driver_heap_mb,
            "partitions": settings.count(PARTITIONS) or self._deployment.job.current.partitions or 1,
            "advisory_size": settings.advisory_partition_bytes,
            "ratio": float(settings.properties.get(ALLOCATION_RATIO, 1)),
        }

    @property
    def _may_reshape(self) -> bool:
        return self._deployment.job.heap_is_known and not self._deployment.fills_nodes

    def _reshaped(self, cores: int) -> Reshaped:
        today = self._deployment.executor
        if not (self._use and self._may_reshape):
            return Reshaped(today, ())
        if cores != today.cores and self.other_cores and self.other_cores.executor.cores == cores:
            return self.other_cores
        return self._on_todays_cores if cores == today.cores else advice.advise_executor(self._use, cores)

    @cached_property
    def _on_todays_cores(self) -> Reshaped:
        return advice.advise_executor(self._use) if self._use else Reshaped(self._deployment.executor, ())

    @cached_property
    def _of_the_driver(self) -> tuple[SettingChange, ...]:
        """Nothing says that the machine of a live task's driver has room for more."""
        changes = advice.advise_driver(self._use) if self._use else ()
        is_more = driver_heap_mb({each.setting: each.advised for each in changes}) > driver_heap_mb(self._today)
        return () if is_more and self._deployment.is_live else changes

    def _beside_the_shape(self, executors: int, cores_each: int) -> tuple[SettingChange, ...]:
        key, tunable = (executors * cores_each, executors * self._scales), self._deployment.job.tunable
        if self._use and key not in self._changes:
            changes = (
                *self._of_the_driver,
                *advice.advise_partitions(self._use, executors * cores_each),
                *(advice.advise_allocation(self._use, executors) if self._scales else ()),
            )
            self._changes[key] = tuple(each for each in changes if tunable is None or each.setting in tunable)
        return self._changes.get(key, ())

    def _tuning_in(self, config: Mapping[str, str], executors: int) -> Tuning:
        """A start of dynamic allocation counts only if it is lower than its ceiling alone would make it."""
        today = {**self._today, **lower_ceiling(self._today, executors)}
        keys = [key for key in _TUNED if key in config and not is_same_setting(key, config[key], today.get(key))]
        if self._scales:
            keys += [key for key in STARTS if key in config and int(config[key]) < int(today.get(key, 0))]
        return tuple((key, config[key]) for key in keys)


def _logged_use(deployment: Deployment, today: Mapping[str, str]) -> LoggedUse | None:
    job, node = deployment.job, deployment.node
    if job.history is None or job.executor is None or (node and (deployment.is_live or not node.is_listed)):
        return None
    runs = oldest_first([run for run in (*job.history.failed, *job.history.all_runs) if run.log])
    logs: list[EventLog] = [run.log for run in runs if run.log]
    return LoggedUse(logs, today, deployment.executor, deployment.settings, job.history.input_gb) if logs else None
