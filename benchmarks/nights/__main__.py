"""Plays a month of nightly runs at measured runtimes under AGORA and its peers. Progress goes to standard error."""

import argparse
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from typing import Any, TypeVar
from unittest.mock import patch

from threadpoolctl import threadpool_limits

from agora_predictor import Prior
from benchmarks.data import data_folder
from benchmarks.measuring import Verdict, print_table
from benchmarks.nights import paper_dags
from benchmarks.nights.clock import DagNight
from benchmarks.nights.scoring import AGORA, HINDSIGHT, POLICIES, WRITTEN, Group, Month, Score, play_case, verdicts
from benchmarks.nights.sets import SETS, Sets
from benchmarks.nights.workloads import NIGHTS, Case, name_of
from benchmarks.prior import prior_without

_PAPER = "paper"
_SETS = {**SETS, _PAPER: paper_dags.hold_contest}
_TERMS = ("deadline", "tag")
_FIGURES = ("Share of the possible saving", "Bill", "Nights late", "Jobs over 3% dearer", "Failed tries a job")

_Result = TypeVar("_Result")
_Map = Callable[[Callable[[Case], Any], Sequence[Case]], Iterator[Any]]


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 1 if AGORA misses a target."""
    flags = _parse(arguments)
    sets = Sets(data_folder(), flags.starts, flags.seed, flags.scatter)
    print(f"Runtimes with too few repeats get seeded log-normal noise of {sets.added_scatter:.1%}.\n")
    # One pool for all sets, so that each process fits a prior once.
    with threadpool_limits(1), ProcessPoolExecutor(flags.processes) as pool:
        found = list(_measure_all(sets, flags, pool.map if flags.processes > 1 else map))
    if found:
        rows = ((v.work, v.target, v.measured, "met" if v.is_met else "**missed**") for v in found)
        print_table("AGORA's targets", ("Set", "Target", "Found", "Result"), rows)
    return 0 if all(verdict.is_met for verdict in found) else 1


def _measure_all(sets: Sets, flags: argparse.Namespace, each: _Map) -> Iterator[Verdict]:
    for group in (Group(*names) for names in product(flags.sets, flags.terms) if names[0] != _PAPER):
        if cases := _chosen(sets.cases(*group), flags):
            yield from _measure(group, cases, flags, each)
    if _PAPER in flags.sets and (cases := _chosen(list(sets.paper_cases()), flags)):
        yield from _measure_paper(cases, flags, each)


def _chosen(cases: Sequence[Case], flags: argparse.Namespace) -> list[Case]:
    return [case for case in cases if any(part in case.name for part in flags.jobs)][:: flags.every]


def _measure(group: Group, cases: Sequence[Case], flags: argparse.Namespace, each: _Map) -> list[Verdict]:
    played = each(partial(_as_unseen, partial(play_case, policies=flags.policies, nights=flags.nights)), cases)
    months = {
        case.name if len(case.dags) == 1 else f"{case.name}: {dag.id}": month
        for case, its in zip(cases, played, strict=True)
        for dag, month in zip(case.dags, its, strict=True)
    }
    if flags.show == "nights":
        for (name, month), policy in product(months.items(), flags.policies):
            best = month[HINDSIGHT][-1]
            _print_nights(f"{name}, {group}, {policy}; the best is {_sizes(best)}, for {best.cost:.3f}", month[policy])
    if flags.show != "sets":
        _print_jobs(group, months, flags.policies)
    scores = {
        name: Score.of(list(months.values()), name) for name in dict.fromkeys((WRITTEN, *flags.policies, HINDSIGHT))
    }
    rows = ((name, *_figures(score)) for name, score in scores.items())
    print_table(f"{group}: {len(months)} DAGs over {flags.nights} simulated nights", ("Policy", *_FIGURES), rows)
    return list(verdicts(group, scores[AGORA])) if AGORA in scores else []


def _measure_paper(cases: Sequence[Case], flags: argparse.Namespace, each: _Map) -> list[Verdict]:
    contests = list(each(partial(_as_unseen, paper_dags.hold_contest), cases))
    for contest in contests if flags.show == "nights" else ():
        for title, runs in (("together", [*contest.learning, contest.together]), ("apart", [contest.apart])):
            _print_nights(f"{contest.name}, {title}", runs)
    findings = paper_dags.findings_of(contests)
    print_table(findings.title, findings.columns, findings.rows)
    return findings.verdicts


def _as_unseen(play: Callable[[Case], _Result], case: Case) -> _Result:
    """With a prior that was fitted to none of the case's programs."""
    print(f"Playing {case.name}", file=sys.stderr)
    with patch.object(Prior, "shipped", return_value=prior_without(*case.programs)):
        return play(case)


