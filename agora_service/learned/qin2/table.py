"""Examples as one table of standardised features, on which regressions are compared by leaving jobs out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from agora_predictor.interface import Floats
from agora_service.learned.qin2.examples import Examples, folds_of
from agora_service.learned.qin2.features import FEATURES, LEVELS, feature_columns

Regression = Callable[[Floats, Floats, Floats], Callable[[Floats], Floats]]
"""Takes inputs, the value to learn for each row and the row's weight, and returns what predicts from inputs."""

_LEAST_SPREAD = 1e-9
_LEAST_GAIN = 0.005


@dataclass(frozen=True, slots=True)
class Scaling:
    """One figure for each column."""

    mean: Floats
    spread: Floats
    least: Floats
    most: Floats

    @classmethod
    def of(cls, columns: Floats) -> Self:
        spread = np.maximum(np.nanstd(columns, axis=0), _LEAST_SPREAD)
        return cls(np.nanmean(columns, axis=0), spread, np.nanmin(columns, axis=0), np.nanmax(columns, axis=0))

    def __call__(self, columns: Floats) -> Floats:
        """A value past those trained on counts as the nearest, and an unknown one as the mean."""
        scaled = np.nan_to_num((np.clip(columns, self.least, self.most) - self.mean) / self.spread)
        return np.where(self.spread > _LEAST_SPREAD, scaled, 0.0)


@dataclass(frozen=True, slots=True)
class Table:
    """A row for each move. Every job weighs the same."""

    candidates: Mapping[str, Floats]
    """The columns of each feature that is known and varies."""
    misses: Floats
    weights: Floats
    fold: NDArray[np.int64]

    @classmethod
    def of(cls, examples: Examples, families: Sequence[str]) -> Self:
        listed = [example for own in examples.values() for example in own]
        features = {name: np.vstack([feature_columns(name, e.moves, families) for e in listed]) for name in FEATURES}
        rows = np.array([sum(len(example.runtime_s) for example in own) for own in examples.values()])
        fold_of = {job: fold for fold, jobs in enumerate(folds_of(examples)) for job in jobs}
        return cls(
            {name: columns for name, columns in features.items() if _varies(columns)},
            np.concatenate([example.misses for example in listed]),
            np.repeat(1 / rows / len(rows), rows),
            np.repeat([fold_of[job] for job in examples], rows),
        )

    def columns(self, features: Sequence[str]) -> Floats:
        return np.hstack([self.candidates[name] for name in features])

    def left_over(self, features: Sequence[str], regression: Regression) -> Floats:
        """What remains of each row's miss, under a regression that never saw its job."""
        columns = self.columns(features)
        inputs, left = Scaling.of(columns)(columns), self.misses.copy()
        for fold in range(self.fold.max() + 1):
            is_hidden = self.fold == fold
            predict = regression(inputs[~is_hidden], self.misses[~is_hidden], self.weights[~is_hidden])
            left[is_hidden] -= predict(inputs[is_hidden])
        return left

    def error(self, features: Sequence[str], regression: Regression) -> float:
        return float(self.weights @ np.abs(self.left_over(features, regression)))


def select_features(table: Table, regression: Regression) -> list[str]:
    """Add the best feature for as long as one clearly lowers the error, then the best of each level still unused."""
    chosen: list[str] = []
    error = np.inf
    while errors := {name: table.error([*chosen, name], regression) for name in table.candidates if name not in chosen}:
        if min(errors.values()) >= error * (1 - _LEAST_GAIN):
            unused = [name for level in LEVELS if level.keys().isdisjoint(chosen) for name in level]
            if not (errors := {name: errors[name] for name in unused if name in errors}):
                break
        chosen.append(min(errors, key=errors.__getitem__))
        error = errors[chosen[-1]]
    return chosen


def _varies(columns: Floats) -> bool:
    known = columns[~np.isnan(columns).any(axis=1)]
    return bool(len(known) and np.ptp(known, axis=0).max() > _LEAST_SPREAD)
