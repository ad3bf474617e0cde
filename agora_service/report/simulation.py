"""A simulated replay, for a terminal and as one HTML document."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from markupsafe import Markup
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from agora_service.report import tables
from agora_service.report.charts import Area, Axis, Mark, Polyline, ReferenceLine, Sample, chart, distribution
from agora_service.report.templating import render
from agora_service.simulation.comparison import ALWAYS_ON, BASELINE, PlanningSetup, Scaling, Simulation, skipped_dags
from agora_service.text import wording

_SIMULATED = "Every figure is simulated. None was measured on a cluster, or appears on a bill."
_MOST_SLOWED_LISTED = 100
_LONG_TAIL_FACTOR = 2
_MEASURES = {
    "cost": "cost",
    "mean_completion_s": "mean completion",
    "longest_completion_s": "longest completion",
    "node_hours": "node-hours",
    "mean_delay_s": "mean delay",
    "missed_deadlines": "missed deadlines",
}


class _Figure(NamedTuple):
    name: str
    before: float
    after: float
    write: Callable[[float], str]


def render_simulation(simulation: Simulation) -> RenderableType:
    is_compared = simulation.policy != BASELINE
    table = tables.table(["Simulated"], [BASELINE, *([simulation.policy, "Change"] if is_compared else [])])
    for name, before, after, write in _figures(simulation):
        table.add_row(tables.text(name), *tables.compared(before, after, write)[: 3 if is_compared else 1])
    slower = f"{wording.count(simulation.slower_jobs, 'DAG')} took over 10% longer than under {BASELINE}."
    return Group(
        tables.text(f"Simulated replay of {simulation.source}", "bold"),
        Text(_extent(simulation)),
        *(tables.text(f"{name}: {value}") for name, value in _set_up(simulation)),
        Text(),
        table,
        Text(),
        *([tables.text(_verdict(simulation), "bold")] if is_compared else []),
        *([Text(_deadline_harm(simulation), "bold red")] if _deadline_harm(simulation) else []),
        *([Text(slower, "yellow")] if simulation.slower_jobs else []),
        *(_render_scaling(simulation.scaling) if simulation.scaling else []),
        *(Text(sentence, "dim") for sentence in (*simulation.assumptions, _SIMULATED)),
    )


def simulation_page(simulation: Simulation, made_by: str) -> str:
    """One document that needs no other file."""
    scaling = simulation.scaling
    page = render(
        "simulation.html",
        simulation=simulation,
        baseline=BASELINE,
        simulated=_SIMULATED,
        extent=_extent(simulation),
        headlines=_headlines(simulation),
        figures=_figures(simulation),
        verdict=_verdict(simulation),
        deadline_harm=_deadline_harm(simulation),
        set_up=_set_up(simulation),
        charts=_charts(simulation),
        slowed=simulation.slowed()[:_MOST_SLOWED_LISTED],
        nodes_chart=scaling and _nodes_chart(scaling),
        method_rows=scaling and list(_method_rows(scaling)),
        period_rows=scaling and list(_period_rows(scaling)),
        reading=scaling and _reading(scaling),
        made_by=made_by,
    )
    return str(page)


def _render_scaling(scaling: Scaling) -> Iterator[RenderableType]:
    yield from (Text(), _table(_method_rows(scaling)), Text())
    if scaling.warm_nodes:
        yield from (Text("Simulated advice: nodes to keep warm", "bold"), Text(_reading(scaling)))
        yield from (_table(_period_rows(scaling)), Text())


def _table(rows: Iterator[list[str]]) -> Table:
    heading = next(rows)
    table = tables.table(heading[:1], heading[1:])
    for row in rows:
        table.add_row(*row)
    return table


def _nodes_chart(scaling: Scaling) -> Markup:
    (policy, changes), *others = scaling.changes.items()
    marks: list[Mark] = [Area(policy, changes)]
    marks += [Polyline(name, Area(name, its_changes).outline(), "accent") for name, its_changes in others]
    marks.append(ReferenceLine("always on", y=scaling.most_nodes, tone="baseline"))
    return chart("Simulated nodes that are on", Axis(clock=scaling.clock, from_zero=False), Axis("Nodes"), marks)


def _charts(simulation: Simulation) -> Iterator[Markup]:
    """A few long DAGs press all the others against the axis, so those get a chart of their own."""
    axis = Axis("From a DAG's arrival to its last end", "duration")
    samples = [Sample(BASELINE, list(simulation.baseline.completions_s.values()), "baseline")]
    if simulation.policy != BASELINE:
        samples.append(Sample(simulation.policy, list(simulation.completions_s.values())))
    most_s, all_s = (max(simulation.completion_s[at], simulation.baseline.completion_s[at]) for at in ("p90", "max"))
    if all_s > _LONG_TAIL_FACTOR * most_s > 0:
        yield distribution("Simulated completion, up to the 90th percentile", axis, samples, up_to=most_s)
    yield distribution("Simulated completion of all DAGs", axis, samples)


def _figures(simulation: Simulation) -> Iterator[_Figure]:
    """Cost and mean completion come first."""
    before = simulation.baseline
    yield _Figure(f"Cost ({simulation.cost_unit})", before.cost, simulation.cost, wording.amount)
    yield _Figure("Mean completion", before.mean_completion_s, simulation.mean_completion_s, wording.duration)
    names = ("Median completion", "90th percentile", "99th percentile", "Longest completion")
    for name, before_s, after_s in zip(
        names, before.completion_s.values(), simulation.completion_s.values(), strict=True
    ):
        yield _Figure(name, before_s, after_s, wording.duration)
    if simulation.mean_plan_wait_s:
        yield _Figure("Mean wait for a plan", 0, simulation.mean_plan_wait_s, wording.duration)
    yield from _deadline_figures(simulation)
    for name, peak in simulation.peak_demand.items():
        yield _Figure(f"Peak {name}", before.peak_demand[name], peak, _number)


def _headlines(simulation: Simulation) -> list[_Figure]:
    """Scaling changes no task's cost, so there the node-hours take its place."""
    cost, *completions = islice(_figures(simulation), 3)
    if simulation.node_hours is not None and simulation.baseline.node_hours is not None:
        cost = _Figure("Node-hours", simulation.baseline.node_hours, simulation.node_hours, wording.amount)
    return [cost, *completions, *_deadline_figures(simulation)]


