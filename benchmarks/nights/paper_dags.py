"""Whether choosing sizes and order together beats choosing them apart, once both know what ten nights taught."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from agora_service.dispatch import PreparedRun, SizeSearch
from agora_service.dispatch.dag_run import option_of
from agora_service.live.submission import Submission
from agora_service.model import Option, Task
from benchmarks.measuring import Findings, Verdict
from benchmarks.nights.clock import AsWritten, DagNight, night_of, play
from benchmarks.nights.service import Service, installed
from benchmarks.nights.workloads import Case

_LEARNING_NIGHTS = 10


class Contest(NamedTuple):
    """The three ways of running the night after `learning`, each at the measured runtimes with no noise."""

    name: str
    learning: Sequence[DagNight]
    written: DagNight
    together: DagNight
    apart: DagNight

    def score(self, run: DagNight) -> float:
        """The balanced goal, on which running as written scores 1."""
        return (run.took_s / self.written.took_s + run.cost / self.written.cost) / 2


class _Apart(Service):
    """It is given the run that the service prepared, fixes each task's size alone, and leaves only the order."""

    def __init__(self, service: Service) -> None:
        super().__init__(service.case, service.database)
        self._known = service.prepared

    def prepare(self, submission: Submission) -> PreparedRun:
        known = self._known[submission.dag_id]
        traits = {
            task_id: replace(its, saved_option=_best_alone(known.tasks[task_id], its.search).name, search=None)
            for task_id, its in known.traits.items()
        }
        return replace(known, traits=traits)


def hold_contest(case: Case) -> Contest:
    """The paper's two DAGs after ten nights: sizes and order together, against one after the other."""
    with installed(case) as service:
        learning = [play(case, service, night_of(case, number + 1))[0] for number in range(_LEARNING_NIGHTS)]
        night = night_of(case, _LEARNING_NIGHTS + 1)
        runs = (play(case, policy, night, is_usual=True)[0] for policy in (AsWritten(case), service, _Apart(service)))
        return Contest(case.name, learning, *runs)


def findings_of(contests: Sequence[Contest]) -> Findings:
    columns = ("DAG", "Sizes and order", "Score", "Runtime", "Cost")
    findings = Findings("The paper's DAGs on simulated night 11, at the balanced goal, against as written", columns)
    for contest in contests:
        for way, run in (("Together", contest.together), ("Apart", contest.apart)):
            changes = run.took_s / contest.written.took_s - 1, run.cost / contest.written.cost - 1
            findings.rows.append((contest.name, way, f"{contest.score(run):.3f}", *(f"{c:+.1%}" for c in changes)))
    for dag_id in dict.fromkeys(contest.written.dag_id for contest in contests):
        its = [contest for contest in contests if contest.written.dag_id == dag_id]
        together, apart = fmean(c.score(c.together) for c in its), fmean(c.score(c.apart) for c in its)
        measured = f"{together:.3f} against {apart:.3f}"
        findings.verdicts.append(Verdict(f"paper, {dag_id}", "Together scores below apart", measured, together < apart))
    return findings


def _best_alone(task: Task, search: SizeSearch | None) -> Option:
    """An untried size bears the same surcharge as in the joint plan."""
    today, surcharges = option_of(task), search.surcharges if search else {}

    def score(option: Option) -> float:
        cost = (option.cost or 0) + surcharges.get(option.name, 0)
        return option.duration_s / today.duration_s + cost / (today.cost or 1)

    return min(task.options, key=score)
