"""Deadlines as people write them: a time of day somewhere, or a span from the run's start."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from agora_service.formats.durations import parse_duration
from agora_service.formats.errors import quoted
from agora_service.formats.time_zones import parse_zone
from agora_service.model import ProblemError

_LONGEST_TEXT = 100
_LONGEST_SPAN = timedelta(days=366)
_FORMS = "Write a time of day such as '06:30 Europe/Berlin', or a span from the run's start such as '2h'."
_WORDS = {"noon": "12:00", "midnight": "00:00"}
_CLOCK = re.compile(
    r"(?P<hour>[0-9]{1,2})(?:[:.](?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}))?)?"
    r" ?(?:(?P<half>[ap])\.?m\b\.?)?(?P<zone>(?![0-9:.]).*)"
)


@dataclass(frozen=True, slots=True)
class TimeOfDay:
    """Falls due every day, by the clocks of one place."""

    time: time
    zone: tzinfo | None = None
    """None if the text names none."""

    def first_after(self, start: datetime, default_zone: tzinfo = UTC) -> datetime:
        """In UTC. A time that the clocks skip falls due as they jump; one that they repeat, each time."""
        zone = self.zone or default_zone
        today = start.astimezone(zone).date()
        days = (today + timedelta(days=ahead) for ahead in range(3))
        return min(moment for day in days for moment in _moments(day, self.time, zone) if moment > start)


@dataclass(frozen=True, slots=True)
class Span:
    """Falls due this long after the run's start, whatever the clocks do."""

    length: timedelta

    def first_after(self, start: datetime, default_zone: tzinfo = UTC) -> datetime:
        return start.astimezone(UTC) + self.length


Deadline = TimeOfDay | Span


def parse_deadline(written: object) -> Deadline:
    """Read `06:30 Europe/Berlin`, `6 pm UTC+2`, `noon New York` or `1h 30min`. Raises `ProblemError`."""
    if not isinstance(written, str) or len(written) > _LONGEST_TEXT:
        # YAML reads a bare 6:30 as the number 390.
        raise ProblemError(f"The deadline is {quoted(written)}. {_FORMS} Put it in quotes.")
    text = " ".join(unicodedata.normalize("NFKC", written).replace("\ufeff", "").lower().split())
    text = re.sub(r"^(by|before|at|within|in) ", "", text.strip("'\"\u2018\u2019\u201c\u201d"))
    try:
        seconds = parse_duration(text)
        return _time_of_day(text) if seconds is None else _span(seconds)
    except ProblemError as error:
        raise ProblemError(f"The deadline {quoted(written)} cannot be read. {error}") from None


def _span(seconds: float) -> Span:
    if not 0 < seconds <= _LONGEST_SPAN.total_seconds():
        raise ProblemError("Give a span above zero, and of a year at most.")
    return Span(timedelta(seconds=seconds))


def _time_of_day(text: str) -> TimeOfDay:
    found = _CLOCK.fullmatch(re.sub(r"^(?:12 )?(noon|midnight)\b", lambda word: _WORDS[word[1]], text))
    if not found or not (found["minute"] or found["half"]):
        raise ProblemError(_FORMS)
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"] and 1 <= hour <= 12:
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    elif found["half"]:
        raise ProblemError("With am or pm, give an hour from 1 to 12.")
    if (hour, minute, second) > (24, 0, 0) or max(minute, second) > 59:
        raise ProblemError("Give a time from 00:00 to 24:00.")
    place = found["zone"].strip(" ,()[]").removeprefix("in ").removesuffix(" time")
    return TimeOfDay(time(hour % 24, minute, second), parse_zone(place) if place else None)


def _moments(day: date, clock: time, zone: tzinfo) -> list[datetime]:
    """When the zone's clocks reach this time on this day."""
    wall = datetime.combine(day, clock)
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first <= second:
        return [first, second]
    # In a gap the two readings swap, and the jump lies between them. Clocks change on a whole minute.
    jump = second.replace(second=0)
    while jump.astimezone(zone).replace(tzinfo=None) < wall:
        jump += timedelta(minutes=1)
    return [jump]
