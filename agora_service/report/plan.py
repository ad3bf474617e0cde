"""A plan for a terminal. Recurring DAGs get a line for each DAG and each change, however many runs there are."""

from collections.abc import Callable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from agora_service.analysis import summary
from agora_service.model import Plan, PlannedDag, PlannedRun, Problem, Window
from agora_service.model.problem import TimeMeasure
from agora_service.report.tables import PREDICTED_NOTE, compared, from_to, no_plan, table, text
from agora_service.text import wording
from agora_service.text.wording import Clock

_MOST_TASKS_SHOWN_IN_FULL = 40

_MOST_ROWS = 20


def render_plan(problem: Problem | None, plan: Plan, *, in_full: bool = False) -> RenderableType:
    """Lay out what changes for each task, then the totals, which so stay on screen after a long table."""
    if not plan.tasks:
        return no_plan(plan.status, plan.reason)
    details = render_window(problem, plan, plan.window, in_full=in_full) if plan.window else _tasks(plan, in_full)
    totals = _totals(plan, problem.objective.time if problem else None)
    return Group(*details, *([] if plan.window else _deadlines(plan, in_full)), Text(), totals, Text(), *_notes(plan))


def quality_words(plan: Plan) -> str:
    if plan.status == "optimal":
        quality = "Proved optimal"
    elif gap := summary.optimality_gap(plan):
        quality = f"At most {gap:.1%} from optimal{', the price of safe deadlines included' * bool(plan.chances())}"
    else:
        quality = "Not proved optimal"
    return f"{quality} (solver {plan.solver}, {plan.solve_time_s:.1f} s)."


def delay_words(plan: Plan) -> str:
    """Which of several runs the plan makes later. Totals that improve would hide them."""
    later, all_runs = summary.delays_s(plan), len(plan.dag_ends_s())
    if all_runs < 2 or not later:
        return ""
    longest_s, dag = max(later)
    runs = f"{len(later):,} of {all_runs:,} runs {'ends' if len(later) == 1 else 'end'}"
    return f"{runs} later than in the baseline, by up to {wording.duration(longest_s)} ({dag})."


def held_words(problem: Problem | None) -> str:
    """What keeps a saving small, and what would lift that."""
    if not (problem and (held := summary.held_to_baseline(problem))):
        return ""
    return (
        f"{wording.count(len(held), 'DAG')} may not end later than in the baseline. "
        "A 'deadline' or 'goal: cost' lets a DAG be slower and cheaper."
    )


def window_words(window: Window) -> str:
    start, end = window.timestamp(0), window.timestamp(window.seconds(window.end))
    return f"{start:%a %d %b %Y %H:%M} to {end:%a %d %b %H:%M} ({window.timezone})"


def _tasks(plan: Plan, in_full: bool) -> Iterator[RenderableType]:
    changes = summary.task_changes(plan)
    resized = sum(change.is_resized for change in changes)
    size = f"{wording.count(len(changes), 'task')} in {wording.count(len(plan.dag_ends_s()), 'DAG')}"
    yield Text(f"Plan for {size}: {resized:,} {'changes' if resized == 1 else 'change'} option", style="bold")
    yield Text()
    if in_full or len(changes) <= _MOST_TASKS_SHOWN_IN_FULL:
        yield _task_table(changes, plan)
        return
    shown = summary.largest_changes(changes, _MOST_ROWS) if resized else changes[:_MOST_ROWS]
    yield _task_table(shown, plan)
    which = f"The {len(shown)} largest changes" if resized else f"The first {len(shown)} to start"
    yield Text(f"{which}. For the other {len(changes) - len(shown):,} tasks, add --all or --json.", style="dim")


def _task_table(changes: list[summary.TaskChange], plan: Plan) -> Table:
    is_priced, is_one_dag = summary.has_costs(plan), len(plan.dag_ends_s()) == 1
    figures = ["Start", "Runtime", *([_cost_heading(plan)] if is_priced else [])]
    rows = table(["Task", "Baseline", "Plan"], figures)
    for change in changes:
        planned, before, after = change.planned, change.before, change.after
        costs = [from_to(before.cost or 0.0, after.cost or 0.0, wording.amount)] if is_priced else []
        rows.add_row(
            text(planned.task if is_one_dag else f"{planned.dag}.{planned.task}"),
            text(before.name),
            text(after.name, "bold") if change.is_resized else Text("same", style="dim"),
            Text(wording.duration(planned.start_s)),
            from_to(before.duration_s, after.duration_s, wording.duration),
            *costs,
        )
    return rows


def _deadlines(plan: Plan, in_full: bool) -> Iterator[RenderableType]:
    pairs = [pair for pair in summary.tightest_runs(plan) if _has_chance(pair[1])]
    if not pairs:
        return
    rows = table(["DAG"], ["Ends", "Deadline", "Chance"])
    for dag, run in (shown := pairs if in_full else pairs[:_MOST_ROWS]):
        times = (Text(wording.duration(time_s or 0.0)) for time_s in (run.end_s, run.deadline_s))
        rows.add_row(text(dag.id), *times, _chance(run))
    yield Group(Text(), rows)
    if len(pairs) > len(shown):
        yield Text(f"The least safe. For the other {len(pairs) - len(shown):,}, add --all or --json.", "dim")


def _has_chance(run: PlannedRun) -> bool:
    return run.deadline_s is not None and run.chance is not None


