"""A task's predicted runtime over a range of sizes, beside the runs that it is predicted from."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from agora_predictor import Clusters, Prediction, PredictorError
from agora_service.history.bans import Ban
from agora_service.history.evidence import like_the_latest
from agora_service.history.records import StoredRun
from agora_service.history.store import StoredHistory
from agora_service.model import ProblemError
from agora_service.settings import Settings
from agora_service.sizing import Catalogue
from agora_service.sizing.size import Size, cores_of
from agora_service.sizing.spark_job import job_of

_MOST_POINTS = 48
_REACH = 2
"""How many times smaller and larger than any measured size the curve goes."""


@dataclass(frozen=True, slots=True)
class RuntimeCurve:
    """By cores in all, for workers like the `latest` run's and an input of its size."""

    latest: StoredRun
    next_run: Prediction
    """On the latest run's size."""
    points: Sequence[tuple[int, Prediction]]
    warnings: Sequence[str]


@dataclass(frozen=True, slots=True)
class TaskEvidence:
    """Without a `curve`, `reason` says why there is none."""

    runs: Sequence[StoredRun]
    bans: Sequence[Ban]
    types: Catalogue
    curve: RuntimeCurve | None = None
    reason: str | None = None

    def cores_of(self, run: StoredRun) -> int | None:
        return cores_of(Size.of(run), self.types)


def evidence_of(history_id: str, history: StoredHistory, settings: Settings) -> TaskEvidence | None:
    """None if nothing is stored."""
    if not (runs := history.evidence(history_id)):
        return None
    task = TaskEvidence(runs, history.bans.of(history_id), history.known_types)
    try:
        return replace(task, curve=_curve(history_id, task, history, settings))
    except (ProblemError, PredictorError) as error:
        return replace(task, reason=str(error))


def _curve(history_id: str, task: TaskEvidence, history: StoredHistory, settings: Settings) -> RuntimeCurve:
    measured, startup_s = like_the_latest(task.runs, history.open_log, settings.sizing.startup_s, task.types)
    job = job_of(measured, settings.sizing, task.types, prior=history.prior(history_id))
    cores, (fewest, most) = job.current.cores_per_worker, job.seen_cores
    span = np.geomspace(max(fewest // _REACH // cores, 1), math.ceil(most * _REACH / cores), _MOST_POINTS)
    counts = sorted({job.current.workers, *span.round().astype(int).tolist()})
    predictions = job.predictor.predict(Clusters.of([replace(job.current, workers=count) for count in counts]))
    points = {
        count * cores: Prediction(*(seconds + startup_s for seconds in astuple(each)))
        for count, each in zip(counts, predictions, strict=True)
    }
    latest = next(run for run in reversed(task.runs) if run.is_good and (run.nodes or run.executors))
    return RuntimeCurve(latest, points[job.current.cores], list(points.items()), job.warnings)
