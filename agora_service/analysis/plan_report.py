"""Works out all that a plan's page shows: its timetables, use of capacity, deadlines, risk and frontier."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Event

import numpy as np

from agora_service.analysis.bottlenecks import Bottlenecks, find_bottlenecks
from agora_service.analysis.frontier import Frontier, find_frontier
from agora_service.analysis.summary import baseline_of, dag_of_run, has_costs
from agora_service.model import Dag, Plan, PlannedRun, PlannedTask, Problem, TaskRef
from agora_service.model.quantities import TOLERANCE
from agora_service.simulation.risk import DagRisk, LeastSafe, Risk, assess_risk
from agora_service.solve.baseline import baseline_timetable
from agora_service.solve.instance import dependency_order

_FRONTIER_POINTS = 7

Levels = list[tuple[float, float]]
"""Each time at which the use of a resource changes, and the use from then on."""


@dataclass(frozen=True)
class PlanReport:
    """A plan with whatever else is known of it. Without the problem, only what the plan itself records."""

    plan: Plan
    problem: Problem | None = None
    bottlenecks: Bottlenecks | None = None
    risk: Risk | None = None
    frontier: Frontier | None = None
    frontier_risks: Sequence[Risk] = ()
    """Of each plan of the frontier, if there are deadlines."""

    @cached_property
    def baseline(self) -> tuple[PlannedTask, ...]:
        """Its timetable, which only the problem can tell when there is no plan."""
        return baseline_timetable(self.problem) if self.problem and not self.plan.tasks else baseline_of(self.plan)

    @cached_property
    def runs(self) -> Mapping[str, PlannedRun]:
        return {run.id: run for dag in self.plan.dags for run in dag.runs}

    @cached_property
    def dag_of_run(self) -> Mapping[str, str]:
        return {run.id: run.run_of or run.id for run in self.problem.dags} if self.problem else dag_of_run(self.plan)

    @cached_property
    def deadlines_s(self) -> Mapping[str, float]:
        """By run."""
        return {run.id: run.deadline_s for run in self._all_runs if run.deadline_s is not None}

    @cached_property
    def critical(self) -> frozenset[TaskRef]:
        return frozenset(TaskRef(link.dag, link.task) for link in (self.bottlenecks.chain if self.bottlenecks else ()))

    def release_among_runs_s(self, run: str) -> float | None:
        """What tells a run apart from the others of its DAG, or None if there are none."""
        return self._releases_s[run] if self._run_counts[self.dag_of_run[run]] > 1 else None

    @cached_property
    def _run_counts(self) -> Mapping[str, int]:
        return Counter(self.dag_of_run.values())

    @cached_property
    def _releases_s(self) -> Mapping[str, float]:
        return {run.id: run.release_s for run in self._all_runs}

    @property
    def _all_runs(self) -> Iterable[Dag | PlannedRun]:
        return self.problem.dags if self.problem else self.runs.values()

    @property
    def is_priced(self) -> bool:
        return has_costs(self.plan)

    @property
    def dag_count(self) -> int:
        return len(self._run_counts)

    @property
    def resized_count(self) -> int:
        resized = (task for task in self.plan.tasks if task.baseline_option not in (None, task.option))
        return len({(self.dag_of_run[task.dag], task.task) for task in resized})

    @property
    def task_count(self) -> int:
        """The runs of a task count once."""
        refs = self.problem.tasks if self.problem else (task.ref for task in self.plan.tasks)
        return len({(self.dag_of_run[ref.dag], ref.task) for ref in refs})


@dataclass(frozen=True, slots=True)
class Deadline:
    """Without a plan, `end_s` is the earliest that any plan could end the run."""

    run: str
    due_s: float
    end_s: float
    baseline_end_s: float | None
    risk: DagRisk | None
    planned: PlannedRun | None

    @property
    def spare_s(self) -> float:
        return self.due_s - self.end_s

    @property
    def is_missed(self) -> bool:
        return self.spare_s < -TOLERANCE

    @property
    def chance(self) -> float | None:
        return self.risk.plan.chance if self.risk else self.planned.chance if self.planned else None

    @property
    def is_at_risk(self) -> bool:
        source = self.risk or self.planned
        return source is not None and self.chance is not None and self.chance < (source.confidence or 0.0)

    @property
    def baseline_spare_s(self) -> float:
        return math.inf if self.baseline_end_s is None else self.due_s - self.baseline_end_s

    @property
    def is_missed_by_baseline(self) -> bool:
        return self.baseline_spare_s < -TOLERANCE


@dataclass(frozen=True, slots=True)
class WorstRuns:
    """One DAG's least safe run under the plan, and its tightest in the baseline, which may be another."""

    plan: Deadline
    baseline: Deadline
    chances: LeastSafe | None


@dataclass(frozen=True, slots=True)
class Exposure:
    """A timetable's risk to deadlines: its least safe `run`, that one's `chance`, and how many runs are `at_risk`."""

    run: str
    chance: float
    at_risk: int


def examine(problem: Problem, plan: Plan) -> PlanReport:
    """All but the frontier, which takes further solving."""
    report = PlanReport(plan, problem)
    if not plan.tasks:
        return report
    risk = assess_risk(problem, plan) if report.deadlines_s else None
    return replace(report, bottlenecks=find_bottlenecks(problem, plan), risk=risk)


