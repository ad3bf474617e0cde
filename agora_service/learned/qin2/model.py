"""The trained model: by what factor the default predictor misses a move to another instance type."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from agora_predictor import Cluster, Clusters, Run
from agora_predictor.interface import Floats
from agora_service.learned.network import Network
from agora_service.learned.qin2.features import FEATURES, Moves, feature_columns
from agora_service.learned.qin2.scope import Scope
from agora_service.learned.qin2.table import Scaling
from agora_service.learned.trained import TrainedModel

NAME = "qin2"
NETWORKS = 5
"""Their mean depends less on the seed than one does."""
LAYERS = (16, 12, 1)
"""The paper's 29 neurons."""

_ANY_MOVE = Moves(Run(Cluster(1), 1.0), Clusters.of([Cluster(1)]), None)


@dataclass(frozen=True, slots=True)
class Qin2Model:
    scope: Scope
    features: Sequence[str]
    """In the order in which they were selected."""
    required: Sequence[str]
    """Those that every example had, so that the networks cannot do without them."""
    scaling: Scaling
    networks: Sequence[Network]
    widths: Floats
    """The interval below and above a prediction, as multiples of the default predictor's."""

    @classmethod
    def read(cls, model: TrainedModel) -> Self:
        scope, features, required = Scope.read(model), model.words("features"), model.words("required")
        if not (features and set(required) <= set(features) <= set(FEATURES)):
            raise model.unusable("its features are not those of this version")
        inputs = sum(feature_columns(name, _ANY_MOVE, scope.families).shape[1] for name in features)
        scaling, widths = Scaling(*model.array("scaling", 4, inputs)), model.array("widths", 2)
        if min(*scaling.spread, *widths) <= 0:
            raise model.unusable("it has a spread that is not above 0")
        networks = [Network.read(model, f"network_{number}", (inputs, *LAYERS)) for number in range(NETWORKS)]
        return cls(scope, features, required, scaling, networks, widths)

    def to_trained(self) -> TrainedModel:
        arrays = {
            **self.scope.arrays(),
            "features": np.array(self.features),
            "required": np.array(self.required, dtype=np.str_),
            "scaling": np.array(astuple(self.scaling)),
            "widths": self.widths,
        }
        for number, network in enumerate(self.networks):
            arrays |= network.arrays(f"network_{number}")
        return TrainedModel(NAME, arrays)

    def lacking(self, moves: Moves) -> list[str]:
        """The required features that the known run does not tell."""
        first = moves.take(np.arange(1))
        return [name for name in self.required if np.isnan(feature_columns(name, first, self.scope.families)).any()]

    def misses(self, moves: Moves) -> Floats:
        """The logarithm of each move's expected runtime over the default predictor's."""
        inputs = self.scaling(np.hstack([feature_columns(name, moves, self.scope.families) for name in self.features]))
        mean: Floats = np.mean([network(inputs)[:, 0] for network in self.networks], axis=0)
        return mean
