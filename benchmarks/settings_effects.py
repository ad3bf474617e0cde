"""Predicts real runs from a log of the same job with another heap or other shuffle partitions.

`python -m benchmarks.settings_effects FOLDER` takes a folder with a folder for each log. A job is an application name.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path

from agora_predictor import Cluster, Clusters, EventLog, History, Run, fit_predictor, read_event_log
from benchmarks.scaling_curves import Trial, named, score

_SETTINGS = {"Heap": ("memory_gb",), "Partitions": ("partitions",), "Both": ("memory_gb", "partitions")}


def pairs(logs: Sequence[EventLog], settings: Sequence[str]) -> Iterator[tuple[Run, Run]]:
    """The runs of a job that differ in all of these fields of `Cluster`, and in nothing else."""
    jobs = defaultdict(list)
    for log in logs:
        if log.complete and not log.failed:
            jobs[log.app_name, log.adaptive, log.scales].append(Run.from_log(log))
    for runs in jobs.values():
        for shown, hidden in permutations(runs, 2):
            asked = {name: getattr(hidden.cluster, name) for name in settings}
            all_differ = all(getattr(shown.cluster, name) != value for name, value in asked.items())
            if all_differ and replace(shown.cluster, **asked) == hidden.cluster:
                yield shown, hidden


def _size(cluster: Cluster) -> str:
    return f"{cluster.memory_gb or 1:.2g} GB, {cluster.partitions}"


def _trial(shown: Run, hidden: Run) -> Trial:
    """Prints the pair too. The CPU time of its tasks is less disturbed by a busy machine than its runtime."""
    assert shown.log is not None
    assert hidden.log is not None
    history = History.of([shown])
    (predicted,) = fit_predictor(history).predict(Clusters.of([hidden.cluster]))
    low, middle, high, real = (
        seconds / shown.runtime_s
        for seconds in (predicted.low_s, predicted.runtime_s, predicted.high_s, hidden.runtime_s)
    )
    cpu_before, cpu_after = (sum(stage.cpu_ms for stage in log.stages) for log in (shown.log, hidden.log))
    print(
        f"| {shown.log.app_name} | {_size(shown.cluster)} | {_size(hidden.cluster)} | {middle:.2f} "
        f"({low:.2f} to {high:.2f}) | {real:.2f} | {cpu_after / max(cpu_before, 1):.2f} |"
    )
    return Trial(("pairs", shown.log.app_name or ""), history, {hidden.cluster: [hidden.runtime_s]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths = sorted(path for path in parser.parse_args().folder.iterdir() if path.is_dir())
    logs = [read_event_log(path) for path in paths]
    print(f"| Job | From | To | Predicted factor | Real | Tasks' CPU time |\n{'|---' * 6}|")
    trials = {title: [_trial(*pair) for pair in pairs(logs, settings)] for title, settings in _SETTINGS.items()}
    print(f"\n| Changed | Pairs | Median / mean error | Inside | If it had no effect |\n{'|---' * 5}|")
    for title, own in trials.items():
        if own:
            ours, unchanged = score(own, named("agora")), score(own, named("linear"))
            print(f"| {title} | {len(own)} | {ours} | {ours.coverage:.0%} | {unchanged} |")


if __name__ == "__main__":
    main()
