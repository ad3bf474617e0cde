"""Lets runs trade time for cost with each other: the few that cost most save, and the many that cost little hurry."""

from agora_service.dispatch.run import Yardstick


class Pool:
    """The baselines of all runs so far. Costs in different units are kept apart."""

    def __init__(self) -> None:
        self._totals: dict[str, tuple[int, float, float]] = {}

    def mean_with(self, own: Yardstick, cost_unit: str) -> Yardstick:
        """Add a run, and return the mean."""
        runs, time_s, cost = self._totals.get(cost_unit, (0, 0.0, 0.0))
        runs, time_s, cost = self._totals[cost_unit] = runs + 1, time_s + own.time_s, cost + own.cost
        return Yardstick(time_s / runs, cost / runs)
