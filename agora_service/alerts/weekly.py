"""The week's summary."""

from collections import Counter
from datetime import UTC, datetime

from sqlalchemy import select

from agora_service.alerts.alert import Alert, raise_alerts
from agora_service.analysis.savings.measuring import measure_savings
from agora_service.model.quantities import DAY_S
from agora_service.settings import Settings
from agora_service.storage.database import Database
from agora_service.storage.tables import alerts
from agora_service.text import wording

_DAYS, _MONDAY, _FROM_HOUR = 7, 0, 8


def summary_due(now_s: float) -> str | None:
    """The date of the summary that is due, if one is."""
    now = datetime.fromtimestamp(now_s, UTC)
    return f"{now:%Y-%m-%d}" if now.weekday() == _MONDAY and now.hour >= _FROM_HOUR else None


def summarise_week(date: str, now_s: float, settings: Settings, database: Database) -> None:
    """A week in which nothing happened has none."""
    savings = measure_savings(database, _DAYS, datetime.fromtimestamp(now_s, UTC))
    lines = [
        f"{wording.count(total.resized_runs, 'resized run')}, measured in {total.unit}: {total.verdict}."
        for total in savings.totals
    ]
    of_the_week = select(alerts.c.content).where(alerts.c.raised_at > now_s - _DAYS * DAY_S)
    with database.reading() as connection:
        kinds = Counter(content["kind"] for content in connection.scalars(of_the_week))
    del kinds["weekly_summary"]
    lines += [f"{kind.replace('_', ' ').capitalize()}: {count:,}." for kind, count in sorted(kinds.items())]
    if lines:
        text = "\n".join([f"The {_DAYS} days up to {date}, over all DAGs:", *lines])
        raise_alerts(database, [Alert("weekly_summary", (date,), None, text, "savings", {"days": str(_DAYS)})])
