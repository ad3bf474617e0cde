"""Each DAG's chance of meeting its deadline, from many replays of a plan and of the baseline.

Unlike the solvers' kernels, the one here counts seconds, not whole ticks.
"""

import heapq
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agora_service.model import Plan, PlannedTask, Problem, TaskRef
from agora_service.model.quantities import TOLERANCE
from agora_service.simulation.noise import ASSUMED_SPREAD
from agora_service.solve.baseline import baseline_timetable, rank_as_airflow
from agora_service.solve.instance import dependency_order
from agora_service.solve.kernels.compiler import inlined, kernel
from agora_service.solve.kernels.tables import Flags, Floats, Ints
from agora_service.solve.replay import Replays, lacks_interval, replays_for
from agora_service.solve.task_options import Slot

_SAME_MOMENT_S = 1e-7


class _TaskGraph(NamedTuple):
    """Tasks, most urgent first. One starts once it is released, those that it waits for have ended, and it fits."""

    release_s: Floats
    waits: Ints
    first_follower: Ints
    followers: Ints
    demand: Floats
    capacity: Floats
    has_started: Flags
    """These need not fit."""


@kernel
def play(network: _TaskGraph, durations_s: Floats) -> Floats:
    """Return each task's end, with a row for each row of durations."""
    ends_s = np.empty_like(durations_s)
    for replay in range(len(durations_s)):
        _play_once(network, durations_s[replay], ends_s[replay])
    return ends_s


class TimetableReplay:
    """Tasks wait for their upstreams, their `after` tasks, and room in capacity. They are given most urgent first."""

    def __init__(self, problem: Problem, tasks: Sequence[PlannedTask]) -> None:
        in_file = {ref: position for position, ref in enumerate(problem.tasks)}
        self._in_file = np.array([in_file[task.ref] for task in tasks])
        self._first_of_dag = np.cumsum([0, *(len(dag.tasks) for dag in problem.dags[:-1])])
        self._task_graph = _task_graph(problem, tasks)

    def dag_ends_s(self, durations_s: Floats) -> Floats:
        """`durations_s` has a row for each task in file order, and the result one for each DAG."""
        ends_s = np.empty_like(durations_s)
        ends_s[self._in_file] = play(self._task_graph, np.ascontiguousarray(durations_s[self._in_file].T)).T
        return np.maximum.reduceat(ends_s, self._first_of_dag)


@dataclass(frozen=True, slots=True)
class Odds:
    """How a DAG fared in the replays. Without a deadline it has no `chance`."""

    chance: float | None
    median_end_s: float
    late_end_s: float
    """One replay in ten ends later."""


@dataclass(frozen=True, slots=True)
class DagRisk:
    dag: str
    deadline_s: float | None
    """Its own, or the budget for the makespan if that is earlier."""
    planned_end_s: float
    plan: Odds
    baseline: Odds
    assumed_tasks: int
    """How many of its tasks have no interval, and were given the assumed spread."""
    confidence: float
    """The chance that was asked for."""


@dataclass(frozen=True, slots=True)
class LeastSafe:
    """A DAG as it is written, by its worst run on each side. Those need not be the same run."""

    dag: str
    run: str
    chance: float | None
    baseline_run: str
    baseline_chance: float | None


@dataclass(frozen=True, slots=True)
class Risk:
    """`dags` has each run, in file order. `all_deadlines` is the share of replays in which none is missed."""

    replays: int
    seed: int
    assumed_spread: float
    assumed_tasks: int
    all_deadlines: float | None
    baseline_all_deadlines: float | None
    dags: tuple[DagRisk, ...]
    least_safe: tuple[LeastSafe, ...]
    """The least safe under the plan first."""
    simulated: bool = True

    def by_run(self) -> dict[str, DagRisk]:
        return {run.dag: run for run in self.dags}


