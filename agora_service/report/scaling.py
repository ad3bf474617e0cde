"""How many nodes a policy kept warm, beside the simple alternatives, in the words of every view."""

from collections.abc import Iterator

from pydantic import BaseModel, Field, InstanceOf

from agora_service.report import wording
from agora_service.report.clock import Clock

ALWAYS_ON, THRESHOLD = "always_on", "threshold"
ASSUMPTIONS = (
    "All nodes are on at first. A new one counts from its order. Tasks pack without gaps, so any idle node can go.",
    "A task's delay runs from being ready to starting. The cost is the tasks' own, without idle nodes.",
    "The cluster that is always on starts tasks as airflow does. If yours scales already, compare with threshold.",
    "Each minute, threshold sets the nodes to what running and waiting tasks demand. It starts the smallest first.",
)


class NodeUse(BaseModel):
    node_hours: float
    mean_delay_s: float
    mean_completion_s: float


class Period(BaseModel):
    """The nodes that were on, warm or starting, by policy."""

    from_s: float
    until_s: float
    mean: dict[str, float]
    peak: dict[str, int]


class Scaling(BaseModel):
    """The policy that was asked for comes first."""

    node: dict[str, float]
    startup_s: float
    most_nodes: int
    methods: dict[str, NodeUse]
    warm_nodes: list[Period]
    is_daily: bool
    """Whether each period is an hour of the day, counted from midnight, and taken over all days."""
    changes: dict[str, list[tuple[float, int]]]
    """Each second from which another number of nodes was on, and that number."""
    clock: InstanceOf[Clock] = Field(exclude=True)

    @property
    def set_up(self) -> str:
        size = " and ".join(f"{amount:,.4g} {name}" for name, amount in self.node.items())
        return f"up to {self.most_nodes:,}, each of {size}; a new one starts in {wording.duration(self.startup_s)}"

    @property
    def reading(self) -> str:
        """How to act on the periods."""
        zone = self.clock.start and self.clock.start.tzinfo
        periods = f"by hour of the day ({zone}), over all days" if self.is_daily else "by period"
        return f"Nodes that were on, {periods}. An autoscaler uses the mean; a timetable needs the peak."

    def method_rows(self) -> Iterator[list[str]]:
        """The first is the heading."""
        always_hours = self.methods[ALWAYS_ON].node_hours
        yield ["Simulated", "Node-hours", "Change", "Mean delay", "Mean completion"]
        for name, use in self.methods.items():
            change = "" if name == ALWAYS_ON else wording.change(always_hours, use.node_hours)
            times = map(wording.duration, (use.mean_delay_s, use.mean_completion_s))
            yield [name.replace("_", " "), wording.amount(use.node_hours), change, *times]

    def period_rows(self) -> Iterator[list[str]]:
        """The first is the heading."""
        yield ["From", *(f"{name} {figure}" for name in self.changes for figure in ("mean", "peak"))]
        for period in self.warm_nodes:
            cells = (cell for name in self.changes for cell in (_mean(period.mean[name]), f"{period.peak[name]:,}"))
            start = f"{period.from_s // 3600:02.0f}:00" if self.is_daily else self.clock.day_and_time(period.from_s)
            yield [start, *cells]


def _mean(nodes: float) -> str:
    if 0 < nodes < 0.1:
        return "<0.1"
    return f"{nodes:,.0f}" if nodes >= 100 else f"{nodes:.1f}"
