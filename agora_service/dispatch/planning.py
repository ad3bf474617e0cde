"""From a snapshot of the live runs to each one's part in a joint plan. It can run in another process."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from agora_service.dispatch.dag_run import DagRun, PlannedStep, PreparedRun, option_of
from agora_service.dispatch.ledger import Amounts
from agora_service.dispatch.messages import RunKey, TaskKey
from agora_service.dispatch.residual_dag import ResidualDag, costs_more
from agora_service.dispatch.scarce_slots import ScarceSlots
from agora_service.model import (
    Dag,
    Objective,
    Plan,
    PlannedRun,
    PlannedTask,
    Problem,
    ProblemError,
    Reference,
    SolverSettings,
    Task,
    TaskRef,
    WarmStart,
    longest_chains_s,
    validate_problem,
)
from agora_service.model.quantities import TOLERANCE
from agora_service.solve.baseline import baseline_timetable
from agora_service.solve.chances import Limits
from agora_service.solve.task_options import Slot

_MOST_TRIES = 10


@dataclass(frozen=True)
class Planner:
    """How to solve, and with what limits each time."""

    solve: Callable[[Problem], Plan]
    """Plans a problem with the solver that it names. The baseline is asked of the one named `airflow`."""
    settings: SolverSettings

    def baseline(self, residuals: Sequence[ResidualDag], capacity: Amounts) -> Plan:
        problem = _as_written(residuals, capacity)
        plan = self.solve(replace(problem, solver=replace(self.settings, name="airflow")))
        if not plan.tasks:
            raise ProblemError(plan.reason)
        return plan

    def within(
        self, dags: Sequence[Dag], capacity: Amounts, typical_s: float, warm_start: WarmStart | None
    ) -> Plan | None:
        """The plan of least total completion time and cost, if one is found in which each run ends in time."""
        problem = Problem(
            tuple(dags),
            capacity,
            Objective(0.5, "mean_completion", Reference(mean_completion_s=typical_s, cost=typical_s * len(dags))),
            solver=self.settings,
            warm_start=warm_start,
            cost_unit="seconds",
        )
        plan = self.solve(problem)
        return plan if plan.tasks else None


@dataclass(frozen=True)
class Snapshot:
    """Copies of the runs that have changed or may be affected, in the order of their coming."""

    now_s: float
    capacity: Amounts
    runs: Sequence[DagRun]


@dataclass(frozen=True)
class RunPlan:
    """One run's part, for the tasks that had not started. With a `failure` it has none."""

    steps: Mapping[str, PlannedStep] = field(default_factory=dict)
    baseline_end_s: float | None = None
    misses_deadline: bool = False
    warnings: tuple[str, ...] = ()
    failure: str | None = None
    usual_end_s: float | None = None
    """Only in a run's first plan."""
    chance: float | None = None
    buffer_s: float = 0.0


JointPlan = Mapping[RunKey, RunPlan]


def plan_together(snapshot: Snapshot, planner: Planner) -> JointPlan:
    """Observed runs hold nothing, so they are planned apart, as if they were applied and none had started."""
    applied = [run for run in snapshot.runs if run.mode == "apply"]
    observed = [_untried(run, snapshot.now_s) for run in snapshot.runs if run.mode == "observe"]
    return {**_plan_sound_runs(applied, snapshot, planner), **_plan_sound_runs(observed, snapshot, planner)}


def plan_alone(prepared: PreparedRun, capacity: Amounts, now_s: float, planner: Planner) -> Plan:
    """The plan to cache for the DAG's later runs."""
    run = _fresh(RunKey(prepared.dag.id, ""), prepared, now_s)
    planning = _JointPlanning([run], capacity, now_s, planner)
    return planning.best_plan().model_copy(update={"baseline": planning.baseline().baseline})


def length_alone_s(prepared: PreparedRun, capacity: Amounts) -> float:
    """What a run takes as written, with the cluster to itself."""
    residual = ResidualDag(_fresh(RunKey(prepared.dag.id, ""), prepared, 0.0), "alone", capacity, 0.0)
    return _baseline_ends_s([residual], capacity)[residual.id]


