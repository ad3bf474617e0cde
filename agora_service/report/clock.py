"""Turns a plan's seconds into the times that people read."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from agora_service.model.window import Window
from agora_service.report import wording

_MOST_DAYS_BY_NAME = 6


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
        return cls(window.moment(0), window.end - window.start > timedelta(days=_MOST_DAYS_BY_NAME))

    def moment(self, seconds: float) -> datetime | None:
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
        moment = self.moment(seconds)
        if moment is None:
            return seconds
        return 3600 * moment.hour + 60 * moment.minute + moment.second + seconds - round(seconds)

    def _zone_if_repeated(self, seconds: float) -> str:
        moment = self.moment(seconds)
        is_repeated = moment and moment.replace(fold=0).utcoffset() != moment.replace(fold=1).utcoffset()
        return f" {moment:%Z}" if is_repeated else ""

    def _write(self, seconds: float, layout: str) -> str:
        moment = self.moment(seconds)
        return moment.strftime(layout) if moment else wording.duration(seconds)