def assess_risk(
    problem: Problem, plan: Plan, *, replays: int | None = None, assumed_spread: float | None = None
) -> Risk:
    """Replay a plan that has tasks by its edges, and the baseline as Airflow would start it, with the same luck.

    By default these are the replays that the plan was made with, so a chance that it states is the same here. A spread
    is then assumed only for the other DAGs' figures; one that is given holds for all.
    """
    replays, stated = replays or replays_for(problem), plan.chances() if assumed_spread is None else {}
    assumed_spread = ASSUMED_SPREAD if assumed_spread is None else assumed_spread
    is_stated = np.array([dag.id in stated for dag in problem.dags])
    both_s = np.empty((2, len(problem.dags), replays))
    for spread, dags in ((0.0, is_stated), (assumed_spread, ~is_stated)):
        if dags.any():
            both_s[:, dags] = np.concatenate(list(_both_sides(problem, plan, replays, spread)), axis=2)[:, dags]
    planned_s, baseline_s = both_s.transpose(0, 2, 1)

    deadlines_s = [problem.due_s(dag) for dag in problem.dags]
    ends_s, assumed = plan.dag_ends_s(), _assumed_tasks(problem, plan, stated)
    odds = zip(_odds(planned_s, deadlines_s), _odds(baseline_s, deadlines_s), strict=True)
    runs = tuple(
        DagRisk(dag.id, deadline_s, ends_s[dag.id], *both, assumed[dag.id], problem.confidence_of(dag))
        for dag, deadline_s, both in zip(problem.dags, deadlines_s, odds, strict=True)
    )
    return Risk(
        replays=replays,
        seed=problem.solver.seed,
        assumed_spread=assumed_spread,
        assumed_tasks=sum(assumed.values()),
        all_deadlines=_chance_of_all(planned_s, deadlines_s),
        baseline_all_deadlines=_chance_of_all(baseline_s, deadlines_s),
        dags=runs,
        least_safe=_least_safe(problem, runs),
    )


@kernel
def _play_once(network: _TaskGraph, duration_s: Floats, end_s: Floats) -> None:
    count, demand = len(duration_s), network.demand
    waits, free = network.waits.copy(), network.capacity.copy()
    # An event is a task's end or, if its number is `count` higher, the moment that it becomes ready.
    events = [(network.release_s[task], task + count) for task in range(count) if waits[task] == 0]
    heapq.heapify(events)
    line = np.full((2 << int(np.ceil(np.log2(count))), len(free) + 1), np.inf)
    while events:
        now_s = events[0][0]
        while events and events[0][0] <= now_s + _SAME_MOMENT_S:
            task = heapq.heappop(events)[1]
            if task >= count:
                _join(line, task - count, demand, network.has_started[task - count])
                continue
            for resource in range(len(free)):
                free[resource] += demand[task, resource]
            for edge in range(network.first_follower[task], network.first_follower[task + 1]):
                follower = network.followers[edge]
                waits[follower] -= 1
                if waits[follower] == 0:
                    heapq.heappush(events, (max(now_s, network.release_s[follower]), follower + count))
        task = _first_that_fits(line, free)
        while task >= 0:
            _leave(line, task)
            for resource in range(len(free)):
                free[resource] -= demand[task, resource]
            end_s[task] = now_s + duration_s[task]
            heapq.heappush(events, (end_s[task], task))
            task = _first_that_fits(line, free)


# The line of ready tasks is a binary tree with a leaf for each task, so that thousands can wait without being looked
# at. A node holds the least demand below it; its last column is finite if there is any task below it at all.


@inlined
def _join(line: Floats, task: int, demand: Floats, need_not_fit: bool) -> None:
    leaf = len(line) // 2 + task
    for resource in range(demand.shape[1]):
        line[leaf, resource] = -np.inf if need_not_fit else demand[task, resource]
    line[leaf, -1] = 0.0
    _update_above(line, leaf)


@inlined
def _leave(line: Floats, task: int) -> None:
    leaf = len(line) // 2 + task
    for column in range(line.shape[1]):
        line[leaf, column] = np.inf
    _update_above(line, leaf)


@inlined
def _update_above(line: Floats, node: int) -> None:
    has_changed = True
    while node > 1 and has_changed:
        node, has_changed = node // 2, False
        for column in range(line.shape[1]):
            least = min(line[2 * node, column], line[2 * node + 1, column])
            has_changed |= least != line[node, column]
            line[node, column] = least


@inlined
def _first_that_fits(line: Floats, free: Floats) -> int:
    node, first_leaf = 1, len(line) // 2
    while node:
        may_fit = line[node, -1] == 0
        for resource in range(len(free)):
            may_fit &= line[node, resource] <= free[resource]
        if may_fit and node >= first_leaf:
            return node - first_leaf
        if may_fit:
            node *= 2
            continue
        while node % 2:  # Up to the nearest node that has a sibling to its right.
            node //= 2
        node += node > 0
    return -1


