"""What a task's search for its best size has tried so far, and what each night has cost."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from agora_service.analysis.savings.entries import cost_of
from agora_service.history.bans import Ban
from agora_service.history.resized_runs import RunRow

_TYPICAL_OF = 10


@dataclass(frozen=True, slots=True)
class TriedSize:
    """Its runtime and its cost are the medians of its latest good runs."""

    latest: RunRow
    option: str | None
    """None unless AGORA chose it."""
    is_written: bool
    runs: int
    failures: int
    runtime_s: float | None
    cost: float | None
    bans: Sequence[Ban]


@dataclass(frozen=True, slots=True)
class Night:
    """All the tries of the task's instances in one DAG run."""

    tries: Sequence[RunRow]
    cost: float

    @property
    def is_trial(self) -> bool:
        return any(run.is_trial for run in self.tries)

    @property
    def is_resized(self) -> bool:
        return any(run.resized for run in self.tries)

    @property
    def has_failure(self) -> bool:
        return any(run.failed for run in self.tries)


@dataclass(frozen=True, slots=True)
class TriedSizes:
    """Costs are worked out as savings are, and are all in `unit`, which is that of the latest run."""

    unit: str
    sizes: Sequence[TriedSize]
    """The written one first, and then the cheapest."""
    nights: Sequence[Night]
    """Those whose cost is known, oldest first."""

    @property
    def as_written_cost(self) -> float | None:
        """Of a typical night on the size that is written now."""
        written = next((size.latest.config for size in self.sizes if size.is_written), None)
        good = (night for night in self.nights if not (night.is_resized or night.has_failure))
        return _typical(night.cost for night in good if night.tries[-1].config == written)


def tried_sizes(runs: Sequence[RunRow], bans: Sequence[Ban]) -> TriedSizes | None:
    """`runs` are one task's, oldest first. None if Airflow has reported none on a known size."""
    if not (reported := [run for run in runs if run.config]):
        return None
    unit, written = cost_of(reported[-1]).unit, reported[-1].written
    sizes = [_tried(its, written, unit, bans) for its in _by_size(runs)]
    sizes.sort(key=lambda size: (not size.is_written, size.cost is None, size.cost))
    return TriedSizes(unit, sizes, _nights(reported, unit))


def _by_size(runs: Sequence[RunRow]) -> Iterable[list[RunRow]]:
    """By what was set. A run from outside Airflow goes with those that ran on the same."""
    set_for: dict[Hashable, Hashable] = {_machines(run): run.size_key for run in runs if run.config}
    by_size: defaultdict[Hashable, list[RunRow]] = defaultdict(list)
    for run in runs:
        if run.config or run.nodes or run.executors:
            by_size[run.size_key or set_for.get(_machines(run), _machines(run))].append(run)
    return by_size.values()


def _machines(run: RunRow) -> Hashable:
    return (run.nodes, run.instance_type) if run.nodes else (run.executors, run.executor_cores, run.executor_memory_gb)


def _tried(runs: Sequence[RunRow], written: object, unit: str, bans: Sequence[Ban]) -> TriedSize:
    latest = next((run for run in reversed(runs) if run.config), runs[-1])
    good, is_written = [run for run in runs if run.is_good], latest.config == written
    names = {run.option for run in runs if run.option} | ({None} if is_written else set())
    return TriedSize(
        latest,
        option=next((run.option for run in reversed(runs) if run.option), None),
        is_written=is_written,
        runs=len(runs),
        failures=sum(bool(run.failed) for run in runs),
        runtime_s=_typical(run.work_s for run in good),
        cost=_typical(_cost_in(unit, run) for run in good),
        bans=[ban for ban in bans if ban.option in names],
    )


def _nights(reported: Sequence[RunRow], unit: str) -> list[Night]:
    by_dag_run: defaultdict[str | None, list[RunRow]] = defaultdict(list)
    for run in reported:
        by_dag_run[run.dag_run_id].append(run)
    nights = []
    for tries in by_dag_run.values():
        costs = [cost for run in tries if (cost := _cost_in(unit, run)) is not None]
        if len(costs) == len(tries):
            nights.append(Night(tries, sum(costs)))
    return sorted(nights, key=lambda night: night.tries[-1].ended_at)


def _cost_in(unit: str, run: RunRow) -> float | None:
    cost = cost_of(run)
    return cost.amount if cost.unit == unit else None


def _typical(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known[-_TYPICAL_OF:]) if known else None
