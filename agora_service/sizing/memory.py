"""How little memory per core a job may be given: what is known to be enough, and one step less for a trial."""

from operator import attrgetter

import numpy as np

from agora_predictor import EventLog
from agora_service.sizing.advice.memory import peak_on, safe_heap_mb
from agora_service.sizing.candidates import TODAY, Candidates, Flags, Floats
from agora_service.sizing.deployment import Deployment, settings_in_effect
from agora_service.sizing.fit import LEAST_HEAP_MB
from agora_service.sizing.size import ClusterLayout, driver_heap_mb, overhead_mb

# One halving. A leaner family may have a little less than half: c4 has 1.875 GB a core, and m4 has 4.
_LEANEST_STEP = 0.46
_ROUNDING = 0.999


def allowed_heap_mb(deployment: Deployment, cores: int) -> float:
    """The least heap that an executor of this many cores may have without any evidence."""
    today, ratio = deployment.executor, deployment.settings.min_memory_ratio if _may_cut(deployment) else None
    return max(today.heap_mb * cores / today.cores * (ratio or 1), LEAST_HEAP_MB)


def has_enough_memory(deployment: Deployment, candidates: Candidates) -> Flags:
    """By the settings and the logged peak or, unless its owner set a limit, by the runs that succeeded."""
    has_enough = _meets_the_limit(deployment, candidates)
    if not deployment.settings.min_memory_ratio:
        has_enough |= _is_borne_out(deployment, candidates)
    is_tuned = candidates.is_tuned
    if deployment.may_try and is_tuned.any():
        # Where a retry could mend it, advice to take less is first put to a trial.
        return np.where(is_tuned, _has_as_much_as_a_good_run(deployment, candidates), has_enough)
    return has_enough | is_tuned


def may_try_less_memory(deployment: Deployment, candidates: Candidates) -> Flags:
    """As its logs advise; or within a step of the leanest size on which it has succeeded, and against no evidence."""
    logs = _recent_logs(deployment)
    if not deployment.may_try or deployment.settings.min_memory_ratio or _has_been_short(deployment):
        return candidates.is_tuned
    mb_per_core = _mb_per_core(deployment, candidates)
    holds_the_peak = candidates.flags([_holds_the_peak(deployment, offer, logs) for offer in candidates.offers])
    is_a_step = mb_per_core >= _leanest_proven(deployment, candidates, mb_per_core) * _LEANEST_STEP
    return candidates.is_tuned | (holds_the_peak & is_a_step)


def _may_cut(deployment: Deployment) -> bool:
    return deployment.job.heap_is_known and "executor_memory" not in deployment.settings.pinned


def _least_heap_mb(deployment: Deployment, cores: int) -> float:
    """For executors that a tier or a node sizes, the logged peak may allow less."""
    job, least_mb = deployment.job, allowed_heap_mb(deployment, cores)
    if not (job.peak_heap_mb and _may_cut(deployment)):
        return least_mb
    headroom = deployment.settings.memory_headroom
    next_mb = peak_on(cores, job.peak_heap_mb, (job.executor or deployment.executor).cores) * headroom
    safe_mb = max([next_mb, *(safe_heap_mb(log, cores, headroom) for log in _recent_logs(deployment))])
    return max(min(least_mb, safe_mb), LEAST_HEAP_MB)


def _is_borne_out(deployment: Deployment, candidates: Candidates) -> Flags:
    if not deployment.is_live:
        return candidates.is_proven
    mb_per_core = _mb_per_core(deployment, candidates)
    return candidates.is_proven | (mb_per_core >= _leanest_proven(deployment, candidates, mb_per_core) * _ROUNDING)


def _has_as_much_as_a_good_run(deployment: Deployment, candidates: Candidates) -> Flags:
    """Of heap, of overhead and for the driver, on executors of the same cores."""
    shapes, today = [offer.executor for offer in candidates.offers], settings_in_effect(deployment.job)
    cores = candidates.column([shape.cores for shape in shapes])
    driver_mb = candidates.tuned(lambda tuning: driver_heap_mb({**today, **tuning}))
    heap_mb, beside_mb = (candidates.column(list(map(part, shapes))) for part in (attrgetter("heap_mb"), overhead_mb))
    memory_mb, has_as_much = np.array([heap_mb, beside_mb, driver_mb]), np.zeros(len(cores), dtype=np.bool_)
    for row in (TODAY, *np.flatnonzero(candidates.is_proven)):
        has_as_much |= (cores == cores[row]) & (memory_mb >= memory_mb[:, [row]]).all(axis=0)
    return has_as_much


def _meets_the_limit(deployment: Deployment, candidates: Candidates) -> Flags:
    if _goes_by_node(deployment):
        mb_per_core, ratio = _mb_per_core(deployment, candidates), deployment.settings.min_memory_ratio or 1
        meets: Flags = mb_per_core >= mb_per_core[TODAY] * ratio * _ROUNDING
        return meets
    today, *_ = shapes = [offer.executor for offer in candidates.offers]
    least_mb = {cores: _least_heap_mb(deployment, cores) for cores in {shape.cores for shape in shapes}}
    return candidates.flags([shape.heap_mb >= least_mb[shape.cores] or shape == today for shape in shapes])


def _goes_by_node(deployment: Deployment) -> bool:
    """An option sets no heap on a live cluster, so only the memory of its nodes is known."""
    return deployment.is_live and bool(deployment.node) and not deployment.settings.rules.sizes_executors


def _mb_per_core(deployment: Deployment, candidates: Candidates) -> Floats:
    by_node = _goes_by_node(deployment)
    return candidates.column(
        [
            1024 * node.memory_gb / node.vcpus if node and by_node else executor.heap_mb / executor.cores
            for executor, node, *_ in candidates.offers
        ]
    )


def _leanest_proven(deployment: Deployment, candidates: Candidates, mb_per_core: Floats) -> float:
    """A run that succeeded by spilling says nothing for the sizes around it."""
    is_proven = candidates.is_proven & (not _has_been_short(deployment))
    return float(mb_per_core.min(where=is_proven, initial=mb_per_core[TODAY]))


def _holds_the_peak(deployment: Deployment, offer: ClusterLayout, logs: list[EventLog]) -> bool:
    """Enough for a trial, which a retry would mend. `safe_heap_mb` is what it takes to go without one."""
    job, executor = deployment.job, offer.executor
    peaks = [(log.peak_heap_mb, log.executor.cores) for log in logs if log.peak_heap_mb]
    if job.peak_heap_mb:
        peaks.append((round(job.peak_heap_mb), (job.executor or deployment.executor).cores))
    if offer.node and _goes_by_node(deployment):
        # The cluster's defaults may cut the executors to suit the node.
        executor = deployment.filling(offer.node)
    needed_mb = max((peak_on(executor.cores, peak_mb, cores) for peak_mb, cores in peaks), default=0)
    return executor.heap_mb >= max(needed_mb, LEAST_HEAP_MB)


def _recent_logs(deployment: Deployment) -> list[EventLog]:
    job = deployment.job
    runs = (*job.history.current_runs, *job.history.failed) if job.history else ()
    return [*job.cluster_logs, *(run.log for run in runs if run.log)]


def _has_been_short(deployment: Deployment) -> bool:
    return any(log.short_of_memory for log in _recent_logs(deployment))
