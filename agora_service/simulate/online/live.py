"""The DAGs that have arrived: which of their tasks are ready, and what became of the others."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from agora_service.model import Dag, ProblemError, Task, TaskRef
from agora_service.simulate.online.results import ReplayedDag, ReplayedTask


@dataclass(slots=True)
class _Underway:
    arrival_s: float
    tasks_left: int
    plan_wait_s: float = 0.0
    started: list[ReplayedTask] = field(default_factory=list)


class LiveDags:
    """A task may wait for one of another DAG, whether that has ended or is yet to arrive."""

    def __init__(self) -> None:
        self.ready: dict[TaskRef, Task] = {}
        self.underway: dict[str, _Underway] = {}
        self.results: dict[str, ReplayedDag | None] = {}
        """In arrival order; None until it has ended."""
        self._blocked: dict[TaskRef, tuple[Task, set[TaskRef]]] = {}
        self._waiters: defaultdict[TaskRef, list[TaskRef]] = defaultdict(list)
        self._ended: set[TaskRef] = set()

    def add(self, dag: Dag) -> list[TaskRef]:
        """Return its tasks that are ready."""
        self.results[dag.id] = None
        self.underway[dag.id] = _Underway(dag.release_s, len(dag.tasks))
        ready = []
        for task in dag.tasks:
            ref = TaskRef(dag.id, task.id)
            if awaited := set(task.upstream) - self._ended:
                self._blocked[ref] = task, awaited
                for other in dict.fromkeys(task.upstream):
                    if other in awaited:
                        self._waiters[other].append(ref)
            else:
                self.ready[ref] = task
                ready.append(ref)
        return ready

    def start(self, ref: TaskRef, run: ReplayedTask, plan_wait_s: float) -> None:
        del self.ready[ref]
        dag = self.underway[ref.dag]
        dag.started.append(run)
        dag.plan_wait_s = plan_wait_s

    def end(self, ref: TaskRef) -> list[TaskRef]:
        """Return the tasks that this makes ready."""
        self._ended.add(ref)
        self.underway[ref.dag].tasks_left -= 1
        if not self.underway[ref.dag].tasks_left:
            self._close(ref.dag)
        ready = []
        for waiter in self._waiters.pop(ref, ()):
            task, awaited = self._blocked[waiter]
            awaited.remove(ref)
            if not awaited:
                del self._blocked[waiter]
                self.ready[waiter] = task
                ready.append(waiter)
        return ready

    def stranded_by(self, left_out: Collection[str]) -> list[str]:
        """Once nothing more can happen, the DAGs that wait for any that was left out. Other waits are mistakes."""
        pending, stranded = [ref for ref in self._waiters if ref.dag in left_out], set[TaskRef]()
        while pending:
            more = set(self._waiters.get(pending.pop(), ())) - stranded
            stranded |= more
            pending += more
        for awaited, waiters in self._waiters.items():
            if awaited not in self._blocked and awaited.dag not in left_out:
                raise ProblemError(
                    f"The replay cannot end: {waiters[0]} waits for {awaited}, which never arrives. "
                    "Add that task, or remove the dependency."
                )
        if ref := next((ref for ref in self._blocked if ref not in stranded), None):
            raise ProblemError(f"The replay cannot end: {ref} is in a cycle, or waits for one. Remove a dependency.")
        return list(self.underway)

    def _close(self, dag_id: str) -> None:
        dag = self.underway.pop(dag_id)
        end_s, cost = max(task.end_s for task in dag.started), math.fsum(task.cost for task in dag.started)
        self.results[dag_id] = ReplayedDag(dag_id, dag.arrival_s, end_s, cost, dag.plan_wait_s, tuple(dag.started))
