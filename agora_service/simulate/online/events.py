"""The replay's clock: it goes from one arrival, end or wake-up to the next, and holds the policy to the rules."""

import heapq
import math
from collections.abc import Callable, Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import count

from agora_service.dispatch.ledger import Amounts, demand_within
from agora_service.model import Dag, InvalidPlanError, ProblemError, TaskRef
from agora_service.model.quantities import TOLERANCE
from agora_service.simulate.online.fitting import Fitting
from agora_service.simulate.online.live import LiveDags
from agora_service.simulate.online.policy import Policy, PolicyMaker, Start
from agora_service.simulate.online.results import ReplayedTask, ReplayProgress, ReplayResult
from agora_service.simulate.online.runtimes import Noise

_SAME_MOMENT_S = 1e-7
_USUAL_NOISE = Noise()


def replay_arrivals(
    dags: Iterable[Dag],
    capacity: Amounts,
    make_policy: PolicyMaker,
    noise: Noise = _USUAL_NOISE,
    on_progress: Callable[[ReplayProgress], None] | None = None,
) -> ReplayResult:
    """Each DAG arrives at its `release_s`. They must come in that order, and are read only one ahead.

    `on_progress` is called whenever a DAG has arrived or ended.
    """
    replay, arrivals, told = _Replay(capacity, make_policy(capacity), noise), iter(dags), (0, 0)
    coming = next(arrivals, None)
    while coming or replay.is_busy:
        replay.pass_time(coming.release_s if coming else math.inf)
        while coming and coming.release_s <= replay.now_s:
            replay.arrive(coming)
            coming = next(arrivals, None)
        replay.start_tasks()
        if on_progress and (progress := replay.progress)[1:] != told:
            told = progress[1:]
            on_progress(progress)
    return replay.result()


class _Replay:
    def __init__(self, capacity: Amounts, policy: Policy, noise: Noise) -> None:
        self._capacity, self._policy, self._noise = capacity, policy, noise
        self._fitting, self._dags = Fitting(capacity), LiveDags()
        self._free, self._least_free = dict(capacity), dict(capacity)
        self._running: list[tuple[float, int, TaskRef, Amounts]] = []
        self._numbers = count()
        self._ready_s: dict[TaskRef, float] = {}
        self._delay_s = 0.0
        self._last_arrival_s = self.now_s = -math.inf

    @property
    def is_busy(self) -> bool:
        return bool(self._running or self._dags.ready)

    @property
    def progress(self) -> ReplayProgress:
        arrived = len(self._dags.results) + len(self._fitting.infeasible)
        return ReplayProgress(self.now_s, arrived, arrived - len(self._dags.underway))

    def pass_time(self, next_arrival_s: float) -> None:
        next_end_s = self._running[0][0] if self._running else math.inf
        wake_s = self._policy.wake_s
        self.now_s = min(next_arrival_s, next_end_s, wake_s if wake_s > self.now_s else math.inf)
        if self.now_s == math.inf:
            raise InvalidPlanError(f"The policy never starts {next(iter(self._dags.ready))}, though nothing runs.")
        # Sums of durations that are equal on paper may differ in their last digits.
        ending, until_s = [], self.now_s + _SAME_MOMENT_S
        while self._running and self._running[0][0] <= until_s:
            ending.append(heapq.heappop(self._running))
            self.now_s = max(self.now_s, ending[-1][0])
        for _, _, ref, demand in ending:
            self._end(ref, demand)
        if not self._running:
            self._free.update(self._capacity)  # Without what rounding has left behind.

    def arrive(self, dag: Dag) -> None:
        self._check_arrival(dag)
        self._last_arrival_s = dag.release_s
        if fitted := self._fitting.fitted(dag):
            self._policy.arrive(fitted, self.now_s)
            self._make_ready(self._dags.add(fitted))

    def start_tasks(self) -> None:
        for start in self._policy.starts(self._free, self.now_s):
            self._start(start)

    def result(self) -> ReplayResult:
        for dag_id in self._dags.stranded_by(self._fitting.infeasible):
            self._fitting.infeasible[dag_id] = f"DAG {dag_id!r} waits for one that cannot run."
        dags = tuple(dag for dag in self._dags.results.values() if dag)
        return ReplayResult(
            dags=dags,
            mean_delay_s=self._delay_s / max(sum(len(dag.tasks) for dag in dags), 1),
            peak_demand={name: limit - self._least_free[name] for name, limit in self._capacity.items()},
            resized_tasks=self._fitting.resized_tasks,
            infeasible=tuple(self._fitting.infeasible),
            warnings=self._fitting.warnings(),
        )

    def _check_arrival(self, dag: Dag) -> None:
        if dag.release_s < self._last_arrival_s:
            raise ProblemError(
                f"DAG {dag.id!r} arrives at {dag.release_s:.12g} s, but follows one that arrives at "
                f"{self._last_arrival_s:.12g} s. Sort the DAGs by arrival."
            )
        if dag.id in self._dags.results or dag.id in self._fitting.infeasible:
            raise ProblemError(f"Duplicate DAG id {dag.id!r}. Give each DAG, and each run of one, its own id.")
        _check_graph(dag)

    def _start(self, start: Start) -> None:
        ref, task = start.task, self._dags.ready.get(start.task)
        if task is None or (option := task.option(start.option)) is None:
            raise InvalidPlanError(f"The policy starts {ref}, which is not ready or has no option {start.option!r}.")
        demand = demand_within(self._capacity, option)
        for name, amount in demand.items():
            self._free[name] -= amount
            if self._free[name] < -2 * TOLERANCE - 1e-11 * self._capacity[name]:
                raise InvalidPlanError(f"The policy starts {ref} at {self.now_s:.12g} s, without enough {name}.")
            self._least_free[name] = min(self._least_free[name], self._free[name])
        runtime_s = self._noise.runtime_s(ref, option)
        cost = (option.cost or 0.0) * (runtime_s / option.duration_s if option.duration_s else 1.0)
        run = ReplayedTask(ref.task, option.name, self.now_s, self.now_s + runtime_s, cost)
        self._dags.start(ref, run, start.plan_wait_s)
        self._delay_s += self.now_s - self._ready_s.pop(ref)
        heapq.heappush(self._running, (run.end_s, next(self._numbers), ref, demand))

    def _end(self, ref: TaskRef, demand: Amounts) -> None:
        for name, amount in demand.items():
            self._free[name] += amount
        self._policy.end(ref, self.now_s)
        self._make_ready(self._dags.end(ref))

    def _make_ready(self, tasks: Iterable[TaskRef]) -> None:
        for ref in tasks:
            self._ready_s[ref] = self.now_s
            self._policy.ready(ref, self.now_s)


def _check_graph(dag: Dag) -> None:
    upstream = {task.id: [ref.task for ref in task.upstream if ref.dag == dag.id] for task in dag.tasks}
    if not dag.tasks or len(upstream) < len(dag.tasks):
        raise ProblemError(f"DAG {dag.id!r} has no tasks, or two with one id. Give it tasks with ids of their own.")
    try:
        order = list(TopologicalSorter(upstream).static_order())
    except CycleError as error:
        raise ProblemError(f"DAG {dag.id!r} has a cycle through {error.args[1][0]!r}. Remove a dependency.") from None
    if lost := [TaskRef(dag.id, task_id) for task_id in order if task_id not in upstream]:
        raise ProblemError(f"There is no {lost[0]}, but another waits for it. Add it, or remove the dependency.")
