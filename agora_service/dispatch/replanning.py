"""Where whole runs change: they are prepared, copied for planning with those they contend with, and given a plan."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace

from agora_service.dispatch.dag_run import DagRun, PreparedRun
from agora_service.dispatch.ledger import Amounts
from agora_service.dispatch.messages import RunKey, TaskKey
from agora_service.dispatch.planning import RunPlan, Snapshot, steps_of
from agora_service.dispatch.progress import end_silent_tasks, keep_cluster, outlives_its_task
from agora_service.dispatch.residual_dag import ResidualDag, costs_more
from agora_service.dispatch.slots import peak_shares
from agora_service.dispatch.state import Backlog, DispatchState, Peak
from agora_service.model import Option, Plan
from agora_service.model.quantities import TOLERANCE


def adopt_prepared(state: DispatchState, run: DagRun, prepared: PreparedRun) -> None:
    run.prepared = prepared
    if state.goal_scope == "cluster":
        own = ResidualDag(run, "", state.ledger.capacity, state.now_s).own_reference()
        run.reference = state.mean_reference(own, prepared.cost_unit)
    for owner in [task_id for task_id in run.ended if outlives_its_task(run, task_id)]:
        # Its end was taken for that of a task like any other. If the cluster is not up, Airflow's states will tell.
        if prepared.traits_of(owner).cluster_end not in run.ended:
            run.ended.remove(owner)
            keep_cluster(state, run, owner)
    end_silent_tasks(state, run, run.graph.tasks)
    if (plan := prepared.cached_plan) and _suits(plan, run, prepared, state.now_s):
        dag_id = plan.tasks[0].dag
        residual = ResidualDag(run, dag_id, state.ledger.capacity, state.now_s)
        run.steps, run.used_cached_plan = steps_of(plan, {dag_id: residual}, state.now_s)[dag_id], True
        run.baseline_end_s = run.usual_end_s = state.now_s + plan.baseline.makespan_s if plan.baseline else None
        planned = plan.dags[0].runs[0]
        run.chance, run.buffer_s = None if prepared.deadline_s is None else planned.chance, planned.buffer_s
        state.unsettle(run)
    else:
        state.want_plan(run)
    state.sync_run(run)


def revise(state: DispatchState, run: DagRun, prepared: PreparedRun) -> None:
    """A control has changed. What has started stays as it is, and the rest is planned again."""
    if prepared.deadline_s != run.graph.deadline_s:
        run.misses_deadline, run.chance = False, None
    # What was planned for a task while it was free is now the advice.
    advised = {
        task_id: replace(traits, advised=step.option)
        for task_id, traits in prepared.traits.items()
        if traits.control.wants_advice and not run.traits_of(task_id).control.fixes_size and (step := run.step(task_id))
    }
    run.prepared = replace(prepared, traits={**prepared.traits, **advised})
    run.priced_options = {}
    state.want_plan(run)
    state.sync_run(run)


def take_snapshot(state: DispatchState) -> Snapshot:
    changed = frozenset(state.backlog.runs)
    runs = [run for key in state.open_runs if _may_be_open(state, run := state.runs[key]) or key in changed]
    state.open_runs = dict.fromkeys(run.key for run in runs)
    applied = _in_contention(state, changed, [run for run in runs if run.mode == "apply"])
    runs = sorted([*applied, *(run for run in runs if run.mode == "observe")], key=lambda run: run.submitted_s)
    state.backlog = Backlog(state.now_s, sum(len(run.graph.tasks) for run in runs))
    return Snapshot(state.now_s, state.ledger.capacity, [run.copy() for run in runs])


def adopt_part(state: DispatchState, run: DagRun, part: RunPlan) -> None:
    """The run has moved on since the plan was begun, and what has started stays as it is."""
    if part.failure is None:
        fresh = {task_id: step for task_id, step in part.steps.items() if not _is_settled(run, task_id)}
        run.steps, run.no_plan_reason = (run.steps or {}) | fresh, None
    else:
        run.steps, run.no_plan_reason = None, part.failure
    if run.baseline_end_s is None:
        run.baseline_end_s, run.usual_end_s = part.baseline_end_s, part.usual_end_s
    run.misses_deadline, run.chance, run.buffer_s = part.misses_deadline, part.chance, part.buffer_s
    run.plan_warnings = tuple(dict.fromkeys(run.plan_warnings + part.warnings))
    if run.key not in state.backlog.runs:
        run.unsettled_until_s = 0.0
    state.sync_run(run)


def resume(state: DispatchState, now_s: float, runs: Iterable[DagRun]) -> None:
    state.now_s = now_s
    for run in runs:
        for task_id in run.graph.tasks:
            state.due_since_s.pop(TaskKey(run.key, task_id), None)
        for key, record in run.active_records().items():
            record.heard_s = run.last_event_s = now_s
            state.suspected.setdefault(key)  # Its outcome may have been lost.
        was_saved = run.key not in state.unsaved
        state.sync_run(run)
        if was_saved:
            state.unsaved.discard(run.key)
        if _is_open(run):
            run.last_event_s = now_s
            state.want_plan(run)


def _is_settled(run: DagRun, task_id: str) -> bool:
    return run.step(task_id) is not None and run.has_begun(task_id)


def _may_be_open(state: DispatchState, run: DagRun) -> bool:
    """One that is unchanged since it last wanted capacity still wants it."""
    return bool(state.planned_peaks.get(run.key)) or _is_open(run)


def _is_open(run: DagRun) -> bool:
    if run.prepared is None or run.mode == "observe":
        return run.prepared is not None and run.awaits_plan
    return run.awaits_plan or any(run.is_dispatched(task) and run.is_expected(task) for task in run.graph.tasks)


def _suits(plan: Plan, run: DagRun, prepared: PreparedRun, now_s: float) -> bool:
    """It was made for an earlier run, which may have had more time, or less. Its buffer has to fit too."""
    if plan.makespan_s is None or plan.baseline is None or {t.task for t in plan.tasks} != run.graph.tasks.keys():
        return False
    options = {task.task: run.graph.tasks[task.task].option(task.option) for task in plan.tasks}
    if any(option is None or option.name in run.barred_options(task_id) for task_id, option in options.items()):
        return False
    if prepared.only_saves and costs_more(prepared.dag, {task.task: task.option for task in plan.tasks}):
        return False
    planned, length_s = plan.dags[0].runs[0], plan.baseline.makespan_s
    end_s, allowed_s = now_s + planned.end_s, prepared.allowed_end_s(now_s + length_s, length_s)
    if end_s + planned.buffer_s > (prepared.deadline_s or math.inf) or end_s > max(allowed_s, now_s + length_s):
        return False
    # The usual end moves with a run's start, so a plan that was made for that has the same chance in every run.
    limit_s = (prepared.latest_end_s or math.inf) if planned.deadline_s is None else allowed_s
    return end_s + planned.buffer_s <= limit_s or not plan.dags[0].changes


def _in_contention(state: DispatchState, changed: Collection[RunKey], runs: Sequence[DagRun]) -> list[DagRun]:
    """The changed runs, and those that are linked to them by resources that could run short.

    The rest keep their plans, so a cluster with room is quick to plan at any size. No resource can run short if all
    tasks would fit at once: those of the changed runs on any option, and the others as planned.
    """
    peaks = {run.key: _peak(run, _possible) if run.key in changed else _planned_peak(state, run) for run in runs}
    totals: defaultdict[Hashable, float] = defaultdict(float)
    for peak in peaks.values():
        for name, amount in peak.items():
            totals[name] += amount
    # Of Airflow's limits, whose names are tuples, the peaks are shares.
    limits = {name: state.ledger.capacity.get(name, math.inf) if isinstance(name, str) else 1.0 for name in totals}
    scarce = {name for name, total in totals.items() if total > limits[name] + TOLERANCE}
    needs = {key: scarce & peak.keys() for key, peak in peaks.items()} if scarce else {}
    linked = {name for key, names in needs.items() if key in changed for name in names}
    while more := {name for names in needs.values() if names & linked for name in names} - linked:
        linked |= more
    return [run for run in runs if run.key in changed or (linked and needs[run.key] & linked)]


def _planned_peak(state: DispatchState, run: DagRun) -> Peak:
    if (peak := state.planned_peaks.get(run.key)) is None:
        peak = state.planned_peaks[run.key] = _peak(run, _planned)
    return peak


def _peak(run: DagRun, options_of: Callable[[DagRun, str], Sequence[Option]]) -> Peak:
    peak: defaultdict[Hashable, float] = defaultdict(float, peak_shares(run).items())
    for task_id in run.graph.tasks:
        if run.is_expected(task_id) and run.is_dispatched(task_id):
            for name, amount in _most(options_of(run, task_id)).items():
                peak[name] += run.instances(task_id) * amount
    return peak


def _most(options: Iterable[Option]) -> Amounts:
    most: dict[str, float] = {}
    for option in options:
        for name, amount in option.demand.items():
            if amount > most.get(name, 0):
                most[name] = amount
    return most


def _possible(run: DagRun, task_id: str) -> Sequence[Option]:
    is_settled = run.has_begun(task_id) and not run.traits_of(task_id).mapped
    return _planned(run, task_id) if is_settled else run.graph.tasks[task_id].options


def _planned(run: DagRun, task_id: str) -> Sequence[Option]:
    step, running = run.step(task_id), (record for record in run.records(task_id) if record.running)
    booked = (run.booked_option(task_id, record) for record in running)
    return [run.graph.option(task_id, step.option if step else None), *booked]
