"""A plan as HTML: the body that the service's pages share, and the report and the notebook's view around it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from markupsafe import Markup

from agora_service.analysis.plan_report import (
    Deadline,
    Exposure,
    Levels,
    PlanReport,
    averaged,
    capacity_use,
    deadlines,
    exposure_of,
    worst_runs,
)
from agora_service.analysis.summary import held_to_baseline, largest_changes, resized_tasks
from agora_service.model import Plan, PlannedTask, Totals
from agora_service.report.charts import Area, Axis, Dots, Mark, Notes, Polyline, ReferenceLine, Rings, Tone, chart
from agora_service.report.gantt import Bar, GanttRow, Group, gantt
from agora_service.report.plan import delay_words, held_words, quality_words
from agora_service.report.templating import render
from agora_service.text import wording
from agora_service.text.wording import Clock

_MOST_CHANGES_LISTED = 200
_MOST_STEPS = 240

_TONES: dict[str, Tone] = {"baseline": "baseline", "plan": "plan"}

TaskUrl = Callable[[str, str], str | None]
"""Gives the link for a task, from the ids of its DAG, as it is written, and of itself."""


class _Point(NamedTuple):
    """One timetable in the chart of cost against time."""

    cost: float
    time_s: float
    exposure: Exposure | None


class _Points(NamedTuple):
    plan: _Point
    baseline: _Point | None
    frontier: list[_Point]
    time_measure: str


def plan_body(report: PlanReport, task_url: TaskUrl | None = None) -> Markup:
    """What goes under a page's heading."""
    return render("plan_body.html", **_values(report, task_url))


def report_page(report: PlanReport, title: str, made_by: str) -> str:
    """One document that needs no other file and no network."""
    return str(render("plan_report.html", **_values(report, None), title=title, made_by=made_by))


def _values(report: PlanReport, task_url: TaskUrl | None) -> dict[str, object]:
    """A section's subject goes by the section's id. Without one, the section is left out."""
    plan, clock = report.plan, Clock.of(report.plan.window)
    # Numbers, since a name may hold anything.
    runs = dict.fromkeys(task.dag for task in plan.tasks or report.baseline)
    anchors = {run: f"run-{number}" for number, run in enumerate(runs)}
    due = ("deadlines", "Deadlines", worst_runs(report))
    points = _points(report)
    sections = [
        *([] if plan.tasks else [due, ("limits", "Limits", report.problem)]),
        ("timeline", "Timeline", _timeline(report, clock, anchors, task_url)),
        ("capacity", "Capacity", [_capacity_chart(plan, clock, *each) for each in capacity_use(report).items()]),
        *([due] if plan.tasks else []),
        ("changes", "Largest changes", largest_changes(resized_tasks(plan), _MOST_CHANGES_LISTED)),
        ("chain", "Critical chain", report.bottlenecks and report.bottlenecks.chain),
        ("frontier", "Cost against time", points and _frontier_chart(report, points)),
    ]
    return {
        "report": report,
        "plan": plan,
        "sections": [section for section in sections if section[2]],
        "all_deadlines": deadlines(report),
        "quality": quality_words(plan),
        "delays": delay_words(plan),
        "held": held_words(report.problem) if plan.tasks else "",
        "held_dags": sorted(held_to_baseline(report.problem)) if report.problem else [],
        "points": points,
        "clock": clock,
        "anchors": anchors,
        "run_name": partial(_run_name, report, clock),
        "task_url": task_url,
    }


def _run_name(report: PlanReport, clock: Clock, run: str) -> str:
    release_s = report.release_among_runs_s(run)
    return "" if release_s is None else clock.day_and_time(release_s)


def _timeline(report: PlanReport, clock: Clock, anchors: dict[str, str], task_url: TaskUrl | None) -> Markup | None:
    timetables = {"Baseline": report.baseline, "Plan": report.plan.tasks}
    lanes = {name: {task.ref: task for task in tasks} for name, tasks in timetables.items() if tasks}
    if not lanes:
        return None
    rows: dict[str, list[GanttRow]] = defaultdict(list)
    for task in report.plan.tasks or report.baseline:
        bars = [[_bar(report, clock, tasks[task.ref], lane)] for lane, tasks in lanes.items()]
        href = task_url(report.dag_of_run[task.dag], task.task) if task_url else None
        *others, own = (clock.time(lane[0].start_s) for lane in bars)
        times = f"starts {own}" + "".join(f", baseline {other}" for other in others if other != own)
        rows[task.dag].append(GanttRow(task.task, bars, _option(task), href, times))
    legend: list[tuple[str, Tone]] = [(lane, _TONES[lane.lower()]) for lane in lanes]
    if report.critical:
        legend.append(("Critical chain", "accent"))
    return gantt(list(_dags(report, clock, anchors, rows)), list(lanes), clock, legend)


