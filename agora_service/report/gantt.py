"""Gantt charts side by side on one time scale, in groups that open and zoom."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from markupsafe import Markup

from agora_service.report.charts import Axis, Scale, Tone
from agora_service.report.templating import render
from agora_service.text.wording import Clock

_MOST_ROWS_SHOWN_AT_ONCE = 40


@dataclass(frozen=True, slots=True)
class Bar:
    start_s: float
    end_s: float
    tone: Tone = "plan"
    tooltip: str = ""


@dataclass(frozen=True, slots=True)
class GanttRow:
    """`lanes` holds its bars in each of the charts. `times` has in words what is not to be left to a tooltip."""

    label: str
    lanes: Sequence[Sequence[Bar]]
    note: str = ""
    href: str | None = None
    times: str = ""


@dataclass(frozen=True)
class Group:
    """Rows, or further groups, that fold into one line. `anchor` is an id for links to it."""

    label: str
    rows: Sequence["GanttRow | Group"]
    note: str = ""
    deadline_s: float | None = None
    anchor: str | None = None
    times: str = ""

    @cached_property
    def lanes(self) -> list[list[Bar]]:
        """When any of its rows is busy."""
        by_lane = zip(*(row.lanes for row in self.rows), strict=True)
        return [_merged([bar for bars in lane for bar in bars]) for lane in by_lane]

    @cached_property
    def size(self) -> int:
        """How many lines it has when all is open, besides its own."""
        return sum(1 + row.size if isinstance(row, Group) else 1 for row in self.rows)


def gantt(
    groups: Sequence[Group],
    lanes: Sequence[str] = ("Baseline", "Plan"),
    clock: Clock | None = None,
    legend: Sequence[tuple[str, Tone]] = (),
) -> Markup:
    """Draw a chart for each of `lanes`. Among many rows, groups start closed and open on a time scale of their own."""
    axis = Axis(clock=clock or Clock(), from_zero=False)
    everything = Group("", groups)
    is_long = everything.size > _MOST_ROWS_SHOWN_AT_ONCE

    def scale_of(group: Group) -> Scale:
        times = [time for lane in group.lanes for bar in lane for time in (bar.start_s, bar.end_s)]
        return Scale.around(axis, times + _near(list(_deadlines(group)), times))

    return render(
        "gantt.html",
        everything=everything,
        names=lanes,
        legend=legend,
        scale_of=scale_of,
        has_deadlines=any(True for _ in _deadlines(everything)),
        is_long=is_long,
        is_folded=is_long and len(groups) > 1,
    )


def _merged(bars: list[Bar]) -> list[Bar]:
    """Join bars of one tone that touch. The plain tones come first, so that they do not cover the others."""
    by_tone: dict[Tone, list[Bar]] = {}
    for bar in sorted(bars, key=lambda bar: bar.start_s):
        joined = by_tone.setdefault(bar.tone, [])
        if joined and bar.start_s <= joined[-1].end_s:
            joined[-1] = Bar(joined[-1].start_s, max(joined[-1].end_s, bar.end_s), bar.tone)
        else:
            joined.append(Bar(bar.start_s, bar.end_s, bar.tone))
    return [bar for tone in sorted(by_tone, key=lambda tone: tone not in ("plan", "baseline")) for bar in by_tone[tone]]


def _deadlines(group: Group) -> Iterator[float]:
    if group.deadline_s is not None:
        yield group.deadline_s
    for row in group.rows:
        if isinstance(row, Group):
            yield from _deadlines(row)


def _near(deadlines: list[float], times: list[float]) -> list[float]:
    """Leave out deadlines so far off that showing them would squeeze the bars."""
    if not times:
        return deadlines
    reach = (max(times) - min(times)) / 2
    earliest, latest = min(times) - reach, max(times) + reach
    return [deadline for deadline in deadlines if earliest <= deadline <= latest]
