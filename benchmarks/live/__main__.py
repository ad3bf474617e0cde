"""Measures the live service: a midnight's runs, thousands of held tasks, and kills. It exits with 1 on a miss."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.live.kills import CAPACITY, kill_during_runs
from benchmarks.live.load import held, midnight
from benchmarks.measuring import Verdict, hardware, print_table

_PARTS = ("midnight", "held", "kills")


def _kills(folder: Path, kills: int, seed: int) -> list[Verdict]:
    after = kill_during_runs(folder, kills, seed)
    books, lost, leaked = after.books, after.lost_outcomes, after.leaked_vcpus
    print(f"The longest wait for a grant was {after.longest_pause_s:.1f} s; {after.tracebacks} tracebacks were logged.")
    return [
        Verdict(f"{kills} kills", "No acknowledged outcome lost", f"{lost} of {len(books.acknowledged):,}", not lost),
        Verdict("", "No grant past capacity", f"{books.peak_vcpus} of {CAPACITY} vCPUs", books.peak_vcpus <= CAPACITY),
        Verdict("", "None leaked", f"{leaked:g} vCPUs booked at the end", not leaked),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=_PARTS, help="by default, all")
    parser.add_argument("--runs", type=int, default=500, help="at midnight (500)")
    parser.add_argument("--dags", type=int, default=50, help="that these are runs of, each with a year of history (50)")
    parser.add_argument("--cold", action="store_true", help="a midnight of DAGs that were never submitted before")
    parser.add_argument("--held", type=int, default=5000, help="tasks (5000)")
    parser.add_argument("--kills", type=int, default=100, help="(100)")
    parser.add_argument("--seed", type=int, default=0, help="of the kills (0)")
    arguments = parser.parse_args()
    parts, verdicts = arguments.part or _PARTS, []
    print(hardware(), flush=True)
    with tempfile.TemporaryDirectory() as name:
        if "midnight" in parts:
            verdicts += midnight(Path(name), arguments.runs, arguments.dags, is_cold=arguments.cold)
        if "held" in parts:
            verdicts += held(Path(name), arguments.held)
        if "kills" in parts:
            verdicts += _kills(Path(name), arguments.kills, arguments.seed)
    rows = [(each.work, each.target, each.measured, "met" if each.is_met else "MISSED") for each in verdicts]
    print_table("The live service", ("Work", "Target", "Measured", ""), rows)
    sys.exit(not all(each.is_met for each in verdicts))


if __name__ == "__main__":
    main()
