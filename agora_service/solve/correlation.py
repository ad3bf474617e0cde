"""How far the tasks of a DAG are slow on the same nights, from their past runs."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

_NIGHTS_OF_DOUBT = 3
"""An estimate from this many nights counts half."""
_FEWEST_REPEATS = 3


class Repeat(NamedTuple):
    """One good run of a task. Tasks of one DAG run have the same `night`, and runs on one size the same `size`."""

    night: Hashable
    size: Hashable
    runtime_s: float


def correlation_between(tasks: Iterable[Iterable[Repeat]]) -> float | None:
    """The mean correlation of pairs of tasks, for `Dag.correlation`. None if no two have repeats on the same nights."""
    by_night: defaultdict[Hashable, list[float]] = defaultdict(list)
    for repeats in tasks:
        for night, residual in _residuals(repeats).items():
            by_night[night].append(residual)
    nights = [np.array(residuals) for residuals in by_night.values() if len(residuals) > 1]
    if not nights:
        return None
    products = sum(its.sum() ** 2 - its @ its for its in nights)
    squares = sum((len(its) - 1) * (its @ its) for its in nights)
    shrunk = products / squares * len(nights) / (len(nights) + _NIGHTS_OF_DOUBT) if squares else 0.0
    return round(max(float(shrunk), 0.0), 3)


def _residuals(repeats: Iterable[Repeat]) -> dict[Hashable, float]:
    """Each night's log runtime beside the mean on its size, in the task's standard deviations."""
    by_size: defaultdict[Hashable, dict[Hashable, float]] = defaultdict(dict)
    for night, size, runtime_s in repeats:
        if runtime_s > 0:
            by_size[size][night] = math.log(runtime_s)
    residuals: dict[Hashable, float] = {}
    for logs in by_size.values():
        if len(logs) > 1:
            mean = math.fsum(logs.values()) / len(logs)
            residuals |= {night: log - mean for night, log in logs.items()}
    deviation = float(np.std(list(residuals.values()))) if len(residuals) >= _FEWEST_REPEATS else 0.0
    return {night: residual / deviation for night, residual in residuals.items()} if deviation > 1e-9 else {}
