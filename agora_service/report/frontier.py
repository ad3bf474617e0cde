"""The frontier for a terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from agora_service.analysis.frontier import Frontier, FrontierStep
from agora_service.analysis.summary import has_costs
from agora_service.model import Plan
from agora_service.report.tables import PREDICTED_NOTE, no_plan, table, text
from agora_service.text import wording

_BAR_WIDTH = 12


def render_frontier(frontier: Frontier) -> RenderableType:
    if not frontier.plans:
        return no_plan(frontier.status, frontier.reason)
    if not has_costs(frontier.plans[-1]):
        return Group(_only_time(frontier), PREDICTED_NOTE)
    plans, unit = frontier.plans, frontier.plans[0].cost_unit
    heading = f"{wording.count(len(plans), 'plan')}, from the cheapest to the fastest"
    measure = wording.time_measure(frontier.time_measure).capitalize()
    risks = ["Least chance"] * any(map(_least_chance, plans))
    steps = "Extra cost", "Sooner by", f"Per {unit.removesuffix('s')}"
    rows = table([""], [f"Cost ({unit})", measure, "", *risks, *steps])
    rows.columns[3].justify = "left"
    chosen = frontier.best
    for number, (plan, step) in enumerate(zip(plans, (None, *frontier.steps), strict=True), 1):
        totals = wording.amount(plan.totals.cost), wording.duration(frontier.time_s(plan))
        chances = [_least_chance(plan)] * len(risks)
        cells = f"{number}{' *' if plan is chosen else ''}", *totals, _bar(frontier, plan), *chances, *_step(step)
        rows.add_row(*map(Text, cells), style="bold" if plan is chosen else None)
    alone = "One plan is both the cheapest and the fastest" + ("" if frontier.is_complete else " of those found")
    title = Text(heading if len(plans) > 1 else alone, "bold")
    return Group(title, Text(), rows, Text(), *_notes(frontier), PREDICTED_NOTE)


def _only_time(frontier: Frontier) -> Text:
    plan, measure = frontier.plans[-1], frontier.time_measure
    planned, baseline = (wording.duration(each.time_s(measure)) for each in (plan.totals, plan.baseline or plan.totals))
    return Text(
        "Neither the baseline nor the plan costs anything, so there is no trade-off.\n"
        f"{wording.time_measure(measure).capitalize()}: {planned}, against the baseline's {baseline}."
    )


def _least_chance(plan: Plan) -> str:
    """Of meeting any one deadline."""
    runs = (run for dag in plan.dags for run in dag.runs if run.deadline_s is not None)
    chances = [run.chance for run in runs if run.chance is not None]
    return wording.chance(min(chances)) if chances else ""


def _bar(frontier: Frontier, plan: Plan) -> str:
    return "#" * round(_BAR_WIDTH * frontier.time_s(plan) / (frontier.time_s(frontier.plans[0]) or 1.0))


def _step(step: FrontierStep | None) -> tuple[str, ...]:
    if step is None:
        return ()
    rate = wording.duration(step.seconds_per_cost) if step.seconds_per_cost >= 0.01 else "<0.01s"
    return f"+{wording.amount(step.extra_cost)}", wording.duration(step.gained_s), rate


def _notes(frontier: Frontier) -> Iterator[Text]:
    first = frontier.plans[0]
    if len(frontier.plans) > 1:
        yield Text("* The best at the problem's weight. Each step is from the plan above it.")
    if baseline := first.baseline:
        time_s = wording.duration(baseline.time_s(frontier.time_measure))
        yield text(f"The baseline costs {wording.amount(baseline.cost)} {first.cost_unit} and takes {time_s}.")
    if frontier.is_complete:
        yield Text("No other plan is cheaper or faster than one of these without being slower or more expensive.")
    else:
        yield Text("There may be others: --points and --time-limit widen the search.")
