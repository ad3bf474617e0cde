"""An explanation for a terminal: why a task has its option, the critical chain, the risk, and a what-if."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import TypeVar

import orjson
from rich.console import Group, RenderableType
from rich.text import Text

from agora_predictor import Cluster, gigabytes
from agora_service.analysis.bottlenecks import Bottlenecks, Link
from agora_service.analysis.explain import Alternative, Explanation, TaskExplanation, WhatIf, changed_options
from agora_service.model import Option, Plan, Problem
from agora_service.report.tables import PREDICTED_NOTE, compared, from_to, no_plan, table, text
from agora_service.simulation.risk import DagRisk, LeastSafe, Risk
from agora_service.sizing import Evidence
from agora_service.text import wording
from agora_service.text.wording import Clock

_MOST_CHANGES = 10
_MOST_NAMED = 5
_MOST_OTHERS = 5
_MOST_LINKS = 15
_MOST_DAGS = 15
_MOST_RUNS = 8
_UNSAFE_CHANCE = 0.6

_Item = TypeVar("_Item")


class _Wording:
    """How one problem's names, times and costs are written, and how much of a long list is shown."""

    def __init__(self, problem: Problem, in_full: bool) -> None:
        self.problem, self.in_full = problem, in_full
        self.dags = {dag.id: dag for dag in problem.dags}
        self.time = Clock.of(problem.window).day_and_time
        self._runs = Counter(map(self.written_dag, self.dags))

    def written_dag(self, run: str) -> str:
        return self.dags[run].run_of or run

    def runs_like(self, run: str) -> int:
        return self._runs[self.written_dag(run)]

    def run_name(self, run: str) -> str:
        """One of several runs goes by the time at which it is due."""
        dag = self.written_dag(run)
        return f"{dag} (run of {self.time(self.dags[run].release_s)})" if self._runs[dag] > 1 else dag

    def name(self, run: str, task: str) -> str:
        """The same for every run of a recurring task."""
        return task if len(self.dags) == 1 else f"{self.written_dag(run)}.{task}"

    def tasks(self, number: int) -> str:
        return wording.count(number, "task run" if len(self.dags) > len(self._runs) else "task")

    def cost(self, amount: float) -> str:
        return f"{wording.amount(amount)} {self.problem.cost_unit}"

    def why_then(self, link: Link) -> str:
        waited = wording.duration(link.waited_s)
        return {
            "release": "at its release",
            "upstream": "after its upstream",
            "capacity": f"after {waited} waiting for {' and '.join(link.resources)}",
            "order": f"after {waited} waiting its turn",
            "started": "before this plan",
        }[link.cause]

    def first(self, items: Sequence[_Item], most: int) -> Sequence[_Item]:
        return items if self.in_full else items[:most]

    def left_out(self, number: int, noun: str) -> Iterator[Text]:
        if number:
            yield Text(f"For {wording.count(number, noun)}, add --all or --json.", "dim")


def render_explanation(explanation: Explanation, *, in_full: bool = False) -> RenderableType:
    words, plan = _Wording(explanation.problem, in_full), explanation.plan
    if not (plan.tasks or explanation.what_if):
        return no_plan(plan.status, plan.reason)
    blocks: list[RenderableType] = [] if plan.tasks else [no_plan(plan.status, plan.reason)]
    if explanation.task:
        blocks += _task(words, explanation.task)
    if explanation.what_if:
        blocks += _what_if(words, explanation, explanation.what_if)
    elif explanation.bottlenecks and explanation.risk:
        blocks += [_summary(words, plan), *_bottlenecks(words, explanation.bottlenecks)]
        blocks += _risk(words, explanation.risk)
    return Group(*(part for block in blocks for part in (block, Text())), PREDICTED_NOTE)


def _summary(words: _Wording, plan: Plan) -> Text:
    measure = words.problem.objective.time
    planned, baseline = (
        wording.duration(totals.time_s(measure)) + (f" for {words.cost(totals.cost)}" if totals.cost else "")
        for totals in (plan.totals, plan.baseline or plan.totals)
    )
    return text(f"{wording.time_measure(measure).capitalize()}: {planned}, against the baseline's {baseline}.")


