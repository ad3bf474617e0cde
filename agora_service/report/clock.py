"""Turns a plan's seconds into the times that people read."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from agora_service.model.window import Window
from agora_service.report import wording


@dataclass(frozen=True, slots=True)
class Clock:
    """`start` is second 0, in the zone to show. Without one, a time is written as the time since second 0."""

    start: datetime | None = None

    @classmethod
    def of(cls, window: Window | None) -> "Clock":
        return cls(window.moment(0) if window else None)

    def moment(self, seconds: float) -> datetime | None:
        if self.start is None:
            return None
        # Adding in the zone itself would be an hour out after a clock change.
        return (self.start.astimezone(UTC) + timedelta(seconds=round(seconds))).astimezone(self.start.tzinfo)

    def time(self, seconds: float) -> str:
        return self._write(seconds, "%H:%M")

    def day(self, seconds: float) -> str:
        return self._write(seconds, "%d %b")

    def day_and_time(self, seconds: float) -> str:
        return self._write(seconds, "%a %H:%M")

    def since_midnight_s(self, seconds: float) -> float:
        moment = self.moment(seconds)
        if moment is None:
            return seconds
        return 3600 * moment.hour + 60 * moment.minute + moment.second + seconds - round(seconds)

    def _write(self, seconds: float, layout: str) -> str:
        moment = self.moment(seconds)
        return moment.strftime(layout) if moment else wording.duration(seconds)
