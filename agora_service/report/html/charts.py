"""Line, step, dot and distribution charts, as SVG that stretches to any width and needs no script."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np
from markupsafe import Markup

from agora_service.report.html.pages import fragment
from agora_service.report.html.scales import Axis, Scale

Tone = Literal["plan", "baseline", "accent", "good", "warn", "bad"]
Point = tuple[float, float]

_MOST_DISTRIBUTION_STEPS = 400


@dataclass(frozen=True, slots=True)
class Line:
    name: str
    points: Sequence[Point]
    tone: Tone = "plan"
    shape: ClassVar[str] = "line"

    def outline(self) -> list[Point]:
        return list(self.points)


@dataclass(frozen=True, slots=True)
class Steps:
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
class Rule:
    """A dashed line across the chart, at `x` or at `y`."""

    name: str
    x: float | None = None
    y: float | None = None
    tone: Tone = "bad"
    shape: ClassVar[str] = "rule"

    def outline(self) -> list[Point]:
        return []


Mark = Line | Steps | Band | Dots | Rule


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    values: Sequence[float]
    tone: Tone = "plan"


def chart(title: str, x: Axis, y: Axis, marks: Sequence[Mark]) -> Markup:
    """Draw `marks`, later ones on top. Each that has a name is in the legend."""
    points = [point for mark in marks for point in mark.outline()]
    rules = [mark for mark in marks if isinstance(mark, Rule)]
    across = _scale(x, [point[0] for point in points], (rule.x for rule in rules))
    up = _scale(y, [point[1] for point in points], (rule.y for rule in rules))
    return fragment("chart.html", title=title, x=across, y=up, marks=marks)


def distribution(title: str, axis: Axis, samples: Sequence[Sample], up_to: float = np.inf) -> Markup:
    """Draw the share of each sample that is at or below each value, which needs no bins and shows any percentile."""
    lines = [Line(sample.name, _stairs(_cumulative(sample.values, up_to)), sample.tone) for sample in samples]
    return chart(title, axis, Axis("Share at or below", "percent"), lines)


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
