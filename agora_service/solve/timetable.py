"""A schedule in the problem's own terms: tasks and DAGs by name, times in seconds, and `after` edges.

The edges keep capacity safe whatever the real durations. Each task takes its demand from capacity that nobody has
used, or from tasks that have ended, and then waits for those. Tasks that may run at once never hold the same unit.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from agora_service.model import (
    Change,
    Dag,
    Option,
    PlannedDag,
    PlannedRun,
    PlannedTask,
    Problem,
    TaskRef,
    Totals,
    structure_of,
)
from agora_service.solve.chances import Chance
from agora_service.solve.instance import Instance
from agora_service.solve.kernels.tables import Schedule
from agora_service.solve.task_options import Slot
from agora_service.solve.units import Holdings, holdings_of


def slots_of(instance: Instance, schedule: Schedule) -> list[Slot]:
    """List every task in start order."""
    options, starts = schedule.option.tolist(), schedule.start.tolist()
    planned = (
        Slot(instance.refs[task], instance.options[options[task]], instance.seconds(starts[task]))
        for task in schedule.order.tolist()
    )
    return [*instance.pins.by_ref.values(), *planned]


def dag_ends_s(slots: Sequence[Slot]) -> Mapping[str, float]:
    ends: dict[str, float] = defaultdict(float)
    for slot in slots:
        ends[slot.ref.dag] = max(ends[slot.ref.dag], slot.end_s)
    return ends


def totals_of(problem: Problem, slots: Sequence[Slot]) -> Totals:
    ends = dag_ends_s(slots)
    return Totals(
        makespan_s=max(ends.values()),
        mean_completion_s=math.fsum(ends[dag.id] - dag.release_s for dag in problem.dags) / len(problem.dags),
        cost=round(math.fsum(slot.option.cost or 0.0 for slot in slots), 11),
    )


def costs_of(slots: Sequence[Slot]) -> list[tuple[str, float]]:
    return [(slot.ref.dag, slot.option.cost or 0.0) for slot in slots]


def planned_tasks(
    slots: Sequence[Slot], after: Mapping[TaskRef, tuple[TaskRef, ...]], baseline: Mapping[TaskRef, Slot]
) -> tuple[PlannedTask, ...]:
    return tuple(
        PlannedTask(
            dag=slot.ref.dag,
            task=slot.ref.task,
            option=slot.option.name,
            config=slot.option.config,
            start_s=slot.start_s,
            end_s=slot.end_s,
            cost=slot.option.cost or 0.0,
            demand=slot.option.demand,
            after=after.get(slot.ref, ()),
            baseline_option=baseline[slot.ref].option.name,
            baseline_start_s=baseline[slot.ref].start_s,
        )
        for slot in slots
    )


def planned_dags(
    problem: Problem,
    slots: Sequence[Slot],
    baseline: Mapping[TaskRef, Option],
    baseline_ends_s: Mapping[str, float],
    chances: Mapping[str, Chance],
) -> tuple[PlannedDag, ...]:
    ends_s, chosen = dag_ends_s(slots), {slot.ref: slot.option for slot in slots}
    runs: defaultdict[str, list[Dag]] = defaultdict(list)
    for dag in problem.dags:
        runs[dag.run_of or dag.id].append(dag)

    def planned(run: Dag) -> PlannedRun:
        figures = {"end_s": ends_s[run.id], "baseline_end_s": baseline_ends_s[run.id]}
        if its := chances.get(run.id):
            figures |= {"chance": its.chance, "confidence": its.confidence}
            figures["buffer_s"] = round(max(its.late_end_s - ends_s[run.id], 0.0), 3)
        return PlannedRun(id=run.id, release_s=run.release_s, deadline_s=run.deadline_s, **figures)

    def changes(run: Dag) -> Iterator[Change]:
        for task in run.tasks:
            after = chosen[ref := TaskRef(run.id, task.id)]
            if (before := baseline.get(ref, after)).name != after.name:
                yield Change(task=task.id, before=before, after=after)

    return tuple(
        PlannedDag(id=name, structure=_structure(its[0]), runs=tuple(map(planned, its)), changes=tuple(changes(its[0])))
        for name, its in runs.items()
    )


def after_edges(instance: Instance, schedule: Schedule) -> dict[TaskRef, tuple[TaskRef, ...]]:
    """Return for each task those that it must wait for besides its upstreams."""
    cluster, count = instance.cluster, len(instance.refs)
    still_to_start = (1 << count) - 1
    refs = [*instance.refs, *(pin.ref for pin in instance.pins.running)]
    number = {ref: task for task, ref in enumerate(refs)}
    pools = [_Pool(unused) for unused in (cluster.capacity - cluster.pin_demand.sum(axis=0)).tolist()]
    demands = _by_pool(cluster.holdings.only(schedule.option), pools) + _by_pool(holdings_of(cluster.pin_demand), pools)
    running = [(end, count + pin) for pin, end in enumerate(cluster.pin_end.tolist())]
    starts, durations = schedule.start.tolist(), instance.tables.duration[schedule.option].tolist()
    ancestors = [0] * len(refs)
    edges: list[tuple[TaskRef, ...]] = [()] * count

    for task in schedule.order.tolist():
        while running and running[0][0] <= starts[task]:
            ended = heapq.heappop(running)[1]
            for pool, amount in demands[ended]:
                pool.give(ended, amount)
        upstreams = instance.problem.tasks[refs[task]].upstream
        implied, waits_for = 0, []
        for other in (number[ref] for ref in upstreams if ref in number):
            implied |= ancestors[other] | 1 << other
        ancestors[task] = implied
        for pool, amount in demands[task]:
            for other in pool.take(amount, ancestors[task]):
                waits_for.append(other)
                implied |= ancestors[other]
                ancestors[task] |= ancestors[other] | 1 << other
        edges[task] = tuple(refs[other] for other in dict.fromkeys(waits_for) if not implied >> other & 1)
        if not ancestors[task] & still_to_start:  # Any other waits for one of these, and so for the overflow too.
            edges[task] += tuple(pin.ref for pin in instance.pins.overflow if pin.ref not in upstreams)
        heapq.heappush(running, (starts[task] + durations[task], task))
    return dict(zip(instance.refs, edges, strict=True))


def _structure(dag: Dag) -> str:
    return dag.structure or structure_of({t.id: [r.task for r in t.upstream if r.dag == dag.id] for t in dag.tasks})


class _Pool:
    """The units of one resource that are free, by the task that held them last. Sets of tasks are bit masks."""

    def __init__(self, unused: int) -> None:
        self._unused = unused
        self._left_by: dict[int, int] = {}  # In the order that they ended.
        self._leavers = 0

    def give(self, task: int, amount: int) -> None:
        self._left_by[task] = amount
        self._leavers |= 1 << task

    def take(self, amount: int, ancestors: int) -> Iterator[int]:
        """Take first what needs no new edge, then what was left longest ago. Yield the tasks to wait for."""
        while amount and (known := ancestors & self._leavers):
            amount -= self._take_from(known.bit_length() - 1, amount)
        taken = max(min(amount, self._unused), 0)
        amount, self._unused = amount - taken, self._unused - taken
        while amount and self._left_by:
            task = next(iter(self._left_by))
            amount -= self._take_from(task, amount)
            yield task

    def _take_from(self, task: int, amount: int) -> int:
        taken = min(amount, self._left_by[task])
        self._left_by[task] -= taken
        if not self._left_by[task]:
            del self._left_by[task]
            self._leavers ^= 1 << task
        return taken


def _by_pool(holdings: Holdings, pools: Sequence[_Pool]) -> list[list[tuple[_Pool, int]]]:
    """List for each task the pools that it takes from, and how much."""
    taken: list[list[tuple[_Pool, int]]] = [[] for _ in range(holdings.rows)]
    entries = holdings.row.tolist(), holdings.resource.tolist(), holdings.amount.tolist()
    for task, resource, amount in zip(*entries, strict=True):
        taken[task].append((pools[resource], amount))
    return taken
