"""Works out a DAG's time zone. The API gives the installation's default for every DAG, whatever its own is."""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone, tzinfo

from agora_service.formats.schedules import Cron

_OFFSETS = [timezone(timedelta(minutes=minutes)) for minutes in sorted(range(14 * 60, -12 * 60 - 1, -15), key=abs)]


def zone_that_fits(cron: Cron, due: datetime, zones: Sequence[tzinfo]) -> tzinfo | None:
    """The first of `zones` by whose clocks `cron` is due at that time."""
    return next((zone for zone in zones if next(cron.times_from(due, zone, due), None) == due), None)


def offset_that_fits(cron: Cron, due: datetime) -> tzinfo | None:
    """The nearest to UTC. One offset says nothing of when the clocks change."""
    return zone_that_fits(cron, due, _OFFSETS)
