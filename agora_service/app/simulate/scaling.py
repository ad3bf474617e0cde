"""Sums up how many nodes each way of running the cluster kept on."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple

from agora_service.app.simulate.workload import Workload
from agora_service.report import wording
from agora_service.report.scaling import ALWAYS_ON, NodeUse, Period, Scaling
from agora_service.simulate.online import ReplayResult
from agora_service.simulate.scaling import Nodes, Pool
from agora_service.simulate.scaling.pool import REVIEW_S

_MOST_PERIODS = 24
_PERIODS_S = [60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 240, 360, 480, 720)]
_DAY_S = 86_400
_TAIL_SHARE = 0.05


class Scaled(NamedTuple):
    result: ReplayResult
    pool: Pool

    @property
    def end_s(self) -> float:
        return max(dag.end_s for dag in self.result.dags)


def scaling_of(workload: Workload, nodes: Nodes, baseline: ReplayResult, scaled: Mapping[str, Scaled]) -> Scaling:
    """Each is paid for from the first arrival to its own last end."""
    most, first_s = nodes.count_in(workload.capacity), baseline.dags[0].arrival_s
    methods = {name: _use(each.result, each.pool.node_hours(each.end_s)) for name, each in scaled.items()}
    last_s = max(each.end_s for each in scaled.values())
    # Until the first review all nodes are on, which is no advice.
    from_s = first_s + REVIEW_S if first_s + REVIEW_S < last_s else first_s
    bounds_s = [*_period_starts_s(workload, from_s, max(map(_tail_s, scaled.values()))), last_s]
    return Scaling(
        node=dict(nodes.size),
        startup_s=nodes.startup_s,
        most_nodes=most,
        methods={**methods, ALWAYS_ON: _use(baseline, most * baseline.makespan_s / 3600)},
        warm_nodes=[_period(scaled, *span_s) for span_s in pairwise(bounds_s) if span_s[0] < span_s[1]],
        changes={name: _changes(each) for name, each in scaled.items()},
        clock=workload.clock,
    )


def tail_warnings(scaled: Scaled) -> Iterator[str]:
    if tail_s := scaled.end_s - _tail_s(scaled):
        yield (
            f"Few nodes are needed in the last {wording.duration(tail_s)}, when the cluster that is always on still "
            "counts in full. If more jobs came then, scaling would save less."
        )


def _use(result: ReplayResult, node_hours: float) -> NodeUse:
    return NodeUse(node_hours=node_hours, mean_delay_s=result.mean_delay_s, mean_completion_s=result.mean_completion_s)


def _changes(scaled: Scaled) -> list[tuple[float, int]]:
    end_s = scaled.end_s
    return [*(change for change in scaled.pool.changes if change[0] < end_s), (end_s, 0)]


def _tail_s(scaled: Scaled) -> float:
    """Where a long, thin tail begins, or else the end. One row will do for a few stragglers."""
    changes = _changes(scaled)
    used = list(accumulate(nodes * (end_s - at_s) for (at_s, nodes), (end_s, _) in pairwise(changes)))
    tail_s = changes[bisect_left(used, (1 - _TAIL_SHARE) * used[-1]) + 1][0] if used else scaled.end_s
    return tail_s if tail_s - changes[0][0] < scaled.end_s - tail_s else scaled.end_s


def _period_starts_s(workload: Workload, first_s: float, last_s: float) -> list[float]:
    """All but the first fall on round times."""
    least_s = (last_s - first_s) / _MOST_PERIODS
    step_s = next((step_s for step_s in _PERIODS_S if step_s >= least_s), math.ceil(least_s / _DAY_S) * _DAY_S)
    second_s = math.floor(first_s) + step_s - round(workload.clock.since_midnight_s(math.floor(first_s))) % step_s
    return [first_s, *range(second_s, math.ceil(last_s), step_s)]


def _period(scaled: Mapping[str, Scaled], from_s: float, until_s: float) -> Period:
    means, peaks = {}, {}
    for name, each in scaled.items():
        spans = [
            (nodes, min(end_s, until_s) - max(at_s, from_s))
            for (at_s, nodes), (end_s, _) in pairwise(_changes(each))
            if at_s < until_s and end_s > from_s
        ]
        means[name] = sum(nodes * length_s for nodes, length_s in spans) / (until_s - from_s)
        peaks[name] = max((nodes for nodes, _ in spans), default=0)
    return Period(from_s=from_s, until_s=until_s, mean=means, peak=peaks)
