"""Plans a solver's instance by placing its tasks on machines, batch by batch, as they become ready."""

import heapq
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from agora_service.learned.machines.queues import Batch, Place, Queues
from agora_service.learned.machines.shape import NO_MACHINE, Machines, quickest_without_machine
from agora_service.solve.kernels.generation import new_workspace
from agora_service.solve.kernels.scoring import evaluate
from agora_service.solve.kernels.tables import Schedule
from agora_service.solve.solver import Candidate, Search


class Layout:
    """An instance by task and machine. Making it refuses any other shape."""

    def __init__(self, search: Search, scheduler: str) -> None:
        self.search, instance = search, search.instance
        self.machines = Machines(instance.problem.capacity, scheduler)
        self.duration_s = np.full((len(instance.refs), len(self.machines)), np.inf)
        self.held: list[list[int]] = []
        """By task, the machine of each of its options."""
        self.unqueued: dict[int, int] = {}
        """For each task that needs no machine, the place of its option."""
        for task, (first, last) in enumerate(pairwise(instance.tables.first_option.tolist())):
            options = instance.options[first:last]
            self.held.append(held := self.machines.of_options(instance.refs[task], options))
            if (place := quickest_without_machine(options, held)) is None:
                self.duration_s[task] = self.machines.durations_s(options, held)
            else:
                self.unqueued[task] = place

    def plan(self, place: Place) -> Candidate:
        """The tasks of an option group follow the first of them to be placed, whatever `place` says of the rest."""
        tables, schedule = self.search.instance.tables, _Pass(self).run(place)
        return Candidate(schedule, evaluate(tables, self.search.goal, new_workspace(tables), schedule, 0))


class _Pass:
    """It keeps time in whole ticks, so that no rounding can make two tasks overlap."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._instance = layout, layout.search.instance
        tables = self._instance.tables
        self._option, self._start = np.zeros_like(tables.dag), np.zeros_like(tables.dag)
        self._dag, self._group = tables.dag.tolist(), self._instance.group_of.tolist()
        self._ready_at, self._awaited = tables.release.tolist(), np.diff(tables.upstream.first).tolist()
        self._place_of_group: dict[int, int] = {}
        self._coming = sorted(self._entry(task) for task, awaited in enumerate(self._awaited) if not awaited)
        self._free_at = np.zeros(len(layout.machines), np.int64)
        for pin, end in zip(self._instance.pins.running, self._instance.cluster.pin_end.tolist(), strict=True):
            self._free_at[[pin.option.holds(name) > 0 for name in layout.machines.names]] = end

    def run(self, place: Place) -> Schedule:
        layout, instance = self._layout, self._instance
        for now, tasks in self._batches():
            batch = Batch([instance.refs[task] for task in tasks], layout.duration_s[tasks], instance.seconds(now))
            queues = Queues(np.maximum(self._free_at - now, 0) * float(instance.tick.size))
            for row, wanted in place(batch, queues):
                machine = self._put(tasks[row], layout.held[tasks[row]].index(wanted))
                queues.add(machine, batch.duration_s[row, machine])
        return Schedule(self._option, self._start, np.argsort(self._start, kind="stable"))

    def _batches(self) -> Iterator[tuple[int, list[int]]]:
        while self._coming:
            (now, dag, _), tasks = self._coming[0], []
            while self._coming and self._coming[0][:2] == (now, dag):
                task = heapq.heappop(self._coming)[2]
                if task in self._layout.unqueued:
                    self._put(task, self._layout.unqueued[task])
                else:
                    tasks.append(task)
            if tasks:
                yield now, tasks

    def _put(self, task: int, place: int) -> int:
        """Start the task on the option at this place, unless its group has another. Return the machine."""
        tables = self._instance.tables
        place = self._place_of_group.setdefault(self._group[task], place)
        option, machine = tables.first_option[task] + place, self._layout.held[task][place]
        start = self._ready_at[task] if machine == NO_MACHINE else max(self._ready_at[task], self._free_at[machine])
        end = int(start + tables.duration[option])
        self._option[task], self._start[task] = option, start
        if machine != NO_MACHINE:
            self._free_at[machine] = end
        first, followers = tables.downstream
        for follower in followers[first[task] : first[task + 1]].tolist():
            self._ready_at[follower] = max(self._ready_at[follower], end)
            self._awaited[follower] -= 1
            if not self._awaited[follower]:
                heapq.heappush(self._coming, self._entry(follower))
        return machine

    def _entry(self, task: int) -> tuple[int, int, int]:
        return self._ready_at[task], self._dag[task], task
