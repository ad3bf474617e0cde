"""Plays a plan many times, with durations drawn from its options' intervals.

A draw has three parts: doubt about the task's curve, which all runs of that task share; what the tasks of one DAG run
share; and its own. They are joined by a Gaussian copula, so each task keeps its own distribution.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from agora_predictor import Predictions
from agora_service.model import Option, Problem, Task, TaskRef
from agora_service.solve.kernels.tables import Floats
from agora_service.solve.task_options import Slot

AfterEdges = Mapping[TaskRef, tuple[TaskRef, ...]]

_REPLAYS_UP_TO_TASKS = {100: 10_000, 200: 5000, 500: 2000, 1500: 1000, 10_000: 500, math.inf: 100}


def replays_for(problem: Problem) -> int:
    """As many as take a small part of a second."""
    return next(replays for tasks, replays in _REPLAYS_UP_TO_TASKS.items() if len(problem.tasks) <= tasks)


def lacks_interval(option: Option) -> bool:
    return option.high_s is None and option.duration_s > 0


class Durations:
    """The options' durations at any quantiles. One without an interval is taken to stray by `assumed_spread`."""

    def __init__(self, options: Sequence[Option], assumed_spread: float = 0.0) -> None:
        percentiles = np.array([_percentiles_s(option, assumed_spread) for option in options], float).T
        self._takes_time = percentiles[0] > 0
        self.predictions = Predictions(*np.where(self._takes_time, percentiles, 1.0))

    def at(self, quantiles: Floats) -> Floats:
        """The last axis runs over the options."""
        return np.where(self._takes_time, self.predictions.quantile_s(quantiles), 0.0)


class Replays:
    """Every plan of the problem meets the same luck, so two plans differ by no more noise than they must.

    Each task's draws are evenly spaced quantiles in a random order (a Latin hypercube). So the chance of a task that
    waits for no other is exact, to within one replay.
    """

    def __init__(self, problem: Problem, count: int, batch: int = 0, assumed_spread: float = 0.0) -> None:
        """Each `batch` has other draws."""
        self.count, self._problem, self._assumed_spread = count, problem, assumed_spread
        self._row = {ref: row for row, ref in enumerate(problem.tasks)}
        self._first_of_dag = np.cumsum([0, *(len(dag.tasks) for dag in problem.dags[:-1])])
        tasks, rng = list(problem.tasks.values()), np.random.default_rng((problem.solver.seed, batch))
        curves: dict[object, int] = {}
        self._curve = np.array([curves.setdefault(_curve_of(task, row), len(curves)) for row, task in enumerate(tasks)])
        self._curve_draws = rng.standard_normal((len(curves), count), np.float32)
        self._scatter_draws = _scatter_draws(problem, count, rng)
        self._scatter = np.array([math.inf if task.scatter is None else task.scatter for task in tasks])
        self._drawn_for: list[Option | None] = [None] * len(tasks)
        self._durations_s = np.empty((len(tasks), count))

    def durations_s(self, slots: Sequence[Slot]) -> Floats:
        """A row for each task in file order, and a column for each replay. The next call overwrites them."""
        if changed := [slot for slot in slots if self._drawn_for[self._row[slot.ref]] is not slot.option]:
            self._draw(changed)
        return self._durations_s

    def dag_ends_s(self, slots: Sequence[Slot], after: AfterEdges) -> Floats:
        """A row for each DAG. `slots` are in start order; a task starts once those that it waits for have ended."""
        problem, durations_s = self._problem, self.durations_s(slots)
        release_s = {dag.id: max(dag.release_s, problem.now_s) for dag in problem.dags}
        ends_s = np.empty_like(durations_s)
        for slot in slots:
            task, row = problem.tasks[slot.ref], self._row[slot.ref]
            end_s = ends_s[row]
            end_s.fill(slot.start_s if task.started else release_s[slot.ref.dag])
            for other in () if task.started else (*task.upstream, *after.get(slot.ref, ())):
                np.maximum(end_s, ends_s[self._row[other]], out=end_s)
            end_s += durations_s[row]
        return np.array([its.max(axis=0) for its in np.split(ends_s, self._first_of_dag[1:])])

    def _draw(self, slots: Sequence[Slot]) -> None:
        rows = np.array([self._row[slot.ref] for slot in slots])
        durations = Durations([slot.option for slot in slots], self._assumed_spread)
        own = durations.predictions.share_of_spread(self._scatter[rows]).astype(np.float32)[:, None]
        draws = own * self._scatter_draws[rows] + np.sqrt(1 - own**2) * self._curve_draws[self._curve[rows]]
        quantiles = (np.arange(self.count) + 0.5) / self.count
        self._durations_s[rows[:, None], draws.argsort(axis=1)] = durations.at(quantiles[:, None]).T
        for row, slot in zip(rows.tolist(), slots, strict=True):
            self._drawn_for[row] = slot.option
            if self._problem.tasks[slot.ref].started:
                # A task that has ended took what it took, and one that is running has lasted until now.
                lasted_s = min(slot.end_s, self._problem.now_s) - slot.start_s
                most_s = lasted_s if slot.end_s <= self._problem.now_s else math.inf
                self._durations_s[row] = self._durations_s[row].clip(lasted_s, most_s)


def _scatter_draws(problem: Problem, count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    draws = rng.standard_normal((len(problem.tasks), count), np.float32)
    first = 0
    for dag in problem.dags:
        its, first = draws[first : first + len(dag.tasks)], first + len(dag.tasks)
        if dag.correlation:
            its *= math.sqrt(1 - dag.correlation)
            its += math.sqrt(dag.correlation) * rng.standard_normal(count, np.float32)
    return draws


def _curve_of(task: Task, position: int) -> object:
    if task.history_id:
        return "history", task.history_id
    return ("group", task.option_group) if task.option_group else position


def _percentiles_s(option: Option, assumed_spread: float) -> tuple[float, float, float]:
    median_s = option.duration_s if option.median_s is None else option.median_s
    if option.low_s is None or option.high_s is None:
        return median_s, median_s / (1 + assumed_spread), median_s * (1 + assumed_spread)
    return median_s, option.low_s, option.high_s
