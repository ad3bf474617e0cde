"""What a Spark application held, from its raw event log. It is a check on AGORA, so it imports nothing of AGORA's."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import zstandard

_GB_PER_UNIT = {"k": 2**-20, "m": 2**-10, "g": 1, "t": 2**10}
_TIME_KEYS = ("Timestamp", "Submission Time", "Completion Time")


@dataclass(frozen=True)
class Held:
    """An executor holds its cores and its heap from when it is added until it is removed or the application ends."""

    app_name: str
    properties: dict[str, str]
    executors: int
    core_s: float
    gb_s: float


def read_held(log: Path) -> Held:
    """`log` is a file or a rolling folder, plain or zstd. One that was cut short ends at its last event."""
    app_name, properties, end_ms = "", {}, 0
    added, removed_ms = {}, {}
    for event in _events(log):
        end_ms = max(end_ms, event.get("Task Info", {}).get("Finish Time", 0), *(event.get(k, 0) for k in _TIME_KEYS))
        match event["Event"].removeprefix("SparkListener"):
            case "ApplicationStart":
                app_name = event["App Name"]
            case "EnvironmentUpdate":
                properties = event["Spark Properties"]
            case "ExecutorAdded":
                added[event["Executor ID"]] = (event["Timestamp"], event["Executor Info"]["Total Cores"])
            case "ExecutorRemoved":
                removed_ms[event["Executor ID"]] = event["Timestamp"]
            case "ApplicationEnd":
                end_ms = event["Timestamp"]
                break
    lives = [((removed_ms.get(name, end_ms) - start_ms) / 1000, cores) for name, (start_ms, cores) in added.items()]
    heap_gb = _gigabytes(properties.get("spark.executor.memory", "1g"))
    core_s = sum(life_s * cores for life_s, cores in lives)
    return Held(app_name, properties, len(lives), core_s, sum(life_s for life_s, _ in lives) * heap_gb)


def _events(log: Path) -> Iterator[dict]:
    parts = sorted(log.glob("events_*"), key=lambda part: int(part.name.split("_")[1])) if log.is_dir() else [log]
    for part in parts:
        with _opened(part) as lines:
            yield from (json.loads(line) for line in lines if line.endswith(b"\n"))


def _opened(part: Path) -> io.BufferedReader:
    file = part.open("rb")
    if ".zstd" not in part.suffixes:
        return file
    return io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True))


def _gigabytes(size: str) -> float:
    amount, unit = re.fullmatch(r"(\d+)([kmgt]?)b?", size.lower()).groups()
    return int(amount) * _GB_PER_UNIT[unit or "m"]
