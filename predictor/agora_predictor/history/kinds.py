"""Tells a job's light runs from its heavy ones, and picks those that the next run will be like.

Only what comes and goes is a kind. A lone slow run and a lasting change are left to the predictor and to `trends`.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, groupby
from statistics import median
from typing import NamedTuple

from agora_predictor.history.calendar import DAY_S, Calendar, starts_s
from agora_predictor.history.run import Run
from agora_predictor.prediction import Cluster

# Heavy over light. A smaller difference needs more to back it: the calendar, or many runs of both kinds.
_LEAST_RATIO = 1.25
_CLEAR_RATIO = 1.6
_FAR_RATIO = 2.2
# A freak run can take five times as long as usual. Beyond that, it is the others that had nothing to do.
_EMPTY_RATIO = 10
# Any one bell-shaped group can be cut into two that are 2.7 of their scatters apart, and a steady trend into 3.5.
_LEAST_SCATTERS_APART = 4.5
_USUAL_SCATTER = 0.05
_USUAL_SCATTER_WORTH_RUNS = 2
# Runtime is taken to fall with one of these powers of the cores.
_SCALINGS = (1.0, 0.75, 0.5, 0.0)
# What slower machines, or too little memory per core, may cost beyond what fewer cores do.
_WORSE_CLUSTER_FACTOR = 4
_LESS_MEMORY_FACTOR = 10
_FEWEST_RUNS_ACROSS_SIZES = 6

_COMMON_SHARE = 0.15
_LATEST_RUNS = 70
# A long weekend gives three light days in a row.
_FEWEST_LASTING_RUNS = 4
_LONG_WEEKEND_S = 3.5 * DAY_S
_FORGOTTEN_S = 100 * DAY_S
_WEEK_RUNS = 7
_HOLIDAY_RUNS = 14
_MONTH_RUNS = 35
_MONTH_END_RUNS = 5


@dataclass(frozen=True, slots=True)
class LikeRuns:
    """The runs to predict from, and why any others are not among them."""

    runs: Sequence[Run]
    reasons: tuple[str, ...] = ()


def like_the_next(runs: Sequence[Run], input_gb: float | None, due_at: Sequence[datetime]) -> LikeRuns:
    """Of runs oldest first, those of the kind that is due. Where that is in any doubt, it is the heavy kind."""
    split = _split(runs)
    if split and split.by_input and input_gb:
        return LikeRuns(runs)
    if split and (chosen := _choose(split, input_gb, due_at)):
        # One kind may be two again, as with weekends, weekdays and month ends.
        within = like_the_next(chosen.runs, input_gb, due_at)
        return LikeRuns(within.runs, (*chosen.reasons, *within.reasons))
    # A freak run or a change may hide two kinds in the rest.
    rest = split.usual if split else runs[-_LATEST_RUNS:]
    if _FEWEST_LASTING_RUNS <= len(rest) < len(runs) and (within := like_the_next(rest, input_gb, due_at)).reasons:
        return within
    return LikeRuns(runs)


class _Cut(NamedTuple):
    """Where logarithms fall into two groups."""

    misfit: float
    ratio: float
    """Between the groups' means."""
    gap: float
    """The ratio between their nearest members."""
    is_heavy: list[bool]


class _Split:
    """Runs that fall into light and heavy ones, for whatever reason."""

    def __init__(self, runs: Sequence[Run], cut: _Cut, *, by_input: bool) -> None:
        self.runs, self.is_heavy, self.ratio, self.by_input = runs, cut.is_heavy, cut.ratio, by_input
        self.light = [run for run, heavy in zip(runs, cut.is_heavy, strict=True) if not heavy]
        self.heavy = [run for run, heavy in zip(runs, cut.is_heavy, strict=True) if heavy]
        streaks = [(heavy, len(list(streak))) for heavy, streak in groupby(cut.is_heavy)]
        self.light_streaks = [length for heavy, length in streaks if not heavy]
        self.heavy_streaks = [length for heavy, length in streaks if heavy]
        self.is_certain = by_input or _outlasts(self.heavy, self.light, _CLEAR_RATIO)
        """Whether neither the clusters nor chance explain it."""
        self.is_far = self.is_certain and cut.gap >= _FAR_RATIO

    @property
    def usual(self) -> list[Run]:
        """Those like the latest run, unless that is a freak."""
        return self.heavy if self.is_heavy[-1] and self.is_heavy[-2] else self.light

    def __str__(self) -> str:
        heavy, light = self._figure(self.heavy), self._figure(self.light)
        return f"{len(self.heavy)} heavy, of about {heavy}, and {len(self.light)} light, of about {light}"

    def _figure(self, runs: Sequence[Run]) -> str:
        if self.by_input:
            return gigabytes(median(run.input_gb or 0 for run in runs[-_WEEK_RUNS:]))
        return f"{median(run.runtime_s for run in runs[-_WEEK_RUNS:]):,.0f} s"


def gigabytes(size_gb: float) -> str:
    return f"{size_gb:,.0f} GB" if size_gb >= 100 else f"{size_gb:.3g} GB"


