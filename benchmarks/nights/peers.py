"""The policies beside AGORA's. A tuner sizes one task from its own runs, and knows nothing of its DAG."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from statistics import median

import numpy as np
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Kernel, Matern

from agora_predictor import Cluster, Clusters, Floats, History, Run, fit_predictor
from agora_service.model import Dag, Objective, Option, Problem, Task, TaskRef
from agora_service.solve.registry import SOLVERS, solve
from benchmarks.nights.clock import AsWritten, Ended, Launch, Night, Try
from benchmarks.nights.workloads import LIMITS, Case, NightlyTask, Terms, name_of, rate_of
from benchmarks.paper.setting import repeatable

_FAILURES_TO_DROP = 2
_RANDOM_TRIALS = 10
_NOISE = 0.03
_FAILURE_AS_LIMITS = 2
"""A Gaussian process is told of a failure as a run of at least this many times the limit."""

# CherryPick starts from three sizes, and stops once it has seen six and expects to gain under a tenth.
_FIRST_SIZES, _FEWEST_SIZES, _LEAST_GAIN = 3, 6, 0.1

_MOST_RISK = 0.05
_USUAL_SCALING = -0.7
_HINDSIGHT_WORK_LIMIT = 0.5


@dataclass
class Tuner:
    """What a tuner has seen of its task. The methods of choosing are the functions below."""

    sizes: Sequence[Cluster]
    written: Cluster
    terms: Terms
    rng: random.Random
    limit_s: float = math.inf
    tries: list[Ended] = field(default_factory=list)

    @property
    def untried(self) -> list[Cluster]:
        tried = {each.launch.size for each in self.tries}
        return [size for size in self.sizes if size not in tried]

    @property
    def best_seen(self) -> Cluster:
        failed = {each.launch.size for each in self.tries if each.failed}
        seen_s = {
            size: median(each.runtime_s for each in self.tries if each.launch.size == size)
            for size in dict.fromkeys(each.launch.size for each in self.tries)
            if size not in failed
        }
        in_time = (size for size in seen_s if seen_s[size] <= self.limit_s)
        return min(in_time, key=lambda size: rate_of(size) * seen_s[size], default=self.written)

    @cached_property
    def log_rates(self) -> Floats:
        return np.log([rate_of(size) for size in self.sizes])

    @cached_property
    def features(self) -> Floats:
        """Log cores, node size and memory per core, and the family, each as a difference from the written size."""
        families = sorted({_family(size) for size in self.sizes})
        rows = np.array(
            [
                [
                    *np.log([size.cores, size.cores_per_worker, (size.memory_gb or 1) / size.cores_per_worker]),
                    *(_family(size) == family for family in families),
                ]
                for size in self.sizes
            ]
        )
        return rows - rows[self.sizes.index(self.written)]

    def log_runtimes(self, kernel: Kernel, trend: Floats) -> tuple[Floats, Floats]:
        """For each size, the mean and standard deviation of a Gaussian process around the trend."""
        seen = [self.sizes.index(each.launch.size) for each in self.tries]
        seen_s = [max(each.runtime_s, _FAILURE_AS_LIMITS * self.limit_s * each.failed) for each in self.tries]
        residuals = np.log(seen_s) - trend[seen]
        process = GaussianProcessRegressor(kernel, alpha=_NOISE**2, optimizer=None)
        mean, deviation = process.fit(self.features[seen], residuals - residuals.mean()).predict(self.features, True)
        return mean + residuals.mean() + trend, deviation


def first_release(tuner: Tuner) -> Cluster:
    """The best at the medians of today's predictor. With the tag alone, time and cost count alike."""
    good = (each for each in tuner.tries if not each.failed)
    runs = [Run(each.launch.size, each.runtime_s, ended_at=datetime.fromtimestamp(each.end_s, UTC)) for each in good]
    predicted = fit_predictor(History.of(runs)).predict(Clusters.of(tuner.sizes))
    seconds = dict(zip(tuner.sizes, predicted.runtime_s, strict=True))
    failures = Counter(each.launch.size for each in tuner.tries if each.failed)
    weight, limit_s = (0.0, tuner.limit_s) if tuner.terms == "deadline" else (0.5, seconds[tuner.written])
    allowed = (size for size in tuner.sizes if seconds[size] <= limit_s and failures[size] < _FAILURES_TO_DROP)
    return min(
        allowed,
        key=lambda size: seconds[size] * (weight + (1 - weight) * rate_of(size) / rate_of(tuner.written)),
        default=tuner.written,
    )


def random_search(tuner: Tuner) -> Cluster:
    """Ten sizes at random, and then the best that it has seen."""
    untried = tuner.untried
    is_searching = untried and len(tuner.sizes) - len(untried) <= _RANDOM_TRIALS
    return tuner.rng.choice(untried) if is_searching else tuner.best_seen


