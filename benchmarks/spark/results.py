"""The raw results of a run, and the verdict on each target."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean

from pydantic import BaseModel, TypeAdapter

from benchmarks.measuring import Verdict, print_table

AGORA, WRITTEN, DYNAMIC = "agora", "written", "dynamic"
ARMS = {WRITTEN: "As written", DYNAMIC: "Dynamic allocation", AGORA: "AGORA"}

JUDGED_NIGHTS = 5
NOISE = 0.05
"""What a well-tuned job may differ by and be no worse, since two runs of one size never hold exactly the same."""


class QueryRun(BaseModel):
    """What it held is summed over its tries, and its settings are those of the last."""

    query: str
    is_well_tuned: bool
    tries: int
    settings: str
    seconds: float
    core_s: float
    gb_s: float
    checksum: str | None
    reason: str
    logs: list[str]


class DagRun(BaseModel):
    dag: str
    state: str
    seconds: float
    queries: list[QueryRun]


class Night(BaseModel):
    """`savings` is AGORA's own account of all its nights so far."""

    arm: str
    number: int
    dag_runs: list[DagRun]
    savings: dict | None = None

    @property
    def queries(self) -> list[QueryRun]:
        return [run for dag_run in self.dag_runs for run in dag_run.queries]

    @property
    def core_s(self) -> float:
        return sum(run.core_s for run in self.queries)

    @property
    def gb_s(self) -> float:
        return sum(run.gb_s for run in self.queries)

    @property
    def claimed_core_s(self) -> float:
        accounts = [total for total in (self.savings or {}).get("totals", []) if total["unit"] == "core-hours"]
        return 3600 * sum(account["realised"]["saving"] for account in accounts if account["realised"])


Arms = dict[str, list[Night]]

_NIGHTS = TypeAdapter(list[Night])
_FILE = "results.json"


def write_nights(folder: Path, nights: list[Night]) -> None:
    unfinished = folder / f"{_FILE}.part"
    unfinished.write_bytes(_NIGHTS.dump_json(nights, indent=1))
    unfinished.replace(folder / _FILE)


def read_nights(folder: Path) -> list[Night]:
    return _NIGHTS.validate_json((folder / _FILE).read_bytes())


def print_summary(nights: Sequence[Night]) -> None:
    columns = ["Arm", "Night", "Core-seconds", "GB-seconds", "DAGs' seconds", "Retries"]
    print_table("Nights", columns, map(_night_row, nights))
    if missing := [title for arm, title in ARMS.items() if all(night.arm != arm for night in nights)]:
        print(f"There are no verdicts without a whole night of: {', '.join(missing)}.")
        return
    arms = _judged(nights)
    columns = ["Query", *(f"{title}: core-s / GB-s / s" for title in ARMS.values()), "AGORA's last settings"]
    print_table("Queries, mean a night", columns, (_query_row(arms, run) for run in arms[AGORA][-1].queries))
    rows = [(each.work, each.target, each.measured, "met" if each.is_met else "missed") for each in verdicts(nights)]
    counts = ", ".join(f"{title} {len(arms[arm])}" for arm, title in ARMS.items())
    print_table(f"Targets (nights: {counts})", ["What", "Target", "Measured", "Verdict"], rows)


def verdicts(nights: Sequence[Night]) -> list[Verdict]:
    arms = _judged(nights)
    return [
        _less_held("GB-seconds held", arms, lambda night: night.gb_s, WRITTEN, 0.5),
        _less_held("Core-seconds held", arms, lambda night: night.core_s, WRITTEN, 0.25),
        _less_held("Core-seconds held", arms, lambda night: night.core_s, DYNAMIC, 0),
        _dag_ends(arms),
        _same_results(nights),
        _no_failures(nights),
        _well_tuned(arms),
        _claim(nights, arms),
    ]


def _judged(nights: Sequence[Night]) -> Arms:
    arms = {arm: [night for night in nights if night.arm == arm] for arm in ARMS}
    return arms | {AGORA: arms[AGORA][-JUDGED_NIGHTS:]}