def _task_graph(problem: Problem, tasks: Sequence[PlannedTask]) -> _TaskGraph:
    capacity = problem.capacity
    release_s = {dag.id: max(dag.release_s, problem.now_s) for dag in problem.dags}
    has_started = [problem.tasks[task.ref].started is not None for task in tasks]
    followers: dict[TaskRef, list[int]] = {task.ref: [] for task in tasks}
    waits = np.zeros(len(tasks), np.int64)
    for number, task in enumerate(tasks):
        for other in () if has_started[number] else (*problem.tasks[task.ref].upstream, *task.after):
            followers[other].append(number)
            waits[number] += 1
    options = [problem.option_of(task.ref, task.option) for task in tasks]
    starts_s = [task.start_s if begun else release_s[task.dag] for task, begun in zip(tasks, has_started, strict=True)]
    return _TaskGraph(
        release_s=np.array(starts_s, float),
        waits=waits,
        first_follower=np.cumsum([0, *map(len, followers.values())]),
        followers=np.array([number for numbers in followers.values() for number in numbers], np.int64),
        demand=np.array([[option.holds(name) for name in capacity] for option in options], float),
        # The margin also covers what rounding leaves behind as amounts are taken and given back.
        capacity=np.array(list(capacity.values()), float) * (1 + 1e-11) + TOLERANCE,
        has_started=np.array(has_started),
    )


def _least_safe(problem: Problem, runs: Sequence[DagRisk]) -> tuple[LeastSafe, ...]:
    dags = {dag.id: dag for dag in problem.dags}

    def safety(run: DagRisk, odds: Odds) -> tuple[float, float]:
        """Among equal chances, the tightest is the least safe. Without a deadline, the longest is."""
        from_s = dags[run.dag].release_s if run.deadline_s is None else run.deadline_s
        return np.inf if odds.chance is None else odds.chance, from_s - odds.late_end_s

    by_dag: defaultdict[str, list[DagRisk]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: safety(run, run.plan)):
        by_dag[dags[run.dag].run_of or run.dag].append(run)
    found = []
    for dag, its in by_dag.items():
        planned, baseline = its[0], min(its, key=lambda run: safety(run, run.baseline))
        found.append(LeastSafe(dag, planned.dag, planned.plan.chance, baseline.dag, baseline.baseline.chance))
    return tuple(found)


def _both_sides(problem: Problem, plan: Plan, replays: int, assumed_spread: float) -> Iterator[Floats]:
    """Yield the DAGs' ends under the plan and in the baseline, for some of the replays at a time."""

    def slots(tasks: Sequence[PlannedTask]) -> list[Slot]:
        return [Slot.of(task, problem) for task in tasks]

    today, after, at_once = _as_airflow_ranks(problem), {t.ref: t.after for t in plan.tasks}, replays_for(problem)
    baseline = TimetableReplay(problem, today)
    for batch, done in enumerate(range(0, replays, at_once)):
        luck = Replays(problem, min(at_once, replays - done), batch, assumed_spread)
        yield np.array([luck.dag_ends_s(slots(plan.tasks), after), baseline.dag_ends_s(luck.durations_s(slots(today)))])


def _as_airflow_ranks(problem: Problem) -> list[PlannedTask]:
    tasks = baseline_timetable(problem)
    ranked = rank_as_airflow(problem, dependency_order(problem), [task.ref for task in tasks])
    return sorted((tasks[at] for at in ranked), key=lambda task: not problem.tasks[task.ref].started)


def _assumed_tasks(problem: Problem, plan: Plan, stated: Container[str]) -> dict[str, int]:
    counts = dict.fromkeys((dag.id for dag in problem.dags), 0)
    for task in plan.tasks:
        is_open = task.end_s > problem.now_s and task.dag not in stated
        counts[task.dag] += is_open and lacks_interval(problem.option_of(task.ref, task.option))
    return counts


def _limits_s(deadlines_s: list[float | None]) -> Floats:
    return np.array([np.inf if deadline_s is None else deadline_s + TOLERANCE for deadline_s in deadlines_s])


def _odds(ends_s: Floats, deadlines_s: list[float | None]) -> list[Odds]:
    chances = (ends_s <= _limits_s(deadlines_s)).mean(axis=0).tolist()
    percentiles_s = np.quantile(ends_s, (0.5, 0.9), axis=0).round(3).T.tolist()
    return [
        Odds(None if deadline_s is None else chance, *own_s)
        for deadline_s, chance, own_s in zip(deadlines_s, chances, percentiles_s, strict=True)
    ]


def _chance_of_all(ends_s: Floats, deadlines_s: list[float | None]) -> float | None:
    if all(deadline_s is None for deadline_s in deadlines_s):
        return None
    return float((ends_s <= _limits_s(deadlines_s)).all(axis=1).mean())