def _what_if(words: _Wording, explanation: Explanation, what_if: WhatIf) -> Iterator[RenderableType]:
    yield text(f"What if: {'; '.join(what_if.changes)}", "bold")
    if what_if.plan.tasks:
        yield _totals(words, explanation, what_if)
        if explanation.plan.tasks:
            yield from _resized(words, explanation.plan, what_if.plan)
    else:
        yield no_plan(what_if.plan.status, what_if.plan.reason)
    if what_if.not_rescaled:
        yield Group(*_not_rescaled(words, what_if))


def _totals(words: _Wording, explanation: Explanation, what_if: WhatIf) -> RenderableType:
    before, after, measure = explanation.plan, what_if.plan, words.problem.objective.time
    lines: list[tuple[str, float, float, Callable[[float], str]]] = [
        (wording.time_measure(measure).capitalize(), before.time_s(measure), after.time_s(measure), wording.duration)
    ]
    if before.cost or after.cost:
        lines.append((f"Cost ({after.cost_unit})", before.totals.cost, after.totals.cost, wording.amount))
    rows = table(["Predicted"], ["As it is", "What if", "Change"])
    for label, was, would_be, write in lines:
        cells = compared(was, would_be, write) if before.tasks else [Text("no plan"), Text(write(would_be), "bold")]
        rows.add_row(text(label), *cells)
    if what_if.risk and what_if.risk.all_deadlines is not None:
        chance = explanation.risk.all_deadlines if explanation.risk else None
        rows.add_row(Text("All deadlines met (simulated)"), *_chances(chance, what_if.risk.all_deadlines))
    return rows


def _chances(before: float | None, after: float) -> list[Text]:
    was, would_be = "" if before is None else wording.chance(before), wording.chance(after)
    is_lower = before is not None and after < before and was != would_be
    return [Text(was), Text(would_be), Text("less safe" if is_lower else "", "yellow")]


def _resized(words: _Wording, before: Plan, after: Plan) -> Iterator[RenderableType]:
    if not (changed := changed_options(words.problem, before, after)):
        yield Text("Every task keeps its option.")
        return
    rows, shown = table(["Task", "As it is", "What if"], ["Runtime", "Cost"]), words.first(changed, _MOST_CHANGES)
    for was, now in shown:
        name = words.name(now.dag, now.task)
        runtime = from_to(was.end_s - was.start_s, now.end_s - now.start_s, wording.duration)
        cost = from_to(was.cost, now.cost, wording.amount)
        rows.add_row(text(name), text(was.option), text(now.option, "bold"), runtime, cost)
    yield Group(rows, *words.left_out(len(changed) - len(shown), "other change"))


def _not_rescaled(words: _Wording, what_if: WhatIf) -> Iterator[Text]:
    left = sum(map(len, what_if.not_rescaled.values()))
    all_tasks = words.tasks(left + what_if.rescaled_tasks)
    yield Text(f"{left:,} of {all_tasks} cannot be rescaled, so the true change may be larger:", "yellow")
    for reason, refs in what_if.not_rescaled.items():
        names = list(dict.fromkeys(words.name(ref.dag, ref.task) for ref in refs))
        shown = words.first(names, _MOST_NAMED)
        more = f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
        yield text(f"- {', '.join(shown)}{more}: {reason}.")


def _task(words: _Wording, task: TaskExplanation) -> Iterator[RenderableType]:
    before, after = task.before.option, task.after.option
    change = f"stays on {after.name}" if before.name == after.name else f"{before.name} -> {after.name}"
    sharers = (
        f"Its {task.group_size:,} runs"
        if task.group_size == words.runs_like(task.dag)
        else words.tasks(task.group_size)
    )
    together = f" {sharers} take this choice together." if task.group_size > 1 else ""
    yield Group(
        text(f"{words.name(task.dag, task.task)}: {change}", "bold"),
        text(f"It starts at {words.time(task.start.start_s)}, {words.why_then(task.start)}.{together}"),
    )
    yield _figures(words, task)
    if before.config or after.config:
        yield _settings(before, after)
    yield Text("Evidence", "bold")
    yield from _evidence(task.evidence)
    if task.doubts:
        yield Group(*(text(f"- {warning}", "yellow") for warning in task.doubts))
    yield from _alternatives(words, task)


