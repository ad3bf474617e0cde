"""The predictor `qin2`: the default one, corrected by the network wherever a job moves to another instance type."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from agora_predictor import Clusters, Floats, History, Predictions, fit_predictor
from agora_service.learned.qin2.model import NAME, Moves, Qin2Model
from agora_service.learned.trained import TrainedModel, load_model

_UNUSED = "qin2 gives the default predictor's answers, since {reason}."
_OUT_OF_SCOPE = (
    "The model of qin2 was trained on the families {families}, at certain sizes and runtimes. The further a job or a "
    "cluster is from those, the more its prediction is the default predictor's. 'agora train qin2' learns from your "
    "own runs."
)
_MOST_FAMILIES_SHOWN = 10


class Qin2Predictor:
    """Of several runs on one type, the network is shown the latest of the size that is nearest to the target's."""

    def __init__(self, history: History, model: Qin2Model) -> None:
        self._default, self._model, self._input_gb = fit_predictor(history), model, history.input_gb
        self._known = list({run.cluster.cores: run for run in history.current_runs}.values())
        self._types = {run.cluster.instance_type for run in history.runs}

    def predict(self, clusters: Clusters) -> Predictions:
        default = self._default.predict(clusters)
        moved = np.flatnonzero(~np.isin(clusters.instance_type, ["", *filter(None, self._types)]))
        if reason := self._reason_to_stand_back(len(moved)):
            return replace(default, warnings=(_UNUSED.format(reason=reason),))
        trust, misses = np.zeros((2, len(clusters.workers)))
        warnings: dict[str, None] = {}
        for rows, moves in self._from_nearest_runs(clusters, moved):
            trust[rows], misses[rows], warning = self._ask_model(moves)
            warnings[warning] = None
        runtime_s = default.runtime_s * np.exp(trust * misses)
        low_s, high_s = (
            runtime_s * (edge_s / default.runtime_s) ** (1 + trust * (width - 1))
            for edge_s, width in zip((default.low_s, default.high_s), self._model.widths, strict=True)
        )
        return Predictions(runtime_s, low_s, high_s, tuple(filter(None, warnings)), default.scatter)

    def _reason_to_stand_back(self, moved: int) -> str | None:
        if not moved:
            return "no cluster is of an instance type that is new to the job"
        if not all(self._types):
            return "a run does not name its instance type"
        return "the job's own runs on several instance types tell how they differ" if len(self._types) > 1 else None

    def _from_nearest_runs(
        self, clusters: Clusters, rows: NDArray[np.intp]
    ) -> Iterator[tuple[NDArray[np.intp], Moves]]:
        known_cores = np.log([run.cluster.cores for run in self._known])
        nearest = np.abs(np.log(clusters.cores[rows, None]) - known_cores).argmin(axis=1)
        for index in np.unique(nearest):
            own = rows[nearest == index]
            yield own, Moves(self._known[index], clusters.take(own), self._input_gb)

    def _ask_model(self, moves: Moves) -> tuple[Floats, Floats, str]:
        """The trust in each move, its miss, and any warning."""
        trust = self._model.scope.trust(moves)
        misses = np.zeros_like(trust)
        if lacking := self._model.lacking(moves):
            reason = f"its model needs what the job's runs do not tell: {', '.join(lacking)}"
            return np.zeros_like(trust), misses, _UNUSED.format(reason=reason)
        if len(trusted := np.flatnonzero(trust)):
            misses[trusted] = self._model.misses(moves.take(trusted))
        families = ", ".join(self._model.scope.families[:_MOST_FAMILIES_SHOWN])
        return trust, misses, "" if trust.min() == 1 else _OUT_OF_SCOPE.format(families=families)


def predictor(history: History) -> Qin2Predictor:
    """The entry point. `agora_predictor` knows nothing of the service, so it finds this as it would a user's own."""
    return Qin2Predictor(history, _read_once(load_model(NAME)))


@lru_cache(maxsize=1)
def _read_once(model: TrainedModel) -> Qin2Model:
    """Checking a model takes longer than predicting, and a problem may have thousands of tasks."""
    return Qin2Model.read(model)
