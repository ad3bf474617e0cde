"""The most that can run at once under a set of edges, for any durations."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from ortools.graph.python.max_flow import SimpleMaxFlow

_TOTAL_UNITS = 2**60


def heaviest_unordered_set(weights: Sequence[float], edges: ArrayLike) -> float:
    """Return the largest total weight of nodes of which none can reach another. `edges` are pairs of nodes.

    By Dilworth's theorem that is the total weight, less the most that nodes can hand on to their descendants.
    """
    count, total = len(weights), sum(weights)
    earlier, later = np.asarray(edges, np.int64).reshape(-1, 2).T
    if not len(earlier) or total == 0:
        return total
    units = (np.array(weights) / total * _TOTAL_UNITS).astype(np.int64)
    gives, takes = np.arange(count), np.arange(count) + count
    source, sink, unlimited = 2 * count, 2 * count + 1, 2 * _TOTAL_UNITS

    flow = SimpleMaxFlow()
    for tails, heads, capacities in (
        (source, gives, units),
        (takes, sink, units),
        (gives[earlier], takes[later], unlimited),
        (takes, gives, unlimited),
    ):
        flow.add_arcs_with_capacity(*(np.array(column) for column in np.broadcast_arrays(tails, heads, capacities)))
    flow.solve(source, sink)
    return (int(units.sum()) - int(flow.optimal_flow())) / _TOTAL_UNITS * total
