"""Puts any policy that keeps today's sizes on a cluster that scales."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from agora_service.dispatch.ledger import Amounts
from agora_service.model import Dag, Option, TaskRef
from agora_service.model.quantities import TOLERANCE
from agora_service.simulate.online import Policy, Start
from agora_service.simulate.policies.queueing import current_option
from agora_service.simulate.scaling.load import DEMAND, Load, TaskTable, task_row
from agora_service.simulate.scaling.nodes import Nodes
from agora_service.simulate.scaling.pool import Pool, Scaler


class Autoscaled:
    """`order` chooses what starts, and is shown only what is free on the warm nodes. `scaler` chooses their number."""

    pool: Pool
    """From the first arrival on."""

    def __init__(self, capacity: Amounts, nodes: Nodes, order: Policy, scaler: Scaler) -> None:
        self._capacity, self._nodes, self._order, self._scaler = capacity, nodes, order, scaler
        self._others = [name for name in capacity if name not in nodes.size]
        self._columns = DEMAND + len(nodes.size)
        self._options: dict[TaskRef, Option] = {}
        self._waiting = TaskTable(self._columns + len(self._others))
        self._arrived: list[list[float]] = []
        self._has_begun = False

    def arrive(self, dag: Dag, now_s: float) -> None:
        if not self._has_begun:
            self.pool = Pool(self._nodes.count_in(self._capacity), self._nodes.startup_s, self._scaler, now_s)
            self._has_begun = True
        self._options.update((TaskRef(dag.id, task.id), current_option(task)) for task in dag.tasks)
        self._order.arrive(dag, now_s)

    def ready(self, task: TaskRef, now_s: float) -> None:
        option = self._options.pop(task)
        self._arrived.append(task_row(now_s, option.duration_s, self._nodes.held_by(option)))
        self._waiting.add(task, [*self._arrived[-1], *map(option.holds, self._others)])
        self.pool.stir(now_s)
        self._order.ready(task, now_s)

    def end(self, task: TaskRef, now_s: float) -> None:
        self.pool.stir(now_s)
        self._order.end(task, now_s)

    def starts(self, free: Mapping[str, float], now_s: float) -> Iterator[Start]:
        while self._has_begun:
            self.pool.pass_time(now_s)
            yield from self._starts_on_warm_nodes(free, now_s)
            if self.pool.review_s <= now_s:
                self.pool.review(self._load(free, now_s))
            if self.pool.wake_s > now_s:
                return

    @property
    def wake_s(self) -> float:
        return min(self.pool.wake_s, self._order.wake_s) if self._has_begun else math.inf

    def _starts_on_warm_nodes(self, free: Mapping[str, float], now_s: float) -> Iterator[Start]:
        cold = {name: max(self._capacity[name] - self.pool.warm * each, 0) for name, each in self._nodes.size.items()}

        def warm_and_free() -> dict[str, float]:
            return {name: max(amount - cold.get(name, 0), 0) for name, amount in free.items()}

        shown = warm_and_free()
        for start in self._order.starts(shown, now_s):
            self._waiting.remove(start.task)
            yield start
            shown.update(warm_and_free())

    def _load(self, free: Mapping[str, float], now_s: float) -> Load:
        held = np.array([(self._capacity[name] - free[name]) / each for name, each in self._nodes.size.items()])
        arrived, self._arrived = np.reshape(self._arrived, (-1, self._columns)), []
        waiting = self._waiting.rows
        # More nodes would not help a task that waits for something else.
        lacks_only_nodes = (waiting[:, self._columns :] <= [free[name] + TOLERANCE for name in self._others]).all(
            axis=1
        )
        return Load.of(now_s, held, waiting[lacks_only_nodes], arrived)
