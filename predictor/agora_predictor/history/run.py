"""One run of a job, as a predictor learns from it."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from agora_predictor.errors import PredictorError
from agora_predictor.eventlog.summary import EventLog
from agora_predictor.prediction import Cluster, require_positive


@dataclass(frozen=True, slots=True)
class Run:
    """A run, timed by any clock. With a `log`, the cluster's workers are executors."""

    cluster: Cluster
    runtime_s: float
    input_gb: float | None = None
    ended_at: datetime | None = None
    failed: bool = False
    log: EventLog | None = None

    def __post_init__(self) -> None:
        if not self.failed:
            require_positive("A run's runtime_s", self.runtime_s)
        if self.input_gb is not None:
            require_positive("A run's input_gb", self.input_gb)

    @classmethod
    def from_log(cls, log: EventLog, *, even_if_failed: bool = False) -> Self:
        """The cluster that did the work, and its time without the queueing.

        `even_if_failed` is for a user who points at this one log and wants it used.
        """
        failed = log.failed and not even_if_failed
        if log.observed_s <= 0 and not failed:
            raise PredictorError("The event log ends before anything ran, so it has no runtime. Use a finished run's.")
        heap_gb = log.executor.heap_mb / 1024 if "spark.executor.memory" in log.properties else None
        partitions = log.partitions if any(stage.follows_partitions for stage in log.stages) else None
        cluster = replace(log.cluster, memory_gb=heap_gb or None, partitions=partitions)
        input_gb = log.input_size_bytes / 2**30 if log.replayable else None
        return cls(cluster, log.runtime_s, input_gb or None, log.ended_at, failed, log)

    def timed(self, wall_s: float) -> Self:
        """The same run by another clock, such as Airflow's, less the queueing that this clock saw too."""
        queued_s = self.log.observed_s - self.log.runtime_s if self.log else 0.0
        saw_queueing = self.log and wall_s > max(self.log.observed_s - queued_s / 2, queued_s)
        return replace(self, runtime_s=wall_s - queued_s if saw_queueing else wall_s)

    @property
    def partial(self) -> bool:
        """Whether its time is only what an incomplete log covers."""
        return self.log is not None and not self.log.complete and self.runtime_s == self.log.runtime_s
