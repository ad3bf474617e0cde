"""Sends each raised alert to the log, and then to each of `AGORA_NOTIFY`'s URLs until that has taken it."""

import logging
from collections import Counter
from typing import Any
from urllib.parse import urlencode

from sqlalchemy import ColumnElement, Row, and_, delete, insert, select, update

from agora_service.alerts.alert import ANNOUNCEMENT, Alert, AlertKind
from agora_service.model.quantities import DAY_S
from agora_service.settings import Settings, notify_urls
from agora_service.storage.database import Database
from agora_service.storage.documents import Now
from agora_service.storage.tables import alerts, key_of, unsent_alerts
from agora_service.text import wording

_RETRY_S = 60
_TRIED_FOR_S = DAY_S
_KEPT_FOR_S = 90 * DAY_S

_log = logging.getLogger(__name__)


class Sender:
    """Its methods raise `DatabaseUnavailableError`. Links lead to the service at `url`."""

    def __init__(self, settings: Settings, database: Database, url: str) -> None:
        self._database, self._url = database, url
        self._targets = {key_of(target): target for target in notify_urls(settings.notify)}
        self.announced: Counter[AlertKind] = Counter()
        self.failures = 0

    def announce(self) -> None:
        """It waits for no URL, so the log and the metrics are on time whatever those do."""
        while row := self._next_of([ANNOUNCEMENT]):
            with self._database.transaction() as connection:
                if not connection.execute(delete(unsent_alerts).where(_is(row))).rowcount:
                    continue
                for key in self._targets:
                    connection.execute(insert(unsent_alerts).values(alert_key=row.alert_key, target_key=key, due_at=0))
            alert = Alert(**row.content)
            self.announced[alert.kind] += 1
            level = logging.INFO if alert.kind == "weekly_summary" else logging.WARNING
            facts = {"alert": alert.kind, "dag_id": alert.dag_id, "link": self._link(alert)}
            _log.log(level, "%s", wording.printable(alert.text), extra=facts)

    def send_one(self) -> bool:
        """Return whether there was one."""
        if not (self._targets and (row := self._next_of(list(self._targets)))):
            return False
        later, is_due = update(unsent_alerts).values(due_at=Now() + _RETRY_S), unsent_alerts.c.due_at <= Now()
        with self._database.transaction() as connection:  # A leader that is handing over may be here too.
            if not connection.execute(later.where(_is(row), is_due)).rowcount:
                return True
        was_taken = self._notify(row.target_key, Alert(**row.content))
        with self._database.transaction() as connection:
            if was_taken:
                connection.execute(delete(unsent_alerts).where(_is(row)))
            else:  # All of this URL's wait, or the others' would be behind each one's timeout.
                connection.execute(later.filter_by(target_key=row.target_key))
                connection.execute(update(unsent_alerts).where(_is(row)).values(due_at=Now() + 2 * _RETRY_S))
        return True

    def prune(self) -> None:
        given_up = select(alerts.c.alert_key).where(alerts.c.raised_at < Now() - _TRIED_FOR_S)
        with self._database.transaction() as connection:
            connection.execute(delete(unsent_alerts).where(unsent_alerts.c.alert_key.in_(given_up)))
            connection.execute(delete(alerts).where(alerts.c.raised_at < Now() - _KEPT_FOR_S))

    def _next_of(self, target_keys: list[str]) -> Row[Any] | None:
        due = select(unsent_alerts, alerts.c.content).join(alerts).where(unsent_alerts.c.due_at <= Now())
        first = due.where(unsent_alerts.c.target_key.in_(target_keys)).order_by(unsent_alerts.c.due_at, "raised_at")
        with self._database.reading() as connection:
            return connection.execute(first.limit(1)).first()

    def _notify(self, target_key: str, alert: Alert) -> bool:
        from apprise import Apprise, NotifyFormat, NotifyType  # Loading it takes a second.

        level = NotifyType.INFO if alert.kind in ("weekly_summary", "approval_needed") else NotifyType.WARNING
        body = f"{alert.text}\n{self._link(alert)}"
        if Apprise(self._targets[target_key]).notify(body, alert.title, level, NotifyFormat.TEXT):
            return True
        self.failures += 1
        number = list(self._targets).index(target_key) + 1
        _log.warning("URL %d of AGORA_NOTIFY did not take an alert. It is tried again for a day.", number)
        return False

    def _link(self, alert: Alert) -> str:
        return f"{self._url}/pages/{alert.page}?{urlencode(alert.query)}"


def _is(row: Row[Any]) -> ColumnElement[bool]:
    return and_(unsent_alerts.c.alert_key == row.alert_key, unsent_alerts.c.target_key == row.target_key)
