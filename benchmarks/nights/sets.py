"""The sets of cases, made of the public runtimes. Every choice in them is drawn by the seed."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from statistics import median, stdev

from agora_predictor import Cluster
from agora_service.sizing import Size
from agora_service.sizing.size import cluster_of
from benchmarks.nights.workloads import ENOUGH_REPEATS, Case, Job, NightlyDag, NightlyTask, Terms, name_of
from benchmarks.paper import scout
from benchmarks.scaling_curves import Curve, CurveKey, read_curves, rows

_EXECUTOR_CORES = 8
_EXECUTOR_GB = 16
_LEAST_SHARE_OF_CORES = 1 / 3
_GROWTH = 0.01
_INPUTS_KEPT = 2
_FEWEST_SIZES = 3
_PROGRAMS_TOGETHER = 3
_SHARED_VCPUS = 256
_UPSTREAM = {"a": (), "b": ("a",), "c": ("a",), "d": ("a",), "e": ("b", "c")}

Installation = tuple[str, tuple[NightlyDag, ...]]


@dataclass(frozen=True)
class Sets:
    """`starts` is how many sizes each job is written with. Without a `scatter`, it is what the repeats show."""

    data: Path
    starts: int
    seed: int = 0
    scatter: float | None = None

    def cases(self, name: str, terms: Terms) -> list[Case]:
        vcpus = _SHARED_VCPUS if name == "dags" else math.inf
        return [Case(title, dags, terms, vcpus, self.seed) for title, dags in SETS[name](self)]

    def paper_cases(self) -> Iterator[Case]:
        """The paper's DAGs have one written size, so their starts differ only in the noise."""
        jobs = {scout.task_id_of(job.program, job.input): job for job in self.scout_jobs}
        for (dag_id, upstream), start in product(scout.DAGS.items(), range(self.starts)):
            tasks = tuple(NightlyTask(name, jobs[name], scout.CURRENT, upstream[name]) for name in upstream)
            yield Case(f"{dag_id}, start {start + 1}", (NightlyDag(dag_id, tasks),), "balanced", scout.VCPUS, self.seed)

    @cached_property
    def added_scatter(self) -> float:
        repeats = (runs for curve in self._curves.values() for runs in curve.values() if len(runs) >= ENOUGH_REPEATS)
        return median(stdev(map(math.log, runs)) for runs in repeats) if self.scatter is None else self.scatter

    @cached_property
    def scout_jobs(self) -> list[Job]:
        runs: defaultdict[tuple[str, str], dict[Cluster, Sequence[float]]] = defaultdict(dict)
        failed: defaultdict[tuple[str, str], dict[Cluster, Sequence[float]]] = defaultdict(dict)
        for key, curve in self._curves.items():
            if key.source == "scout":
                runs[key.job, key.context] |= {_rented(key.instance_type, n): curve[n] for n in curve}
        for row in rows(self.data / "spark" / "failed_runs.csv"):
            size = _rented(row["instance_type"], int(row["nodes"]))
            failed[row["job"], row["context"]][size] = [float(row["reported_elapsed_s"])]
        return [
            Job(key[0], key[1].partition("input=")[2], its | failed[key], self.added_scatter, frozenset(failed[key]))
            for key, its in sorted(runs.items())
        ]

    def scout(self) -> Iterator[Installation]:
        """Scout's jobs on rented clusters, each alone in its installation."""
        return (_alone(task) for job in self.scout_jobs for task in self._written(job, self.starts))

    def bell(self) -> Iterator[Installation]:
        """Bell's jobs on a fixed cluster, where only the count varies."""
        return (_alone(task) for job in self._counted("bell") for task in self._written(job, self.starts))

    def gibilisco(self) -> Iterator[Installation]:
        """Gibilisco's jobs, likewise."""
        return (_alone(task) for job in self._counted("gibilisco") for task in self._written(job, self.starts))

    def together(self) -> Iterator[Installation]:
        """Scout's jobs at their first start, three different programs to an installation."""
        for jobs in self._groups(_PROGRAMS_TOGETHER):
            dags = tuple(dag for job in jobs for dag in _alone(*self._written(job, 1))[1])
            yield " + ".join(job.name for job in jobs), dags

    def dags(self) -> Iterator[Installation]:
        """Two DAGs of five Scout jobs each, which compete for 256 vCPUs."""
        for number in range(self.starts):
            rng = self._rng("dags", number)
            inputs = [rng.choice(jobs) for jobs in self._by_program().values()]
            jobs = rng.sample(inputs, len(_UPSTREAM))
            yield f"dags {number + 1}", (self._dag("first", jobs, rng), self._dag("second", jobs, rng))

    def growth(self) -> Iterator[Installation]:
        """One input of each Scout program, which takes 1% longer every night."""
        for jobs in self._by_program().values():
            (task,) = self._written(self._rng("growth", jobs[0].program).choice(jobs), 1)
            yield _alone(replace(task, growth=_GROWTH))

    def change(self) -> Iterator[Installation]:
        """Each Scout program, which moves to its other input on night 16."""
        for jobs in self._by_program().values():
            before, after = self._rng("change", jobs[0].program).sample(jobs, 2)
            written = self._rng("start", before.name).choice([s for s in _plausible(before) if s in _plausible(after)])
            yield _alone(NightlyTask("job", before, written, changed_job=after))

    @cached_property
    def _curves(self) -> Mapping[CurveKey, Curve]:
        return read_curves(self.data)

    def _rng(self, *purpose: object) -> random.Random:
        return random.Random(" ".join(map(str, (self.seed, *purpose))))

    def _written(self, job: Job, starts: int) -> list[NightlyTask]:
        sizes = _plausible(job)
        self._rng("start", job.name).shuffle(sizes)
        return [NightlyTask("job", job, size) for size in sizes[:starts]]

    def _counted(self, source: str) -> Iterator[Job]:
        """Of each program, the inputs that were measured on the most sizes."""
        by_program = defaultdict(list)
        for key, curve in self._curves.items():
            if key.source == source and len(curve) >= _FEWEST_SIZES:
                runs = {Cluster(n, _EXECUTOR_CORES, None, _EXECUTOR_GB): curve[n] for n in sorted(curve)}
                by_program[key.job].append(Job(key.job, key.data_size_mb, runs, self.added_scatter))
        for program, jobs in by_program.items():
            self._rng("inputs", program).shuffle(jobs)
            yield from sorted(jobs, key=lambda job: -len(job.runs))[:_INPUTS_KEPT]

    def _by_program(self) -> dict[str, list[Job]]:
        by_program = defaultdict(list)
        for job in self.scout_jobs:
            by_program[job.program].append(job)
        return by_program

    def _groups(self, size: int) -> Iterator[Sequence[Job]]:
        """No group has a program twice, whose other input would give its curve away."""
        programs = list(self._by_program().values())
        self._rng("groups").shuffle(programs)
        for first in range(0, len(programs), size):
            yield from zip(*programs[first : first + size], strict=True)

    @staticmethod
    def _dag(dag_id: str, jobs: Sequence[Job], rng: random.Random) -> NightlyDag:
        placed = zip(_UPSTREAM.items(), rng.sample(jobs, len(jobs)), strict=True)
        tasks = (NightlyTask(name, job, rng.choice(_plausible(job)), upstream) for (name, upstream), job in placed)
        return NightlyDag(dag_id, tuple(tasks))


SETS: Mapping[str, Callable[[Sets], Iterator[Installation]]] = {
    make.__name__: make
    for make in (Sets.scout, Sets.bell, Sets.gibilisco, Sets.together, Sets.dags, Sets.growth, Sets.change)
}


def _rented(instance_type: str, nodes: int) -> Cluster:
    return cluster_of(Size(instance_type=instance_type, nodes=nodes))


def _plausible(job: Job) -> list[Cluster]:
    """What an author might have written: a size that works, and is not among the smallest."""
    least = _LEAST_SHARE_OF_CORES * max(size.cores for size in job.runs)
    return sorted((size for size in job.runs if size.cores >= least and size not in job.failing), key=name_of)


def _alone(task: NightlyTask) -> Installation:
    return f"{task.job.name} on {name_of(task.written)}", (NightlyDag(task.job.name.replace("/", "."), (task,)),)
