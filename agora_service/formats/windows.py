"""The stretch of time to plan, as people write it."""

import re
from datetime import UTC, datetime, time, timedelta, tzinfo

from agora_service.formats.deadlines import TimeOfDay, parse_deadline
from agora_service.formats.errors import quoted
from agora_service.formats.time_zones import parse_zone
from agora_service.model import ProblemError

_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}
_DAY_AND_REST = re.compile(rf"([0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}|{'|'.join(_DAYS_AHEAD)})(?:[t ]|$)(.*)")
_WHOLE_DAYS = re.compile(r"([1-9][0-9]{0,2}) ?(?:d|days?)")
_YEARS = range(1971, 3000)
_FORMS = "Write a day such as '2026-03-29' or 'tomorrow', a time such as '18:00', or both."


def parse_moment(written: str, zone: tzinfo, after: datetime) -> datetime:
    """Read `2026-03-29`, `tomorrow 18:00` or ISO 8601; or `18:00`, `8h` or `7d`, which count from `after`.

    The result is in UTC. Raises `ProblemError`.
    """
    text = " ".join(written.lower().split())
    try:
        if text == "now":
            return after.astimezone(UTC).replace(second=0, microsecond=0)
        if found := _DAY_AND_REST.fullmatch(text):
            return _on_day(found[1], re.sub(r"(?<=:[0-9]{2})\.0+", "", found[2]), zone, after)
        if found := _WHOLE_DAYS.fullmatch(text):
            return days_later(after, zone, int(found[1]))
        return parse_deadline(text).first_after(after, zone)
    except ValueError:
        raise ProblemError(f"{quoted(written)} is not a time. {_FORMS}") from None


def days_later(moment: datetime, zone: tzinfo, days: int = 1) -> datetime:
    """At the same time by the clock: a day has 23 or 25 hours when the clocks change."""
    return (moment.astimezone(zone) + timedelta(days=days)).astimezone(UTC)


def _on_day(day_text: str, rest: str, zone: tzinfo, now: datetime) -> datetime:
    if day_text in _DAYS_AHEAD:
        day = now.astimezone(zone).date() + timedelta(days=_DAYS_AHEAD[day_text])
    else:
        day = datetime.fromisoformat(day_text).date()
    clock = parse_deadline(rest) if rest[:1].isdigit() else TimeOfDay(time(), parse_zone(rest) if rest else None)
    if day.year not in _YEARS or not isinstance(clock, TimeOfDay):
        raise ValueError(rest)
    day += timedelta(days=rest.startswith("24"))
    midnight = datetime.combine(day, time(), clock.zone or zone).astimezone(UTC)
    return clock.first_after(midnight - timedelta(seconds=1), zone)
