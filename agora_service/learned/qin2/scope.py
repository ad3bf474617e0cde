"""What a model was trained on, and so how far it is trusted with a move."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from agora_predictor import Clusters, Run
from agora_predictor.interface import Floats
from agora_service.learned.qin2.features import Moves, family_numbers, gb_per_core
from agora_service.learned.trained import Arrays, TrainedModel
from agora_service.sizing.naming import kind_of

# Trust fades over these factors past what was seen, so that a job's curve has no step: in cores, cores for each worker
# and memory for each core. The last is tight because it also tells executors, with their heap, from whole nodes.
_FADES = np.log([2.0, 2.0, 1.1])
_RUNTIME_FADE = math.log(2.0)
_UNSTATED_GB = 1e-6


@dataclass(frozen=True, slots=True)
class Scope:
    """Ranges are of logarithms, the least before the most."""

    families: Sequence[str]
    shapes: Floats
    """For each family, the range of each of the three figures of `_FADES`."""
    runtimes: Floats

    @classmethod
    def of(cls, runs: Sequence[Run]) -> Self:
        clusters = Clusters.of(run.cluster for run in runs)
        families = sorted({kind_of(name).family for name in clusters.instance_type.tolist()})
        shapes, numbers = _shapes(clusters, gb_per_core(clusters)), family_numbers(clusters, families)
        by_family = [_range(shapes[numbers == number]) for number in range(len(families))]
        return cls(families, np.array(by_family), _range(np.log([run.runtime_s for run in runs])))

    @classmethod
    def read(cls, model: TrainedModel) -> Self:
        if not (families := model.words("families")):
            raise model.unusable("it knows no family")
        return cls(families, model.array("shapes", len(families), 2, len(_FADES)), model.array("runtimes", 2))

    def arrays(self) -> Arrays:
        return {"families": np.array(self.families), "shapes": self.shapes, "runtimes": self.runtimes}

    def trust(self, moves: Moves) -> Floats:
        """1 for a move like those trained on, and 0 for one that is far from all of them."""
        runtime = _excess(np.log([moves.known.runtime_s]), *self.runtimes) / _RUNTIME_FADE
        source = np.maximum(self._distance(moves.source, gb_per_core(moves.source)), runtime)
        trust: Floats = np.maximum(1 - np.maximum(source, self._distance(moves.targets, moves.gb_per_core)), 0)
        return trust

    def _distance(self, clusters: Clusters, gb_per_core: Floats) -> Floats:
        numbers = family_numbers(clusters, self.families)
        excess = _excess(_shapes(clusters, gb_per_core), self.shapes[numbers, 0], self.shapes[numbers, 1])
        return np.where(numbers < 0, 1.0, (excess / _FADES).max(axis=1))


def _shapes(clusters: Clusters, gb_per_core: Floats) -> Floats:
    stated_gb = np.nan_to_num(gb_per_core, nan=_UNSTATED_GB)
    shapes: Floats = np.log(np.column_stack([clusters.cores, clusters.cores_per_worker, stated_gb]))
    return shapes


def _range(values: Floats) -> Floats:
    return np.array([values.min(axis=0), values.max(axis=0)])


def _excess(values: Floats, least: Floats, most: Floats) -> Floats:
    # Rounded, since another processor's logarithm may differ in its last digit.
    return np.abs(values - np.clip(values, least, most)).round(9)
