"""The nodes that are on, and the rules that hold for every scaler."""

import math
from typing import NamedTuple, Protocol

from agora_service.simulate.scaling.load import READY_S, SIZE, Load
from agora_service.simulate.scaling.nodes import whole_nodes

REVIEW_S = 60.0
PATIENCE_S = 1800.0

_LULL_S = 3600.0


class Scaler(Protocol):
    def target(self, load: Load, pool: "Pool") -> float:
        """How many nodes should be on, those that are starting included."""


class _Order(NamedTuple):
    ready_s: float
    nodes: int


class Pool:
    """It begins with all `most` nodes warm, and asks its scaler each minute."""

    def __init__(self, most: int, startup_s: float, scaler: Scaler, now_s: float) -> None:
        self.most, self.startup_s, self._scaler = most, startup_s, scaler
        self.warm = self.on = most
        self.changes = [(now_s, most)]
        """From each of these moments, this many nodes were on."""
        self._orders: list[_Order] = []
        self._reviewed_s = self._stirred_s = now_s
        self.review_s = now_s + REVIEW_S

    @property
    def wake_s(self) -> float:
        return min(self.review_s, self._orders[0].ready_s) if self._orders else self.review_s

    def stir(self, now_s: float) -> None:
        """A task has become ready, or ended. After a lull, reviews are again a minute apart."""
        self._stirred_s = now_s
        minutes = max(math.ceil((now_s - self._reviewed_s) / REVIEW_S), 1)
        self.review_s = min(self.review_s, max(self._reviewed_s + minutes * REVIEW_S, now_s))

    def pass_time(self, now_s: float) -> None:
        while self._orders and self._orders[0].ready_s <= now_s:
            self.warm += self._orders.pop(0).nodes

    def review(self, load: Load) -> None:
        target = max(self._scaler.target(load, self), _least_nodes(load))
        self._resize(min(whole_nodes(target), self.most), load.now_s)
        # Reviews grow rare while nothing happens, so that an idle month takes no longer to replay than an idle day.
        self._reviewed_s = load.now_s
        self.review_s = load.now_s + REVIEW_S * (1 + (load.now_s - self._stirred_s) // _LULL_S)

    def node_hours(self, until_s: float) -> float:
        ends_s = [*(at_s for at_s, _ in self.changes[1:]), until_s]
        spans = zip(self.changes, ends_s, strict=True)
        return math.fsum(nodes * max(min(end_s, until_s) - at_s, 0) for (at_s, nodes), end_s in spans) / 3600

    def _resize(self, target: int, now_s: float) -> None:
        """The latest orders are withdrawn before any warm node goes."""
        if target == self.on:
            return
        while self._orders and self.on > target:
            latest = self._orders.pop()
            self.on -= latest.nodes
            if self.on < target:
                self._order(target, latest.ready_s)
        if self.on < target:
            self._order(target, now_s + self.startup_s)
        self.on, self.warm = target, min(self.warm, target)
        self.changes.append((now_s, target))

    def _order(self, target: int, ready_s: float) -> None:
        self._orders.append(_Order(ready_s, target - self.on))
        self.on = target


def _least_nodes(load: Load) -> float:
    """No busy node goes, every waiting task could run alone, and one that is overdue gets room beside the others."""
    if not len(load.waiting):
        return load.busy
    sizes = load.waiting[:, SIZE]
    overdue = sizes[load.waiting[:, READY_S] <= load.now_s - PATIENCE_S]
    return float(max(sizes.max(), load.busy + overdue.max(initial=0.0), 1.0))
