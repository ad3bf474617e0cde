"""How a job changes over time: at once, in its stages or its runtime, or by steady growth in its input or runtime.

A job that shrinks steadily is not followed.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import fmean, median
from typing import NamedTuple

from agora_predictor.history.calendar import DAY_S, starts_s, usual_gap
from agora_predictor.history.kinds import gigabytes
from agora_predictor.history.run import Run
from agora_predictor.prediction import Cluster

_Groups = dict[tuple[Cluster, int], list[tuple[int, float]]]

_CHANGE_WINDOW = 40
# One slow run is an accident.
_FEWEST_RUNS_SINCE = 2
_FEWEST_RUNS_BEFORE = 3
_LEAST_SHIFT = math.log(1.2)
_LEAST_SHIFT_IN_SCATTERS = 5
_LIKE_INPUT = math.log(1.15)
# Adaptive execution and retries change the count of stages a little from run to run.
_OTHER_STAGES_FACTOR = 1.5
_OTHER_STAGES_COUNT = 3

# Growth that began lately shows only in a short window, and slow growth only in a long one.
_WINDOWS = (5, 10, 30)
_FEWEST_RUNS = 3
_LEAST_GROWTH = 1.1
# Each half of a window has at least this share of its slope, or it is a step and no trend.
_LEAST_SHARE_IN_HALF = 1 / 3
_SPIKE_FACTOR = 1.5
_DIP_FACTOR = 1.25
_LIKE_FACTOR = 1.05


@dataclass(frozen=True, slots=True)
class ChangePoint:
    """From the run at `index` on, the job is another."""

    index: int
    factor: float | None
    """New runtimes over old ones, where there are runs that can be compared."""
    description: str


@dataclass(frozen=True, slots=True)
class Outlook:
    """The runs, with the runtimes that they would have when the next is due, and the input that it will read."""

    runs: Sequence[Run]
    input_gb: float | None
    trend: str | None = None


def latest_change(runs: Sequence[Run]) -> ChangePoint | None:
    changes = filter(None, (_change_of_runtime(runs), _change_of_stages(runs)))
    return max(changes, key=lambda change: change.index, default=None)


def outlook(runs: Sequence[Run], input_gb: float | None, due_at: Sequence[datetime]) -> Outlook:
    """A stated `input_gb` stands, unless no run states its own."""
    sizes_gb = [run.input_gb for run in runs if run.input_gb]
    plain = Outlook(runs, (input_gb or _usual_gb(sizes_gb)) if sizes_gb else None)
    if len(runs) < _FEWEST_RUNS:
        return plain
    timeline, latest_gb = _Timeline(runs, due_at), sizes_gb[-max(_WINDOWS) :]
    if not latest_gb or max(latest_gb) <= _LIKE_FACTOR * min(latest_gb):
        return _with_growing_runtime(plain, timeline)
    return plain if input_gb else _with_growing_input(plain, timeline)


def _change_of_stages(runs: Sequence[Run]) -> ChangePoint | None:
    logs = ((index, run.log) for index, run in enumerate(runs) if run.log)
    logged = [(index, log.completed_stages) for index, log in logs if log.complete and log.replayable]
    for (index, now), (_, before) in zip(logged[::-1], logged[-2::-1], strict=False):
        if abs(now - before) >= _OTHER_STAGES_COUNT and max(now, before) >= _OTHER_STAGES_FACTOR * min(now, before):
            return ChangePoint(
                index, None, f"The job has changed from {before} stages to {now}, so older runs count little."
            )
    return None


def _change_of_runtime(runs: Sequence[Run]) -> ChangePoint | None:
    """Try each recent run as the first of a new level, and keep the one that explains the most."""
    first = max(len(runs) - _CHANGE_WINDOW, 0)
    groups = _comparable(runs, first)
    best_gain, best = -math.inf, None
    for index in range(first + 1, len(runs) - _FEWEST_RUNS_SINCE + 1):
        if (found := _shift_at(groups, index)) and found[0] > best_gain:
            best_gain, best = found[0], (index, math.exp(found[1]))
    if best is None:
        return None
    index, factor = best
    return ChangePoint(
        index,
        factor,
        f"The job has changed: its last {len(runs) - index} runs took {factor:.2f} times as long as earlier ones on "
        "the same cluster. Predictions follow the new runs.",
    )


def _comparable(runs: Sequence[Run], first: int) -> _Groups:
    """Groups of runs on one cluster with much the same input, each run as its index and its log runtime."""
    latest_gb = runs[-1].input_gb or 1
    groups: _Groups = defaultdict(list)
    for index, run in enumerate(runs[first:], first):
        input_class = round(math.log((run.input_gb or 1) / latest_gb) / _LIKE_INPUT)
        groups[run.cluster, input_class].append((index, math.log(run.runtime_s)))
    return groups


def _shift_at(groups: _Groups, index: int) -> tuple[float, float] | None:
    """If the level shifts at `index` and stays there, return how much error that explains, and the shift."""
    since: list[tuple[int, float]] = []
    earlier: list[float] = []
    for group in groups.values():
        if group[0][0] < index <= group[-1][0]:
            before = [level for at, level in group if at < index]
            usual = median(before)
            earlier += [level - usual for level in before]
            since += [(at, level - usual) for at, level in group if at >= index]
    shifts = [each for _, each in sorted(since)]
    if not shifts:
        return None
    shift = median(shifts)
    is_clear = abs(shift) > max(_LEAST_SHIFT, _LEAST_SHIFT_IN_SCATTERS * median(map(abs, earlier)))
    if not is_clear or any(each / shift < 0.5 for each in shifts[-_FEWEST_RUNS_SINCE:]):
        return None
    # A job that has been this fast as often before, and slowed again, will slow again.
    if shift < 0 and sum(each / shift > 0.5 for each in earlier) >= len(shifts):
        return None
    # A search seldom repeats a size, so where repeats are too few, the sizes that are new since can bear them out.
    elsewhere = _shifts_on_new_clusters(groups, index)
    if len(shifts) < _FEWEST_RUNS_SINCE or len(earlier) < _FEWEST_RUNS_BEFORE:
        is_borne_out = len(elsewhere) >= _FEWEST_RUNS_SINCE and median(elsewhere) / shift > 0.5
        if not is_borne_out or index < _FEWEST_RUNS_BEFORE:
            return None
    return sum(abs(each) - abs(each - shift) for each in (*shifts, *elsewhere)), shift


def _shifts_on_new_clusters(groups: _Groups, index: int) -> list[float]:
    """How far each cluster first run since `index` is from the nearest before, beyond what its cores can explain."""
    before = {
        key: median(level for at, level in runs if at < index) for key, runs in groups.items() if runs[0][0] < index
    }
    shifts = []
    for (cluster, input_class), runs in groups.items():
        others = [
            (math.log(old.cores / cluster.cores), level)
            for (old, its), level in before.items()
            if its == input_class and old.partitions == cluster.partitions
        ]
        if others and runs[0][0] >= index:
            if_linear, usual = min(others, key=lambda other: abs(other[0]))
            shift = runs[0][1] - usual
            shifts.append(shift - median((0, shift, if_linear)))
    return shifts


class _Timeline:
    """When each run was and the last one planned for will be: in days where dates tell, and otherwise in runs."""

    def __init__(self, runs: Sequence[Run], due_at: Sequence[datetime]) -> None:
        starts = starts_s(runs)
        self.unit = "day" if starts else "run"
        self.times = [start_s / DAY_S for start_s in starts] if starts else list(map(float, range(len(runs))))
        due = [each.timestamp() / DAY_S for each in due_at] if starts else []
        self.due = max([self.times[-1] + max(usual_gap(self.times), 0), *due])


class _Point(NamedTuple):
    time: float
    value: float
    group: int = 0
    """Groups share a rate of growth, each at a level of its own."""


@dataclass(frozen=True, slots=True)
class _Trend:
    """A line through a window of points, or through their logarithms."""

    points: Sequence[_Point]
    is_geometric: bool
    slope: float
    middle: _Point
    """Where the line passes, for the latest point's group."""

    def at(self, time: float) -> float:
        """It is followed no further beyond its points than they span, and not before them."""
        first, last = self.points[0].time, self.points[-1].time
        level = self.middle.value + self.slope * (min(max(time, first), 2 * last - first) - self.middle.time)
        return math.exp(level) if self.is_geometric else level

    def rate(self, timeline: _Timeline) -> str:
        last, step = self.points[-1].time, min(timeline.times[-1] - timeline.times[-2], 1)
        # Growth from hour to hour says little of a whole day's.
        unit, step = ("run", step) if 0 < step < 0.5 else (timeline.unit, 1)
        share = math.expm1(self.slope * step) if self.is_geometric else self.slope * step / self.at(last)
        return f"about {round(100 * share, 1):g}% a {unit}"