def steps_of(plan: Plan, residuals: Mapping[str, ResidualDag], now_s: float) -> dict[str, dict[str, PlannedStep]]:
    """The steps of the tasks that have not started, by the plan's DAG id and task id."""

    def step_of(task: PlannedTask) -> PlannedStep:
        residual = residuals[task.dag]
        run = residual.run
        return PlannedStep(
            task.option,
            now_s + task.start_s,
            now_s + task.end_s,
            tuple(TaskKey(residuals[ref.dag].run.key, ref.task) for ref in task.after),
            residual.width(task.task, run.graph.option(task.task, task.option), run.instances(task.task)),
        )

    steps: dict[str, dict[str, PlannedStep]] = {dag_id: {} for dag_id in residuals}
    for task in plan.tasks:
        if not residuals[task.dag].is_pinned(task.task):
            steps[task.dag][task.task] = step_of(task)
    return {dag_id: _with_rests(its, residuals[dag_id].run) for dag_id, its in steps.items()}


class _JointPlanning:
    """One joint plan. The baseline meets every limit at once but the `_tight` deadlines, which may prove impossible."""

    def __init__(self, runs: Sequence[DagRun], capacity: Amounts, now_s: float, planner: Planner) -> None:
        self._capacity, self._now_s, self._planner = capacity, now_s, planner
        self.residuals = {
            str(number): ResidualDag(
                run, str(number), capacity, now_s, for_trial=run.may_start_trials or run.makes_trial({})
            )
            for number, run in enumerate(runs)
            if run.prepared
        }
        self._baseline_ends = _baseline_ends_s(list(self.residuals.values()), capacity)
        self._typical_s = max(sum(self._baseline_ends.values()) / len(self.residuals), 1.0)
        self._usual_ends = {key: its.run.usual_end_s or self._end_alone_s(its) for key, its in self.residuals.items()}
        shortfalls = {key: end_s - self._deadline_s(key) for key, end_s in self._baseline_ends.items()}
        self._tight = sorted((key for key in shortfalls if shortfalls[key] > TOLERANCE), key=shortfalls.__getitem__)
        self._tries = 0
        self._impossible: list[list[Dag]] = []

    def baseline(self) -> Plan:
        return self._planner.baseline(list(self.residuals.values()), self._capacity)

    def parts(self) -> dict[RunKey, RunPlan]:
        plan = self.best_plan()
        steps, chances = steps_of(plan, self.residuals, self._now_s), self._deadline_chances(plan)
        return {
            self.residuals[dag.id].run.key: self._part(dag.runs[0], steps[dag.id], chances.get(dag.id))
            for dag in plan.dags
        }

    def best_plan(self) -> Plan:
        """A run whose confidence was lowered for a trial that it does not make is planned again, at its own."""
        plan = self._granting_plan()
        chosen = _options_by_dag(plan)
        lowered = (its for its in self.residuals.values() if its.confidence < its.prepared.confidence)
        if not (in_vain := [its for its in lowered if not its.run.makes_trial(chosen[its.id])]):
            return plan
        self.residuals |= {its.id: ResidualDag(its.run, its.id, self._capacity, self._now_s) for its in in_vain}
        self._tries = 0
        return self.best_plan()

    def _granting_plan(self) -> Plan:
        """Grant as many tight deadlines as can be met together, the nearest to hand first."""
        hopeless = [key for key in self._tight if self._is_hopeless(key)]
        self._hurry(hopeless)
        wanted = [key for key in self._tight if key not in hopeless]
        if plan := self._solve(wanted, keeps_promises=True):
            return plan
        granted, plan = self._grant([], wanted)
        self._hurry(refused := [key for key in wanted if key not in granted])
        if refused or plan is None:
            plan = self._solve(granted) or plan
        return plan or self.baseline()

    def _part(self, planned: PlannedRun, steps: Mapping[str, PlannedStep], chance: float | None) -> RunPlan:
        key, residual = planned.id, self.residuals[planned.id]
        return RunPlan(
            steps,
            self._now_s + self._baseline_ends[key],
            planned.end_s > self._deadline_s(key) + 1e-3,
            tuple(residual.warnings),
            usual_end_s=self._usual_ends[key] if residual.run.baseline_end_s is None else None,
            chance=chance,
            buffer_s=planned.buffer_s,
        )

    def _deadline_chances(self, plan: Plan) -> dict[str, float]:
        """The plan has those of the deadlines that it was given. It is replayed for the ones that were dropped."""
        runs = [dag.runs[0] for dag in plan.dags if math.isfinite(self._deadline_s(dag.id))]
        chances = {run.id: run.chance for run in runs if run.deadline_s is not None and run.chance is not None}
        if not (dropped := {run.id for run in runs if run.deadline_s is None}):
            return chances
        dags = [Dag(key, its.tasks, correlation=its.prepared.correlation) for key, its in self.residuals.items()]
        problem = Problem(tuple(replace(d, deadline_s=self._deadline_s(d.id)) if d.id in dropped else d for d in dags))
        if (limits := Limits.of(problem, self._baseline_ends)) is None:
            return chances
        slots = [Slot.of(task, problem) for task in plan.tasks]
        replayed = limits.by_dag(slots, {task.ref: task.after for task in plan.tasks})
        return chances | {key: its.chance for key, its in replayed.items()}

    def _deadline_s(self, key: str) -> float:
        deadline_s = self.residuals[key].prepared.deadline_s
        return math.inf if deadline_s is None else deadline_s - self._now_s

    def _allowed_s(self, key: str) -> float:
        """No leeway is spent twice, and the time that a run has won on its usual end stays its own to spend."""
        run = self.residuals[key].run
        as_written_s = max(self._now_s + self._baseline_ends[key], self._usual_ends[key])
        baseline_end_s = min(run.baseline_end_s or math.inf, as_written_s)
        return run.graph.allowed_end_s(baseline_end_s, self._usual_ends[key] - run.submitted_s) - self._now_s

    def _end_alone_s(self, residual: ResidualDag) -> float:
        ends_s = _baseline_ends_s([residual], self._capacity) if len(self.residuals) > 1 else self._baseline_ends
        return self._now_s + ends_s[residual.id]

    def _is_hopeless(self, key: str) -> bool:
        return self.residuals[key].run.misses_deadline or self.residuals[key].cannot_end_by(self._deadline_s(key))

    def _grant(self, granted: list[str], wanted: list[str]) -> tuple[list[str], Plan | None]:
        """Halve the deadlines until those that spoil the rest are found. Return the granted ones, and their plan."""
        if not wanted or self._tries >= _MOST_TRIES:
            return granted, None
        if plan := self._solve(granted + wanted):
            return granted + wanted, plan
        if len(wanted) == 1:
            return granted, None
        half = len(wanted) // 2
        granted, first = self._grant(granted, wanted[:half])
        granted, second = self._grant(granted, wanted[half:])
        return granted, second or first

    def _hurry(self, keys: list[str]) -> None:
        """A run that cannot meet its deadline is planned for speed, whatever its goal."""
        for key in keys:
            its = self.residuals[key]
            late = replace(its.run, misses_deadline=True)
            self.residuals[key] = ResidualDag(late, key, self._capacity, self._now_s)

    def _solve(self, granted: Collection[str], *, keeps_promises: bool = False) -> Plan | None:
        """A run that only saves may pay in one task for what it saves in another, but not for another run's gain."""
        dags = [self._limited(its.dag(keeps_promises=keeps_promises), granted) for its in self.residuals.values()]
        if (plan := self._within(dags)) is None:
            return None
        chosen = _options_by_dag(plan)
        if not any(self.residuals[dag.id].prepared.only_saves and costs_more(dag, chosen[dag.id]) for dag in dags):
            return plan
        frugal = (its.dag(keeps_promises=keeps_promises, may_spend=False) for its in self.residuals.values())
        return self._within([self._limited(dag, granted) for dag in frugal]) or plan

    def _within(self, dags: list[Dag]) -> Plan | None:
        if dags in self._impossible:
            return None
        self._tries += 1
        slots = ScarceSlots(list(self.residuals.values()), self._capacity)
        limited = [slots.limited(dag) for dag in dags]
        plan = self._planner.within(limited, slots.capacity, self._typical_s, _warm_start(self.residuals.values()))
        self._impossible += [] if plan else [dags]
        return plan

    def _limited(self, dag: Dag, granted: Collection[str]) -> Dag:
        """A deadline that is not granted is a latest end, which holds the run to its baseline."""
        deadline_s, latest_s = self._deadline_s(dag.id), self._allowed_s(dag.id)
        if dag.id in self._tight and dag.id not in granted:
            deadline_s, latest_s = math.inf, deadline_s
        return replace(
            dag,
            deadline_s=deadline_s if math.isfinite(deadline_s) else None,
            latest_end_s=max(latest_s, 0.0) if latest_s < deadline_s else None,
        )


