"""Fits a model. Its features, its weight decay and its interval are all chosen by leaving jobs out of the examples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from agora_predictor.interface import Floats
from agora_service.learned.network import Network, RmsProp
from agora_service.learned.qin2.examples import Examples
from agora_service.learned.qin2.model import LAYERS, NETWORKS, Qin2Model
from agora_service.learned.qin2.scope import Scope
from agora_service.learned.qin2.table import Scaling, Table, select_features

_BATCH = 128
_FIRST_RATE = 0.01
# Past this miss, the loss grows only linearly. So the network learns a median, which a few jobs' cliffs cannot drag.
_SMALL_MISS = 0.1
_DECAY_WHILE_SELECTING = 0.02
_DECAYS = (0.002, 0.02, 0.05)
_LEAST_WIDTH = 0.2


@dataclass(frozen=True, slots=True)
class _Descent:
    """A `Regression`. Its luck is the same at each call, so that two sets of features differ in little else."""

    steps: int
    decay: float
    seed: tuple[int, int]

    def __call__(self, inputs: Floats, misses: Floats, weights: Floats) -> Callable[[Floats], Floats]:
        network = self.network(inputs, misses, weights)
        return lambda asked: network(asked)[:, 0]

    def network(self, inputs: Floats, misses: Floats, weights: Floats) -> Network:
        rng = np.random.default_rng(self.seed)
        batches = rng.choice(len(misses), (self.steps, _BATCH), p=weights / weights.sum())
        network = Network.random((inputs.shape[1], *LAYERS), rng)
        network.weights[-1] *= 0.1  # It starts out close to the default predictor.
        descent = RmsProp(network, _FIRST_RATE)
        for step, rows in enumerate(batches):
            activations = network.activations(inputs[rows])
            slope = np.clip((activations[-1] - misses[rows, None]) / _SMALL_MISS, -1, 1) / _BATCH
            gradient = network.gradient(activations, slope)
            for slopes, values in zip(gradient.weights, network.weights, strict=True):
                slopes += self.decay * values
            descent.rate = _FIRST_RATE * (1 - step / self.steps)
            descent.descend(gradient)
        return network


def fit_model(examples: Examples, steps: int, seed: int) -> Qin2Model:
    """It takes two jobs or more."""
    scope = Scope.of([example.moves.known for own in examples.values() for example in own])
    table = Table.of(examples, scope.families)
    features = select_features(table, _Descent(steps, _DECAY_WHILE_SELECTING, (seed, 0)))
    left_over = {decay: table.left_over(features, _Descent(steps, decay, (seed, 0))) for decay in _DECAYS}
    decay = min(_DECAYS, key=lambda decay: table.weights @ np.abs(left_over[decay]))
    columns = table.columns(features)
    scaling = Scaling.of(columns)
    networks = [
        _Descent(steps, decay, (seed, number)).network(scaling(columns), table.misses, table.weights)
        for number in range(NETWORKS)
    ]
    required = [name for name in features if not np.isnan(table.candidates[name]).any()]
    return Qin2Model(scope, features, required, scaling, networks, _widths(examples, left_over[decay], table.weights))


def _widths(examples: Examples, left_over: Floats, weights: Floats) -> Floats:
    """Scale each side of the default's interval so that one run in ten of an unseen job lies beyond it."""
    defaults = [example.default for own in examples.values() for example in own]
    sides = np.hstack([np.log(np.array([each.low_s, each.high_s]) / each.runtime_s) for each in defaults])
    widths = [np.quantile(left_over / side, 0.9, weights=weights, method="inverted_cdf") for side in sides]
    return np.maximum(widths, _LEAST_WIDTH)