def _change(arms: Arms, figure: Callable[[Night], float], against: str = WRITTEN) -> float:
    return mean(map(figure, arms[AGORA])) / mean(map(figure, arms[against])) - 1


def _less_held(work: str, arms: Arms, figure: Callable[[Night], float], against: str, share: float) -> Verdict:
    ours, theirs = (mean(map(figure, arms[arm])) for arm in (AGORA, against))
    target = f"{f'{share:.0%} less' if share else 'No more'} than {ARMS[against].lower()}"
    measured = f"{ours:,.0f} against {theirs:,.0f} a night, {ours / theirs - 1:+.1%}"
    return Verdict(work, target, measured, ours <= theirs * (1 - share))


def _dag_ends(arms: Arms) -> Verdict:
    def seconds_of(dag: str) -> Callable[[Night], float]:
        return lambda night: sum(run.seconds for run in night.dag_runs if run.dag == dag)

    changes = {run.dag: _change(arms, seconds_of(run.dag)) for run in arms[AGORA][-1].dag_runs}
    measured = ", ".join(f"{dag} {change:+.1%}" for dag, change in changes.items())
    return Verdict("DAG ends", "No later", measured, max(changes.values()) <= 0)


def _same_results(nights: Sequence[Night]) -> Verdict:
    checksums = defaultdict(set)
    for run in (run for night in nights for run in night.queries):
        checksums[run.query].add(run.checksum)
    same = sum(len(found) == 1 and None not in found for found in checksums.values())
    measured = f"{same} of {len(checksums)} queries, over all {len(nights)} nights"
    return Verdict("Results", "Identical", measured, same == len(checksums))


def _no_failures(nights: Sequence[Night]) -> Verdict:
    states = [run.state for night in nights if night.arm == AGORA for run in night.dag_runs]
    failed = sum(state != "success" for state in states)
    return Verdict("DAG runs", "None failed", f"{failed} of AGORA's {len(states)} failed", not failed)


def _well_tuned(arms: Arms) -> Verdict:
    changes = {
        run.query: [_change(arms, _figure_of(run.query, name)) for name in ("core_s", "gb_s")]
        for run in arms[AGORA][-1].queries
        if run.is_well_tuned
    }
    measured = "; ".join(f"{query} {cores:+.1%} core-s, {gb:+.1%} GB-s" for query, (cores, gb) in changes.items())
    is_met = bool(changes) and all(max(pair) <= NOISE for pair in changes.values())
    return Verdict("The well-tuned jobs", f"No worse, within {NOISE:.0%}", measured or "None ran", is_met)


def _claim(nights: Sequence[Night], arms: Arms) -> Verdict:
    """AGORA's account runs from its first night, so what it had claimed before the judged nights is taken off."""
    earlier = [night for night in nights if night.arm == AGORA][:-JUDGED_NIGHTS]
    claimed = arms[AGORA][-1].claimed_core_s - (earlier[-1].claimed_core_s if earlier else 0)
    as_written = mean(night.core_s for night in arms[WRITTEN])
    summed = sum(as_written - night.core_s for night in arms[AGORA])
    measured = f"{claimed:,.0f} core-seconds saved, against {summed:,.0f}"
    is_met = abs(claimed - summed) <= 0.1 * abs(summed)
    return Verdict("`agora savings`", "Within 10% of the independent sum", measured, is_met)


def _figure_of(query: str, name: str) -> Callable[[Night], float]:
    return lambda night: sum(getattr(run, name) for run in night.queries if run.query == query)


def _night_row(night: Night) -> list[str]:
    figures = (night.number, night.core_s, night.gb_s, sum(run.seconds for run in night.dag_runs))
    retries = sum(max(run.tries - 1, 0) for run in night.queries)
    return [ARMS[night.arm], *(f"{figure:,.0f}" for figure in figures), str(retries)]


def _query_row(arms: Arms, last: QueryRun) -> list[str]:
    figures = [_figure_of(last.query, name) for name in ("core_s", "gb_s", "seconds")]
    cells = [" / ".join(f"{mean(map(figure, arms[arm])):.1f}" for figure in figures) for arm in ARMS]
    return [last.query, *cells, last.settings]