def _figures(words: _Wording, task: TaskExplanation) -> RenderableType:
    before, after = task.before.option, task.after.option
    rows = table(["Predicted"], ["Baseline", "Plan", "Change"])
    rows.add_row(Text("Runtime"), *compared(before.duration_s, after.duration_s, wording.duration))
    rows.add_row(Text("  8 runs in 10"), Text(_interval(before)), Text(_interval(after)))
    for name in {**before.demand, **after.demand}:
        rows.add_row(text(name), *compared(before.holds(name), after.holds(name), "{:,.10g}".format))
    if after.cost is not None:
        rows.add_row(text(f"Cost ({words.problem.cost_unit})"), *compared(before.cost or 0, after.cost, wording.amount))
    if task.before.bill and task.after.bill:
        for part, was in asdict(task.before.bill).items():
            if (now := getattr(task.after.bill, part)) or was:
                rows.add_row(Text(f"  {part.replace('_', ' ')}"), *compared(was, now, wording.amount))
    return rows


def _interval(option: Option) -> str:
    if option.low_s is None or option.high_s is None:
        return "not known"
    return f"{wording.duration(option.low_s)} to {wording.duration(option.high_s)}"


def _settings(before: Option, after: Option) -> RenderableType:
    rows = table(["Setting", "Baseline", "Plan"], [])
    for key in {**before.config, **after.config}:
        was, now = _setting(before, key), _setting(after, key)
        rows.add_row(text(key), text(was), Text("same", "dim") if now == was else text(now, "bold"))
    return rows


def _setting(option: Option, key: str) -> str:
    value = option.config.get(key, "(not set)")
    return value if isinstance(value, str) else orjson.dumps(value, default=str).decode()


def _evidence(evidence: Evidence | None) -> Iterator[RenderableType]:
    if evidence is None or not evidence.runs:
        yield Text(f"None: its {'curve is' if evidence else 'figures are'} written in the problem.")
        return
    fewest, most = evidence.seen_cores
    cores = wording.count(most, "core") if fewest == most else f"{fewest:,} to {most:,} cores"
    data = f" The plan is for {gigabytes(evidence.input_gb)} of input." if evidence.input_gb else ""
    shown = evidence.latest_runs[-_MOST_RUNS:]
    latest = f" The latest {len(shown)}:" if evidence.runs > len(shown) else ""
    yield Text(f"{wording.count(evidence.runs, 'run')} on {cores}, {evidence.logs:,} with an event log.{data}{latest}")
    rows = table(["Ended", "Cluster"], ["Input", "Runtime", "Log"])
    for run in shown:
        ended = f"{run.ended_at:%Y-%m-%d %H:%M %Z}" if run.ended_at else "not known"
        figures = gigabytes(run.input_gb) if run.input_gb else "", wording.duration(run.runtime_s), "yes" * run.has_log
        rows.add_row(Text(ended), text(_cluster(run.cluster)), *map(Text, figures))
    yield rows


def _cluster(cluster: Cluster) -> str:
    size = f"{cluster.workers:,} x {wording.count(cluster.cores_per_worker, 'core')}"
    return f"{size} ({cluster.instance_type})" if cluster.instance_type else size