def _options_by_dag(plan: Plan) -> defaultdict[str, dict[str, str]]:
    chosen: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for task in plan.tasks:
        chosen[task.dag][task.task] = task.option
    return chosen


def _baseline_ends_s(residuals: Sequence[ResidualDag], capacity: Amounts) -> dict[str, float]:
    """Much quicker than a whole plan of the baseline, which is seldom needed."""
    return _ends_of(baseline_timetable(_as_written(residuals, capacity)))


def _ends_of(tasks: Iterable[PlannedTask]) -> dict[str, float]:
    ends: dict[str, float] = defaultdict(float)
    for task in tasks:
        ends[task.dag] = max(ends[task.dag], task.end_s)
    return ends


def _as_written(residuals: Sequence[ResidualDag], capacity: Amounts) -> Problem:
    def narrowed(task: Task) -> Task:
        return replace(task, options=(option_of(task),)) if task.options[1:] else task

    slots = ScarceSlots(residuals, capacity)
    dags = (Dag(its.id, tuple(map(narrowed, its.tasks))) for its in residuals)
    return Problem(tuple(map(slots.limited, dags)), slots.capacity)


def _warm_start(residuals: Iterable[ResidualDag]) -> WarmStart | None:
    steps = [
        (step, TaskRef(residual.id, task.id))
        for residual in residuals
        for task in residual.tasks
        if not task.started and (step := residual.run.step(task.id))
    ]
    return {ref: step.option for step, ref in sorted(steps, key=lambda pair: pair[0].start_s)} or None