def _usual_gb(sizes_gb: Sequence[float]) -> float:
    """The latest input, unless that is one dip."""
    usual_gb = median(sizes_gb[-_FEWEST_RUNS:])
    return usual_gb if len(sizes_gb) >= _FEWEST_RUNS and usual_gb > _DIP_FACTOR * sizes_gb[-1] else sizes_gb[-1]


def _with_growing_input(plain: Outlook, timeline: _Timeline) -> Outlook:
    points = [_Point(time, run.input_gb) for time, run in zip(timeline.times, plain.runs, strict=True) if run.input_gb]
    if not (trend := _steepest(points, timeline.due)):
        return plain
    next_gb = max(trend.at(timeline.due), plain.input_gb or 0)
    line = f"Its input grows by {trend.rate(timeline)}, so predictions are for {gigabytes(next_gb)}."
    return Outlook(plain.runs, next_gb, f"{line} The latest was {gigabytes(points[-1].value)}.")


def _with_growing_runtime(plain: Outlook, timeline: _Timeline) -> Outlook:
    timed = list(zip(timeline.times, plain.runs, strict=True))
    clusters = [run.cluster for run in plain.runs[-max(_WINDOWS) :]]
    points = [_Point(time, run.runtime_s, clusters.index(run.cluster)) for time, run in timed[-max(_WINDOWS) :]]
    if not (trend := _steepest(points, timeline.due)):
        return plain
    if len(trend.points) > _WINDOWS[-2]:
        # It may have been growing for longer, so what older runs would take today is not known.
        timed = timed[-max(_WINDOWS) :]
    due = trend.at(timeline.due)
    runs = [replace(run, runtime_s=run.runtime_s * due / trend.at(time)) for time, run in timed]
    more = due / trend.at(timeline.times[-1]) - 1
    line = f"Its runtime grows by {trend.rate(timeline)}, so predictions are for {more:.0%} more work than the latest."
    return Outlook(runs, plain.input_gb, line)


