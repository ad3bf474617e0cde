"""Replays a workload under a policy and under the baseline, with the same luck, and sums both up."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from agora_service.app.goals import GOAL_WEIGHTS
from agora_service.app.policies import PolicySettings, find_policy
from agora_service.app.simulate.recorded import MeasuredRuntimes
from agora_service.app.simulate.workload import Workload
from agora_service.model import Dag, ProblemError
from agora_service.model.quantities import TOLERANCE
from agora_service.report.simulation import BASELINE, Outcome, Planning, Simulation, skipped_jobs
from agora_service.simulate.online import Noise, ReplayProgress, ReplayResult, replay_arrivals

OnProgress = Callable[[str, ReplayProgress], None]
"""It is also told which policy is being replayed."""


class NothingFitsError(ProblemError):
    """No job can run within the capacity."""


@dataclass
class _Deadlines:
    """Notes them as the DAGs go by, since a trace's are not kept."""

    by_dag: dict[str, float] = field(default_factory=dict)

    def noting(self, dags: Iterable[Dag]) -> Iterator[Dag]:
        for dag in dags:
            if dag.deadline_s is not None:
                self.by_dag[dag.id] = dag.deadline_s
            yield dag

    def missed(self, result: ReplayResult) -> int:
        return sum(dag.end_s > self.by_dag.get(dag.id, dag.end_s) + TOLERANCE for dag in result.dags)


def simulate(
    workload: Workload, policy: str, settings: PolicySettings, noise: Noise, on_progress: OnProgress | None = None
) -> Simulation:
    """The baseline goes first: it is quick, and shows whatever is wrong with the input."""
    makers, deadlines = {name: find_policy(name, settings) for name in (BASELINE, policy)}, _Deadlines()
    makers[policy](workload.capacity)  # One that cannot serve this cluster says so now, not after the baseline.

    def replay(name: str) -> ReplayResult:
        progress = partial(on_progress, name) if on_progress else None
        return replay_arrivals(deadlines.noting(workload.dags()), workload.capacity, makers[name], noise, progress)

    baseline = replay(BASELINE)
    skipped = dict(sorted(workload.skipped().items())) | (
        {"too_large": len(baseline.infeasible)} if baseline.infeasible else {}
    )
    if not baseline.dags:
        reasons = " ".join([skipped_jobs(skipped), *baseline.warnings[-1:]]).strip()
        raise (NothingFitsError if baseline.infeasible else ProblemError)(f"No job can be replayed. {reasons}")
    result = baseline if policy == BASELINE else replay(policy)
    return Simulation(
        **dict(_outcome(result, deadlines)),
        baseline=_outcome(baseline, deadlines),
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
        skipped=skipped,
        assumptions=workload.assumptions,
        warnings=(*workload.warnings(), *result.warnings),
    )


def _planning(settings: PolicySettings) -> Planning:
    return Planning(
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


def _outcome(result: ReplayResult, deadlines: _Deadlines) -> Outcome:
    return Outcome(
        cost=result.cost,
        mean_completion_s=result.mean_completion_s,
        mean_plan_wait_s=result.mean_plan_wait_s,
        makespan_s=result.makespan_s,
        missed_deadlines=deadlines.missed(result),
        peak_demand=dict(result.peak_demand),
        completions_s={dag.id: dag.completion_s for dag in result.dags},
    )
