"""The 15 rules: one of three orders of a batch's tasks, and one of five ways to pick each task's machine."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from agora_service.learned.machines import Batch, Place, Placement, Queues
from agora_service.solve.kernels.tables import Floats, Ints

_Ordering = Callable[[Floats, np.random.Generator], Ints]
"""Takes each task's size."""

_Mapping = Callable[[Floats, Floats, np.random.Generator], np.integer]
"""Takes a task's duration and its finish on each machine. Both are infinite where it cannot run."""


def _largest(by_machine: Floats) -> float:
    return float(by_machine.max(where=np.isfinite(by_machine), initial=0))


def _soonest_among(duration_s: Floats, finish_s: Floats, wanted_s: float) -> np.integer:
    """Several machines may be alike, and a rule would be needlessly bad if it used only the first of them."""
    return np.where(duration_s == wanted_s, finish_s, np.inf).argmin()


def _any_machine(duration_s: Floats, finish_s: Floats, rng: np.random.Generator) -> np.integer:
    return np.where(np.isfinite(duration_s), rng.random(len(duration_s)), np.inf).argmin()


_ORDERINGS: Mapping[str, _Ordering] = {
    "random": lambda size_s, rng: rng.permutation(len(size_s)),
    "largest": lambda size_s, _: np.argsort(-size_s, kind="stable"),
    "smallest": lambda size_s, _: np.argsort(size_s, kind="stable"),
}
_MAPPINGS: Mapping[str, _Mapping] = {
    "soonest": lambda _, finish_s, __: finish_s.argmin(),
    "latest": lambda _, finish_s, __: (finish_s == _largest(finish_s)).argmax(),
    "fastest": lambda duration_s, finish_s, _: _soonest_among(duration_s, finish_s, duration_s.min()),
    "slowest": lambda duration_s, finish_s, _: _soonest_among(duration_s, finish_s, _largest(duration_s)),
    "random": _any_machine,
}


def sizes_s(batch: Batch) -> Floats:
    """A task's size is its duration on the machine that suits it best."""
    return np.asarray(batch.duration_s.min(axis=1))


class Rule(NamedTuple):
    ordering: str
    mapping: str

    def __str__(self) -> str:
        return f"{self.ordering}/{self.mapping}"

    def place(self, batch: Batch, queues: Queues, rng: np.random.Generator) -> Iterator[Placement]:
        pick = _MAPPINGS[self.mapping]
        for row in _ORDERINGS[self.ordering](sizes_s(batch), rng).tolist():
            duration_s = batch.duration_s[row]
            yield row, int(pick(duration_s, queues.finish_s(duration_s), rng))

    def drawing_from(self, rng: np.random.Generator) -> Place:
        return partial(self.place, rng=rng)


RULES = tuple(Rule(ordering, mapping) for ordering in _ORDERINGS for mapping in _MAPPINGS)
