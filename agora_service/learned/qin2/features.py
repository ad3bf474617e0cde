"""The candidate features of a move: from a job's known run to a cluster of another instance type."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from agora_predictor import Clusters, EventLog, Run
from agora_predictor.interface import Floats
from agora_service.sizing.naming import kind_of


@dataclass(frozen=True, slots=True)
class Moves:
    """From one run to each of the targets. Whatever the targets leave unstated is as in that run."""

    known: Run
    targets: Clusters
    input_gb: float | None

    @property
    def source(self) -> Clusters:
        return Clusters.of([self.known.cluster])

    @property
    def gb_per_core(self) -> Floats:
        """Each target's. It is NaN unless the known run states its own, since nothing could be compared with it."""
        known_gb = float(gb_per_core(self.source)[0])
        stated_gb = gb_per_core(self.targets)
        return np.where(np.isnan(stated_gb + known_gb), known_gb, stated_gb)

    def take(self, rows: NDArray[np.intp]) -> "Moves":
        return replace(self, targets=self.targets.take(rows))


def gb_per_core(clusters: Clusters) -> Floats:
    return clusters.memory_gb / clusters.cores_per_worker


def family_numbers(clusters: Clusters, families: Sequence[str]) -> NDArray[np.intp]:
    """The position of each cluster's family among these, or -1."""
    names, name_of = np.unique(clusters.instance_type, return_inverse=True)
    number = {family: position for position, family in enumerate(families)}
    return np.array([number.get(kind_of(name).family, -1) for name in names.tolist()], dtype=np.intp)[name_of]


def feature_columns(name: str, moves: Moves, families: Sequence[str]) -> Floats:
    """A row for each move. NaN stands for what is not known."""
    count = len(moves.targets.workers)
    return np.column_stack([np.broadcast_to(column, count) for column in FEATURES[name](moves, families)])


_Columns = Sequence[Floats | float]
_Feature = Callable[[Moves, Sequence[str]], _Columns]


def _change_from(known: float, targets: Floats | NDArray[np.int64]) -> _Columns:
    return [np.log(targets / known), math.log(known)]


def _family(moves: Moves, families: Sequence[str]) -> _Columns:
    numbers = np.arange(len(families))[:, None]
    is_known, is_target = (1.0 * (numbers == family_numbers(each, families)) for each in (moves.source, moves.targets))
    return [*(is_target - is_known), *is_known]


def _logged(total: Callable[[EventLog], float]) -> _Feature:
    return lambda moves, _: [total(log) if (log := moves.known.log) and log.stages else math.nan]


def _task_ms(log: EventLog) -> float:
    return max(sum(sum(stage.tasks_ms) + stage.speculative_ms for stage in log.stages), 1)


def _rate(log: EventLog, total_bytes: int) -> float:
    """Grows with the logarithm of the megabytes for each second of task time."""
    return math.log1p(total_bytes / 1000 / _task_ms(log))


_OF_SIZE: Mapping[str, _Feature] = {
    "nodes": lambda moves, _: _change_from(moves.known.cluster.workers, moves.targets.workers),
    "cores": lambda moves, _: _change_from(moves.known.cluster.cores, moves.targets.cores),
}
_OF_MACHINE: Mapping[str, _Feature] = {
    "memory per core": lambda moves, _: _change_from(gb_per_core(moves.source)[0], moves.gb_per_core),
    "family": _family,
}
_OF_JOB: Mapping[str, _Feature] = {
    "input size": lambda moves, _: [math.log(moves.input_gb or math.nan)],
    "known run": lambda moves, _: [math.log(moves.known.runtime_s * moves.known.cluster.cores)],
    "logged CPU time": _logged(lambda log: sum(stage.cpu_ms for stage in log.stages) / _task_ms(log)),
    "logged garbage collection": _logged(lambda log: log.gc_share),
    "logged shuffle": _logged(lambda log: _rate(log, sum(stage.shuffle_write_bytes for stage in log.stages))),
    "logged spill": _logged(lambda log: _rate(log, log.disk_spilled_bytes)),
}
LEVELS = (_OF_SIZE, _OF_MACHINE, _OF_JOB)
"""The paper's levels: of the configuration, of the server, and of the application."""
FEATURES = {name: feature for level in LEVELS for name, feature in level.items()}
