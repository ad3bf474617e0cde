import math

import numpy as np
import pytest

from agora_service.solve.correlation import Repeat, correlation_between


def tasks_with(correlation, nights, count=4, size_of=lambda night: 1):
    rng = np.random.default_rng(1)
    luck = math.sqrt(correlation) * rng.normal(size=nights) + math.sqrt(1 - correlation) * rng.normal(
        size=(count, nights)
    )
    runtimes_s = 100 * np.exp(luck * np.linspace(0.02, 0.3, count)[:, None])
    return [[Repeat(night, size_of(night), s / size_of(night)) for night, s in enumerate(its)] for its in runtimes_s]


@pytest.mark.parametrize("correlation", [0, 0.3, 0.9])
def test_many_nights_show_it_however_unequal_the_tasks(correlation):
    assert correlation_between(tasks_with(correlation, 400)) == pytest.approx(correlation, abs=0.05)


def test_few_nights_are_shrunk():
    assert [correlation_between(tasks_with(1, nights)) for nights in (3, 27)] == [0.5, 0.9]


def test_resizing_all_tasks_at_once_is_no_correlation():
    assert correlation_between(tasks_with(0, 200, size_of=lambda night: 1 + night // 50)) < 0.05


def test_it_takes_two_tasks_that_vary_on_the_same_nights():
    one, other = tasks_with(1, 10, count=2)
    steady = [Repeat(night, 1, 60) for night in range(10)]
    for tasks in ([], [one], [one, steady], [one[:5], other[5:]], [one[:2], other[:2]]):
        assert correlation_between(tasks) is None
