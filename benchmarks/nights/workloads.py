"""What runs each night: measured jobs, the DAGs that they make up, and what their owners ask for."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import NormalDist, median
from typing import Literal

from agora_predictor import Cluster
from agora_service.model import TaskRef
from agora_service.model.quantities import HOUR_S
from agora_service.sizing.catalogue import catalogue

Terms = Literal["deadline", "tag", "balanced"]
"""`goal: cost` with a deadline, the tag alone, or `goal: balanced` with no deadline."""

LIMITS: Mapping[Terms, float] = {"deadline": 1.5, "tag": 1.1, "balanced": math.inf}
"""A run is late beyond this multiple of its usual time as written."""

NIGHTS = 30
CHANGE_NIGHT = 16
ENOUGH_REPEATS = 5


def name_of(size: Cluster) -> str:
    return f"{size.workers} x {size.instance_type or 'executor'}"


@cache
def rate_of(size: Cluster) -> float:
    """For a second: the workers' list price in USD, or else core-hours."""
    hourly = size.workers * catalogue().named(size.instance_type).price_per_hour if size.instance_type else size.cores
    return hourly / HOUR_S


@dataclass(frozen=True)
class Job:
    """One program on one input. It always fails on the sizes in `failing`, after the time that `runs` has for them."""

    program: str
    input: str
    runs: Mapping[Cluster, Sequence[float]]
    scatter: float
    """The standard deviation of log runtime, for a size with too few repeats to draw from."""
    failing: frozenset[Cluster] = frozenset()

    @property
    def name(self) -> str:
        return f"{self.program}/{self.input}" if self.input else self.program

    def runtime_s(self, size: Cluster, quantile: float) -> float:
        repeats = sorted(self.runs[size])
        if len(repeats) >= ENOUGH_REPEATS:
            return repeats[int(quantile * len(repeats))]
        return median(repeats) * math.exp(self.scatter * NormalDist().inv_cdf(quantile))


@dataclass(frozen=True)
class NightlyTask:
    id: str
    job: Job
    written: Cluster
    upstream: tuple[str, ...] = ()
    growth: float = 0.0
    """The share by which every runtime grows from one night to the next."""
    changed_job: Job | None = None
    """What it runs from `CHANGE_NIGHT` on."""

    @property
    def sizes(self) -> list[Cluster]:
        """Those on offer: all that were measured, whether or not the job survived them."""
        return [size for size in self.job.runs if size in (self.changed_job or self.job).runs]

    def job_on(self, night: int) -> Job:
        return self.changed_job if self.changed_job and night >= CHANGE_NIGHT else self.job

    def runtime_s(self, size: Cluster, night: int, quantile: float = 0.5) -> float:
        return self.job_on(night).runtime_s(size, quantile) * (1 + self.growth) ** (night - 1)


@dataclass(frozen=True)
class NightlyDag:
    id: str
    tasks: tuple[NightlyTask, ...]


@dataclass(frozen=True)
class Case:
    """One installation, which starts with no history. All its DAGs are due at the same time each night."""

    name: str
    dags: tuple[NightlyDag, ...]
    terms: Terms
    vcpus: float = math.inf
    seed: int = 0

    @cached_property
    def tasks(self) -> dict[TaskRef, NightlyTask]:
        return {TaskRef(dag.id, task.id): task for dag in self.dags for task in dag.tasks}

    @property
    def capacity(self) -> dict[str, float]:
        return {"vcpus": self.vcpus} if math.isfinite(self.vcpus) else {}

    @property
    def programs(self) -> list[str]:
        return sorted({task.job.program for task in self.tasks.values()})

    def rng(self, *purpose: object) -> random.Random:
        """The same for every policy, so that all meet the same good and bad nights."""
        return random.Random(" ".join(map(str, (self.seed, self.name, *purpose))))
