"""Line, step, dot and distribution charts and their axes, as SVG that stretches to any width and needs no script."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from markupsafe import Markup

from agora_service.report.templating import render
from agora_service.text.wording import Clock

_MOST_INTERVALS = 6
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_TIME_STEPS_S = (
    *(step * unit for unit in (1, _MINUTE) for step in (1, 2, 5, 10, 15, 30)),
    *(step * _HOUR for step in (1, 2, 3, 4, 6, 12, 24)),
)

Tone = Literal["plan", "baseline", "accent", "good", "warn", "bad"]
Point = tuple[float, float]

_MOST_DISTRIBUTION_STEPS = 400
_NOTE_WIDTH, _NOTE_HEIGHT = 13, 7
"""In percent of a chart on a phone."""


@dataclass(frozen=True, slots=True)
class Axis:
    """What a chart's values are. With a `clock`, they are seconds on it. A `percent` is given as a fraction."""

    label: str = ""
    kind: Literal["number", "duration", "percent"] = "number"
    clock: Clock | None = None
    from_zero: bool = True

    def write(self, value: float) -> str:
        if self.clock and self.clock.start:
            return self.clock.time(value)
        if self.clock or self.kind == "duration":
            return _round_duration(value)
        return f"{100 * value:.6g}%" if self.kind == "percent" else f"{value:,.10g}"


class _Tick(NamedTuple):
    at: float
    label: str


@dataclass(frozen=True, slots=True)
class Scale:
    """An axis fitted to values."""

    axis: Axis
    low: float
    high: float

    @classmethod
    def around(cls, axis: Axis, values: Iterable[float], *, margin: float = 0.02) -> "Scale":
        """Cover `values`, with `margin` times their range to spare at any end that is not zero."""
        known = [*values, *([0.0] if axis.from_zero else [])] or [0.0]
        low, high = min(known), max(known)
        if high - low > 1e-9 * abs(high):
            spare = (high - low) * margin
        else:  # A moment's distance from second 0, which may be in 1970, is no measure of anything.
            spare = _HOUR if axis.clock and axis.clock.start else abs(high) * margin or 1.0
        return cls(axis, max(0.0, low - spare) if low >= 0 else low - spare, high + spare)

    def at(self, value: float) -> float:
        """Return the place of `value`, in percent of the axis."""
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[_Tick]:
        clock, least = self.axis.clock, (self.high - self.low) / _MOST_INTERVALS
        is_time_of_day = bool(clock and clock.start)
        if clock or self.axis.kind == "duration":
            step = _time_step(max(least, _MINUTE) if is_time_of_day else least)
        else:
            step = _round_step(least)
        shift = clock.since_midnight_s(self.low) - self.low if clock else 0.0
        numbers = range(math.ceil((self.low + shift) / step), math.floor((self.high + shift) / step) + 1)
        values = [number * step - shift for number in numbers] or [self.low]
        write = clock.day if clock and is_time_of_day and step >= _DAY else self.axis.write
        return [_Tick(self.at(value), write(value)) for value in values]


@dataclass(frozen=True, slots=True)
class Polyline:
    name: str
    points: Sequence[Point]
    tone: Tone = "plan"
    shape: ClassVar[str] = "line"

    def outline(self) -> list[Point]:
        return list(self.points)


@dataclass(frozen=True, slots=True)
class Area:
    """A filled level that holds from each point to the next."""

    name: str
    points: Sequence[Point]
    tone: Tone = "plan"
    shape: ClassVar[str] = "area"

    def outline(self) -> list[Point]:
        stairs = _stairs(self.points)
        return [(stairs[0][0], 0.0), *stairs, (stairs[-1][0], 0.0)] if stairs else []


@dataclass(frozen=True, slots=True)
class Band:
    """An interval around a line. Each point is x, low and high."""

    name: str
    points: Sequence[tuple[float, float, float]]
    tone: Tone = "plan"
    shape: ClassVar[str] = "band"

    def outline(self) -> list[Point]:
        return [(x, low) for x, low, _ in self.points] + [(x, high) for x, _, high in reversed(self.points)]


@dataclass(frozen=True, slots=True)
class Dots:
    """Each point is x, y and perhaps a tooltip."""

    name: str
    points: Sequence[Point | tuple[float, float, str]]
    tone: Tone = "accent"
    shape: ClassVar[str] = "dots"

    def outline(self) -> list[Point]:
        return [(point[0], point[1]) for point in self.points]


