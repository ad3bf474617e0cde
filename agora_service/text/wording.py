"""Writes durations, costs, counts and a plan's times as people read them."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from agora_service.model.problem import Window
from agora_service.model.quantities import TOLERANCE

_MOST_DAYS_BY_NAME = 6


def duration(seconds: float) -> str:
    """Write `45s`, `12m05s` or `3h20m`, which a problem file can read back."""
    if seconds < 10:
        return f"{seconds:.2g}s" if seconds >= 0.01 else "0s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours}h{minutes:02}m"


def amount(cost: float) -> str:
    """Write a cost in cents, or finer when it is so small that cents would hide a change."""
    return f"{cost:,.2f}" if cost == 0 or cost >= 0.1 else f"{cost:.4f}"


def data_size(size_bytes: float) -> str:
    """Write `13 MB` or `1.5 GB`, in Spark's units of 1,024."""
    power = min(max(int(size_bytes).bit_length() - 1, 0) // 10, 4)
    number = size_bytes / 1024**power
    return f"{round(number, 1 if number < 100 and power else 0):g} {('B', 'KB', 'MB', 'GB', 'TB')[power]}"


def change(before: float, after: float) -> str:
    """Write the relative change. A rise from nothing has no percentage, and may be the worst of all."""
    if before == 0:
        return "up from 0" if after else "same"
    percent = round(100 * (after - before) / before, 1)
    return f"{percent:+.1f}%" if percent else "same"


def margin(spare_s: float) -> str:
    """Write how long before or after its deadline something ends."""
    return f"{duration(abs(spare_s))} {'late' if spare_s < -TOLERANCE else 'to spare'}"


def time_measure(measure: str) -> str:
    return measure.replace("_", " ")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot move the cursor or recolour a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def chance(probability: float) -> str:
    """Write a simulated chance, which is never a certainty, and never rounded up."""
    percent = math.floor(round(100 * probability, 6))
    return ">99%" if probability > 0.99 else f"{percent}%" if percent else "<1%"


@dataclass(frozen=True, slots=True)
class Clock:
    """`start` is second 0, in the zone to show. Without one, a time is written as the time since second 0."""

    start: datetime | None = None
    has_dates: bool = False
    """Whether it spans so many days that a weekday would not tell them apart."""

    @classmethod
    def of(cls, window: Window | None) -> "Clock":
        if window is None:
            return cls()
        return cls(window.timestamp(0), window.end - window.start > timedelta(days=_MOST_DAYS_BY_NAME))

    def timestamp(self, seconds: float) -> datetime | None:
        if self.start is None:
            return None
        # Adding in the zone itself would be an hour out after a clock change.
        return (self.start.astimezone(UTC) + timedelta(seconds=round(seconds))).astimezone(self.start.tzinfo)

    def time(self, seconds: float) -> str:
        return self._write(seconds, "%H:%M") + self._zone_if_repeated(seconds)

    def day(self, seconds: float) -> str:
        return self._write(seconds, "%d %b")

    def day_and_time(self, seconds: float) -> str:
        return self._write(seconds, "%d %b %H:%M" if self.has_dates else "%a %H:%M") + self._zone_if_repeated(seconds)

    def since_midnight_s(self, seconds: float) -> float:
        timestamp = self.timestamp(seconds)
        if timestamp is None:
            return seconds
        return 3600 * timestamp.hour + 60 * timestamp.minute + timestamp.second + seconds - round(seconds)

    def _zone_if_repeated(self, seconds: float) -> str:
        timestamp = self.timestamp(seconds)
        is_repeated = timestamp and timestamp.replace(fold=0).utcoffset() != timestamp.replace(fold=1).utcoffset()
        return f" {timestamp:%Z}" if is_repeated else ""

    def _write(self, seconds: float, layout: str) -> str:
        timestamp = self.timestamp(seconds)
        return timestamp.strftime(layout) if timestamp else duration(seconds)