def _steepest(points: Sequence[_Point], due: float) -> _Trend | None:
    """That of the longest window that shows steady growth, unless a shorter one expects clearly more."""
    kept = list(_without_spikes(points[-max(_WINDOWS) :]))
    sizes = sorted({min(size, len(kept)) for size in _WINDOWS}, reverse=True)
    trends = [trend for size in sizes if (trend := _steady_growth(kept[-size:]))]
    most = max((trend.at(due) for trend in trends), default=0)
    return next((trend for trend in trends if trend.at(due) * _LIKE_FACTOR >= most), None)


def _without_spikes(points: Sequence[_Point]) -> Iterator[_Point]:
    for index, point in enumerate(points):
        around = [each.value for each in points[max(index - 1, 0) : index + 2 : 2] if each.group == point.group]
        if len(around) < 2 or min(around) / _SPIKE_FACTOR <= point.value <= max(around) * _SPIKE_FACTOR:
            yield point


def _steady_growth(points: Sequence[_Point]) -> _Trend | None:
    groups = len({point.group for point in points})
    if (freedom := len(points) - groups - 1) < 1 or (groups == 1 and points[-1].value <= points[0].value):
        return None
    # Across clusters only a share is comparable, so growth there is geometric.
    fits = [_fit(points, is_geometric=each) for each in ((True, False) if groups == 1 else (True,))]
    _, t_value, trend = min(fits, key=lambda fit: fit[0])
    # Student's t at about three chances in a thousand, and at one in seventy for three runs.
    if t_value < 3 + 20 / freedom**2:
        return None
    halves = points[: (len(points) + 1) // 2], points[len(points) // 2 :]
    least_slope = min(_fit(half, is_geometric=trend.is_geometric)[2].slope for half in halves)
    first, last = trend.at(points[0].time), trend.at(points[-1].time)
    return trend if least_slope >= _LEAST_SHARE_IN_HALF * trend.slope and last >= _LEAST_GROWTH * first > 0 else None


def _fit(points: Sequence[_Point], *, is_geometric: bool) -> tuple[float, float, _Trend]:
    """Least squares: the misfit in shares of the values, the slope over its standard error, and the line."""
    levels = [_Point(time, math.log(value), group) for time, value, group in points] if is_geometric else points
    middles = _middles(levels)
    offsets = [(each.time - middles[each.group].time, each.value - middles[each.group].value) for each in levels]
    spread = sum(time**2 for time, _ in offsets)
    slope = sum(time * level for time, level in offsets) / spread if spread else 0.0
    misses = [level - slope * time for time, level in offsets]
    variance = sum(miss**2 for miss in misses) / max(len(points) - len(middles) - 1, 1)
    shares = misses if is_geometric else [miss / each.value for miss, each in zip(misses, points, strict=True)]
    t_value = slope * math.sqrt(spread / max(variance, 1e-24))
    return sum(share**2 for share in shares), t_value, _Trend(points, is_geometric, slope, middles[points[-1].group])


def _middles(points: Sequence[_Point]) -> dict[int, _Point]:
    groups: defaultdict[int, list[_Point]] = defaultdict(list)
    for point in points:
        groups[point.group].append(point)
    return {
        group: _Point(fmean([each.time for each in own]), fmean([each.value for each in own]))
        for group, own in groups.items()
    }