def _figures(score: Score) -> tuple[str, ...]:
    return (
        f"{score.share:z.0%}",
        f"{score.change:+.1%}",
        f"{score.late:.1%}",
        f"{score.dearer:.0%}",
        f"{score.failures:.2f}",
    )


def _print_jobs(group: Group, months: Mapping[str, Month], policies: Sequence[str]) -> None:
    def row(name: str, month: Month, policy: str) -> Sequence[str]:
        score, tries = Score.of([month], policy), [each for night in month[policy] for each in night.tries]
        tried = {(each.launch.attempt.task, each.launch.size) for each in tries}
        counts = sum(night.is_late for night in month[policy]), sum(each.failed for each in tries), len(tried)
        changes = f"{score.change:+.1%}", f"{score.possible_change:+.1%}"
        return name, policy, *changes, *map(str, counts), _sizes(month[policy][-1]), _sizes(month[HINDSIGHT][-1])

    columns = ("Job", "Policy", "Bill", "Possible", "Nights late", "Failures", "Sizes tried", "Last size", "Best size")
    print_table(f"{group}, by job", columns, (row(*job, policy) for job, policy in product(months.items(), policies)))


def _print_nights(title: str, nights: Sequence[DagNight]) -> None:
    rows = (
        (
            str(run.night.number),
            each.launch.attempt.task.task,
            name_of(each.launch.size),
            f"{each.runtime_s:.0f}{' failed' if each.failed else ''}",
            f"{each.end_s - run.night.start_s:.0f} of {run.limit_s:.0f}{' late' if run.is_late else ''}",
            f"{each.cost:.3f}",
            each.launch.reason,
        )
        for run in nights
        for each in run.tries
    )
    columns = ("Night", "Task", "Size", "Runtime, s", "End, s", "Cost", "Reason")
    print_table(title, columns, rows)


def _sizes(run: DagNight) -> str:
    tries = sorted(run.tries, key=lambda each: each.launch.attempt.task.task)
    return ", ".join(name_of(each.launch.size) for each in tries)


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.nights",
        description=__doc__,
        epilog="sets:\n" + "\n".join(f"  {name:11}{make.__doc__}" for name, make in _SETS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--sets", nargs="+", choices=_SETS, default=list(_SETS), metavar="SET", help="default: all")
    add("--terms", nargs="+", choices=_TERMS, default=_TERMS, help="`goal: cost` and a deadline, or the tag alone")
    add("--policies", nargs="+", choices=POLICIES, default=POLICIES, metavar="NAME", help=f"of {', '.join(POLICIES)}")
    add("--jobs", nargs="+", default=[""], metavar="TEXT", help="only the cases with such a text in their name")
    add("--every", type=_count, default=1, metavar="N", help="only every Nth case")
    add("--starts", type=_count, default=2, metavar="N", help="written sizes for each job; default: %(default)s")
    add("--nights", type=_count, default=NIGHTS, metavar="N", help="default: %(default)s")
    add("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    add("--scatter", type=float, metavar="SHARE", help="the added noise; default: what the repeats show")
    add("--show", choices=("sets", "jobs", "nights"), default="sets", help="how much to print; default: %(default)s")
    add("--processes", type=_count, default=2, metavar="N", help="default: %(default)s")
    flags = parser.parse_args(arguments)
    if not (file := data_folder() / "spark" / "runtimes.csv").is_file():
        parser.error(f"there is no {file}; set AGORA_DATA (see docs/internals/development.md)")
    return flags


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number of 1 or more")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
