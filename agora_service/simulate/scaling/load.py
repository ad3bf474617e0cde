"""What a scaler is shown. Amounts are in nodes, and a task is as large as the most that it needs of any resource."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from agora_service.model import TaskRef
from agora_service.solve.kernels.tables import Floats

READY_S, DURATION_S, SIZE, DEMAND = range(4)
"""The columns of a table of tasks. The duration is predicted, and the demand takes a column for each resource."""


def task_row(ready_s: float, duration_s: float, demand: Sequence[float]) -> list[float]:
    return [ready_s, duration_s, max(demand), *demand]


class TaskTable:
    """A row for each task, in no order."""

    def __init__(self, columns: int) -> None:
        self.refs: list[TaskRef] = []
        self._rows = np.empty((16, columns))
        self._positions: dict[TaskRef, int] = {}

    @property
    def rows(self) -> Floats:
        return self._rows[: len(self.refs)]

    def add(self, task: TaskRef, row: Sequence[float]) -> None:
        position = self._positions[task] = len(self.refs)
        if position == len(self._rows):
            self._rows = np.vstack([self._rows] * 2)
        self._rows[position] = row
        self.refs.append(task)

    def remove(self, task: TaskRef) -> None:
        position, last = self._positions.pop(task), self.refs.pop()
        if last != task:
            self.refs[position], self._positions[last] = last, position
            self._rows[position] = self._rows[len(self.refs)]


@dataclass(frozen=True, slots=True)
class Load:
    now_s: float
    busy: float
    demand: float
    """What it would take to run the waiting tasks as well."""
    waiting: Floats
    arrived: Floats
    """The tasks that have become ready since the last review."""

    @classmethod
    def of(cls, now_s: float, held: Floats, waiting: Floats, arrived: Floats) -> Self:
        wanted = held + waiting[:, DEMAND : DEMAND + len(held)].sum(axis=0)
        return cls(now_s, max(0.0, *held.tolist()), max(0.0, *wanted.tolist()), waiting, arrived)
