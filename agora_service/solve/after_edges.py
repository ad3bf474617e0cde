"""Turns start times into `after` edges that keep capacity safe whatever the real durations.

Each task takes its demand from capacity that nobody has used, or from tasks that have ended, and then waits for those.
Tasks that may run at once thus never hold the same unit.
"""

import heapq
from collections.abc import Iterator, Sequence

from agora_service.model import TaskRef
from agora_service.solve.cluster import Holdings, holdings_of
from agora_service.solve.instance import Instance
from agora_service.solve.kernels.tables import Schedule


class _Pool:
    """The units of one resource that are free, by the task that held them last. Sets of tasks are bit masks."""

    def __init__(self, unused: int) -> None:
        self._unused = unused
        self._left_by: dict[int, int] = {}  # In the order that they ended.
        self._leavers = 0

    def give(self, task: int, amount: int) -> None:
        self._left_by[task] = amount
        self._leavers |= 1 << task

    def take(self, amount: int, ancestors: int) -> Iterator[int]:
        """Take first what needs no new edge, then what was left longest ago. Yield the tasks to wait for."""
        while amount and (known := ancestors & self._leavers):
            amount -= self._take_from(known.bit_length() - 1, amount)
        taken = max(min(amount, self._unused), 0)
        amount, self._unused = amount - taken, self._unused - taken
        while amount and self._left_by:
            task = next(iter(self._left_by))
            amount -= self._take_from(task, amount)
            yield task

    def _take_from(self, task: int, amount: int) -> int:
        taken = min(amount, self._left_by[task])
        self._left_by[task] -= taken
        if not self._left_by[task]:
            del self._left_by[task]
            self._leavers ^= 1 << task
        return taken


def find_after_edges(instance: Instance, schedule: Schedule) -> list[tuple[TaskRef, ...]]:
    """Return for each task those that it must wait for besides its upstreams."""
    cluster, count = instance.cluster, len(instance.refs)
    still_to_start = (1 << count) - 1
    refs = [*instance.refs, *(pin.ref for pin in instance.pins.running)]
    number = {ref: task for task, ref in enumerate(refs)}
    pools = [_Pool(unused) for unused in (cluster.capacity - cluster.pin_demand.sum(axis=0)).tolist()]
    demands = _by_pool(cluster.holdings.only(schedule.option), pools) + _by_pool(holdings_of(cluster.pin_demand), pools)
    running = [(end, count + pin) for pin, end in enumerate(cluster.pin_end.tolist())]
    starts, durations = schedule.start.tolist(), instance.tables.duration[schedule.option].tolist()
    ancestors = [0] * len(refs)
    edges: list[tuple[TaskRef, ...]] = [()] * count

    for task in schedule.order.tolist():
        while running and running[0][0] <= starts[task]:
            ended = heapq.heappop(running)[1]
            for pool, amount in demands[ended]:
                pool.give(ended, amount)
        upstreams = instance.problem.tasks[refs[task]].upstream
        implied, waits_for = 0, []
        for other in (number[ref] for ref in upstreams if ref in number):
            implied |= ancestors[other] | 1 << other
        ancestors[task] = implied
        for pool, amount in demands[task]:
            for other in pool.take(amount, ancestors[task]):
                waits_for.append(other)
                implied |= ancestors[other]
                ancestors[task] |= ancestors[other] | 1 << other
        edges[task] = tuple(refs[other] for other in dict.fromkeys(waits_for) if not implied >> other & 1)
        if not ancestors[task] & still_to_start:  # Any other waits for one of these, and so for the overflow too.
            edges[task] += tuple(pin.ref for pin in instance.pins.overflow if pin.ref not in upstreams)
        heapq.heappush(running, (starts[task] + durations[task], task))
    return edges


def _by_pool(holdings: Holdings, pools: Sequence[_Pool]) -> list[list[tuple[_Pool, int]]]:
    """List for each task the pools that it takes from, and how much."""
    taken: list[list[tuple[_Pool, int]]] = [[] for _ in range(holdings.rows)]
    entries = holdings.row.tolist(), holdings.resource.tolist(), holdings.amount.tolist()
    for task, resource, amount in zip(*entries, strict=True):
        taken[task].append((pools[resource], amount))
    return taken