def _deadline_figures(simulation: Simulation) -> Iterator[_Figure]:
    if simulation.deadlines:
        name = f"Deadlines missed, of {simulation.deadlines:,}"
        yield _Figure(name, simulation.baseline.missed_deadlines, simulation.missed_deadlines, _number)


def _verdict(simulation: Simulation) -> str:
    """Which policy won on what. The ties come last."""
    won: dict[tuple[str, ...], list[str]] = {}
    for measure, policies in simulation.winners.items():
        won.setdefault(tuple(policies), []).append(_MEASURES[measure])
    ties = won.pop((), None)
    wins = [f"{_listed(policies)} won on {_listed(measures)}." for policies, measures in won.items()]
    return " ".join([*wins, *([f"It was a tie on {_listed(ties)}."] if ties else [])])


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _deadline_harm(simulation: Simulation) -> str:
    missed = wording.count(simulation.newly_missed_deadlines, "deadline")
    return f"{simulation.policy} misses {missed} that {BASELINE} meets." if simulation.newly_missed_deadlines else ""


def _extent(simulation: Simulation) -> str:
    counts = f"{wording.count(simulation.jobs, 'DAG')} with {wording.count(simulation.tasks, 'task')}."
    return f"{counts} {skipped_dags(simulation.skipped)}".strip()


def _set_up(simulation: Simulation) -> Iterator[tuple[str, str]]:
    yield "Capacity", ", ".join(f"{name} {_number(most)}" for name, most in simulation.capacity.items()) or "unlimited"
    if simulation.scaling:
        yield "Nodes", _nodes(simulation.scaling)
    if simulation.noise is None:
        yield "Runtimes", "as measured; at another size, off the prediction by the same factor"
    elif simulation.noise:
        yield "Runtimes", f"predictions with noise {simulation.noise:g}, seed {simulation.seed}"
    else:
        yield "Runtimes", "exactly as predicted"
    if simulation.planning:
        yield "Goal", _goal(simulation.planning)
        if changes := " and ".join(simulation.planning.service_changes):
            yield "Not the service's default", f"for it to plan so, {changes}"
        is_papers = simulation.planning.trigger == "paper"
        yield "Plans", "every 15 minutes, or at a queue of three times the cores" if is_papers else "on arrival"


def _goal(planning: PlanningSetup) -> str:
    if planning.weight is None:
        return "none: each DAG is made cheaper, and planned to end within a tenth of its usual time or by its deadline"
    scope = "over all DAGs together" if planning.goal_scope == "cluster" else "for each DAG by itself"
    return f"weight {planning.weight:g} {scope}; a DAG may be slowed to cost less"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _reading(scaling: Scaling) -> str:
    """How to act on the periods."""
    zone = scaling.clock.start and scaling.clock.start.tzinfo
    periods = f"by hour of the day ({zone}), over all days" if scaling.is_daily else "by period"
    return f"Nodes that were on, {periods}. An autoscaler uses the mean; a timetable needs the peak."


def _method_rows(scaling: Scaling) -> Iterator[list[str]]:
    """The first is the heading."""
    always_hours = scaling.methods[ALWAYS_ON].node_hours
    yield ["Simulated", "Node-hours", "Change", "Mean delay", "Mean completion"]
    for name, use in scaling.methods.items():
        change = "" if name == ALWAYS_ON else wording.change(always_hours, use.node_hours)
        times = map(wording.duration, (use.mean_delay_s, use.mean_completion_s))
        yield [name.replace("_", " "), wording.amount(use.node_hours), change, *times]


def _period_rows(scaling: Scaling) -> Iterator[list[str]]:
    """The first is the heading."""
    yield ["From", *(f"{name} {figure}" for name in scaling.changes for figure in ("mean", "peak"))]
    for period in scaling.warm_nodes:
        cells = (cell for name in scaling.changes for cell in (_mean(period.mean[name]), f"{period.peak[name]:,}"))
        start = f"{period.from_s // 3600:02.0f}:00" if scaling.is_daily else scaling.clock.day_and_time(period.from_s)
        yield [start, *cells]


def _mean(nodes: float) -> str:
    if 0 < nodes < 0.1:
        return "<0.1"
    return f"{nodes:,.0f}" if nodes >= 100 else f"{nodes:.1f}"


def _nodes(scaling: Scaling) -> str:
    size = " and ".join(f"{amount:,.4g} {name}" for name, amount in scaling.node.items())
    return f"up to {scaling.most_nodes:,}, each of {size}; a new one starts in {wording.duration(scaling.startup_s)}"
