"""What a predictor is asked, and what it answers."""

import math
from dataclasses import dataclass

from agora_predictor.errors import PredictorError


@dataclass(frozen=True, slots=True)
class Cluster:
    """Equal workers that run one job. A worker is an executor or a whole node, whichever the runs were counted in."""

    workers: int
    cores_per_worker: int = 1
    instance_type: str | None = None
    memory_gb: float | None = None
    """One worker's: an executor's heap, or a node's memory."""
    partitions: int | None = None
    """`spark.sql.shuffle.partitions`."""

    def __post_init__(self) -> None:
        if not (self.workers >= 1 and self.cores_per_worker >= 1):
            raise PredictorError(
                f"A cluster of {self.workers} workers with {self.cores_per_worker} cores each cannot run anything. "
                "Give it at least one of both."
            )
        if self.memory_gb is not None:
            require_positive("A cluster's memory_gb", self.memory_gb)
        if self.partitions is not None:
            require_positive("A cluster's partitions", self.partitions)

    @property
    def cores(self) -> int:
        return self.workers * self.cores_per_worker


@dataclass(frozen=True, slots=True)
class Prediction:
    """A runtime, with its 10th and 90th percentiles."""

    runtime_s: float
    low_s: float
    high_s: float

    def rounded(self) -> "Prediction":
        """The same to a tenth of a second, as it is shown and planned. Nothing that runs takes no time."""
        return Prediction(*(max(round(seconds, 1), 0.1) for seconds in (self.runtime_s, self.low_s, self.high_s)))


def slots_in(cores: float, cores_per_task: float) -> int:
    """How many tasks fit in so many cores at once. In floating point, 1 // 0.1 is 9."""
    return max(math.floor(cores / cores_per_task + 1e-6), 1)


def require_positive(name: str, value: float) -> None:
    if not 0 < value < math.inf:
        raise PredictorError(f"{name} is {value}. Give a finite number above 0.")
