"""Batches with the queues that they meet, taken from problems or made up, to learn on one at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from agora_service.learned.bisa.preferences import NAME
from agora_service.learned.bisa.rules import Rule
from agora_service.learned.machines import Batch, Layout, Place, Placement, Queues
from agora_service.model import Problem, ProblemError
from agora_service.solve import solve
from agora_service.solve.kernels.tables import Floats
from agora_service.solve.solver import Outcome, Search

_MAKES_QUEUES = Rule("random", "soonest")
"""Some rule must have placed the earlier batches. It is a middling one."""


@dataclass(frozen=True, slots=True)
class Situation:
    batch: Batch
    wait_s: Floats

    def queues(self) -> Queues:
        return Queues(self.wait_s.copy())

    def ends_s(self, place: Place) -> Floats:
        """Return how long from now each machine ends its part of the batch, or 0 if it has none."""
        queues, ends_s = self.queues(), np.zeros_like(self.wait_s)
        for row, machine in place(self.batch, queues):
            queues.add(machine, self.batch.duration_s[row, machine])
            ends_s[machine] = queues.wait_s[machine]
        return ends_s


def on_idle_machines(batch: Batch) -> Situation:
    return Situation(batch, np.zeros(batch.duration_s.shape[1]))


def one_after_another(batches: Sequence[Batch], rng: np.random.Generator) -> Iterator[Situation]:
    """Each batch meets what those before it have left."""
    free_s = np.zeros(batches[0].duration_s.shape[1])
    for batch in batches:
        yield (situation := Situation(batch, np.maximum(free_s - batch.ready_s, 0)))
        free_s = np.maximum(free_s, batch.ready_s + situation.ends_s(_MAKES_QUEUES.drawing_from(rng)))


def in_problem(problem: Problem, rng: np.random.Generator) -> list[Situation]:
    """Return its batches in which some task has a choice. Refuse a problem of another shape, or one with none."""
    found = []

    def place(batch: Batch, queues: Queues) -> Iterable[Placement]:
        if np.isfinite(batch.duration_s).sum(axis=1).max() > 1:
            found.append(Situation(batch, queues.wait_s.copy()))
        return _MAKES_QUEUES.place(batch, queues, rng)

    def solver(search: Search) -> Outcome:
        return Outcome(Layout(search, NAME).plan(place))

    plan = solve(replace(problem, warm_start=None), solver)
    if not found:
        raise ProblemError(plan.reason or "No task has a choice of machines, so there is nothing to learn from.")
    return found