def _alternatives(words: _Wording, task: TaskExplanation) -> Iterator[RenderableType]:
    if (runner_up := task.runner_up) is None:
        why = "It has started already" if task.start.cause == "started" else "It has no other option"
        yield Text(f"{why}, so there is no runner-up.")
        return
    yield Group(text(f"Runner-up: {runner_up.option.name}", "bold"), text(_why_it_lost(words, runner_up, task)))
    if task.others:
        measure, shown = wording.time_measure(words.problem.objective.time), words.first(task.others, _MOST_OTHERS)
        rows = table(["Other option", "Outcome"], ["Runtime", "Plan's cost", f"Plan's {measure}"])
        for other in shown:
            cost, time = _signed(other.extra_cost, wording.amount), _signed(other.extra_time_s, wording.duration)
            cells = other.verdict.replace("_", " "), wording.duration(other.option.duration_s), cost, time
            rows.add_row(text(other.option.name), *map(Text, cells))
        yield Group(rows, *words.left_out(len(task.others) - len(shown), "more distant option"))


def _signed(change: float | None, write: Callable[[float], str]) -> str:
    if change is None:
        return ""
    return f"{'+' if change > 0 else '-'}{write(abs(change))}" if change else "same"


def _why_it_lost(words: _Wording, other: Alternative, task: TaskExplanation) -> str:
    if other.verdict == "not_open_to_group":
        return "Another task of its option_group lacks this option, or cannot fit it."
    if other.verdict == "does_not_fit":
        needs = (f"{each.needed:,.10g} {each.name} where there are {each.limit:,.10g}" for each in other.excesses)
        return f"It does not fit: it needs {' and '.join(needs)}."
    crowds_out = other.option.duration_s <= task.after.option.duration_s and (other.extra_time_s or 0.0) > 0
    cause = ", because more of the work then waits for capacity" if crowds_out else ""
    return f"Tried in the plan, it {_effect(words, other)}{cause}. {_judgement(words, other, task.dag)}".rstrip()


def _effect(words: _Wording, other: Alternative) -> str:
    cost, time_s = other.extra_cost or 0.0, other.extra_time_s or 0.0
    measure = wording.time_measure(words.problem.objective.time)
    costs = f"costs {words.cost(abs(cost))} {'more' if cost > 0 else 'less'}" if cost else "costs the same"
    longer = f"{wording.duration(abs(time_s))} {'longer' if time_s > 0 else 'shorter'}"
    return f"{costs} and " + (f"makes the {measure} {longer}" if time_s else f"leaves the {measure} as it is")


def _judgement(words: _Wording, other: Alternative, dag: str) -> str:
    if other.excesses:
        worst, more = other.excesses[0], len(other.excesses) - 1
        if other.verdict == "over_budget":
            return f"But {worst.name} comes to {worst.needed:,.6g}, over its budget of {worst.limit:,.6g}."
        if other.verdict == "too_risky":
            chance, least = wording.chance(1 - worst.needed), wording.chance(1 - worst.limit)
            return f"But {words.run_name(worst.name)} then ends in time with a chance of {chance}, not {least}."
        is_own = worst.limit == words.problem.due_s(words.dags[worst.name])
        limit = "its deadline" if is_own else "the latest end that it is allowed"
        others = f" It also makes {wording.count(more, 'other DAG')} late." if more else ""
        late = wording.duration(worst.needed - worst.limit)
        return f"But {words.run_name(worst.name)} then misses {limit} by {late}.{others}"
    if other.verdict == "better":
        return "That is better than the plan, which missed it: plan again with a longer --time-limit."
    if other.verdict == "tie":
        return "That is a tie."
    is_trade = (other.extra_cost or 0.0) * (other.extra_time_s or 0.0) < 0
    return f"At weight {words.problem.weights[dag]:g}, that is not worth it." if is_trade else ""


def _bottlenecks(words: _Wording, bottlenecks: Bottlenecks) -> Iterator[RenderableType]:
    chain, deadline_s = bottlenecks.chain, words.dags[bottlenecks.dag].deadline_s
    end_s = chain[-1].end_s
    spare = "" if deadline_s is None else f", {wording.duration(max(deadline_s - end_s, 0))} before its deadline"
    yield text(f"Critical chain: why {words.run_name(bottlenecks.dag)} ends at {words.time(end_s)}{spare}", "bold")
    shown = words.first(chain[::-1], _MOST_LINKS)[::-1]
    yield Group(*words.left_out(len(chain) - len(shown), "earlier task"), _chain(words, shown))
    if bottlenecks.resources:
        yield from _resources(bottlenecks)


