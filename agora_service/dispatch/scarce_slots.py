"""Puts those of Airflow's limits that could run short into a joint problem. The others would only slow the solver."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from agora_service.dispatch.ledger import Amounts
from agora_service.dispatch.residual_dag import ResidualDag
from agora_service.dispatch.slots import Claim, LimitName, claims_of
from agora_service.model import Dag, Option, Task, TaskRef
from agora_service.model.overlap import most_at_once


@dataclass(frozen=True, slots=True)
class _Holder:
    residual: ResidualDag
    task: Task
    claim: Claim

    def slots_on(self, option: Option) -> int:
        """One that runs in waves counts for just over half.

        Two such then take as long as if they took turns, while a single task still gets in between two waves.
        """
        width, count = self.residual.at_once(self.task, option)
        _, size, slots = self.claim
        return min(width * slots, max(size // 2 + 1, slots) if count > width else size)

    @property
    def most_slots(self) -> int:
        if self.residual.run.instances(self.task.id) == 1:
            return self.claim.slots
        return max(map(self.slots_on, self.task.options))


class ScarceSlots:
    """`residuals` are in the order of their runs' coming, and the latest knows a limit's size best."""

    def __init__(self, residuals: Sequence[ResidualDag], capacity: Amounts) -> None:
        self.capacity = dict(capacity)
        """The cluster's, and the size of each limit that could run short."""
        self._holders: defaultdict[tuple[str, str], dict[str, _Holder]] = defaultdict(dict)
        self._pinned_slots: dict[tuple[str, str, str], int] = {}
        self._gates = dict(_run_gates(residuals))
        for limit, holders in _holders_by_limit(residuals).items():
            if _could_exceed(size := holders[-1].claim.size, holders, capacity):
                self._add(f"Airflow's {limit}", size, holders)

    def limited(self, dag: Dag) -> Dag:
        if not (self._holders or self._gates):
            return dag
        return replace(dag, tasks=tuple(self._limited(dag.id, task) for task in dag.tasks))

    def _add(self, resource: str, size: int, holders: Sequence[_Holder]) -> None:
        self.capacity[resource] = spare = size
        for holder in holders:
            self._holders[holder.residual.id, holder.task.id][resource] = holder
        # Running tasks can seem to exceed a limit, which would hold up every task in the plan. The longest count.
        pinned = (holder for holder in holders if holder.task.started)
        for holder in sorted(pinned, key=lambda holder: -holder.task.options[0].duration_s):
            slots = self._pinned_slots[holder.residual.id, holder.task.id, resource] = min(holder.most_slots, spare)
            spare -= slots

    def _limited(self, dag_id: str, task: Task) -> Task:
        if dag_id in self._gates and not task.upstream:
            task = replace(task, upstream=self._gates[dag_id])
        if not (holders := self._holders.get((dag_id, task.id))):
            return task

        def slots(resource: str, option: Option) -> float:
            if task.started:
                return self._pinned_slots[dag_id, task.id, resource]
            return min(holders[resource].slots_on(option), self.capacity[resource])

        options = (replace(o, demand={**o.demand, **{name: slots(name, o) for name in holders}}) for o in task.options)
        return replace(task, options=tuple(options))


def _holders_by_limit(residuals: Sequence[ResidualDag]) -> Mapping[LimitName, list[_Holder]]:
    """An absent task takes no slots, unless its run is only queued for some."""
    queued = _queued(residuals) if any(its.run.missing for its in residuals) else set()
    holders: defaultdict[LimitName, list[_Holder]] = defaultdict(list)
    for residual in residuals:
        for task in residual.tasks:
            if residual.id in queued or task.id not in residual.run.absent:
                for claim in claims_of(residual.run, task.id):
                    holders[claim.limit].append(_Holder(residual, task, claim))
    return holders


def _queued(residuals: Sequence[ResidualDag]) -> set[str]:
    """Those with a task that has not come, and for which one of its limits has no room."""
    taken: Counter[LimitName] = Counter()
    for run in (residual.run for residual in residuals):
        for key in run.active_records():
            taken.update({claim.limit: claim.slots for claim in claims_of(run, key.task_id)})
    missing = ((its.id, claim) for its in residuals for task in its.run.missing for claim in claims_of(its.run, task))
    return {dag_id for dag_id, claim in missing if taken[claim.limit] + claim.slots > claim.size}


def _could_exceed(size: int, holders: Sequence[_Holder], capacity: Amounts) -> bool:
    """Not if all would fit at once, or if the cluster or their own edges keep enough of them apart."""
    if sum(holder.most_slots for holder in holders) <= size:
        return False
    if any(_most_within(holders, name, limit) < size + 1 for name, limit in capacity.items()):
        return False
    holds: defaultdict[ResidualDag, dict[str, int]] = defaultdict(dict)
    for holder in holders:
        holds[holder.residual][holder.task.id] = holder.most_slots
    return sum(most_at_once(residual.upstream, its) for residual, its in holds.items()) > size


def _most_within(holders: Iterable[_Holder], resource: str, spare: float) -> float:
    """The slots that they could take on this much of a resource, were it given to the most frugal first."""
    needs = ((min(o.demand.get(resource, 0.0) for o in its.task.options), its.most_slots) for its in holders)
    total = 0.0
    for need, slots in sorted(needs, key=lambda pair: pair[0] / max(pair[1], 1)):
        if need > spare:
            return total + slots * spare / need
        total, spare = total + slots, spare - need
    return total


def _run_gates(residuals: Sequence[ResidualDag]) -> Iterator[tuple[str, tuple[TaskRef, ...]]]:
    """For a run beyond its DAG's `max_active_runs`, the tasks that it follows. One that has asked has been let in."""
    by_dag: defaultdict[str, list[ResidualDag]] = defaultdict(list)
    for residual in sorted(residuals, key=lambda its: not its.run.attempts):
        earlier, most = by_dag[residual.run.key.dag_id], residual.prepared.max_active_runs
        if most and len(earlier) >= most and not residual.run.attempts:
            yield residual.id, tuple(TaskRef(earlier[-most].id, task.id) for task in earlier[-most].tasks)
        earlier.append(residual)
