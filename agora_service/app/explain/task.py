"""Why one task has its option."""

import math

from agora_service.app.sized_problem import SizedProblem
from agora_service.model import Plan, Problem, TaskRef
from agora_service.model.quantities import TOLERANCE
from agora_service.report.bottlenecks import Timeline
from agora_service.report.explanation import Alternative, Choice, TaskExplanation, Verdict
from agora_service.solve import warm_up
from agora_service.solve.trials import Trial, try_other_options

_SAME_OBJECTIVE = 1e-9


def explain_task(known: SizedProblem, plan: Plan, ref: TaskRef) -> TaskExplanation:
    problem, sized = known.problem, known.sized.get(ref)
    position = [planned.ref for planned in plan.tasks].index(ref)
    planned, group = plan.tasks[position], problem.tasks[ref].option_group

    def choice(name: str) -> Choice:
        return Choice(problem.option_of(ref, name), sized.bills.get(name) if sized else None)

    alternatives = _alternatives(problem, plan, ref)
    return TaskExplanation(
        dag=ref.dag,
        task=ref.task,
        before=choice(planned.baseline_option or planned.option),
        after=choice(planned.option),
        start=Timeline(problem, plan).links[position],
        group_size=sum(task.option_group == group for task in problem.tasks.values()) if group else 1,
        evidence=sized.evidence if sized else None,
        doubts=sized.warnings if sized else (),
        runner_up=alternatives[0] if alternatives else None,
        others=tuple(alternatives[1:]),
    )


def _alternatives(problem: Problem, plan: Plan, ref: TaskRef) -> list[Alternative]:
    """Any that beats the plan, the best first; then the nearest to it in score; then those that cannot be taken."""
    warm_up()

    def rank(trial: Trial, alternative: Alternative) -> tuple[float, ...]:
        if trial.objective is None:
            return 2, max((excess.needed - excess.limit for excess in trial.too_large), default=math.inf)
        behind = round(trial.objective - (plan.objective or 0.0), 9)
        ties = alternative.extra_cost or 0.0, alternative.extra_time_s or 0.0
        return (0, behind, *ties) if alternative.verdict == "better" else (1, abs(behind), *ties)

    judged = [(trial, _judged(problem, plan, trial)) for trial in try_other_options(problem, plan, ref)]
    return [alternative for _, alternative in sorted(judged, key=lambda pair: rank(*pair))]


def _judged(problem: Problem, plan: Plan, trial: Trial) -> Alternative:
    if trial.totals is None or trial.objective is None:
        closed: Verdict = "does_not_fit" if trial.too_large else "not_open_to_group"
        return Alternative(trial.option, closed, excesses=trial.too_large)
    extra_cost = round(trial.totals.cost - plan.totals.cost, 9)
    extra_time_s = round(trial.totals.time_s(problem.objective.time) - plan.time_s(problem.objective.time), 6)
    verdict: Verdict
    if excesses := trial.late or trial.over_budget:
        verdict = "misses_deadline" if trial.late else "over_budget"
    else:
        verdict = _on_merit(trial.objective - (plan.objective or 0.0), extra_cost, extra_time_s)
    worst_first = sorted(excesses, key=lambda excess: excess.limit - excess.needed)
    return Alternative(trial.option, verdict, extra_cost, extra_time_s, tuple(worst_first))


def _on_merit(behind: float, extra_cost: float, extra_time_s: float) -> Verdict:
    is_dearer, is_later = extra_cost > 0, extra_time_s > TOLERANCE
    has_gain = extra_cost < 0 or extra_time_s < -TOLERANCE
    if behind < -_SAME_OBJECTIVE or (has_gain and not (is_dearer or is_later)):
        return "better"
    if not (is_dearer or is_later) or (has_gain and behind <= _SAME_OBJECTIVE):
        return "tie"
    return "dearer_and_later" if is_dearer and is_later else "dearer" if is_dearer else "later"
