"""The simple policies, which differ only in which ready task they prefer."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

import numpy as np

from agora_service.dispatch.ledger import Amounts
from agora_service.model import Dag
from agora_service.simulate.policies.queueing import Entry, Job, Queueing, current_option
from agora_service.solve.kernels.tables import Floats


class Airflow(Queueing):
    """The baseline: the task with the most descendants in its DAG, then the earliest DAG, then file order."""

    def _urgencies(self, dag: Dag) -> Sequence[float]:
        descendants = dict.fromkeys((task.id for task in dag.tasks), 0)
        for bit, (task_id, upstream) in enumerate(_last_first(dag)):
            for other in upstream:
                descendants[other] |= descendants[task_id] | 1 << bit
        return [bits.bit_count() for bits in descendants.values()]

    def _rank(self, entry: Entry) -> float:
        return -entry.urgency


class FirstComeFirstServed(Queueing):
    """The earliest DAG. Within a DAG, here and below, the task that heads the longest predicted chain."""

    def _urgencies(self, dag: Dag) -> Sequence[float]:
        own_s = {task.id: current_option(task).duration_s for task in dag.tasks}
        chain_s = dict(own_s)
        for task_id, upstream in _last_first(dag):
            for other in upstream:
                chain_s[other] = max(chain_s[other], own_s[other] + chain_s[task_id])
        return list(chain_s.values())

    def _rank(self, entry: Entry) -> float:
        return 0.0


class _ByShares(FirstComeFirstServed):
    """Amounts of different resources are compared as shares of their capacity."""

    def __init__(self, capacity: Amounts) -> None:
        super().__init__(capacity)
        self._share_of_one = [1 / limit if limit else 0.0 for limit in capacity.values()]

    def _shares(self, amounts: Sequence[float]) -> list[float]:
        return [amount * share for amount, share in zip(amounts, self._share_of_one, strict=True)]


class SmallestTaskFirst(_ByShares):
    """The task with the least work, whatever its DAG. Of the simple orders, it keeps tasks waiting the least."""

    def _urgencies(self, dag: Dag) -> Sequence[float]:
        return [
            -option.duration_s * max(self._shares(list(map(option.holds, self._capacity))), default=0.0)
            for option in map(current_option, dag.tasks)
        ]

    def _rank(self, entry: Entry) -> float:
        return -entry.urgency


class ShortestJobFirst(_ByShares):
    """The DAG with the least work still to start: its tasks' predicted durations times their shares of the cluster."""

    def __init__(self, capacity: Amounts) -> None:
        super().__init__(capacity)
        self._work_left: dict[Job, float] = {}

    def _rank(self, entry: Entry) -> float:
        return self._work_left[entry.job]

    def _work(self, entry: Entry) -> float:
        return entry.option.duration_s * max(self._shares(entry.demand), default=0.0)

    def _on_arrival(self, job: Job) -> None:
        self._work_left[job] = sum(map(self._work, job.tasks.values()))

    def _on_start(self, entry: Entry) -> None:
        self._work_left[entry.job] -= self._work(entry)
        self._rank_again(entry.job)

    def _on_end(self, entry: Entry) -> None:
        if not entry.job.tasks:
            del self._work_left[entry.job]


class Tetris(ShortestJobFirst):
    """Grandl and others, SIGCOMM 2014: the demand best aligned with what is free, less its DAG's remaining work.

    The work is scaled so that, over the candidates, both terms have the same mean.
    """

    def _work(self, entry: Entry) -> float:
        return entry.option.duration_s * sum(self._shares(entry.demand))

    def _scores(self, ranks: Floats, demands: Floats, free: Floats) -> Floats:
        alignments = (free * np.square(self._share_of_one)) @ demands
        weight = alignments.sum() / ranks.sum() if ranks.sum() > 0 else 0.0
        scores: Floats = weight * ranks - alignments
        return scores


class Fair(_ByShares):
    """Dominant resource fairness (Ghodsi and others, NSDI 2011): the DAG whose largest share is now the smallest."""

    def __init__(self, capacity: Amounts) -> None:
        super().__init__(capacity)
        self._held: dict[Job, Sequence[float]] = {}

    def _rank(self, entry: Entry) -> float:
        return max(self._shares(self._held[entry.job]), default=0.0)

    def _on_arrival(self, job: Job) -> None:
        self._held[job] = [0.0] * len(self._capacity)

    def _on_start(self, entry: Entry) -> None:
        self._hold(entry, 1)

    def _on_end(self, entry: Entry) -> None:
        self._hold(entry, -1)
        if not entry.job.tasks:
            del self._held[entry.job]

    def _hold(self, entry: Entry, sign: int) -> None:
        pairs = zip(self._held[entry.job], entry.demand, strict=True)
        self._held[entry.job] = [round(held + sign * amount, 9) for held, amount in pairs]
        self._rank_again(entry.job)


def _last_first(dag: Dag) -> list[tuple[str, list[str]]]:
    """Each task with its upstreams in this DAG, and before them."""
    upstream = {task.id: [ref.task for ref in task.upstream if ref.dag == dag.id] for task in dag.tasks}
    return [(task_id, upstream[task_id]) for task_id in reversed([*TopologicalSorter(upstream).static_order()])]
