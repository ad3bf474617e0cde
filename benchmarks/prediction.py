"""`make bench-prediction`: the figures in docs/internals/benchmarks.md. They do not depend on the hardware."""

import random
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean, median
from unittest.mock import patch

from agora_predictor import History, Prior, Run, lesson_of
from benchmarks import replayed_logs, scaling_curves
from benchmarks.data import data_folder
from benchmarks.prior import prior_without
from benchmarks.scaling_curves import Curve, CurveKey, Score, Trial, named, non_negative_usl, score

_DRAWS = 10
_RUNS_IN_A_LESSON = 8
_USL = "Non-negative USL"
_PEERS = {"Linear": named("linear"), "Ernest": named("ernest"), _USL: non_negative_usl}


def main() -> int:
    data = data_folder()
    if not (data / "spark").is_dir():
        sys.exit(f"There is no benchmark data in {data}. Set AGORA_DATA (see docs/internals/development.md).")
    curves = scaling_curves.read_curves(data)
    print(
        "Median / mean absolute error in percent; the shares of runs inside the 10 to 90% interval, and within the "
        "90th and 98th percentiles; and 100 times the pinball loss. No prior has seen the job that it predicts."
    )
    missed = [*_at_other_sizes(curves), *_elsewhere(curves), *_with_lessons(curves), *_from_logs(data)]
    print("", *(f"Missed: {target}" for target in missed or ["no target"]), sep="\n")
    return 1 if missed else 0


def _at_other_sizes(curves: Mapping[CurveKey, Curve]) -> Iterable[str]:
    _heading("Known", list(_PEERS))
    for known in (1, 2, 3, 5):
        trials = list(scaling_curves.other_sizes(curves, known, _DRAWS))
        ours, peers = _row(f"{known} size{'s' * (known > 1)}", trials, list(_PEERS))
        targets = {
            "mean below Ernest's": ours.mean_error < peers["Ernest"].mean_error,
            "median no worse than USL's": ours.median_error <= peers[_USL].median_error,
            "mean no worse than USL's": ours.mean_error <= peers[_USL].mean_error,
            "coverage of 70 to 90%": 0.7 <= ours.coverage <= 0.9,
        }
        yield from (f"{target}, at {known} known sizes" for target, met in targets.items() if not met)
        for source in sorted({key.source for key in curves}) if known == 2 else ():
            _row(f"2 sizes, {source} alone", (trial for trial in trials if trial.job[0] == source), list(_PEERS))


def _elsewhere(curves: Mapping[CurveKey, Curve]) -> Iterable[str]:
    _heading("Known, and asked", ["Linear"])
    ours, _ = _row("1 run, other instance types", scaling_curves.other_types(curves, 3 * _DRAWS), ["Linear"])
    if ours.median_error > 0.15:
        yield "a median of 15% on other instance types"
    _row("1 run, another input size", scaling_curves.other_inputs(curves, _DRAWS), ["Linear"])
    _row("1 size, the next smaller", scaling_curves.next_smaller(curves, 1), ["Linear"])
    _row("3 sizes, the next smaller", scaling_curves.next_smaller(curves, 3), ["Linear"])
    _row("1 run, the same cluster", scaling_curves.same_size(curves, 1), ["Linear"])
    _row("3 runs, the same cluster", scaling_curves.same_size(curves, 3), ["Linear"])


def _with_lessons(curves: Mapping[CurveKey, Curve]) -> Iterable[str]:
    """Scout as an installation that the prior knows nothing of, whose other jobs have each run on a few clusters."""
    rng, histories = random.Random(0), []
    for key, runs in scaling_curves.workloads(curves).items():
        if key.source == "scout":
            shown = tuple(Run(each, runs[each][0]) for each in rng.sample(list(runs), _RUNS_IN_A_LESSON))
            histories.append((key.job, History(shown, all_runs=shown)))
    unseen = prior_without(*sorted({job for job, _ in histories}))
    trials = list(scaling_curves.other_types(curves, 3 * _DRAWS))
    _heading("1 run, other instance types, with no Scout job in the prior", [])
    for name, prior in (("With CoreMark", unseen), ("Without CoreMark", replace(unseen, coremarks={}))):
        with patch.object(Prior, "shipped", return_value=prior):
            taught = prior.with_lessons(filter(None, (lesson_of(history, job) for job, history in histories)))
        before, _ = _row(name, trials, [], lambda _, prior=prior: prior)
        after, _ = _row(f"{name}, and the other jobs' lessons", trials, [], taught.without)
        if after.median_error >= before.median_error:
            yield f"a gain from lessons, {name[0].lower()}{name[1:]}"


def _from_logs(data: Path) -> Iterable[str]:
    whole, in_stages = zip(*map(replayed_logs.own_size_errors, replayed_logs.public_logs(data)), strict=True)
    print(f"\nReplay of {len(whole)} logs at their own size, before calibration")
    for part, errors in (("Whole run", whole), ("Inside stages", in_stages)):
        print(f"{part}: median {median(errors):.1%}, mean {mean(errors):.1%}, worst {max(errors):.1%}")
    if median(whole) > 0.02:
        yield "2% at a log's own size"
    _heading("From one log, at another size", ["Linear"])
    pairs = {"example jobs": replayed_logs.example_pairs(), "stage times": replayed_logs.stage_time_pairs(data)}
    for name, generated in pairs.items():
        if not (trials := list(generated)):
            yield f"a measurement on the {name}; record them with `python -m tests.dags.record_pairs`"
            continue
        ours, _ = _row(name, trials, ["Linear"])
        if ours.median_error > 0.05 or ours.mean_error > 0.08:
            yield f"5% median and 8% mean from one log, on the {name}"


def _heading(title: str, peers: Sequence[str]) -> None:
    cells = (title, "Trials", "AGORA", "Inside", "Within 90th", "Within 98th", "Pinball", *peers)
    print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|")


def _row(
    title: str, trials: Iterable[Trial], peers: Sequence[str], prior_for: Callable[[str], Prior] = prior_without
) -> tuple[Score, dict[str, Score]]:
    listed = [replace(trial, history=replace(trial.history, prior=prior_for(trial.job[1]))) for trial in trials]
    ours, others = score(listed, named("agora")), {name: score(listed, _PEERS[name]) for name in peers}
    shares = (f"{ours.coverage:.0%}", f"{ours.within_90:.0%}", f"{ours.within_98:.1%}")
    cells = (title, len(listed), ours, *shares, f"{100 * ours.pinball:.2f}", *others.values())
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return ours, others


if __name__ == "__main__":
    sys.exit(main())
