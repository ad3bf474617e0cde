"""Replays arriving DAGs by placing their tasks on machines, batch by batch, as they become ready."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from agora_service.learned.machines.queues import Batch, Place, Queues
from agora_service.learned.machines.shape import Machines, quickest_without_machine
from agora_service.model import Dag, Option, TaskRef
from agora_service.simulate.online import Start
from agora_service.solve.kernels.tables import Floats


class _Menu(NamedTuple):
    options: Sequence[Option]
    held: list[int]


class MachinePolicy:
    """A task stays on the machine that it was placed on. One that overruns is taken to be about to end."""

    wake_s = math.inf

    def __init__(self, machines: Machines, place: Place) -> None:
        self._machines, self._place = machines, place
        self._menus: dict[TaskRef, _Menu] = {}
        self._ready: defaultdict[str, list[TaskRef]] = defaultdict(list)
        self._waiting: list[deque[tuple[TaskRef, Option]]] = [deque() for _ in machines.names]
        self._waiting_s = np.zeros(len(machines))
        self._running: dict[TaskRef, int] = {}
        self._running_until_s = np.zeros(len(machines))
        self._idle = set(range(len(machines)))

    def arrive(self, dag: Dag, now_s: float) -> None:
        for task in dag.tasks:
            ref = TaskRef(dag.id, task.id)
            self._menus[ref] = _Menu(task.options, self._machines.of_options(ref, task.options))

    def ready(self, task: TaskRef, now_s: float) -> None:
        self._ready[task.dag].append(task)

    def end(self, task: TaskRef, now_s: float) -> None:
        del self._menus[task]
        if (machine := self._running.pop(task, None)) is not None:
            self._running_until_s[machine] = now_s
            self._idle.add(machine)

    def starts(self, free: Mapping[str, float], now_s: float) -> Iterator[Start]:
        ready, self._ready = self._ready, defaultdict(list)
        for refs in ready.values():
            batch = []
            for ref in refs:
                if (place := quickest_without_machine(*self._menus[ref])) is None:
                    batch.append(ref)
                else:
                    yield Start(ref, self._menus[ref].options[place].name)
            if batch:
                self._queue(batch, now_s)
        for machine in sorted(machine for machine in self._idle if self._waiting[machine]):
            yield self._start_next(machine, now_s)

    def _queue(self, refs: list[TaskRef], now_s: float) -> None:
        menus = [self._menus[ref] for ref in refs]
        batch = Batch(refs, np.array([self._machines.durations_s(*menu) for menu in menus]), now_s)
        queues = Queues(self._running_s(now_s) + self._waiting_s)
        for row, machine in self._place(batch, queues):
            option = menus[row].options[menus[row].held.index(machine)]
            queues.add(machine, option.duration_s)
            self._waiting[machine].append((refs[row], option))
            self._waiting_s[machine] += option.duration_s

    def _running_s(self, now_s: float) -> Floats:
        """By machine, how much longer its running task is expected to take."""
        return np.maximum(self._running_until_s - now_s, 0)

    def _start_next(self, machine: int, now_s: float) -> Start:
        ref, option = self._waiting[machine].popleft()
        # An empty queue is set to zero, or rounding would leave something behind.
        self._waiting_s[machine] = self._waiting_s[machine] - option.duration_s if self._waiting[machine] else 0
        self._running[ref], self._running_until_s[machine] = machine, now_s + option.duration_s
        self._idle.remove(machine)
        return Start(ref, option.name)