def examine_with_frontier(
    problem: Problem, plan: Plan, on_progress: Callable[[float], None] = lambda _: None, cancel: Event | None = None
) -> PlanReport:
    """The frontier takes the problem's time limit once more. It is left out if `cancel` is already set."""
    report = examine(problem, plan)
    if not plan.tasks or not has_costs(plan) or (cancel and cancel.is_set()):
        return report
    limit_s = problem.solver.time_limit_s
    frontier = find_frontier(
        problem, points=_FRONTIER_POINTS, time_limit_s=limit_s, known=plan, on_progress=on_progress, cancel=cancel
    )
    return with_frontier(report, frontier)


def with_frontier(report: PlanReport, frontier: Frontier) -> PlanReport:
    problem = report.problem if report.risk else None
    risks = [assess_risk(problem, plan) for plan in frontier.plans] if problem else []
    return replace(report, frontier=frontier, frontier_risks=risks)


def exposure_of(risk: Risk, *, in_baseline: bool = False) -> Exposure:
    chances = ((run, (run.baseline if in_baseline else run.plan).chance) for run in risk.dags)
    due = [(run, chance) for run, chance in chances if chance is not None]
    least_safe, least = min(due, key=lambda pair: pair[1])
    return Exposure(least_safe.dag, least, sum(chance < run.confidence for run, chance in due))


def deadlines(report: PlanReport) -> list[Deadline]:
    """Return one for each run that has a deadline, the least safe first."""
    ends_s = report.plan.dag_ends_s() or (_earliest_ends_s(report.problem) if report.problem else {})
    baseline_ends_s = {run.id: run.baseline_end_s for run in report.runs.values()}
    for task in report.baseline:
        baseline_ends_s[task.dag] = max(task.end_s, baseline_ends_s.get(task.dag, 0.0))
    risks = report.risk.by_run() if report.risk else {}
    found = [
        Deadline(run, due_s, ends_s[run], baseline_ends_s.get(run), risks.get(run), report.runs.get(run))
        for run, due_s in report.deadlines_s.items()
    ]
    return sorted(found, key=lambda one: (1.0 if one.chance is None else one.chance, one.spare_s))


def worst_runs(report: PlanReport) -> list[WorstRuns]:
    """Return one for each DAG, so that an hourly one does not crowd out the others."""
    by_dag: defaultdict[str, list[Deadline]] = defaultdict(list)
    for deadline in deadlines(report):
        by_dag[report.dag_of_run[deadline.run]].append(deadline)
    chances = {each.dag: each for each in report.risk.least_safe} if report.risk else {}
    return [
        WorstRuns(runs[0], min(runs, key=lambda run: run.baseline_spare_s), chances.get(dag))
        for dag, runs in by_dag.items()
    ]


def capacity_use(report: PlanReport) -> dict[str, dict[str, Levels]]:
    """By resource, the use of the `baseline` and of the `plan`. The scarce one is first, and unlimited ones last."""
    held = {"baseline": held_over_time(report.baseline), "plan": held_over_time(report.plan.tasks)}
    scarce = report.bottlenecks.scarce if report.bottlenecks else None
    used = sorted(held["baseline"] | held["plan"], key=lambda name: (name != scarce, name not in report.plan.capacity))
    return {name: {side: levels[name] for side, levels in held.items() if name in levels} for name in used}


def held_over_time(timetable: Sequence[PlannedTask]) -> dict[str, Levels]:
    changes: dict[str, dict[float, float]] = defaultdict(lambda: defaultdict(float))
    for task in timetable:
        for name, amount in task.demand.items():
            if amount and task.end_s > task.start_s:
                # Rounded, so that a task which starts as another ends is not counted beside it.
                changes[name][round(task.start_s, 6)] += amount
                changes[name][round(task.end_s, 6)] -= amount
    return {name: _running_total(by_time) for name, by_time in changes.items()}


def averaged(levels: Levels, steps: int) -> Levels:
    """Return the mean level in each of `steps` equal spans."""
    times, amounts = np.array(levels).T
    area = np.concatenate(([0.0], np.cumsum(amounts[:-1] * np.diff(times))))
    edges = np.linspace(times[0], times[-1], steps + 1)
    means = np.diff(np.interp(edges, times, area)) / np.diff(edges)
    return list(zip(edges.tolist(), [*means.clip(0).tolist(), 0.0], strict=True))


def _running_total(changes: dict[float, float]) -> Levels:
    times = sorted(changes)
    return list(zip(times, np.cumsum([changes[time] for time in times]).round(6).clip(0).tolist(), strict=True))


def _earliest_ends_s(problem: Problem) -> dict[str, float]:
    """With every task on its fastest option, and no limit on capacity."""
    release_s = {dag.id: max(dag.release_s, problem.now_s) for dag in problem.dags}
    end_s: dict[TaskRef, float] = {}
    dag_end_s: dict[str, float] = {}
    for ref in dependency_order(problem):
        task = problem.tasks[ref]
        if task.started:
            end_s[ref] = task.started.start_s + problem.option_of(ref, task.started.option).duration_s
        else:
            ready_s = max([release_s[ref.dag], *(end_s[upstream] for upstream in task.upstream)])
            end_s[ref] = ready_s + min(option.duration_s for option in task.options)
        dag_end_s[ref.dag] = max(end_s[ref], dag_end_s.get(ref.dag, 0.0))
    return dag_end_s
