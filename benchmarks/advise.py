"""`make bench-advise`: `agora advise` on 1,000 logs, beside the log reader alone on one core.

The logs are copies of public ones, as the nightly runs of 50 jobs. The exit code is 1 when the whole command, with an
empty cache, takes over 1.2 times the reader's time divided by the cores.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import zstandard

from agora_predictor import PredictorError, locate, read_event_log
from agora_predictor.eventlog.parts import MAX_UNPACKED_BYTES, read_content
from agora_service.solve.cores import usable_cores
from benchmarks.data import data_folder
from benchmarks.measuring import hardware, print_table

_TARGET = 1.2
_NIGHTS = 20
_DAY_MS = 86_400_000
_MOMENT = re.compile(rb'(?:(?<= Time":)|(?<="Timestamp":)|(?<="time":))(\d{13})(?!\d)')
_APPLICATION = re.compile(rb'"App Name":"(?:[^"\\]|\\.)*","App ID":"[^"]*"')


def originals(data: Path) -> Iterator[bytes]:
    """Every public log of an application that has an id, and ran to a good end."""
    for path in sorted((data / "spark" / "eventlogs").glob("*/*")):
        try:
            log = read_event_log(path)
        except PredictorError:
            continue
        if path.parent.name != "recoded" and log.complete and log.stages and log.app_id and not log.failed:
            content = b"".join(read_content(locate(str(path)), MAX_UNPACKED_BYTES))
            if _APPLICATION.search(content):
                yield content


def write_logs(contents: Sequence[bytes], folder: Path, logs: int) -> int:
    """Under zstd, as Spark 4 writes them. Return their unpacked bytes."""
    size, compressor = 0, zstandard.ZstdCompressor(level=1)
    for job, first in enumerate(range(0, logs, _NIGHTS)):
        pieces = _MOMENT.split(contents[job % len(contents)])
        moments = list(map(int, pieces[1::2]))
        for night in range(min(_NIGHTS, logs - first)):
            pieces[1::2] = [b"%d" % (moment + night * _DAY_MS) for moment in moments]
            name, app_id = f"job_{job}_{date(2026, 3, 1) + timedelta(night)}", f"app-{first + night}"
            content = _APPLICATION.sub(f'"App Name":"{name}","App ID":"{app_id}"'.encode(), b"".join(pieces), 1)
            (folder / f"{app_id}.zstd").write_bytes(compressor.compress(content))
            size += len(content)
    return size


def _timed(work: Callable[[], None]) -> tuple[float, float]:
    """The seconds on the clock, and those of CPU."""

    def now() -> tuple[float, float]:
        used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return time.perf_counter(), sum(each.ru_utime + each.ru_stime for each in used)

    before = now()
    work()
    after = now()
    return after[0] - before[0], after[1] - before[1]


def _round(folder: Path, logs: int) -> dict[str, tuple[float, float]]:
    def read() -> None:
        for path in folder.iterdir():
            read_event_log(path)

    def advise() -> None:
        command = [sys.executable, "-m", "agora_service", "advise", str(folder), "--json"]
        found = json.loads(subprocess.check_output(command, env=os.environ | {"XDG_CACHE_HOME": cache}))
        if [sum(job["runs"] for job in found["jobs"]), len(found["jobs"])] != [logs, -(-logs // _NIGHTS)]:
            raise SystemExit(f"The logs were not grouped into their jobs. Skipped: {found['skipped'][:3]}")

    with TemporaryDirectory() as cache:
        return {"The reader alone, on one core": _timed(read), "agora advise": _timed(advise), "Again": _timed(advise)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3, help="the median counts")
    arguments = parser.parse_args()
    print(hardware(), end="\n\n")
    with TemporaryDirectory() as folder:
        contents = list(originals(data_folder()))
        size = write_logs(contents, Path(folder), arguments.logs)
        rounds = [_round(Path(folder), arguments.logs) for _ in range(arguments.rounds)]
    seconds = {name: [median(each[name][at] for each in rounds) for at in (0, 1)] for name in rounds[0]}
    title = f"{arguments.logs:,} logs from {len(contents)} public ones, {size / 1e9:.2f} GB unpacked"
    rows = ([name, f"{wall_s:.2f}", f"{cpu_s:.2f}"] for name, (wall_s, cpu_s) in seconds.items())
    print_table(title, ["Work", "Seconds", "CPU seconds"], rows)
    (reader_s, _), (advise_s, _), _ = seconds.values()
    ratio = advise_s / (reader_s / usable_cores())
    print(f"It takes {ratio:.2f} times the reader's time divided by {usable_cores()} cores. The target is {_TARGET}.")
    return int(ratio > _TARGET)


if __name__ == "__main__":
    sys.exit(main())