@dataclass(frozen=True, slots=True)
class Rings:
    """Drawn around dots, to single them out."""

    name: str
    points: Sequence[Point]
    tone: Tone = "bad"
    shape: ClassVar[str] = "rings"

    def outline(self) -> list[Point]:
        return list(self.points)


@dataclass(frozen=True, slots=True)
class Notes:
    """Each point is x, y and a few letters to write above it. One that would cover an earlier one is left out."""

    points: Sequence[tuple[float, float, str]]
    name: ClassVar[str] = ""
    shape: ClassVar[str] = "notes"

    def outline(self) -> list[Point]:
        return [(x, y) for x, y, _ in self.points]

    def placed(self, across: Scale, up: Scale) -> list[tuple[float, float, str]]:
        """In percent of each axis."""
        placed: list[tuple[float, float, str]] = []
        for x, y, text in ((across.at(x), up.at(y), text) for x, y, text in self.points):
            if all(abs(x - other[0]) > _NOTE_WIDTH or abs(y - other[1]) > _NOTE_HEIGHT for other in placed):
                placed.append((x, y, text))
        return placed


@dataclass(frozen=True, slots=True)
class ReferenceLine:
    """A dashed line across the chart, at `x` or at `y`."""

    name: str
    x: float | None = None
    y: float | None = None
    tone: Tone = "bad"
    shape: ClassVar[str] = "rule"

    def outline(self) -> list[Point]:
        return []


Mark = Polyline | Area | Band | Dots | Rings | Notes | ReferenceLine


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    values: Sequence[float]
    tone: Tone = "plan"


def chart(title: str, x: Axis, y: Axis, marks: Sequence[Mark]) -> Markup:
    """Draw `marks`, later ones on top. Each that has a name is in the legend."""
    points = [point for mark in marks for point in mark.outline()]
    rules = [mark for mark in marks if isinstance(mark, ReferenceLine)]
    across = _scale(x, [point[0] for point in points], (rule.x for rule in rules))
    up = _scale(y, [point[1] for point in points], (rule.y for rule in rules))
    return render("chart.html", title=title, x=across, y=up, marks=marks)


def distribution(title: str, axis: Axis, samples: Sequence[Sample], up_to: float = np.inf) -> Markup:
    """Draw the share of each sample that is at or below each value, which needs no bins and shows any percentile."""
    lines = [Polyline(sample.name, _stairs(_cumulative(sample.values, up_to)), sample.tone) for sample in samples]
    return chart(title, axis, Axis("Share at or below", "percent"), lines)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _time_step(least_s: float) -> float:
    if least_s < 1:
        return _round_step(least_s)
    return next((step for step in _TIME_STEPS_S if step >= least_s), _round_step(least_s / _DAY) * _DAY)


def _round_duration(seconds: float) -> str:
    """Write `2h` or `1m30s`: exact, so that neighbouring labels differ, and without the parts that are zero."""
    hours, rest = divmod(round(abs(seconds), 6), _HOUR)
    parts = zip((hours, *divmod(rest, _MINUTE)), "hms", strict=True)
    return ("-" if seconds < 0 else "") + "".join(f"{amount:g}{unit}" for amount, unit in parts if amount) or "0"


def _scale(axis: Axis, values: list[float], ruled: Iterable[float | None]) -> Scale:
    margin = 0.02 if axis.clock else 0.06
    return Scale.around(axis, [*values, *(value for value in ruled if value is not None)], margin=margin)


def _cumulative(values: Sequence[float], up_to: float) -> list[Point]:
    ordered = np.sort([value for value in values if value <= up_to])
    if not len(ordered):
        return []
    ranks = np.linspace(0, len(ordered) - 1, min(len(ordered), _MOST_DISTRIBUTION_STEPS)).round().astype(int)
    return [(float(ordered[0]), 0.0), *((float(ordered[rank]), (rank + 1) / len(values)) for rank in ranks.tolist())]


def _stairs(points: Sequence[Point]) -> list[Point]:
    corners = [corner for (x, y), (next_x, _) in pairwise(points) for corner in ((x, y), (next_x, y))]
    return [*corners, *points[-1:]]
