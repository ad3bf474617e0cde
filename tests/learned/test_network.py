import numpy as np
import pytest

from agora_service.learned.network import Network, RmsProp
from agora_service.learned.trained import TrainedModel

WIDTHS = (3, 5, 4, 2)


def test_the_gradient_is_the_slope_of_the_loss():
    rng = np.random.default_rng(0)
    network, inputs = Network.random(WIDTHS, rng), rng.normal(size=(7, 3))
    for biases in network.biases:
        biases += 0.1  # Off the rectifier's corner.
    activations = network.activations(inputs)
    gradient = network.gradient(activations, 2 * activations[-1])

    for values, slopes in zip(network.parameters(), gradient.parameters(), strict=True):
        for at in np.ndindex(values.shape):
            before = (network(inputs) ** 2).sum()
            values[at] += 1e-7
            assert ((network(inputs) ** 2).sum() - before) / 1e-7 == pytest.approx(slopes[at], abs=1e-3)
            values[at] -= 1e-7


def test_descent_learns_a_curve_that_no_line_fits():
    inputs = np.linspace(-1, 1, 41)[:, None]
    network = Network.random((1, 8, 1), np.random.default_rng(0))
    descent = RmsProp(network, 0.003)
    for _ in range(1500):
        activations = network.activations(inputs)
        descent.descend(network.gradient(activations, activations[-1] - abs(inputs)))

    assert network(inputs) == pytest.approx(abs(inputs), abs=0.05)


def test_a_network_answers_the_same_after_its_file():
    rng = np.random.default_rng(0)
    network, inputs = Network.random(WIDTHS, rng), rng.normal(size=(7, 3))
    content = TrainedModel("spear", network.arrays("policy")).to_bytes()

    again = Network.read(TrainedModel.from_bytes("spear", content, "a file"), "policy", WIDTHS)

    assert again(inputs) == pytest.approx(network(inputs), abs=1e-5)