def _with_rests(steps: dict[str, PlannedStep], run: DagRun) -> dict[str, PlannedStep]:
    later = {task_id: [other for other in run.graph.downstream[task_id] if other in steps] for task_id in steps}
    rests_s = longest_chains_s(later, {task_id: step.end_s - step.start_s for task_id, step in steps.items()})
    return {task_id: replace(step, rest_s=rests_s[task_id]) for task_id, step in steps.items()}


def _fresh(key: RunKey, prepared: PreparedRun | None, now_s: float) -> DagRun:
    return DagRun(key, "apply", now_s, now_s, prepared)


def _untried(run: DagRun, now_s: float) -> DagRun:
    """What is only observed teaches nothing, so its plan is made as if trials had been stopped."""
    return replace(_fresh(run.key, run.prepared, now_s), trials_stopped=True)


def _plan_sound_runs(runs: Sequence[DagRun], snapshot: Snapshot, planner: Planner) -> JointPlan:
    """If the runs cannot be planned together, those that cannot be planned alone are left out."""
    done = {run.key: RunPlan() for run in runs if run.ended.issuperset(run.graph.tasks)}
    runs = [run for run in runs if run.key not in done]
    if not runs:
        return done
    try:
        return done | _JointPlanning(runs, snapshot.capacity, snapshot.now_s, planner).parts()
    except Exception:
        failures = {
            run.key: RunPlan(failure=failure) for run in runs if (failure := _failure_of(run, snapshot, planner))
        }
        if not failures:
            raise
    return {**done, **failures, **_plan_sound_runs([run for run in runs if run.key not in failures], snapshot, planner)}


def _failure_of(run: DagRun, snapshot: Snapshot, planner: Planner) -> str | None:
    brief = replace(planner, settings=replace(planner.settings, time_limit_s=min(planner.settings.time_limit_s, 0.05)))
    try:
        planning = _JointPlanning([run], snapshot.capacity, snapshot.now_s, brief)
        validate_problem(Problem(tuple(residual.dag() for residual in planning.residuals.values())))
        planning.best_plan()
    except ProblemError as error:
        return str(error)
    except Exception as error:
        return f"The planner failed on it: {error!r}."
    return None
