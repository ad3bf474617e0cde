"""Replays a workload under a policy and under the baseline, with the same noise, and sums up both and their nodes."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, InstanceOf, computed_field

from agora_service.model import Dag, ProblemError
from agora_service.model.goals import GOAL_WEIGHTS
from agora_service.model.plan import Result
from agora_service.model.quantities import DAY_S, HOUR_S, TOLERANCE
from agora_service.simulation.autoscaling import REVIEW_S, Autoscaled, NodePool, Nodes
from agora_service.simulation.clock import ReplayProgress, ReplayResult, replay_arrivals
from agora_service.simulation.noise import MeasuredRuntimes, Noise
from agora_service.simulation.policies import PolicySettings, find_policy, scales
from agora_service.simulation.workloads import Workload
from agora_service.text import wording
from agora_service.text.wording import Clock

ALWAYS_ON, THRESHOLD = "always_on", "threshold"
_ASSUMPTIONS = (
    "All nodes are on at first. A new one counts from its order. Tasks pack without gaps, so any idle node can go.",
    "A task's delay runs from being ready to starting. The cost is the tasks' own, without idle nodes.",
    "The cluster that is always on starts tasks as airflow does. If yours scales already, compare with threshold.",
    "Each minute, threshold sets the nodes to what running and waiting tasks demand. It starts the smallest first.",
)

_MOST_PERIODS = 24
_PERIODS_S = [60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 240, 360, 480, 720)]
_LEAST_DAYS, _MOST_DAYS = 1.5, 1000
"""A replay of this length, with dates, is summed up by the hour of the day."""
_TAIL_SHARE = 0.05
_WARNED_SHARE = 0.25

BASELINE = "airflow"

_PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
_SLOWER_FACTOR = 1.1
_TIE_FACTOR = 1.01
_REASONS = {
    "cycle": "with a cycle",
    "lost_parent": "with a lost parent",
    "repeated_task": "with a repeated task",
    "no_usable_times": "with no usable times",
    "no_usable_size": "with no usable size",
    "too_large": "too large for the capacity",
    "failed": "that failed",
    "unfinished": "that had not ended",
    "not_prepared": "that the service could not size",
    "unreadable": "that this version cannot read",
    "other_cost_unit": "priced in another unit",
}

OnProgress = Callable[[str, ReplayProgress], None]
"""It is also told which policy is being replayed."""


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


class Scaled(NamedTuple):
    result: ReplayResult
    pool: NodePool

    @property
    def end_s(self) -> float:
        return max(dag.end_s for dag in self.result.dags)


class PolicyOutcome(BaseModel):
    """What happened under one policy. A DAG's completion runs from its arrival to its last end."""

    cost: float
    mean_completion_s: float
    mean_plan_wait_s: float
    mean_delay_s: float
    node_hours: float | None = None
    """Only where a policy that scales is compared."""
    makespan_s: float
    missed_deadlines: int
    peak_demand: dict[str, float]
    completions_s: dict[str, float] = Field(exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def completion_s(self) -> dict[str, float]:
        values = np.percentile(list(self.completions_s.values()), list(_PERCENTILES.values()), method="inverted_cdf")
        return dict(zip(_PERCENTILES, values.tolist(), strict=True))


class PlanningSetup(BaseModel):
    weight: float | None
    goal_scope: str
    trigger: str
    service_changes: tuple[str, ...]
    """What the service, as installed, needs for this weight and scope."""


class Slowed(NamedTuple):
    dag: str
    before_s: float
    after_s: float


class Simulation(PolicyOutcome, Result):
    """The policy's outcome, and all that it rests on."""

    simulated: Literal[True] = True
    baseline: PolicyOutcome
    source: str
    policy: str
    planning: PlanningSetup | None
    scaling: Scaling | None = None
    seed: int
    noise: float | None
    """None where runtimes were measured."""
    capacity: dict[str, float]
    cost_unit: str
    jobs: int
    tasks: int
    deadlines: int
    newly_missed_deadlines: int
    """Those that the baseline meets. Others may be met in their place, so the two totals do not tell."""
    skipped: dict[str, int]
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def slower_jobs(self) -> int:
        return len(self.slowed())

    @computed_field  # type: ignore[prop-decorator]
    @property
    def winners(self) -> dict[str, list[str]]:
        """By measure, the policies within a hundredth of the best. Where all tie, none."""
        if self.policy == BASELINE:
            return {}
        sides = {self.policy: self, BASELINE: self.baseline}
        scores: dict[str, dict[str, float]] = {
            "cost": {name: its.cost for name, its in sides.items()},
            "mean_completion_s": {name: its.mean_completion_s for name, its in sides.items()},
            "longest_completion_s": {name: its.completion_s["max"] for name, its in sides.items()},
        }
        if self.scaling:
            methods = {BASELINE if name == ALWAYS_ON else name: use for name, use in self.scaling.methods.items()}
            scores |= {
                measure: {name: getattr(use, measure) for name, use in methods.items()}
                for measure in NodeUse.model_fields
            }
        winners = {measure: _best(by_policy, _TIE_FACTOR) for measure, by_policy in scores.items()}
        if self.deadlines:
            winners["missed_deadlines"] = _best({name: its.missed_deadlines for name, its in sides.items()}, 1.0)
        return winners

    def slowed(self) -> list[Slowed]:
        """The DAGs that take over a tenth longer than in the baseline, the most delayed first."""
        pairs = (Slowed(dag, self.baseline.completions_s[dag], after_s) for dag, after_s in self.completions_s.items())
        slowed = (each for each in pairs if each.after_s > each.before_s * _SLOWER_FACTOR)
        return sorted(slowed, key=lambda each: each.before_s - each.after_s)


def _best(scores: Mapping[str, float], tie_factor: float) -> list[str]:
    best = [name for name, score in scores.items() if score <= min(scores.values()) * tie_factor + TOLERANCE]
    return best if len(best) < len(scores) else []


def skipped_dags(skipped: Mapping[str, int]) -> str:
    reasons = ", ".join(f"{count:,} {_REASONS[reason]}" for reason, count in skipped.items())
    return f"Skipped {wording.count(sum(skipped.values()), 'DAG')}: {reasons}." if skipped else ""


class NothingFitsError(ProblemError):
    """No DAG can run within the capacity."""


def simulate(
    workload: Workload, policy: str, settings: PolicySettings, noise: Noise, on_progress: OnProgress | None = None
) -> Simulation:
    """The baseline goes first: it is quick, and shows whatever is wrong with the input."""
    names = (BASELINE, policy, THRESHOLD) if scales(policy) else (BASELINE, policy)
    # One that cannot serve this cluster says so now, not after the baseline.
    policies, deadlines = {name: find_policy(name, settings)(workload.capacity) for name in names}, _Deadlines()

    def replay(name: str) -> ReplayResult:
        dags, progress = deadlines.noting(workload.dags()), partial(on_progress, name) if on_progress else None
        return replay_arrivals(dags, workload.capacity, lambda _: policies[name], noise, progress)

    baseline = replay(BASELINE)
    skipped = dict(sorted(workload.skipped().items())) | (
        {"too_large": len(baseline.infeasible)} if baseline.infeasible else {}
    )
    if not baseline.dags:
        reasons = " ".join([skipped_dags(skipped), *baseline.warnings[-1:]]).strip()
        raise (NothingFitsError if baseline.infeasible else ProblemError)(f"No DAG can be replayed. {reasons}")
    result = baseline if policy == BASELINE else replay(policy)
    scaled = {
        name: Scaled(result if name == policy else replay(name), each.pool)
        for name, each in policies.items()
        if isinstance(each, Autoscaled)
    }
    scaling = _scaling_of(workload, settings.nodes, baseline, scaled) if scaled else None
    scaling_warnings = _tail_warnings(scaled[policy], baseline, workload.clock) if scaled else ()
    return Simulation(
        **dict(_outcome(result, deadlines, scaling.methods[policy].node_hours if scaling else None)),
        baseline=_outcome(baseline, deadlines, scaling.methods[ALWAYS_ON].node_hours if scaling else None),
        scaling=scaling,
        source=workload.source,
        policy=policy,
        planning=_planning(settings) if policy == "agora" else None,
        seed=settings.seed,
        noise=None if isinstance(noise, MeasuredRuntimes) else noise.spread,
        capacity=dict(workload.capacity),
        cost_unit=workload.cost_unit,
        jobs=len(result.dags),
        tasks=sum(len(dag.tasks) for dag in result.dags),
        deadlines=sum(dag.id in deadlines.by_dag for dag in result.dags),
        newly_missed_deadlines=len(deadlines.missed(result) - deadlines.missed(baseline)),
        skipped=skipped,
        assumptions=(*workload.assumptions, *(_ASSUMPTIONS if scaling else ())),
        warnings=(*workload.warnings(), *result.warnings, *scaling_warnings),
    )


def _scaling_of(workload: Workload, nodes: Nodes, baseline: ReplayResult, scaled: Mapping[str, Scaled]) -> Scaling:
    """Each is paid for from the first arrival to its own last end."""
    most, first_s = nodes.count_in(workload.capacity), baseline.dags[0].arrival_s
    methods = {name: _use(each.result, each.pool.node_hours(each.end_s)) for name, each in scaled.items()}
    last_s = max(each.end_s for each in scaled.values())
    # Until the first review all nodes are on, which is no advice.
    from_s = first_s + REVIEW_S if first_s + REVIEW_S < last_s else first_s
    is_daily = workload.clock.start is not None and _LEAST_DAYS <= (last_s - from_s) / DAY_S <= _MOST_DAYS
    return Scaling(
        node=dict(nodes.size),
        startup_s=nodes.startup_s,
        most_nodes=most,
        methods={**methods, ALWAYS_ON: _use(baseline, most * baseline.makespan_s / HOUR_S)},
        warm_nodes=(_hours_of_the_day if is_daily else _periods)(scaled, workload.clock, from_s, last_s),
        is_daily=is_daily,
        changes={name: _changes(each) for name, each in scaled.items()},
        clock=workload.clock,
    )


def _tail_warnings(scaled: Scaled, baseline: ReplayResult, clock: Clock) -> Iterator[str]:
    """Load that ebbs only because the window ends flatters any scaler."""
    pool, first_s, last_s = scaled.pool, baseline.dags[0].arrival_s, max(dag.arrival_s for dag in baseline.dags)
    spared = pool.most * baseline.makespan_s / HOUR_S - pool.node_hours(scaled.end_s)
    spared_before = pool.most * (last_s - first_s) / HOUR_S - pool.node_hours(last_s)
    if spared > 1e-6 and (share := 1 - spared_before / spared) > _WARNED_SHARE:
        yield (
            f"{share:.0%} of the difference in node-hours comes after the last arrival ({clock.day_and_time(last_s)}). "
            "If more DAGs came then, scaling would gain less, and more nodes would be needed than are advised."
        )


def _use(result: ReplayResult, node_hours: float) -> NodeUse:
    return NodeUse(node_hours=node_hours, mean_delay_s=result.mean_delay_s, mean_completion_s=result.mean_completion_s)


def _changes(scaled: Scaled) -> list[tuple[float, int]]:
    end_s = scaled.end_s
    return [*(change for change in scaled.pool.changes if change[0] < end_s), (end_s, 0)]


def _tail_s(scaled: Scaled) -> float:
    """Where a long, thin tail begins, or else the end. One row will do for a few stragglers."""
    changes = _changes(scaled)
    used = list(accumulate(nodes * (end_s - at_s) for (at_s, nodes), (end_s, _) in pairwise(changes)))
    tail_s = changes[bisect_left(used, (1 - _TAIL_SHARE) * used[-1]) + 1][0] if used else scaled.end_s
    return tail_s if tail_s - changes[0][0] < scaled.end_s - tail_s else scaled.end_s


def _bounds_s(clock: Clock, first_s: float, step_s: int, last_start_s: float, last_s: float) -> list[float]:
    """All but the first and the last fall on round times."""
    second_s = math.floor(first_s) + step_s - round(clock.since_midnight_s(math.floor(first_s))) % step_s
    return [first_s, *range(second_s, math.ceil(last_start_s), step_s), last_s]


def _periods(scaled: Mapping[str, Scaled], clock: Clock, first_s: float, last_s: float) -> list[Period]:
    if last_s <= first_s:
        return []
    tail_s = max(map(_tail_s, scaled.values()))
    least_s = (tail_s - first_s) / _MOST_PERIODS
    step_s = next((step_s for step_s in _PERIODS_S if step_s >= least_s), math.ceil(least_s / DAY_S) * DAY_S)
    bounds_s = _bounds_s(clock, first_s, step_s, tail_s, last_s)
    return _summed_up(scaled, bounds_s, range(len(bounds_s) - 1), list(pairwise(bounds_s)))


def _hours_of_the_day(scaled: Mapping[str, Scaled], clock: Clock, first_s: float, last_s: float) -> list[Period]:
    bounds_s = _bounds_s(clock, first_s, HOUR_S, last_s, last_s)
    hours = [int(clock.since_midnight_s(math.floor(at_s)) // HOUR_S) for at_s in bounds_s[:-1]]
    return _summed_up(scaled, bounds_s, hours, list(pairwise(range(0, DAY_S + 1, HOUR_S))))


def _summed_up(
    scaled: Mapping[str, Scaled], bounds_s: Sequence[float], rows: Sequence[int], spans_s: Sequence[tuple[float, float]]
) -> list[Period]:
    """There is a row for each of `spans_s`. The time from each bound to the next counts towards its one of `rows`."""
    periods = [Period(from_s=from_s, until_s=until_s, mean={}, peak={}) for from_s, until_s in spans_s]
    for name, each in scaled.items():
        changed_s, counts = np.transpose(_changes(each))
        timestamps_s = np.union1d(bounds_s, changed_s[changed_s > bounds_s[0]])
        on, lengths_s = counts[np.searchsorted(changed_s, timestamps_s[:-1], "right") - 1], np.diff(timestamps_s)
        its_rows = np.take(rows, np.searchsorted(bounds_s, timestamps_s[:-1], "right") - 1)
        for row, period in enumerate(periods):
            within = its_rows == row
            period.mean[name] = float(np.average(on[within], weights=lengths_s[within]))
            period.peak[name] = int(on[within].max())
    return periods


@dataclass
class _Deadlines:
    """Notes them as the DAGs go by, since a trace's are not kept."""

    by_dag: dict[str, float] = field(default_factory=dict)

    def noting(self, dags: Iterable[Dag]) -> Iterator[Dag]:
        for dag in dags:
            if dag.deadline_s is not None:
                self.by_dag[dag.id] = dag.deadline_s
            yield dag

    def missed(self, result: ReplayResult) -> set[str]:
        return {dag.id for dag in result.dags if dag.end_s > self.by_dag.get(dag.id, dag.end_s) + TOLERANCE}


def _planning(settings: PolicySettings) -> PlanningSetup:
    return PlanningSetup(
        weight=settings.weight,
        goal_scope=settings.goal_scope,
        trigger="paper" if settings.trigger else "arrival",
        service_changes=tuple(_service_changes(settings)),
    )


def _service_changes(settings: PolicySettings) -> Iterator[str]:
    variables = ["AGORA_GOAL_SCOPE=cluster"] if settings.goal_scope == "cluster" else []
    if settings.weight is not None:
        goal = next((name for name, weight in GOAL_WEIGHTS.items() if weight == settings.weight), None)
        yield f"give each DAG the goal {goal or 'balanced'}"
        variables += [] if goal else [f"AGORA_BALANCED_WEIGHT={settings.weight:g}"]
    if variables:
        yield f"set {' and '.join(variables)}"


def _outcome(result: ReplayResult, deadlines: _Deadlines, node_hours: float | None) -> PolicyOutcome:
    return PolicyOutcome(
        cost=result.cost,
        mean_completion_s=result.mean_completion_s,
        mean_plan_wait_s=result.mean_plan_wait_s,
        mean_delay_s=result.mean_delay_s,
        node_hours=node_hours,
        makespan_s=result.makespan_s,
        missed_deadlines=len(deadlines.missed(result)),
        peak_demand=dict(result.peak_demand),
        completions_s={dag.id: dag.completion_s for dag in result.dags},
    )