def cherrypick(tuner: Tuner) -> Cluster:
    """Expected improvement in log cost, times the chance of ending in time, under a Matern 5/2 kernel."""
    untried, best = tuner.untried, tuner.best_seen
    tried = len(tuner.sizes) - len(untried)
    if not untried or tried < _FIRST_SIZES:
        return tuner.rng.choice(untried or [best])
    mean, deviation = tuner.log_runtimes(ConstantKernel(0.5**2) * Matern(2.0, nu=2.5), -tuner.log_rates)
    log_costs = mean + tuner.log_rates
    gain = log_costs[tuner.sizes.index(best)] - log_costs
    expected = gain * norm.cdf(gain / deviation) + deviation * norm.pdf(gain / deviation)
    expected *= norm.cdf(math.log(tuner.limit_s), mean, deviation) * [size in untried for size in tuner.sizes]
    is_done = tried >= _FEWEST_SIZES and expected.max() < _LEAST_GAIN
    return best if is_done else tuner.sizes[expected.argmax()]


def hopeful(tuner: Tuner) -> Cluster:
    """The cheapest at one standard deviation below the mean, among the sizes with under 5% chance of being late."""
    kernel = ConstantKernel(0.2**2) * RBF(1.5) + ConstantKernel(0.1**2) * DotProduct(1.0)
    mean, deviation = tuner.log_runtimes(kernel, _USUAL_SCALING * tuner.features[:, 0])
    is_safe = norm.sf(math.log(tuner.limit_s), mean, np.hypot(deviation, _NOISE)) < _MOST_RISK
    hopes = np.where(is_safe, mean - deviation + tuner.log_rates, np.inf)
    return tuner.sizes[hopes.argmin()] if is_safe.any() else tuner.written


class Tuned(AsWritten):
    """A tuner for each task, which is told its share of the limit. First nights and retries run as written."""

    def __init__(self, choose: Callable[[Tuner], Cluster], case: Case) -> None:
        super().__init__(case)
        self._choose = choose
        self._tuners = {
            ref: Tuner(task.sizes, task.written, case.terms, case.rng("tuner", ref.dag, ref.task))
            for ref, task in case.tasks.items()
        }

    def begin(self, night: Night) -> None:
        for ref, task in self.case.tasks.items():
            is_alone = not any(other.dag == ref.dag and other != ref for other in self.case.tasks)
            share_s = LIMITS[self.case.terms] * task.runtime_s(task.written, night.number)
            self._tuners[ref].limit_s = night.limits_s[ref.dag] if is_alone else share_s

    def launches(self, ready: Sequence[Try], now_s: float) -> Iterable[Launch]:
        for attempt in ready:
            tuner = self._tuners[attempt.task]
            yield Launch(attempt, self._choose(tuner) if tuner.tries and attempt.number == 1 else tuner.written)

    def end(self, ended: Ended) -> None:
        self._tuners[ended.launch.attempt.task].tries.append(ended)


class Hindsight(AsWritten):
    """From the first night on, the cheapest plan that ends in time at that night's true median runtimes."""

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._problem: Problem | None = None
        self._held: list[Try] = []
        self._ended: set[TaskRef] = set()

    def begin(self, night: Night) -> None:
        self._ended.clear()
        if (problem := self._problem_of(night)) != self._problem:
            self._problem, self._plan = problem, {task.ref: task for task in solve(problem, SOLVERS["agora"]).tasks}

    def launches(self, ready: Sequence[Try], now_s: float) -> Iterable[Launch]:
        asking = [*self._held, *ready]
        self._held = [each for each in asking if not self._ended.issuperset(self._plan[each.task].after)]
        for attempt in (each for each in asking if each not in self._held):
            sizes = {name_of(size): size for size in self.case.tasks[attempt.task].sizes}
            yield Launch(attempt, sizes[self._plan[attempt.task].option])

    def end(self, ended: Ended) -> None:
        self._ended.add(ended.launch.attempt.task)

    def _problem_of(self, night: Night) -> Problem:
        dags = (
            Dag(dag.id, tuple(_known(dag.id, task, night) for task in dag.tasks), deadline_s=night.limits_s[dag.id])
            for dag in self.case.dags
        )
        return Problem(tuple(dags), self.case.capacity, Objective(0), solver=repeatable("agora", _HINDSIGHT_WORK_LIMIT))


TUNERS: Mapping[str, Callable[[Tuner], Cluster]] = {
    "first-release": first_release,
    "random": random_search,
    "cherrypick": cherrypick,
    "hopeful": hopeful,
}


def _family(size: Cluster) -> str:
    return (size.instance_type or "").partition(".")[0]


def _known(dag_id: str, task: NightlyTask, night: Night) -> Task:
    failing = task.job_on(night.number).failing
    seconds = {size: task.runtime_s(size, night.number) for size in task.sizes if size not in failing}
    options = tuple(Option(name_of(size), s, rate_of(size) * s, {"vcpus": size.cores}) for size, s in seconds.items())
    return Task(task.id, options, tuple(TaskRef(dag_id, other) for other in task.upstream), name_of(task.written))
