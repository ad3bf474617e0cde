"""Sizes that an author has listed, each a deployment of the same job. They are predicted and priced in one pass."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from agora_service.model import ProblemError
from agora_service.sizing.billing import missing_rate, quote
from agora_service.sizing.candidates import TODAY, Candidates, Flags, Floats, is_within_limits, predict, todays_size
from agora_service.sizing.deployment import Deployment, autoscaling_of
from agora_service.sizing.guard_rails import todays_offer
from agora_service.sizing.memory import has_enough_memory, may_try_less_memory
from agora_service.sizing.options import SizedTask, sized_task
from agora_service.sizing.tuner import Tuner


def size_tiers(tiers: Mapping[str, Deployment], current: str) -> SizedTask:
    """An option with no config for each tier within today's guard rails, in their order. Raises `ProblemError`."""
    today = tiers[current]
    names = sorted(tiers, key=lambda name: name != current)
    listed = _candidates(today, [tiers[name] for name in names])
    cores = listed.executors * np.array([offer.executor.cores for offer in listed.offers])[listed.offer]
    is_allowed = _keeps_pins(today, listed) & is_within_limits(today, listed.workers, listed.executors, cores)
    is_safe = is_allowed & has_enough_memory(today, listed)
    is_safe[TODAY] = True
    kept = np.flatnonzero(is_safe | (is_allowed & may_try_less_memory(today, listed)))
    candidates, row_of = replace(listed, is_risky=~is_safe).take(kept), {names[at]: row for row, at in enumerate(kept)}
    predictions = predict(today, candidates)
    held = _workers_held([tiers[name] for name in row_of], candidates)
    quotes = quote(today, candidates, today.job.runtimes_s(predictions), held)
    rows = {name: row_of[name] for name in tiers if name in row_of}
    return sized_task(today, candidates, predictions, quotes, rows, lambda *_: {})


def require_comparable(tier: Deployment, today: Deployment) -> None:
    """Raises `ProblemError` unless it can be billed as today's is."""
    if bool(tier.node) != bool(today.node):
        raise ProblemError("Give all tiers in nodes, or all in executors.")
    if tier.settings.counts_cores != today.settings.counts_cores:
        raise ProblemError("Its instance type has no price. Add the type to 'sizing.prices'.")
    if tier.node and (reason := missing_rate(tier.node, tier.settings)):
        raise ProblemError(reason)


def _candidates(today: Deployment, tiers: Sequence[Deployment]) -> Candidates:
    """A tier is a whole cluster, so a driver whose type is not named is of that tier's."""
    offers = [todays_offer(tier)._replace(driver_node=tier.driver_node or tier.node) for tier in tiers]
    workers, executors = np.array(list(map(todays_size, tiers, offers)), dtype=np.int64).T
    index = {offer: at for at, offer in enumerate(dict.fromkeys(offers))}
    offer = np.array([index[offer] for offer in offers])
    return Candidates.of(today, Tuner(today), list(index), offer, workers, executors)


def _keeps_pins(today: Deployment, candidates: Candidates) -> Flags:
    offers = candidates.offers
    values = {
        "instance_type": candidates.column([offer.node == today.node for offer in offers]),
        "nodes": candidates.workers * bool(today.node),
        "executors": candidates.executors,
        "executor_cores": candidates.column([offer.executor.cores for offer in offers]),
        "executor_memory": candidates.column([offer.executor.heap_mb for offer in offers]),
    }
    keeps = np.ones(len(candidates.offer), dtype=np.bool_)
    for pin in values.keys() & today.settings.pinned:
        keeps &= values[pin] == values[pin][TODAY]
    return keeps


def _workers_held(tiers: Sequence[Deployment], candidates: Candidates) -> tuple[Floats, Floats]:
    """While the cluster starts, and on average while the job runs."""
    floor, share = np.array(
        [
            (scaling.floor, scaling.held_share) if (scaling := autoscaling_of(tier)) else (workers, 1)
            for tier, workers in zip(tiers, candidates.workers, strict=True)
        ],
        dtype=np.float64,
    ).T
    return floor, np.maximum(candidates.workers * share, floor)