def _dags(
    report: PlanReport, clock: Clock, anchors: dict[str, str], rows: dict[str, list[GanttRow]]
) -> Iterable[Group]:
    """The runs of a recurring DAG fold into one line."""
    due = {deadline.run: deadline for deadline in deadlines(report)}
    least_safe = {report.dag_of_run[run]: deadline for run, deadline in reversed(due.items())}
    runs_by_dag: dict[str, list[Group]] = defaultdict(list)
    for run, tasks in rows.items():
        dag, note = report.dag_of_run[run], wording.count(len(tasks), "task")
        start = clock.day_and_time(min(task.lanes[-1][0].start_s for task in tasks))
        times = f"starts {start}" + (f", {_due_words(clock, due[run])}" if run in due else "")
        label = _run_name(report, clock, run) or dag
        runs_by_dag[dag].append(Group(label, tasks, note, report.deadlines_s.get(run), anchors[run], times))
    for dag, runs in runs_by_dag.items():
        times = f"least safe: {_due_words(clock, least_safe[dag])}" if dag in least_safe else ""
        yield runs[0] if len(runs) == 1 else Group(dag, runs, wording.count(len(runs), "run"), times=times)


def _due_words(clock: Clock, deadline: Deadline) -> str:
    chance = "" if deadline.chance is None else f", chance {wording.chance(deadline.chance)}"
    return f"deadline {clock.day_and_time(deadline.due_s)}{chance}"


def _bar(report: PlanReport, clock: Clock, task: PlannedTask, lane: str) -> Bar:
    facts = [
        f"{lane}: {task.option}",
        f"{clock.time(task.start_s)} to {clock.time(task.end_s)}",
        f"takes {wording.duration(task.end_s - task.start_s)}",
        *([f"{wording.amount(task.cost)} {report.plan.cost_unit}"] if report.is_priced else []),
    ]
    tone = "accent" if lane == "Plan" and task.ref in report.critical else _TONES[lane.lower()]
    return Bar(task.start_s, task.end_s, tone, ", ".join(facts))


def _option(task: PlannedTask) -> str:
    return task.option if task.baseline_option in (None, task.option) else f"{task.baseline_option} → {task.option}"


def _capacity_chart(plan: Plan, clock: Clock, resource: str, use: dict[str, Levels]) -> dict[str, object]:
    marks: list[Mark] = [
        Area(side.title(), averaged(levels, _MOST_STEPS) if len(levels) > _MOST_STEPS else levels, _TONES[side])
        for side, levels in use.items()
    ]
    if (capacity := plan.capacity.get(resource)) is not None:
        marks.append(ReferenceLine(f"Capacity {capacity:,.10g}", y=capacity))
    return {
        "drawing": chart(resource, Axis(clock=clock, from_zero=False), Axis(), marks),
        "peaks": {side: max(amount for _, amount in levels) for side, levels in use.items()},
        "is_averaged": any(len(levels) > _MOST_STEPS for levels in use.values()),
    }


def _points(report: PlanReport) -> _Points | None:
    frontier, plan, risk = report.frontier, report.plan, report.risk
    if frontier is None or not frontier.plans or not plan.tasks:
        return None

    def point(totals: Totals, exposure: Exposure | None) -> _Point:
        return _Point(totals.cost, totals.time_s(frontier.time_measure), exposure)

    exposures = map(exposure_of, report.frontier_risks)
    return _Points(
        point(plan.totals, exposure_of(risk) if risk else None),
        point(plan.baseline, exposure_of(risk, in_baseline=True) if risk else None) if plan.baseline else None,
        [point(other.totals, next(exposures, None)) for other in frontier.plans],
        frontier.time_measure,
    )


def _frontier_chart(report: PlanReport, points: _Points) -> Markup:
    unit, baseline = report.plan.cost_unit, [points.baseline] if points.baseline else []

    def dot(point: _Point) -> tuple[float, float, str]:
        tooltip = f"{wording.amount(point.cost)} {unit}, {wording.duration(point.time_s)}"
        if its := point.exposure:
            tooltip += f", least chance of a deadline {wording.chance(its.chance)} ({report.dag_of_run[its.run]})"
        return point.cost, point.time_s, tooltip

    others = [point for point in points.frontier if point[:2] != points.plan[:2]]
    exposed = [(point[:2], point.exposure) for point in (points.plan, *baseline, *others) if point.exposure]
    rings = [place for place, its in exposed if its.at_risk]
    marks: list[Mark] = [Polyline("", [point[:2] for point in points.frontier])]
    kinds: list[tuple[str, list[_Point], Tone]] = [
        ("Other plans", others, "plan"),
        ("Baseline", baseline, "baseline"),
        ("This plan", [points.plan], "accent"),
    ]
    marks += (Dots(name, list(map(dot, its)), tone) for name, its, tone in kinds if its)
    marks += [Rings("A deadline is at risk", rings)] if rings else []
    marks.append(Notes([(*place, wording.chance(its.chance)) for place, its in exposed]))
    measure = wording.time_measure(points.time_measure).capitalize()
    cost = Axis(f"Cost ({unit})", from_zero=False)
    return chart("Predicted frontier", cost, Axis(measure, "duration", from_zero=False), marks)
