"""Measures what AGORA saves on a real Airflow and a real Spark cluster, beside dynamic allocation."""

import argparse
import signal
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.measuring import hardware
from benchmarks.spark.cluster import prepare
from benchmarks.spark.nights import WORKLOAD, running_player, schedule
from benchmarks.spark.results import Night, print_summary, read_nights, write_nights

BUILD = Path("build", "bench-spark")


def main() -> None:
    arguments = _parse_arguments()
    if arguments.summarise:
        print_summary(read_nights(arguments.summarise))
        return
    application = prepare(BUILD / "application", arguments.scale_factor)
    if arguments.prepare:
        return
    folder = (BUILD / time.strftime("%Y%m%d-%H%M%S")).resolve()
    folder.mkdir()
    print(f"{hardware()}\nResults and logs go to {folder}", flush=True)
    nights: list[Night] = []
    # The servers have sessions of their own, so only this process can end them.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running_player(folder, application) as player:
        for arm, number in schedule(arguments.nights, arguments.compared):
            nights.append(player.play(arm, number, arguments.dag or list(WORKLOAD)))
            write_nights(folder, nights)
    print_summary(nights)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=10, help="nights under AGORA (10)")
    parser.add_argument("--compared", type=int, default=2, help="nights of each other arm, among the last five (2)")
    parser.add_argument("--scale-factor", type=float, default=0.1, help="of the data; 1 is about a gigabyte (0.1)")
    parser.add_argument("--dag", action="append", choices=WORKLOAD, help="a DAG to run; by default, all")
    parser.add_argument("--prepare", action="store_true", help="only make the data, the jar and the class archives")
    parser.add_argument("--summarise", type=Path, metavar="FOLDER", help="only sum up an earlier run, whole or not")
    return parser.parse_args()


if __name__ == "__main__":
    main()
