"""An alert, and its raising. Any process may raise one; the leader then sends it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Literal

from sqlalchemy import select

from agora_service.storage.database import Database
from agora_service.storage.documents import Now
from agora_service.storage.tables import alerts, key_of, unsent_alerts

AlertKind = Literal[
    "deadline_at_risk", "deadline_missed", "job_regressed", "resize_undone", "approval_needed", "weekly_summary"
]

ANNOUNCEMENT = ""
"""The target that every alert has first: the service's own log."""


@dataclass(frozen=True)
class Alert:
    """Two of one kind with the same `subject` are the same alert. `page` and `query` make its link."""

    kind: AlertKind
    subject: tuple[str, ...]
    dag_id: str | None
    text: str
    page: str
    query: Mapping[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"AGORA: {self.kind.replace('_', ' ')}" + (f" in {self.dag_id}" if self.dag_id else "")


def raise_alerts(database: Database, raised: Iterable[Alert]) -> None:
    """One that was raised before is left out. Raises `DatabaseUnavailableError`."""
    if not (new := {key_of(alert.kind, *alert.subject): alert for alert in raised}):
        return
    with database.transaction() as connection:
        for key, alert in sorted(new.items()):
            insert = database.insert(alerts).values(alert_key=key, raised_at=Now(), content=asdict(alert))
            if connection.execute(insert.on_conflict_do_nothing().returning(alerts.c.alert_key)).first():
                connection.execute(unsent_alerts.insert().values(alert_key=key, target_key=ANNOUNCEMENT, due_at=0))


def was_raised(database: Database, kind: AlertKind, subjects: Iterable[tuple[str, ...]]) -> bool:
    query = select(alerts.c.alert_key).where(alerts.c.alert_key.in_([key_of(kind, *each) for each in subjects]))
    with database.reading() as connection:
        return connection.scalar(query.limit(1)) is not None
