"""Ties a problem's seconds to the clock."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime


@dataclass(frozen=True, slots=True)
class Window:
    """The runs that are due from `start` until just before `end` are planned. Second 0 is `start`."""

    start: AwareDatetime
    end: AwareDatetime
    timezone: str = "UTC"

    @property
    def zone(self) -> tzinfo | None:
        """A fixed offset has no entry in the zone database, and `start` carries it."""
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(self.timezone)
        return self.start.tzinfo

    def moment(self, seconds: float) -> datetime:
        """What the window's clocks show at this second of the plan."""
        return datetime.fromtimestamp(self.start.timestamp() + seconds, self.zone)

    def seconds(self, moment: datetime) -> float:
        # Subtracting two times of one zone would ignore a clock change between them.
        return moment.timestamp() - self.start.timestamp()
