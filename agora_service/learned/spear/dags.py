"""Random layered DAGs on a small cluster, like those of the Spear paper's simulations."""

from enum import IntEnum

import numpy as np

from agora_service.model import Dag, Objective, Option, Problem, Task, TaskRef

_RESOURCES = ("cpu", "memory")
_NARROWEST = 2


class Use(IntEnum):
    """Part of every DAG's seed, so that no DAG serves two of these."""

    TRAINING = 0
    TUNING = 1
    TESTING = 2


def layered_dag(use: Use, *seed: int, tasks: int = 100, widest: int = 5, capacity: int = 20) -> Problem:
    """Each task has 1 or 2 parents in the layer before. Durations and demands are normal(10, 4), whole, 1 to 20."""
    rng = np.random.default_rng([use, *seed])
    made: list[Task] = []
    above: list[Task] = []
    while left := tasks - len(made):
        widths = [width for width in range(_NARROWEST, widest + 1) if width == left or width <= left - _NARROWEST]
        above = [_task(f"t{len(made) + number}", above, rng) for number in range(rng.choice(widths))]
        made += above
    return Problem((Dag("dag", tuple(made)),), dict.fromkeys(_RESOURCES, capacity), Objective(weight=1.0))


def _task(name: str, above: list[Task], rng: np.random.Generator) -> Task:
    duration_s, *demand = np.clip(np.rint(rng.normal(10, 4, 1 + len(_RESOURCES))), 1, 20).tolist()
    parents = rng.permutation(len(above))[: rng.integers(1, 2, endpoint=True)]
    option = Option("only", duration_s, demand=dict(zip(_RESOURCES, demand, strict=True)))
    return Task(name, (option,), tuple(TaskRef("dag", above[parent].id) for parent in parents))