def _chain(words: _Wording, chain: Sequence[Link]) -> RenderableType:
    rows = table(["Task", "Option", "Starts"], ["Start", "Runtime"])
    for link in chain:
        why = text(words.why_then(link), "yellow" if link.waited_s else "")
        figures = words.time(link.start_s), wording.duration(link.end_s - link.start_s)
        rows.add_row(text(words.name(link.dag, link.task)), text(link.option), why, *map(Text, figures))
    return rows


def _resources(bottlenecks: Bottlenecks) -> Iterator[RenderableType]:
    yield text(f"Scarce resource: {bottlenecks.scarce or 'none, as no task waits for one'}", "bold")
    rows = table(["Resource"], ["Capacity", "Peak", "Mean use", "Tasks waiting", "Wait in all"])
    for use in bottlenecks.resources:
        amounts = f"{use.capacity:,.10g}", f"{use.peak:,.10g}", f"{use.mean_share:.0%}"
        rows.add_row(text(use.name), *map(Text, (*amounts, f"{use.waiting_tasks:,}", wording.duration(use.waited_s))))
    yield Group(rows, Text("Capacity also limits the options. To see what more would bring: --if-capacity 2x.", "dim"))


def _risk(words: _Wording, risk: Risk) -> Iterator[RenderableType]:
    yield Text(f"Risk, simulated in {wording.count(risk.replays, 'replay')}", "bold")
    has_deadlines = risk.all_deadlines is not None
    chances = ["Deadline", "Chance", "Baseline's"] if has_deadlines else ["Baseline's"]
    rows = table(["DAG"], ["Planned end", "9 in 10 by", *chances])
    runs, shown = risk.by_run(), words.first(risk.least_safe, _MOST_DAGS)
    for worst in shown:
        run, baselines = runs[worst.run], runs[worst.baseline_run]
        ends = (Text(words.time(end_s)) for end_s in (run.planned_end_s, run.plan.late_end_s))
        rest = (
            _deadline_chances(words, run, worst) if has_deadlines else [Text(words.time(baselines.baseline.late_end_s))]
        )
        if rest and baselines is not run:
            rest[-1] += Text(f"\n(run of {words.time(words.dags[baselines.dag].release_s)})", "dim")
        rows.add_row(text(words.run_name(run.dag)), *ends, *rest)
    yield Group(rows, *words.left_out(len(risk.least_safe) - len(shown), "safer DAG"), *_risk_notes(words, risk))


def _deadline_chances(words: _Wording, run: DagRisk, worst: LeastSafe) -> list[Text]:
    chance, baselines = worst.chance, worst.baseline_chance
    if run.deadline_s is None or chance is None or baselines is None:
        return []
    tone = "green" if chance >= run.confidence else "yellow" if chance >= _UNSAFE_CHANCE else "red"
    return [Text(words.time(run.deadline_s)), Text(wording.chance(chance), tone), Text(wording.chance(baselines))]


def _risk_notes(words: _Wording, risk: Risk) -> Iterator[Text]:
    if len(risk.dags) > len(risk.least_safe):
        yield Text("A recurring DAG is shown by its least safe run on each side.", "dim")
    if risk.all_deadlines is not None and risk.baseline_all_deadlines is not None:
        plans, baselines = wording.chance(risk.all_deadlines), wording.chance(risk.baseline_all_deadlines)
        yield Text(f"Every deadline is met in {plans} of the plan's replays, and in {baselines} of the baseline's.")
    if risk.assumed_tasks:
        yield Text(
            f"No interval is known for {risk.assumed_tasks:,} of {words.tasks(len(words.problem.tasks))}. "
            f"One run in ten is assumed to take over {risk.assumed_spread:.0%} longer (--spread). "
            "Plans take such runtimes as exact: give 'low_s' and 'high_s' to plan for their spread.",
            "yellow",
        )
