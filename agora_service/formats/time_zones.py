"""Time zones as people write them."""

import re
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from agora_service.formats.errors import quoted
from agora_service.model import ProblemError
from agora_service.model.errors import suggestion

_OFFSET = re.compile(r"(?:utc|gmt)? ?(?P<sign>[-+\u2212]) ?(?P<hours>[0-9]{1,2})(?::?(?P<minutes>[0-5][0-9]))?")
_LARGEST_OFFSET = timedelta(hours=14)
# Whoever writes EST in winter means New York's clocks in summer too.
_ABBREVIATIONS = {
    "Europe/Berlin": ("cet", "cest"),
    "America/New_York": ("et", "est", "edt", "eastern"),
    "America/Chicago": ("ct", "cdt", "central"),
    "America/Denver": ("mt", "mdt", "mountain"),
    "America/Los_Angeles": ("pt", "pst", "pdt", "pacific"),
    "Asia/Tokyo": ("jst",),
}
_AMBIGUOUS = ("ast", "bst", "cst", "ist", "mst")


def parse_zone(text: str) -> tzinfo:
    """Read `Europe/Berlin`, `new york`, `CET` or `UTC+2`, in any letter case. Raises `ProblemError`."""
    text = text.strip().lower()
    if text in ("z", "utc", "gmt"):
        return UTC
    if found := _OFFSET.fullmatch(text):
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        if offset <= _LARGEST_OFFSET:
            return timezone(offset if found["sign"] == "+" else -offset)
    if text in _AMBIGUOUS:
        raise ProblemError(f"{text.upper()} stands for several time zones. Name the place, as in Europe/London.")
    if name := _zone_names().get(text.replace(" ", "_")):
        return ZoneInfo(name)
    hint = suggestion(text.title(), sorted(set(_zone_names().values())))
    raise ProblemError(f"{quoted(text)} is not a time zone.{hint} Name one such as Europe/Berlin or UTC.")


@cache
def _zone_names() -> Mapping[str, str]:
    """Each zone by its name in lower case, and by its city unless that is in two parts of the world."""
    names = sorted(available_timezones() - {"localtime"})
    by_city: defaultdict[str, list[str]] = defaultdict(list)
    for name in names:
        if "/" in name and not name.startswith("Etc/"):
            by_city[name.rpartition("/")[2].lower()].append(name)
    cities = {city: zones[0] for city, zones in by_city.items() if len({z.partition("/")[0] for z in zones}) == 1}
    short = {word: name for name, words in _ABBREVIATIONS.items() for word in words}
    return cities | {name.lower(): name for name in names} | short
