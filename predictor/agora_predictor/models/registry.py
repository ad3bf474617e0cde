"""The predictors that can be asked for by name: those built in, and those that other packages register."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points

import numpy as np

from agora_predictor.errors import PredictorError
from agora_predictor.history.history import History
from agora_predictor.models.agora import AgoraPredictor
from agora_predictor.models.interface import Clusters, Predictions, Predictor
from agora_predictor.models.simple import ErnestPredictor, LinearPredictor

ENTRY_POINT_GROUP = "agora.predictors"
DEFAULT_PREDICTOR = "agora"

_BUILT_IN: dict[str, Callable[[History], Predictor]] = {
    DEFAULT_PREDICTOR: AgoraPredictor,
    "linear": LinearPredictor,
    "ernest": ErnestPredictor,
}


def fit_predictor(history: History, name: str = DEFAULT_PREDICTOR) -> Predictor:
    """Return the named predictor, fitted to a job's history."""
    if name in _BUILT_IN:
        return _BUILT_IN[name](history)
    require_predictor(name)
    try:
        return _Checked(name, _installed()[name].load()(history))
    except Exception as error:
        raise _failure(name, error) from error


def require_predictor(name: str) -> None:
    if name not in _BUILT_IN and name not in _installed():
        raise PredictorError(f"Unknown predictor {name!r}. Use one of: {', '.join({**_BUILT_IN, **_installed()})}.")


@cache
def _installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


@dataclass(frozen=True, slots=True)
class _Checked:
    """Another package's predictor, whose errors are reported under its name and never reach a plan."""

    name: str
    predictor: Predictor

    def predict(self, clusters: Clusters) -> Predictions:
        try:
            answer = self.predictor.predict(clusters)
            low_s, runtime_s, high_s = np.array([answer.low_s, answer.runtime_s, answer.high_s], dtype=np.float64)
            in_order = (low_s > 0) & (low_s <= runtime_s) & (runtime_s <= high_s) & np.isfinite(high_s)
            warnings = tuple(map(str, getattr(answer, "warnings", ())))
            scatter = getattr(answer, "scatter", None)
            if scatter is not None and not 0 <= scatter < math.inf:
                raise ValueError("scatter must be None, or a finite number from 0")
            if in_order.shape != clusters.workers.shape or not in_order.all():
                raise ValueError("each cluster needs finite times with 0 < low_s <= runtime_s <= high_s")
        except Exception as error:
            raise _failure(self.name, error) from error
        return Predictions(runtime_s, low_s, high_s, warnings, scatter)


def _failure(name: str, error: Exception) -> PredictorError:
    return PredictorError(f"The predictor {name!r} failed ({type(error).__name__}: {error}). Fix it, or name another.")
