"""What is expected of a job before its own runs are seen: from public runs, and from an installation's other tasks."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from agora_predictor.eventlog.summary import EventLog

SHIPPED_FILE = Path(__file__).with_name("prior.json")

# The shipped prior counts as so many tasks that show a trait in full.
_PRIOR_WORTH_TASKS = 3.0
# Tasks whose logs differ by this much in one figure count 60% of like ones, and those without a log as little as this.
_SIMILAR_WITHIN = 0.25
_SIMILARITY_UNKNOWN = 0.2
# Shuffling or spilling this much for each second of task time scores a half.
_NOTABLE_BYTES_PER_S = 2e6
_NODE_SIZE = re.compile(r"\..*|(-\d+)+(?=-|$)|(?<=^standard_[a-z])\d+|(?<=^standard_[a-z]{2})\d+")


@dataclass(frozen=True, slots=True)
class Normal:
    """How a figure varies from job to job."""

    mean: float
    spread: float


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    weight: float
    """0 if the runs say nothing of it, and about 1 if they settle it."""


@dataclass(frozen=True, slots=True)
class Workload:
    """What a job's log says it spends its time and memory on, each from 0 to 1. None where the log does not tell."""

    cpu: float | None
    shuffle: float | None
    spill: float | None
    heap: float | None

    @classmethod
    def of(cls, log: EventLog) -> Self | None:
        if not (task_s := sum(sum(stage.tasks_ms) for stage in log.stages) / 1000):
            return None
        notable_bytes = _NOTABLE_BYTES_PER_S * task_s
        shuffled, spilled = sum(stage.shuffle_write_bytes for stage in log.stages), log.disk_spilled_bytes
        return cls(
            cpu=min(sum(stage.cpu_ms for stage in log.stages) / 1000 / task_s, 1.0) or None,
            shuffle=shuffled / (shuffled + notable_bytes),
            spill=spilled / (spilled + notable_bytes),
            heap=min(log.peak_heap_mb / max(log.executor.heap_mb, 1), 1.0) if log.peak_heap_mb else None,
        )


@dataclass(frozen=True, slots=True)
class Lesson:
    """What one task's runs showed: estimates of the prior's `traits` and `families`, by name."""

    task: str = ""
    traits: Mapping[str, Estimate] = field(default_factory=dict)
    families: Mapping[str, Estimate] = field(default_factory=dict)
    workload: Workload | None = None


class _Estimates:
    """Many lessons' estimates, as a sparse table of tasks by names."""

    def __init__(self, by_task: Sequence[Mapping[str, Estimate]]) -> None:
        self._names = {name: column for column, name in enumerate({name: 0 for each in by_task for name in each})}
        cells = [
            (row, self._names[name], estimate.value, estimate.weight)
            for row, estimates in enumerate(by_task)
            for name, estimate in estimates.items()
            if math.isfinite(estimate.value) and 0 < estimate.weight < math.inf
        ]
        rows, columns, self._values, self._weights = np.array(cells).reshape(-1, 4).T.copy()
        self._rows, self._columns = rows.astype(np.intp), columns.astype(np.intp)

    def pooled(self, similarity: np.ndarray, usual: Mapping[str, Normal]) -> dict[str, Estimate]:
        """Each estimate is clipped around the usual figure, so that one odd task moves it little, and many far."""
        weights = self._weights * similarity[self._rows]
        totals = np.bincount(self._columns, weights)
        beliefs = (usual.get(name, Normal(0, 0)) for name in self._names)
        means, spreads = np.array([(each.mean, each.spread or math.inf) for each in beliefs]).reshape(-1, 2).T
        reach = (spreads * np.maximum(totals / _PRIOR_WORTH_TASKS, 1))[self._columns] / np.sqrt(self._weights)
        values = np.clip(self._values, means[self._columns] - reach, means[self._columns] + reach)
        rows = zip(self._names, np.bincount(self._columns, weights * values).tolist(), totals.tolist(), strict=True)
        return {name: Estimate(value / total, total) for name, value, total in rows if total}


