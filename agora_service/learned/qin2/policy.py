"""Placement in a replay, where predictions turn out wrong and queues can be mended."""

from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np

from agora_predictor.interface import Floats
from agora_service.dispatch.ledger import Amounts
from agora_service.learned.machines import MachinePolicy, Machines, Place
from agora_service.learned.qin2.placement import DChoices
from agora_service.model import TaskRef
from agora_service.simulate.online import Start

# Bounds the work at each event. With more waiting, a machine seldom runs dry.
_MOST_PLACED_AGAIN = 64


class RevisingPolicy(MachinePolicy):
    """Whenever a machine has nothing to do, the tasks that wait for others are placed again, oldest first.

    A task that overruns its prediction is expected to run for as long again as it has.
    """

    def __init__(self, machines: Machines, place: Place) -> None:
        super().__init__(machines, place)
        self._started_s = np.zeros(len(machines))
        self._turns, self._turn_of = count(), dict[TaskRef, int]()

    def ready(self, task: TaskRef, now_s: float) -> None:
        super().ready(task, now_s)
        self._turn_of[task] = next(self._turns)

    def end(self, task: TaskRef, now_s: float) -> None:
        super().end(task, now_s)
        del self._turn_of[task]

    def starts(self, free: Mapping[str, float], now_s: float) -> Iterator[Start]:
        has_run_dry = any(not self._waiting[machine] for machine in self._idle)
        if has_run_dry and 0 < sum(map(len, self._waiting)) <= _MOST_PLACED_AGAIN:
            self._queue(self._take_back(), now_s)
        return super().starts(free, now_s)

    def _take_back(self) -> list[TaskRef]:
        refs = [ref for queue in self._waiting for ref, _ in queue]
        for queue in self._waiting:
            queue.clear()
        self._waiting_s[:] = 0
        return sorted(refs, key=self._turn_of.__getitem__)

    def _start_next(self, machine: int, now_s: float) -> Start:
        self._started_s[machine] = now_s
        return super()._start_next(machine, now_s)

    def _running_s(self, now_s: float) -> Floats:
        is_overdue = self._running_until_s <= now_s
        is_overdue[list(self._idle)] = False
        return np.where(is_overdue, now_s - self._started_s, super()._running_s(now_s))


def qin2_policy(capacity: Amounts, seed: int) -> RevisingPolicy:
    return RevisingPolicy(Machines(capacity, "qin2"), DChoices(seed))
