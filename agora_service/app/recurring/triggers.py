"""When a DAG that others trigger gets a run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

Firing = Mapping[str, int]
"""For each DAG that has a part in starting a run: which of its own runs, counting from 0."""


def firings(releases_s: Mapping[str, Sequence[float]], when: Literal["all", "any"]) -> Iterator[tuple[float, Firing]]:
    """Like Airflow's assets: a run is due once all of the DAGs, or any, have run since its last one.

    It is released with the last of them, and waits for the first run of each that it has not yet seen.
    """
    events = sorted((at_s, dag, number) for dag, its in releases_s.items() for number, at_s in enumerate(its))
    unseen: dict[str, int] = {}
    for at_s, dag, number in events:
        unseen.setdefault(dag, number)
        if when == "any" or len(unseen) == len(releases_s):
            yield at_s, unseen
            unseen = {}