class _Lessons:
    """An installation's lessons as arrays, so that weighing thousands for one task is cheap."""

    def __init__(self, lessons: Sequence[Lesson]) -> None:
        self.traits = _Estimates([lesson.traits for lesson in lessons])
        self.families = _Estimates([lesson.families for lesson in lessons])
        self._tasks = np.array([lesson.task for lesson in lessons], dtype=np.object_)
        self._has_log = np.array([lesson.workload is not None for lesson in lessons])
        figures = [astuple(lesson.workload) if lesson.workload else [None] * 4 for lesson in lessons]
        self._workloads = np.array(figures, dtype=np.float64)

    def similarity(self, workload: Workload | None, left_out: Iterable[str]) -> np.ndarray:
        similarity = np.ones(len(self._tasks))
        if workload:
            distance = np.nansum((self._workloads - np.array(astuple(workload), dtype=np.float64)) ** 2, axis=1)
            similarity = np.where(self._has_log, np.exp(-distance / _SIMILAR_WITHIN**2 / 2), _SIMILARITY_UNKNOWN)
        for task in left_out:
            similarity[self._tasks == task] = 0
        return similarity


@dataclass(frozen=True, eq=False)
class Prior:
    """How jobs tend to scale. All figures are of the logarithm of runtime; docs/internals/predictor.md names them."""

    traits: Mapping[str, Normal]
    """What differs from job to job, and so what one task can teach another."""
    serial_per_runtime: float
    """The trait `serial` is for a run of 1,000 s. It moves by this for each unit of the runtime's logarithm."""
    memory_bound_slope: float
    """What a memory-bound job adds to the trait `little_memory`."""
    departures: Mapping[str, float]
    """The standard deviation of each way in which runs depart from a job's curve."""
    coremarks: Mapping[str, float]
    """For each vCPU, by AWS family, as `m5`, and by Google series, as `n2-`."""
    families: Mapping[str, Estimate] = field(default_factory=dict)
    """How much slower than its CoreMark says an installation found each family."""

    @staticmethod
    @cache
    def shipped() -> "Prior":
        """The one fitted to public runs."""
        return msgspec.json.decode(SHIPPED_FILE.read_bytes(), type=Prior)

    def with_lessons(self, lessons: Iterable[Lesson]) -> "Prior":
        """With what these tasks showed, in place of any earlier lessons. Keep the result: each use of it is cheap."""
        fitted = (
            self.traits,
            self.serial_per_runtime,
            self.memory_bound_slope,
            self.departures,
            self.coremarks,
            self.families,
        )
        return _TaughtPrior(*fitted, lessons=_Lessons(listed)) if (listed := list(lessons)) else Prior(*fitted)

    def without(self, *tasks: str) -> "Prior":
        """For predicting these tasks, whose own runs must not count a second time as lessons."""
        return self

    def given(self, workload: Workload | None) -> "Prior":
        """For a job with such a log, or with none."""
        return self

    def coremark(self, family: str) -> float:
        """NaN for a family without a public score."""
        return self.coremarks.get(family) or self.coremarks.get("".join(family.partition("-")[:2]), math.nan)

    def family(self, family: str) -> Estimate:
        """Its slowness beyond what CoreMark says, and the share of the doubt about that which lessons have removed."""
        taught = self.families.get(family, Estimate(0, 0))
        return Estimate(_shrunk(0, taught), taught.weight / (taught.weight + _PRIOR_WORTH_TASKS))


@dataclass(frozen=True, eq=False, kw_only=True)
class _TaughtPrior(Prior):
    lessons: _Lessons
    left_out: tuple[str, ...] = ()

    def without(self, *tasks: str) -> Prior:
        return replace(self, left_out=(*self.left_out, *tasks))

    def given(self, workload: Workload | None) -> Prior:
        similarity = self.lessons.similarity(workload, self.left_out)
        taught = self.lessons.traits.pooled(similarity, self.traits)
        traits = {
            name: replace(usual, mean=_shrunk(usual.mean, taught[name])) if name in taught else usual
            for name, usual in self.traits.items()
        }
        families = self.lessons.families.pooled(similarity, {})
        return Prior(
            traits, self.serial_per_runtime, self.memory_bound_slope, self.departures, self.coremarks, families
        )


def _shrunk(usual: float, taught: Estimate) -> float:
    return (_PRIOR_WORTH_TASKS * usual + taught.weight * taught.value) / (_PRIOR_WORTH_TASKS + taught.weight)


@lru_cache(maxsize=4096)
def family_of(instance_type: str) -> str:
    """The name without the node's size: `m5`, `n2-standard` or `standard_ds_v5`."""
    return _NODE_SIZE.sub("", instance_type.lower())
