"""Two small containers that keep a message's cost from growing with the number of runs."""

import heapq
import math
from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator
from itertools import count
from typing import Generic, TypeVar

_Key = TypeVar("_Key", bound=Hashable)


class Timeline(Generic[_Key]):
    """Keys in the order of their times, and then of their coming."""

    def __init__(self) -> None:
        self._entries: list[tuple[float, int, _Key]] = []
        self._places: dict[_Key, tuple[float, int]] = {}
        self._numbers = count()

    def put(self, key: _Key, time_s: float) -> None:
        if key in self._places and self._places[key][0] == time_s:
            return
        self.discard(key)
        place = self._places[key] = (time_s, next(self._numbers))
        insort(self._entries, (*place, key))

    def discard(self, key: _Key) -> None:
        if place := self._places.pop(key, None):
            del self._entries[bisect_left(self._entries, place)]

    def between(self, after_s: float, until_s: float, most: int) -> list[tuple[float, _Key]]:
        first = bisect_left(self._entries, (after_s, math.inf))
        last = min(bisect_left(self._entries, (until_s, math.inf)), first + most)
        return [(time_s, key) for time_s, _, key in self._entries[first:last]]

    def first(self, most: int) -> list[_Key]:
        return [key for _, _, key in self._entries[:most]]

    def count_until(self, time_s: float) -> int:
        return bisect_left(self._entries, (time_s, math.inf))


class Alarms(Generic[_Key]):
    """One alarm a key. It is only ever brought forward, so whoever it wakes looks at the time and may set it again."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, _Key]] = []
        self._times: dict[_Key, float] = {}
        self._numbers = count()

    @property
    def next_s(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def set(self, key: _Key, time_s: float) -> None:
        if time_s < self._times.get(key, math.inf):
            self._times[key] = time_s
            heapq.heappush(self._heap, (time_s, next(self._numbers), key))

    def ringing(self, now_s: float) -> Iterator[_Key]:
        while self.next_s <= now_s:
            time_s, _, key = heapq.heappop(self._heap)
            if self._times.get(key) == time_s:
                del self._times[key]
                yield key
