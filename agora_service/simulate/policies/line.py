"""Those who wait, filed by demand. Only the first with each demand is looked at, however long the line."""

from bisect import bisect_left, insort
from typing import NamedTuple

import numpy as np

from agora_service.solve.kernels.tables import Floats, Ints

Demand = tuple[float, ...]


class Place(NamedTuple):
    """The least comes first. No two have the same `number`."""

    rank: float
    number: int


class Line:
    """The arrays have a column for each demand that is waited with, and hold the place of the first to do so."""

    def __init__(self, resources: int) -> None:
        self.demands, self.ranks, self.numbers = np.empty((resources, 1)), np.empty(1), np.empty(1, np.int64)
        self._columns: dict[Demand, int] = {}
        self._files: list[tuple[Demand, list[Place]]] = []

    def __bool__(self) -> bool:
        return bool(self._files)

    def join(self, demand: Demand, place: Place) -> None:
        if demand not in self._columns:
            self._add_column(demand)
        column = self._columns[demand]
        insort(self._files[column][1], place)
        self._show_first(column)

    def leave(self, demand: Demand, place: Place) -> None:
        column = self._columns[demand]
        places = self._files[column][1]
        del places[bisect_left(places, place)]
        if places:
            self._show_first(column)
        else:
            self._drop_column(column)

    def fitting(self, free: Floats) -> Ints:
        """The columns whose demand is within `free`."""
        return np.flatnonzero((self.demands[:, : len(self._files)] <= free[:, None]).all(axis=0))

    def _show_first(self, column: int) -> None:
        self.ranks[column], self.numbers[column] = self._files[column][1][0]

    def _add_column(self, demand: Demand) -> None:
        column = self._columns[demand] = len(self._files)
        if column == len(self.ranks):
            self.demands = np.hstack([self.demands] * 2)
            self.ranks, self.numbers = np.tile(self.ranks, 2), np.tile(self.numbers, 2)
        self._files.append((demand, []))
        self.demands[:, column] = demand

    def _drop_column(self, column: int) -> None:
        """The last one takes its place."""
        del self._columns[self._files[column][0]]
        last = self._files.pop()
        if column < len(self._files):
            self._files[column], self._columns[last[0]], self.demands[:, column] = last, column, last[0]
            self._show_first(column)