def _choose(split: _Split, input_gb: float | None, due_at: Sequence[datetime]) -> LikeRuns | None:
    """None if all the runs are to be predicted from."""
    calendar = Calendar(split.runs, split.is_heavy, due_at)
    if _are_kinds(split, calendar):
        if _heavy_has_ended(split) and not calendar.is_monthly:
            since = split.light_streaks[-1]
            return LikeRuns(split.light, (f"The job has changed: none of its last {since} runs was a heavy one.",))
        # Heavy runs that began at a month's turn, and have yet to end, may be a lasting change.
        may_last = len(split.heavy_streaks) == 1 and split.is_heavy[-1]
        if not may_last and calendar.only_light_is_due and _is_light_input(input_gb, split):
            kind, why = split.light, "By the calendar a light one is due, so predictions are for those."
        else:
            kind, why = split.heavy, "Predictions are for the heavy ones, as no calendar shows that a light one is due."
        return LikeRuns(kind, (f"Its runs are of two kinds: {split}. {why}",))
    if split.is_far and _light_is_unproven(split):
        count = len(split.light)
        runs = "1 run was far lighter than the rest, and is" if count == 1 else f"{count} far lighter runs are"
        return LikeRuns(split.heavy, (f"{runs} left out until more show that it lasts.",))
    return None


def _are_kinds(split: _Split, calendar: Calendar) -> bool:
    """Whether both light and heavy runs come again and again."""
    if len(split.light) < 2:
        return False
    if (split.is_certain and calendar.is_monthly) or (split.is_far and calendar.heavy_day_is_due_again):
        return True
    if len(split.heavy_streaks) == 1:
        has_come_and_gone = not (split.is_heavy[0] or split.is_heavy[-1])
        return split.is_far and has_come_and_gone and 1 < len(split.heavy) <= _MONTH_END_RUNS
    if not split.is_certain:
        # Once each kind has been given a size of its own, only the calendar still tells them apart.
        is_by_size = not _outlasts(split.heavy, split.light, _LEAST_RATIO)
        return calendar.has_pattern(beyond_doubt=is_by_size)
    if calendar.has_pattern():
        return True
    # Most jobs have a slow run now and then.
    is_common = len(split.heavy) >= _COMMON_SHARE * len(split.runs)
    is_lately = sum(split.is_heavy[-_LATEST_RUNS:]) > 1
    return split.ratio >= _CLEAR_RATIO if is_common else split.ratio >= _FAR_RATIO and is_lately


def _heavy_has_ended(split: _Split) -> bool:
    """Whether the job has been light for far longer than it ever was between heavy runs."""
    *earlier, latest = split.light_streaks
    patience = max(2 * max(earlier, default=0), _HOLIDAY_RUNS) if len(split.heavy_streaks) > 1 else _MONTH_RUNS
    return not split.is_heavy[-1] and latest > patience and _outlasts_a_weekend(split)


def _light_is_unproven(split: _Split) -> bool:
    """Whether the light runs may be an empty input or a first weekend, and not what the job has become."""
    heavy_at, latest_at = split.heavy[-1].ended_at, split.runs[-1].ended_at
    if heavy_at and latest_at and latest_at.timestamp() - heavy_at.timestamp() > _FORGOTTEN_S:
        return False
    if len(split.heavy) == 1:
        return len(split.light) < _FEWEST_LASTING_RUNS - 1 and split.ratio >= _EMPTY_RATIO
    if len(split.light) == 1:
        return not split.by_input or split.is_heavy[0]
    is_first_drop = len(split.heavy_streaks) == 1 and not split.is_heavy[-1]
    # A job with nothing to do has little to save, and much to lose when its input comes back.
    fewest = _HOLIDAY_RUNS if split.ratio >= _EMPTY_RATIO else _FEWEST_LASTING_RUNS
    return is_first_drop and (split.light_streaks[-1] < fewest or not _outlasts_a_weekend(split))


def _outlasts_a_weekend(split: _Split) -> bool:
    """Of the latest light runs. A job that runs many times a day has a long streak of them in any weekend."""
    starts = starts_s(split.runs)
    return not starts or starts[-1] - starts[-split.light_streaks[-1] - 1] > _LONG_WEEKEND_S


def _is_light_input(input_gb: float | None, split: _Split) -> bool:
    """A stated input beats the calendar."""
    return not input_gb or input_gb <= _LEAST_RATIO * max(run.input_gb or 0 for run in split.light)


def _split(runs: Sequence[Run]) -> _Split | None:
    """By input where every run states one, since no cluster changes that. Otherwise by runtime."""
    if len(runs) < 2:
        return None
    if all(run.input_gb for run in runs):
        cut = _best_cut([[math.log(run.input_gb or 1) for run in runs]])
        if cut and cut.ratio >= _CLEAR_RATIO:
            return _Split(runs, cut, by_input=True)
    runtimes, cores = [math.log(run.runtime_s) for run in runs], [math.log(run.cluster.cores) for run in runs]
    scalings = _SCALINGS if min(cores) < max(cores) else (0.0,)
    cut = _best_cut([[time + power * size for time, size in zip(runtimes, cores, strict=True)] for power in scalings])
    return _Split(runs, cut, by_input=False) if cut else None


