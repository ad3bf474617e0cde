"""How much a DAG's tasks can hold at once, by its edges alone."""

from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter


def most_at_once(upstream: Mapping[str, Iterable[str]], holds: Mapping[str, int]) -> int:
    """An upper bound: each task takes over what its upstreams have left, and only the rest is new."""
    left: dict[str, int] = {}
    total = 0
    for task in TopologicalSorter(upstream).static_order():
        need, taken = holds.get(task, 0), 0
        for other in upstream.get(task, ()):
            share = min(left[other], need - taken) if need else left[other]
            left[other] -= share
            taken += share
        total += max(need - taken, 0)
        left[task] = max(need, taken)
    return total