def _chance(run: PlannedRun) -> Text:
    if run.deadline_s is None or run.chance is None:
        return Text()
    return Text(wording.chance(run.chance), "yellow" if run.chance < (run.confidence or 0.0) else "")


def _totals(plan: Plan, measure: TimeMeasure | None) -> Table:
    rows = table(["Predicted"], ["Baseline", "Plan", "Change"])

    def add(label: str, total: str, write: Callable[[float], str]) -> None:
        before, after = getattr(plan.baseline, total, None), getattr(plan, total)
        rows.add_row(text(label), *([Text(), Text(write(after))] if before is None else compared(before, after, write)))

    if measure == "makespan" or not plan.window:
        add("Makespan", "makespan_s", wording.duration)
    if measure == "mean_completion" or len(plan.dag_ends_s()) > 1 or (plan.window and not measure):
        add("Mean completion", "mean_completion_s", wording.duration)
    if summary.has_costs(plan):
        add(_cost_heading(plan), "cost", wording.amount)
    return rows


def _notes(plan: Plan) -> Iterator[Text]:
    if later := delay_words(plan):
        yield text(later, "yellow")
    yield text(quality_words(plan))
    yield PREDICTED_NOTE


def _cost_heading(plan: Plan) -> str:
    return f"Cost ({plan.cost_unit})"


def render_window(problem: Problem | None, plan: Plan, window: Window, *, in_full: bool) -> Iterator[RenderableType]:
    runs = wording.count(len(plan.dag_ends_s()), "run")
    yield text(f"Plan for {runs} of {wording.count(len(plan.dags), 'DAG')}, {window_words(window)}", "bold")
    yield Text()
    yield from _dags(plan, window, len(plan.dags) if in_full else _MOST_ROWS)
    yield Text()
    yield from _changes(plan, len(plan.tasks) if in_full else _MOST_ROWS)
    if held := held_words(problem):
        yield from (Text(), Text(held))


def _dags(plan: Plan, window: Window, limit: int) -> Iterator[RenderableType]:
    pairs = summary.tightest_runs(plan)
    yield _dag_table(sorted(pairs[:limit], key=lambda pair: pair[1].release_s), window)
    if any(len(dag.runs) > 1 for dag, _ in pairs[:limit]):
        yield Text(
            "Of several runs, the times are of the one nearest to missing its deadline, or else the longest.", "dim"
        )
    yield from _missed_by_baseline(plan)
    if len(pairs) > limit:
        which = f"The {limit} DAGs that are nearest their deadlines, or move most"
        yield Text(f"{which}. For the other {len(pairs) - limit:,}, add --all or --json.", "dim")


def _missed_by_baseline(plan: Plan) -> Iterator[Text]:
    """The baseline's worst run need not be the one that is shown."""
    if missed := summary.baseline_overruns_s(plan):
        due = sum(run.deadline_s is not None for dag in plan.dags for run in dag.runs)
        longest_s, dag = max(missed)
        deadlines = f"{len(missed):,} of {wording.count(due, 'deadline')}"
        yield text(f"The baseline misses {deadlines}, by up to {wording.duration(longest_s)} ({dag}).")


def _dag_table(pairs: Sequence[tuple[PlannedDag, PlannedRun]], window: Window) -> Table:
    clock = Clock.of(window)
    has_deadlines = any(run.deadline_s is not None for _, run in pairs)
    has_chances = any(_has_chance(run) for _, run in pairs)
    rows = table(["DAG"], ["Runs", "Due", "Ends", *["Deadline", "To spare"] * has_deadlines, *["Chance"] * has_chances])
    for dag, run in pairs:

        def time(seconds: float, release_s: float = run.release_s) -> str:
            return clock.time(seconds) if clock.day(seconds) == clock.day(release_s) else clock.day_and_time(seconds)

        due = clock.day_and_time(run.release_s)
        limits = (
            [] if run.deadline_s is None else [time(run.deadline_s), wording.duration(max(summary.spare_s(run), 0))]
        )
        ends = from_to(run.baseline_end_s, run.end_s, time)
        chances = [_chance(run)] if _has_chance(run) else []
        rows.add_row(text(dag.id), Text(f"{len(dag.runs):,}"), Text(due), ends, *map(Text, limits), *chances)
    return rows


def _changes(plan: Plan, limit: int) -> Iterator[RenderableType]:
    changes, tasks = summary.changes_by_cost(plan), summary.task_count(plan)
    verb = "changes" if len(changes) == 1 else "change"
    yield Text(f"Of {wording.count(tasks, 'task')}, {len(changes):,} {verb} option, each for all its runs.", "bold")
    if not changes:
        return
    is_priced = any(change.before.cost or change.after.cost for _, change in changes)
    rows = table(["Task", "Baseline", "Plan"], ["Runtime", *([f"All runs ({plan.cost_unit})"] if is_priced else [])])
    for dag, change in changes[:limit]:
        before, after, runs = change.before, change.after, len(dag.runs)
        costs = [from_to(runs * (before.cost or 0.0), runs * (after.cost or 0.0), wording.amount)] if is_priced else []
        runtime = from_to(before.duration_s, after.duration_s, wording.duration)
        rows.add_row(text(f"{dag.id}.{change.task}"), text(before.name), text(after.name, "bold"), runtime, *costs)
    yield Text()
    yield rows
    if len(changes) > limit:
        yield Text(f"The {limit} largest. For the other {len(changes) - limit:,}, add --all or --json.", "dim")
