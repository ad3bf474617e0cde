"""Stands in for Airflow and the cluster. It alone knows the real runtimes, and it adds up cost and lateness.

A replay's clock has no failures or retries, and refuses a start beyond the capacity, which a cluster only queues.
"""

import math
from bisect import insort
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from agora_predictor import Cluster
from agora_service.model import TaskRef
from benchmarks.nights.workloads import CHANGE_NIGHT, LIMITS, Case, rate_of

TRIES = 2
_FIRST_NIGHT_S = datetime(2026, 3, 2, 1, tzinfo=UTC).timestamp()
_DAY_S = 86_400


class Try(NamedTuple):
    task: TaskRef
    number: int = 1


class Launch(NamedTuple):
    """A try is sent to the cluster, where it starts as soon as it fits."""

    attempt: Try
    size: Cluster
    reason: str = ""


class Ended(NamedTuple):
    """`runtime_s` leaves out any wait in the cluster's queue, which is not billed either."""

    end_s: float
    launch: Launch
    runtime_s: float
    failed: bool

    @property
    def cost(self) -> float:
        return rate_of(self.launch.size) * self.runtime_s


@dataclass(frozen=True)
class Night:
    number: int
    limits_s: Mapping[str, float]
    """By DAG, how long it may take."""

    @property
    def start_s(self) -> float:
        return _FIRST_NIGHT_S + (self.number - 1) * _DAY_S


@dataclass(frozen=True)
class DagNight:
    """What one DAG did on one night."""

    night: Night
    dag_id: str
    tries: Sequence[Ended]

    @property
    def cost(self) -> float:
        return math.fsum(each.cost for each in self.tries)

    @property
    def took_s(self) -> float:
        return max(each.end_s for each in self.tries) - self.night.start_s

    @property
    def limit_s(self) -> float:
        return self.night.limits_s[self.dag_id]

    @property
    def is_late(self) -> bool:
        has_failed = any(each.failed and each.launch.attempt.number == TRIES for each in self.tries)
        return has_failed or self.took_s > self.limit_s


class Policy(Protocol):
    """It chooses sizes for one case, night after night."""

    def begin(self, night: Night) -> None: ...

    def launches(self, ready: Sequence[Try], now_s: float) -> Iterable[Launch]:
        """It hears of each try once, and may hold it until a later call."""

    def end(self, ended: Ended) -> None: ...

    @property
    def wake_s(self) -> float:
        """When to be asked again even if nothing ends."""


@dataclass
class AsWritten:
    """The base of the policies that never hold a task."""

    case: Case
    wake_s: float = field(default=math.inf, init=False)

    def begin(self, night: Night) -> None:
        pass

    def launches(self, ready: Sequence[Try], now_s: float) -> Iterable[Launch]:
        return [Launch(attempt, self.case.tasks[attempt.task].written) for attempt in ready]

    def end(self, ended: Ended) -> None:
        pass


def night_of(case: Case, number: int) -> Night:
    """A deadline stays where it is. That of a job which changes suits the slower of its two forms."""
    numbers = {number}
    if case.terms == "deadline":
        dags = (replace(dag, tasks=tuple(replace(task, growth=0) for task in dag.tasks)) for dag in case.dags)
        case = replace(case, dags=tuple(dags))
        numbers = {1, CHANGE_NIGHT} if any(task.changed_job for task in case.tasks.values()) else {1}
    usual = [run for each in numbers for run in play(case, AsWritten(case), Night(each, {}), is_usual=True)]
    longest_last = sorted(usual, key=lambda run: run.took_s)
    return Night(number, {run.dag_id: LIMITS[case.terms] * run.took_s for run in longest_last})


def play(case: Case, policy: Policy, night: Night, *, is_usual: bool = False) -> list[DagNight]:
    """Run every DAG once. On a usual night each try takes its median time."""
    cluster, ended = _Cluster(case, night.number, is_usual), []
    waiting = {ref: {TaskRef(ref.dag, other) for other in task.upstream} for ref, task in case.tasks.items()}
    now_s, retries, open_tries = night.start_s, [], 0
    policy.begin(night)
    while True:
        ready = [*retries, *(Try(ref) for ref, upstream in waiting.items() if not upstream)]
        waiting = {ref: upstream for ref, upstream in waiting.items() if upstream}
        if not (open_tries := open_tries + len(ready)):
            return [
                DagNight(night, dag.id, [each for each in ended if each.launch.attempt.task.dag == dag.id])
                for dag in case.dags
            ]
        cluster.take(policy.launches(ready, now_s), now_s)
        if math.isinf(now_s := min(cluster.next_end_s, policy.wake_s)):
            raise RuntimeError(f"On night {night.number} of {case.name}, a task is held for ever.")
        retries = []
        while cluster.next_end_s <= now_s:
            ended.append(last := cluster.pop())
            policy.end(last)
            attempt, open_tries = last.launch.attempt, open_tries - 1
            if not last.failed:
                waiting = {ref: upstream - {attempt.task} for ref, upstream in waiting.items()}
            elif attempt.number < TRIES:
                retries.append(Try(attempt.task, attempt.number + 1))


class _Cluster:
    """Starts whatever fits, the longest in its queue first."""

    def __init__(self, case: Case, night: int, is_usual: bool) -> None:
        self._case, self._night, self._is_usual = case, night, is_usual
        self._free = case.vcpus
        self._queue: list[Launch] = []
        self._running: list[Ended] = []

    @property
    def next_end_s(self) -> float:
        return self._running[0].end_s if self._running else math.inf

    def take(self, launches: Iterable[Launch], now_s: float) -> None:
        queued, self._queue = [*self._queue, *launches], []
        for launch in queued:
            if launch.size.cores <= self._free:
                self._start(launch, now_s)
            else:
                self._queue.append(launch)

    def pop(self) -> Ended:
        ended = self._running.pop(0)
        self._free += ended.launch.size.cores
        return ended

    def _start(self, launch: Launch, now_s: float) -> None:
        task, night = self._case.tasks[launch.attempt.task], self._night
        rng = self._case.rng(night, launch.attempt.task.dag, task.id, launch.attempt.number)
        runtime_s = task.runtime_s(launch.size, night, 0.5 if self._is_usual else rng.random())
        self._free -= launch.size.cores
        ended = Ended(now_s + runtime_s, launch, runtime_s, launch.size in task.job_on(night).failing)
        insort(self._running, ended, key=lambda each: each.end_s)