def _best_cut(measures: Sequence[list[float]]) -> _Cut | None:
    """Two groups by one measure mean nothing if another measure makes one tighter group of them."""
    candidates = [levels for measure in measures for levels in _with_and_without_drift(measure)]
    best = min(filter(None, map(_cut, candidates)), default=None)
    return best if best and best.misfit < min(map(_misfit, candidates)) else None


def _misfit(levels: Sequence[float]) -> float:
    return math.hypot(*levels) ** 2 - sum(levels) ** 2 / len(levels)


def _with_and_without_drift(levels: list[float]) -> Iterator[list[float]]:
    """In a job that grows, today's light runs may be as large as its first heavy ones."""
    yield levels
    if len(levels) >= 2 * _WEEK_RUNS:
        drift = median(b - a for a, b in zip(levels, levels[_WEEK_RUNS:], strict=False)) / _WEEK_RUNS
        if abs(drift) * len(levels) > math.log(_CLEAR_RATIO):
            yield [level - drift * index for index, level in enumerate(levels)]


def _cut(levels: Sequence[float]) -> _Cut | None:
    """Of the cuts that leave two groups well apart, the one that leaves the least scatter within them."""
    ordered, count = sorted(levels), len(levels)
    if ordered[-1] - ordered[0] < math.log(_LEAST_RATIO):
        return None
    sums, as_one = list(accumulate(ordered)), _misfit(ordered)
    prior, runs_of_scatter = _USUAL_SCATTER**2 * _USUAL_SCATTER_WORTH_RUNS, count - 2 + _USUAL_SCATTER_WORTH_RUNS
    # Among few runs, chance leaves wider gaps.
    clear_gap = math.log(_CLEAR_RATIO if count >= 2 * _WEEK_RUNS else _FAR_RATIO)
    least_apart, found = math.log(_LEAST_RATIO), []
    mean_gap = (ordered[-1] - ordered[0]) / count
    for light in [index for index in range(1, count) if ordered[index] - ordered[index - 1] > mean_gap]:
        apart = (sums[-1] - sums[light - 1]) / (count - light) - sums[light - 1] / light
        misfit = as_one - apart**2 * light * (count - light) / count
        gap = ordered[light] - ordered[light - 1]
        is_apart = gap >= clear_gap or apart**2 * runs_of_scatter >= _LEAST_SCATTERS_APART**2 * (misfit + prior)
        if is_apart and apart >= least_apart:
            found.append((misfit, apart, gap, ordered[light]))
    if not found:
        return None
    misfit, apart, gap, least_heavy = min(found)
    return _Cut(round(misfit, 9), math.exp(apart), math.exp(gap), [level >= least_heavy for level in levels])


def _outlasts(heavy: Sequence[Run], light: Sequence[Run], ratio: float) -> bool:
    """Whether on some two clusters heavy runs took `ratio` times longer than those and their inputs explain."""
    scales = any(run.log and run.log.scales for run in (*heavy, *light))
    is_sparse, shorter = len(heavy) + len(light) < _FEWEST_RUNS_ACROSS_SIZES, _typical_runs(light)
    return any(
        long.runtime_s >= ratio * short.runtime_s * _handicap(long, short, scales=scales, is_sparse=is_sparse)
        for long in _typical_runs(heavy)
        for short in shorter
    )


def _typical_runs(runs: Sequence[Run]) -> list[Run]:
    """The median run on each cluster."""
    on: defaultdict[Cluster, list[Run]] = defaultdict(list)
    for run in runs[-_LATEST_RUNS:]:
        on[run.cluster].append(run)
    return [sorted(own, key=lambda run: run.runtime_s)[len(own) // 2] for own in on.values()]


def _handicap(run: Run, other: Run, *, scales: bool, is_sparse: bool) -> float:
    """How many times longer than `other` the same job could have taken, with the cluster and input of `run`."""
    own, others = run.cluster, other.cluster
    if own.partitions != others.partitions:
        return math.inf
    more_input = max(run.input_gb / other.input_gb, 1) if run.input_gb and other.input_gb else 1
    fewer_cores = others.cores / own.cores
    gb_per_core, others_gb_per_core = ((each.memory_gb or 0) / each.cores_per_worker for each in (own, others))
    if 0 < gb_per_core < others_gb_per_core:
        return more_input * max(fewer_cores, 1) * _LESS_MEMORY_FACTOR
    if fewer_cores > 1 or own.instance_type != others.instance_type or (is_sparse and own != others):
        return more_input * max(fewer_cores, 1) * _WORSE_CLUSTER_FACTOR
    # A job that picks its own size takes more cores because it has more to do. Others may be slowed by them.
    return more_input * (fewer_cores if scales else 1 / math.sqrt(fewer_cores))
