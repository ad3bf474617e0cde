"""A plan beside its baseline: what it changes, whom it delays, and how near to optimal it is."""

import math
from dataclasses import dataclass

from agora_service.model import Change, Option, Plan, PlannedDag, PlannedRun, PlannedTask, Problem
from agora_service.model.quantities import TOLERANCE

_LEAST_DELAY_S = 1.0


@dataclass(frozen=True, slots=True)
class TaskChange:
    """A planned task beside the option that it has in the baseline. It may stand for several `runs` of the task."""

    planned: PlannedTask
    before: Option
    after: Option
    runs: int = 1

    @property
    def is_resized(self) -> bool:
        return self.before.name != self.after.name


def task_changes(plan: Plan) -> list[TaskChange]:
    """Return one for each task of each run, in start order."""
    changes = {(run.id, change.task): change for dag in plan.dags for change in dag.changes for run in dag.runs}

    def of(task: PlannedTask) -> TaskChange:
        if change := changes.get((task.dag, task.task)):
            return TaskChange(task, change.before, change.after)
        option = Option(task.option, task.end_s - task.start_s, task.cost, task.demand, config=task.config)
        return TaskChange(task, option, option)

    return list(map(of, plan.tasks))


def resized_tasks(plan: Plan) -> list[TaskChange]:
    """Return each task that changes option once, as it is in the first run of its DAG."""
    planned = {(task.dag, task.task): task for task in plan.tasks}
    return [
        TaskChange(planned[dag.runs[0].id, change.task], change.before, change.after, len(dag.runs))
        for dag in plan.dags
        for change in dag.changes
    ]


def baseline_of(plan: Plan) -> tuple[PlannedTask, ...]:
    """Return the baseline's timetable, in start order, as far as the plan records it."""
    tasks = []
    for change in task_changes(plan):
        task, today = change.planned, change.before
        if (start_s := task.baseline_start_s) is None:
            return ()
        times_s = {"start_s": start_s, "end_s": start_s + today.duration_s}
        sizes = {"option": today.name, "cost": today.cost or 0.0, "demand": today.demand, "config": today.config}
        tasks.append(task.model_copy(update={**times_s, **sizes, "after": ()}))
    return tuple(sorted(tasks, key=lambda task: task.start_s))


def largest_changes(changes: list[TaskChange], limit: int) -> list[TaskChange]:
    """Return the tasks whose change is the largest share of all runtime plus all cost, largest first."""
    all_runtime_s = sum(change.runs * change.before.duration_s for change in changes) or 1.0
    all_cost = sum(change.runs * (change.before.cost or 0.0) for change in changes) or 1.0

    def size(change: TaskChange) -> float:
        runtime_s = abs(change.after.duration_s - change.before.duration_s)
        cost = abs((change.after.cost or 0.0) - (change.before.cost or 0.0))
        return change.runs * (runtime_s / all_runtime_s + cost / all_cost)

    return sorted(changes, key=size, reverse=True)[:limit]


def has_costs(plan: Plan) -> bool:
    return bool(plan.cost or (plan.baseline and plan.baseline.cost))


def changes_by_cost(plan: Plan) -> list[tuple[PlannedDag, Change]]:
    """First those that change the cost of all their runs most, and then their runtime."""

    def size(dag: PlannedDag, change: Change) -> tuple[float, float]:
        before, after = change.before, change.after
        return len(dag.runs) * abs((after.cost or 0.0) - (before.cost or 0.0)), abs(
            after.duration_s - before.duration_s
        )

    changes = ((dag, change) for dag in plan.dags for change in dag.changes)
    return sorted(changes, key=lambda pair: size(*pair), reverse=True)


def spare_s(run: PlannedRun) -> float:
    return math.inf if run.deadline_s is None else run.deadline_s - run.end_s


def tightest_runs(plan: Plan) -> list[tuple[PlannedDag, PlannedRun]]:
    """Each DAG's run that is nearest to being late, or else longest. The tightest come first, then those moved most."""

    def safety(run: PlannedRun) -> tuple[float, float]:
        return 1.0 if run.chance is None or run.deadline_s is None else run.chance, spare_s(run)

    pairs = ((dag, min(dag.runs, key=lambda run: (safety(run), run.release_s - run.end_s))) for dag in plan.dags)
    return sorted(pairs, key=lambda pair: (safety(pair[1]), -abs(pair[1].end_s - pair[1].baseline_end_s)))


def delays_s(plan: Plan) -> list[tuple[float, str]]:
    """For each run that ends later than in the baseline, by how much, and its DAG."""
    delays = ((run.end_s - run.baseline_end_s, dag.id) for dag in plan.dags for run in dag.runs)
    return [pair for pair in delays if pair[0] >= _LEAST_DELAY_S]


def baseline_overruns_s(plan: Plan) -> list[tuple[float, str]]:
    """For each deadline that the baseline misses, by how much, and its DAG."""
    runs = ((dag.id, run) for dag in plan.dags for run in dag.runs)
    overruns = ((run.baseline_end_s - run.deadline_s, dag) for dag, run in runs if run.deadline_s is not None)
    return [pair for pair in overruns if pair[0] > TOLERANCE]


def optimality_gap(plan: Plan) -> float | None:
    """The most by which it can be worse than the best plan, as a share rounded up to a thousandth."""
    if plan.objective is None or plan.lower_bound is None or plan.lower_bound <= -1:
        return None
    per_mille = round(1000 * ((1 + plan.objective) / (1 + plan.lower_bound) - 1), 6)
    return max(math.ceil(per_mille), 1) / 1000


def task_count(plan: Plan) -> int:
    """The runs of a task count once."""
    dags = dag_of_run(plan)
    return len({(dags[task.dag], task.task) for task in plan.tasks})


def dag_of_run(plan: Plan) -> dict[str, str]:
    """The DAG as it is written. One that does not recur has one run, of the same id."""
    listed = {run.id: dag.id for dag in plan.dags for run in dag.runs}
    return {task.dag: listed.get(task.dag, task.dag) for task in plan.tasks}


def held_to_baseline(problem: Problem) -> set[str]:
    """The DAGs that have other options, but may not end later than in the baseline."""
    held = (dag for dag in problem.dags if dag.latest_end_s == 0)
    return {dag.run_of or dag.id for dag in held if any(len(task.options) > 1 for task in dag.tasks)}
