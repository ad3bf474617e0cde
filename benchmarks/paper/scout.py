"""Two DAGs shaped as the paper describes its own, made of the Spark jobs that Scout measured."""

import random
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from agora_predictor import Cluster, Clusters, History, Prior, Run, fit_predictor
from agora_service.model import Dag, Objective, Option, Problem, Task, TaskRef
from agora_service.sizing import Size
from agora_service.sizing.size import cluster_of
from benchmarks.prior import prior_without
from benchmarks.scaling_curves import CurveKey, read_curves

Runtimes = Mapping[str, Mapping[Cluster, float]]
"""Each job's seconds on each cluster."""

CURRENT = cluster_of(Size(instance_type="m4.xlarge", nodes=16))
VCPUS = 128
_USD_PER_HOUR_OF_LARGE = {"c4": 0.10, "m4": 0.10, "r4": 0.133}
_VCPUS_OF_LARGE = 2

# A task is named after its job and Scout's name for its input, and lists its upstreams.
DAGS: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    # Pre-processing, then learning jobs that build on each other. All waits for the first task and the last but one.
    "DAG1": {
        "join/bigdata": (),
        "kmeans/huge": ("join/bigdata",),
        "naive-bayes/huge": ("join/bigdata",),
        "regression/huge": ("join/bigdata",),
        "lr/huge": ("kmeans/huge", "naive-bayes/huge"),
        "pagerank/bigdata": ("regression/huge",),
        "kmeans/bigdata": ("lr/huge", "pagerank/bigdata"),
        "pagerank/huge": ("kmeans/bigdata",),
    },
    # Chains of learning jobs side by side, which meet only in a last analysis.
    "DAG2": {
        "kmeans/huge": (),
        "naive-bayes/huge": (),
        "regression/huge": (),
        "pagerank/huge": (),
        "lr/huge": ("kmeans/huge",),
        "naive-bayes/bigdata": ("naive-bayes/huge",),
        "pagerank/bigdata": ("pagerank/huge",),
        "join/bigdata": ("lr/huge", "naive-bayes/bigdata", "regression/huge", "pagerank/bigdata"),
    },
}


def task_id_of(job: str, input_name: str) -> str:
    return f"{job.partition('-spark')[0]}/{input_name}"


def measured_runtimes(data: Path) -> Runtimes:
    """Scout ran each cluster once. One on which a job failed, or was not tried, is missing."""
    runtimes: defaultdict[str, dict[Cluster, float]] = defaultdict(dict)
    for key, curve in read_curves(data).items():
        if job := _task_in_dags(key):
            for nodes, (runtime_s,) in curve.items():
                runtimes[job][cluster_of(Size(instance_type=key.instance_type, nodes=nodes))] = runtime_s
    return dict(runtimes)


def unseen_prior(data: Path) -> Prior:
    """Fitted to none of the two DAGs' programs."""
    return prior_without(*sorted({key.job for key in read_curves(data) if _task_in_dags(key)}))


def predicted_runtimes(measured: Runtimes, known_runs: int, seed: int, prior: Prior | None = None) -> Runtimes:
    """Show the predictor each job's run on today's cluster, and others that the seed draws."""
    predicted = {}
    for job, runs in measured.items():
        others = random.Random(f"{job} {seed}").sample([each for each in runs if each != CURRENT], known_runs - 1)
        history = History.of((Run(cluster, runs[cluster]) for cluster in (*others, CURRENT)), prior=prior)
        guesses = fit_predictor(history).predict(Clusters.of(runs))
        predicted[job] = {cluster: guess.runtime_s for cluster, guess in zip(runs, guesses, strict=True)}
    return predicted


def make_problem(dag: str, runtimes: Runtimes, weight: float) -> Problem:
    tasks = (
        Task(
            job,
            tuple(_option(cluster, runtime_s) for cluster, runtime_s in runtimes[job].items()),
            tuple(TaskRef(dag, other) for other in upstream),
            _name(CURRENT),
        )
        for job, upstream in DAGS[dag].items()
    )
    return Problem((Dag(dag, tuple(tasks)),), {"vcpus": VCPUS}, Objective(weight))


def _task_in_dags(key: CurveKey) -> str | None:
    task_id = task_id_of(key.job, key.context.partition("input=")[2])
    return task_id if key.source == "scout" and any(task_id in tasks for tasks in DAGS.values()) else None


def _name(cluster: Cluster) -> str:
    return f"{cluster.workers} x {cluster.instance_type}"


def _option(cluster: Cluster, runtime_s: float) -> Option:
    family, duration_s = str(cluster.instance_type).partition(".")[0], max(round(runtime_s), 1)
    usd_per_hour = _USD_PER_HOUR_OF_LARGE[family] * cluster.cores / _VCPUS_OF_LARGE
    # The cluster does not limit memory, but Stratus gives no task less than it has today.
    demand = {"vcpus": cluster.cores, "memory_gb": cluster.workers * (cluster.memory_gb or 0)}
    return Option(_name(cluster), duration_s, usd_per_hour * duration_s / 3600, demand)
