"""Every method plans both DAGs for every goal, and each plan is run at predicted and at measured runtimes."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from statistics import fmean, stdev
from typing import NamedTuple

from agora_service.model import Problem, Totals
from agora_service.solve.pricing import objective_of
from agora_service.solve.registry import SOLVERS, solve
from benchmarks.paper.methods import AGORA, AIRFLOW, METHODS, plan_with, play
from benchmarks.paper.scout import DAGS, Runtimes, make_problem, measured_runtimes, predicted_runtimes, unseen_prior
from benchmarks.paper.setting import Setting, repeatable

GOALS = {"balanced": 0.5, "runtime": 1.0, "cost": 0.0}
FORESIGHT = "AGORA, knowing every run"

_SAME_SCORE = 1e-6


class Entry(NamedTuple):
    dag: str
    goal: str
    method: str


class Result(NamedTuple):
    """A score is one plus the objective, so Airflow's is 1. All but `predicted_score` are at measured runtimes."""

    predicted_score: float
    score: float
    makespan_s: float
    cost: float


class Lead(NamedTuple):
    """How far AGORA's measured score is below another method's, seed by seed."""

    mean: float
    standard_error: float
    seeds_won: int
    seeds_lost: int

    def __str__(self) -> str:
        return f"{self.mean:+.3f} ± {self.standard_error:.3f}; won {self.seeds_won}, lost {self.seeds_lost}"


@dataclass
class Contest:
    """Each entry has a result for each seed."""

    results: defaultdict[Entry, list[Result]] = field(default_factory=lambda: defaultdict(list))

    def mean(self, dag: str, goal: str, method: str) -> Result:
        return Result(*map(fmean, zip(*self.results[Entry(dag, goal, method)], strict=True)))

    def lead(self, entry: Entry) -> Lead:
        leads = [theirs.score - ours.score for theirs, ours in self._beside_agora(entry)]
        error = stdev(leads) / len(leads) ** 0.5 if len(leads) > 1 else math.nan
        won, lost = sum(lead > _SAME_SCORE for lead in leads), sum(lead < -_SAME_SCORE for lead in leads)
        return Lead(fmean(leads), error, won, lost)

    def predicted_defeats(self) -> Iterator[str]:
        for entry in (Entry(*names) for names in product(DAGS, GOALS, METHODS)):
            for seed, (theirs, ours) in enumerate(self._beside_agora(entry)):
                if theirs.predicted_score < ours.predicted_score - _SAME_SCORE:
                    scores = f"{theirs.predicted_score:.6f} against {ours.predicted_score:.6f}"
                    yield f"{entry.method} wins on {entry.dag}, {entry.goal}, seed {seed}: {scores}"

    def _beside_agora(self, entry: Entry) -> Iterator[tuple[Result, Result]]:
        return zip(self.results[entry], self.results[entry._replace(method=AGORA)], strict=True)


def hold_contest(setting: Setting) -> Contest:
    contest, measured, prior = Contest(), measured_runtimes(setting.data), unseen_prior(setting.data)
    for seed in range(setting.seeds):
        print(f"The two DAGs: seed {seed + 1} of {setting.seeds}", file=sys.stderr)
        predicted = predicted_runtimes(measured, setting.known_runs, seed, prior)
        for dag, goal in product(DAGS, GOALS):
            problems = (_problem(setting, dag, goal, runtimes, seed) for runtimes in (predicted, measured))
            for method, result in _results(*problems):
                contest.results[Entry(dag, goal, method)].append(result)
    for dag, goal in product(DAGS, GOALS):
        best = solve(_problem(setting, dag, goal, measured, 0), SOLVERS["agora"])
        score = 1 + (best.objective or 0.0)
        result = Result(score, score, best.totals.makespan_s, best.totals.cost)
        contest.results[Entry(dag, goal, FORESIGHT)] = [result] * setting.seeds
    return contest


def _problem(setting: Setting, dag: str, goal: str, runtimes: Runtimes, seed: int) -> Problem:
    return replace(make_problem(dag, runtimes, GOALS[goal]), solver=repeatable("agora", setting.work_limit, seed))


def _results(predicted: Problem, measured: Problem) -> Iterator[tuple[str, Result]]:
    plans = {name: plan_with(method, predicted) for name, method in METHODS.items()}
    expected, real = (
        {name: play(METHODS[name], plan, problem) for name, plan in plans.items()} for problem in (predicted, measured)
    )

    def score(totals: Mapping[str, Totals], name: str) -> float:
        return 1 + objective_of(measured, totals[name], totals[AIRFLOW], ())

    for name in METHODS:
        yield name, Result(score(expected, name), score(real, name), real[name].makespan_s, real[name].cost)
