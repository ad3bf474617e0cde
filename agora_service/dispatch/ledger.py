"""Who holds how much of the capacity."""

from collections.abc import Mapping
from typing import NamedTuple

from agora_service.dispatch.indexes import Timeline
from agora_service.dispatch.messages import RunKey, TaskKey
from agora_service.model import Option
from agora_service.model.quantities import TOLERANCE

Amounts = Mapping[str, float]


class InstanceKey(NamedTuple):
    run: RunKey
    task_id: str
    map_index: int

    @property
    def task(self) -> TaskKey:
        return TaskKey(self.run, self.task_id)


def demand_within(capacity: Amounts, option: Option) -> dict[str, float]:
    """What an option holds of the limited resources. One that is too big for the cluster gets it to itself."""
    if option.duration_s == 0:
        return {}
    return {name: held for name, limit in capacity.items() if (held := min(option.demand.get(name, 0), limit)) > 0}


class Ledger:
    def __init__(self, capacity: Amounts) -> None:
        self.capacity = capacity
        self.in_use = dict.fromkeys(capacity, 0.0)
        self.grants: dict[InstanceKey, Amounts] = {}
        self.ends: Timeline[InstanceKey] = Timeline()
        self.has_freed = False
        """Whether anything has been released since this was last reset."""

    def grant(self, key: InstanceKey, option: Option, start_s: float) -> None:
        self.release(key)
        demand = self.grants[key] = demand_within(self.capacity, option)
        self.ends.put(key, start_s + option.duration_s)
        for name, amount in demand.items():
            self.in_use[name] += amount

    def release(self, key: InstanceKey) -> None:
        self.ends.discard(key)
        self.has_freed |= key in self.grants
        for name, amount in self.grants.pop(key, {}).items():
            # Rounding keeps the dust of fractions from adding up.
            self.in_use[name] = round(self.in_use[name] - amount, 9) if self.grants else 0.0

    def spare_after(self, option: Option) -> dict[str, float]:
        """What would be left of each resource that the option needs."""
        demand = demand_within(self.capacity, option)
        return {name: self.capacity[name] - self.in_use[name] - amount for name, amount in demand.items()}

    def short_of(self, option: Option) -> list[str]:
        return [name for name, spare in self.spare_after(option).items() if spare < -TOLERANCE]
