"""Puts the API's spellings of schedules and time zones in those of a problem file."""

import re
from collections.abc import Mapping

_ON_ASSETS = re.compile(r"(?:Partitioned )?(?:Asset|Dataset)(?: or |$)")
_TIMEDELTA = re.compile(r"(?:(?P<days>\d+) days?, )?(?P<hours>\d+):(?P<minutes>\d\d):(?P<seconds>\d\d)(?:\.\d+)?")
_UNITS = {"days": "d", "hours": "h", "minutes": "m", "seconds": "s"}
_SECONDS_IN = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_QUOTED = re.compile(r"""['"]([^'"]+)['"]""")


def schedule_in(timetable: object) -> str | None:
    """The part of a timetable that goes by the clock. What has no form in a problem file comes back as it is."""
    if isinstance(timetable, dict):
        if "value" not in timetable:
            return _interval({key: value for key, value in timetable.items() if key != "__type"})
        timetable = timetable["value"]
    text = _ON_ASSETS.sub("", str(timetable), count=1)
    if found := _TIMEDELTA.fullmatch(text):
        return _interval({unit: int(amount or 0) for unit, amount in found.groupdict().items()})
    if text.startswith("relativedelta("):
        return _interval(dict(re.findall(r"(\w+)=\+?([^,)]+)", text)))
    return None if text in ("", "None") else text


def zone_in(timezone: str) -> str:
    """Airflow 2 sends `Timezone('Europe/Berlin')`."""
    found = _QUOTED.search(timezone)
    return found[1] if found else timezone


def _interval(parts: Mapping[str, object]) -> str:
    given = {unit: str(amount) for unit, amount in parts.items() if amount and unit != "microseconds"}
    if not all(unit in _UNITS and amount.isdecimal() for unit, amount in given.items()):
        return f"relativedelta({', '.join(f'{unit}={amount}' for unit, amount in given.items())})"
    rest_s, text = sum(int(amount) * _SECONDS_IN[unit] for unit, amount in given.items()), ""
    for unit, letter in _UNITS.items():
        amount, rest_s = divmod(rest_s, _SECONDS_IN[unit])
        text += f"{amount}{letter}" if amount else ""
    return text or "0s"
