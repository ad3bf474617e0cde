"""The public runtimes, and the trials that predictors are put to on them."""

import csv
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import numpy as np
from scipy.optimize import nnls

from agora_predictor import Cluster, Clusters, Floats, History, Predictions, Run, fit_predictor
from agora_service.sizing import Size
from agora_service.sizing.size import cluster_of

_PERCENTILES = np.array([0.1, 0.5, 0.9, 0.98])

Curve = Mapping[int, Sequence[float]]
Predict = Callable[[History, Clusters], Predictions]


@dataclass(frozen=True)
class CurveKey:
    source: str
    job: str
    context: str
    instance_type: str
    data_size_mb: str


@dataclass(frozen=True)
class Trial:
    """What a predictor is shown of a job, and the runs on each cluster that it must predict."""

    job: tuple[str, str]
    history: History
    hidden: Mapping[Cluster, Sequence[float]]


@dataclass(frozen=True)
class Score:
    median_error: float
    mean_error: float
    coverage: float
    within_90: float
    within_98: float
    """The shares of runs that took no longer than these percentiles."""
    pinball: float
    """The mean pinball loss of log runtime over `_PERCENTILES`. Only intervals both tight and honest keep it low."""

    def __str__(self) -> str:
        return f"{100 * self.median_error:.1f} / {100 * self.mean_error:.1f}"


def rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def read_curves(data: Path) -> dict[CurveKey, Curve]:
    curves: defaultdict[CurveKey, defaultdict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows(data / "spark" / "runtimes.csv"):
        nodes, runtime_s = int(row.pop("nodes")), float(row.pop("runtime_s"))
        curves[CurveKey(**row)][nodes].append(runtime_s)
    return dict(curves)


def workloads(curves: Mapping[CurveKey, Curve]) -> dict[CurveKey, dict[Cluster, Sequence[float]]]:
    """The runs of each job on one input, over all instance types. Only Scout's types are real ones."""
    merged: defaultdict[CurveKey, dict[Cluster, Sequence[float]]] = defaultdict(dict)
    for key, curve in curves.items():
        node = cluster_of(Size(instance_type=key.instance_type, nodes=1)) if key.source == "scout" else Cluster(1)
        merged[replace(key, instance_type="")] |= {replace(node, workers=n): runs for n, runs in curve.items()}
    return dict(merged)


def other_sizes(curves: Mapping[CurveKey, Curve], known: int, draws: int) -> Iterator[Trial]:
    """For each curve, draw `known` sizes and one run of each, and hide every other size."""
    rng = random.Random(known)
    for key, curve in curves.items():
        # A job with few curves is drawn more often, so that its share of the result is as steady as any other's.
        for _ in range(0 if len(curve) <= known else draws * (10 if key.source == "bell" else 1)):
            shown = rng.sample(sorted(curve), known)
            history = History.of(Run(Cluster(nodes), rng.choice(curve[nodes])) for nodes in shown)
            yield Trial((key.source, key.job), history, {Cluster(n): curve[n] for n in curve if n not in shown})


def same_size(curves: Mapping[CurveKey, Curve], known: int) -> Iterator[Trial]:
    """Show `known` repeats on one cluster, and hide the rest."""
    for key, curve in curves.items():
        for nodes, runs in curve.items():
            if len(runs) > known:
                history = History.of(Run(Cluster(nodes), runtime_s) for runtime_s in runs[:known])
                yield Trial((key.source, key.job), history, {Cluster(nodes): runs[known:]})


def next_smaller(curves: Mapping[CurveKey, Curve], known: int) -> Iterator[Trial]:
    """As a search walks: show one run of each of `known` neighbouring sizes, and hide the next size down."""
    for key, curve in curves.items():
        sizes = sorted(curve, reverse=True)
        for step in range(known, len(sizes)):
            history = History.of(Run(Cluster(nodes), curve[nodes][0]) for nodes in sizes[step - known : step])
            yield Trial((key.source, key.job), history, {Cluster(sizes[step]): curve[sizes[step]]})


def other_types(curves: Mapping[CurveKey, Curve], draws: int) -> Iterator[Trial]:
    """Show one of Scout's runs, and hide those with the same input on every other instance type."""
    rng = random.Random(0)
    for key, runs in workloads({key: curve for key, curve in curves.items() if key.source == "scout"}).items():
        for shown in rng.choices(list(runs), k=draws):
            hidden = {each: runs[each] for each in runs if each.instance_type != shown.instance_type}
            yield Trial((key.source, key.job), History.of([Run(shown, runs[shown][0])]), hidden)


def other_inputs(curves: Mapping[CurveKey, Curve], draws: int) -> Iterator[Trial]:
    """Show one run, and hide the one on the same cluster with another input size, within a factor of four."""
    rng = random.Random(0)
    groups: defaultdict[tuple[str, str, str, int], dict[float, Sequence[float]]] = defaultdict(dict)
    for key, curve in curves.items():
        for nodes in curve if key.data_size_mb and float(key.data_size_mb) > 0 else ():
            setting = key.instance_type if key.source == "scout" else key.context
            groups[key.source, key.job, setting, nodes][float(key.data_size_mb) / 1024] = curve[nodes]
    for (source, job, _, nodes), runs in groups.items():
        for _ in range(draws if len(runs) > 1 else 0):
            shown_gb, hidden_gb = rng.sample(sorted(runs), 2)
            if 1 / 4 <= hidden_gb / shown_gb <= 4:
                history = History.of([Run(Cluster(nodes), runs[shown_gb][0], shown_gb)], hidden_gb)
                yield Trial((source, job), history, {Cluster(nodes): runs[hidden_gb]})


def named(name: str) -> Predict:
    return lambda history, clusters: fit_predictor(history, name).predict(clusters)


def non_negative_usl(history: History, clusters: Clusters) -> Predictions:
    coefficients = usl_coefficients(*np.array([(run.cluster.cores, run.runtime_s) for run in history.runs]).T)
    return Predictions(*[_usl_terms(clusters.cores)[:, : len(coefficients)] @ coefficients] * 3)


def usl_coefficients(sizes: Floats, runtime_s: Floats) -> Floats:
    """Least squares on relative error over `1 / n`, `1` and `n - 1`: a term for each size known, up to three."""
    coefficients: Floats = nnls(_usl_terms(sizes)[:, : len(set(sizes))] / runtime_s[:, None], np.ones(len(sizes)))[0]
    return coefficients


def _usl_terms(n: Floats) -> Floats:
    return np.stack([1 / n, np.ones(len(n)), n - 1], axis=1)


def score(trials: Iterable[Trial], predict: Predict) -> Score:
    """Errors are against the median of a cluster's runs, the rest is of the runs, and every job weighs the same."""
    by_job = defaultdict(list)
    for trial in trials:
        quantiles_s = predict(trial.history, Clusters.of(trial.hidden)).quantile_s(_PERCENTILES[:, None])
        by_job[trial.job] += map(_marks, quantiles_s.T, trial.hidden.values())
    marks = np.concatenate(list(by_job.values()))
    weights = np.concatenate([np.full(len(each), 1 / len(each)) for each in by_job.values()])
    middle = np.quantile(marks[:, 0], 0.5, weights=weights, method="inverted_cdf")
    return Score(float(middle), *np.average(marks, axis=0, weights=weights).tolist())


def _marks(quantiles_s: Floats, runs: Sequence[float]) -> tuple[float, ...]:
    """One cluster's part in each of `Score`'s means."""
    over = np.log(np.divide.outer(runs, quantiles_s))
    within_10, _, within_90, within_98 = (over <= 0).mean(axis=0)
    pinball = (over * (_PERCENTILES - (over < 0))).mean()
    return abs(quantiles_s[1] / median(runs) - 1), within_90 - within_10, within_90, within_98, pinball
