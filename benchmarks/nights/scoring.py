"""Plays a case under each policy, and turns what happened into figures and verdicts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, Self

from benchmarks.measuring import Verdict
from benchmarks.nights.clock import AsWritten, DagNight, Policy, night_of, play
from benchmarks.nights.peers import TUNERS, Hindsight, Tuned
from benchmarks.nights.service import installed
from benchmarks.nights.workloads import Case, Terms

AGORA, WRITTEN, HINDSIGHT = "agora", "written", "hindsight"
POLICIES = (WRITTEN, *TUNERS, AGORA, HINDSIGHT)

_DEARER = 0.03
_COUNT_ONLY = ("bell", "gibilisco")
_STEADY = ("scout", *_COUNT_ONLY, "together", "dags")

Month = Mapping[str, Sequence[DagNight]]
"""By policy, the nights of one DAG."""


@dataclass(frozen=True)
class Score:
    """Every DAG weighs the same, whatever its bill. Changes are shares of its bill as written."""

    change: float
    possible_change: float
    late: float
    dearer: float
    """The share of DAGs whose bill rose by over 3%."""
    failures: float
    """For each DAG."""

    @classmethod
    def of(cls, months: Sequence[Month], policy: str) -> Self:
        changes = [_change(month, policy) for month in months]
        nights = [night for month in months for night in month[policy]]
        return cls(
            change=fmean(changes),
            possible_change=fmean(_change(month, HINDSIGHT) for month in months),
            late=fmean(night.is_late for night in nights),
            dearer=fmean(change > _DEARER for change in changes),
            failures=sum(each.failed for night in nights for each in night.tries) / len(months),
        )

    @property
    def share(self) -> float:
        """Of the possible saving. Where there is none, keeping the bill as it is counts as all of it."""
        return self.change / self.possible_change if self.possible_change < 0 else float(self.change <= 0)


class Group(NamedTuple):
    """The cases of one set on the same terms."""

    set: str
    terms: Terms

    def __str__(self) -> str:
        return f"{self.set}, {'tag alone' if self.terms == 'tag' else self.terms}"


def play_case(case: Case, policies: Sequence[str], nights: int) -> list[Month]:
    """A month for each of its DAGs. The two policies that the others are measured against always play."""
    calendar = [night_of(case, number) for number in range(1, nights + 1)]
    played = {}
    for name in dict.fromkeys((WRITTEN, *policies, HINDSIGHT)):
        with _policy(name, case) as policy:
            played[name] = [run for night in calendar for run in play(case, policy, night)]
    return [{name: [run for run in runs if run.dag_id == dag.id] for name, runs in played.items()} for dag in case.dags]


def verdicts(group: Group, score: Score) -> Iterator[Verdict]:
    """A job that grows or changes has a target only for its bill."""
    work, is_steady = str(group), group.set in _STEADY
    if group.terms == "deadline" and is_steady:
        least = 0.85 if group.set in _COUNT_ONLY else 0.7
        yield Verdict(work, f"{least:.0%} of the possible saving", f"{score.share:.1%}", score.share >= least)
        yield Verdict(work, "At most 1.5% of nights late", f"{score.late:.1%}", score.late <= 0.015)
    elif group.terms == "tag":
        yield Verdict(work, "The bill does not rise", f"{score.change:+.1%}", score.change <= 0)
        if is_steady and group.set not in _COUNT_ONLY:
            yield Verdict(work, "10% cheaper", f"{score.change:+.1%}", score.change <= -0.1)
            yield Verdict(work, "At most 2.5% of nights over a tenth late", f"{score.late:.1%}", score.late <= 0.025)


def _policy(name: str, case: Case) -> AbstractContextManager[Policy]:
    if name == AGORA:
        return installed(case)
    if name in TUNERS:
        return nullcontext(Tuned(TUNERS[name], case))
    return nullcontext(Hindsight(case) if name == HINDSIGHT else AsWritten(case))


def _change(month: Month, policy: str) -> float:
    return sum(night.cost for night in month[policy]) / sum(night.cost for night in month[WRITTEN]) - 1
