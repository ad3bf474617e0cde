"""Counts a cluster's workers, and shares a new number of them among its groups."""

from collections.abc import Sequence
from dataclasses import dataclass

from agora_airflow.adapters.draft import Place
from agora_airflow.adapters.errors import RefusedError


@dataclass(frozen=True)
class WorkerGroup:
    """Workers whose number is written in one place."""

    place: Place
    fewest: int = 1
    default: int = 0
    """What the platform takes when nothing is written."""
    units: int = 1
    """What one worker counts for in that place."""
    masters: int = 0
    """Other nodes that are counted there."""
    capped: Sequence[Place] = ()
    """Numbers that may not exceed this one, such as autoscaling's minimum."""

    @property
    def count(self) -> int:
        return max(0, -(-self.place.count(self.default) // self.units) - self.masters)

    def resize(self, count: int) -> None:
        number = (count + self.masters) * self.units
        self.place.set(number)
        for place in self.capped:
            if place.count() > number:
                place.set(number)


def count_workers(groups: Sequence[WorkerGroup]) -> int:
    return sum(group.count for group in groups)


def fewest_workers(groups: Sequence[WorkerGroup]) -> int:
    return sum(group.fewest for group in groups if group.count)


def resize_workers(groups: Sequence[WorkerGroup], nodes: int) -> None:
    """Groups keep their proportions, and so the cluster its share of spot instances. An empty group stays empty."""
    groups = [group for group in groups if group.count]
    if nodes < (fewest := fewest_workers(groups)):
        raise RefusedError(f"This cluster needs {fewest} workers or more, and the option has {nodes}.")
    shares = [nodes * group.count / count_workers(groups) for group in groups]
    counts = [max(group.fewest, int(share)) for group, share in zip(groups, shares, strict=True)]
    indexes = range(len(groups))
    while sum(counts) > nodes:
        counts[max(indexes, key=lambda index: counts[index] - groups[index].fewest)] -= 1
    while sum(counts) < nodes:
        counts[max(indexes, key=lambda index: shares[index] - counts[index])] += 1
    for group, count in zip(groups, counts, strict=True):
        group.resize(count)
