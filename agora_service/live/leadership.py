"""Which replica admits tasks: one row in the database, which its holder keeps renewing.

The lease only says when another replica may take over. What keeps two from granting the same capacity is the term:
every write of a leader names its own, and fails once another has begun.
"""

import time
from dataclasses import dataclass, field

from sqlalchemy import Connection, func, select, update

from agora_service.model.errors import StorageError
from agora_service.storage.database import Database
from agora_service.storage.documents import Now
from agora_service.storage.tables import leader

LEASE_S = 5

_ALONE_AFTER_S = 60


class NotLeadingError(Exception):
    """This replica cannot answer for live runs. `url` is the leader's; without one, none has led `since`."""

    def __init__(self, url: str | None, since: float) -> None:
        self.url, self.since = url, since


@dataclass
class Term:
    """One replica's time as the leader."""

    number: int
    gap_s: float | None
    """How long the last one's lease had been over. None for the first of all."""
    began_at: float = field(default_factory=time.monotonic)
    is_alone: bool = False
    """Whether, when it last wrote, no other replica had been seen for a minute."""
    is_over: bool = False

    def renew(self, connection: Connection) -> None:
        """Begin a transaction with this, and it is stored only if no later term has begun."""
        _release_if_paused(connection)
        renewal = update(leader).filter_by(term=self.number).values(lease_ends_at=Now() + LEASE_S)
        unfollowed_s = None if self.is_over else connection.scalar(renewal.returning(Now() - leader.c.followed_at))
        if unfollowed_s is None:
            self.is_over = True
            raise NotLeadingError(None, time.monotonic())
        self.is_alone = unfollowed_s > _ALONE_AFTER_S


class Leadership:
    """One replica's part in the election. `url` is where the others reach it. Its methods are for one thread."""

    def __init__(self, database: Database, url: str) -> None:
        self._database, self._url = database, url
        self.term: Term | None = None
        self.leader_url: str | None = None
        """Another replica's, while that leads."""
        self.led_at = time.monotonic()
        """When any replica was last known to lead."""
        self._is_first_round = True
        self._patient_until = 0.0

    def contest(self) -> None:
        """Keep the lead, take it if it is free, or follow. Raises `StorageError`."""
        try:
            with self._database.transaction() as connection:
                term = self._kept(connection) or self._taken(connection)
        except StorageError:
            # Nobody could renew during an outage, so the leader first gets the time to do so.
            self._patient_until = time.monotonic() + LEASE_S
            raise
        self.term, self._is_first_round = term, False
        if term or self.leader_url:
            self.led_at = time.monotonic()

    def resign(self) -> None:
        """Let another take over at once. Raises `StorageError`."""
        if term := self.term:
            self.term, term.is_over = None, True
            with self._database.transaction() as connection:
                connection.execute(update(leader).filter_by(term=term.number).values(lease_ends_at=Now(), url=None))

    def _kept(self, connection: Connection) -> Term | None:
        try:
            if self.term:
                self.term.renew(connection)
        except NotLeadingError:
            return None
        return self.term

    def _taken(self, connection: Connection) -> Term | None:
        _release_if_paused(connection)
        row = connection.execute(select(leader, Now().label("now")).with_for_update()).one()
        gap_s = row.now - row.lease_ends_at
        # Whoever had this address before is gone, since we have it now.
        is_vacant = row.url is None or (self._is_first_round and row.url == self._url)
        self.leader_url = row.url if gap_s < 0 and not is_vacant else None
        if not (is_vacant or (gap_s >= 0 and time.monotonic() >= self._patient_until)):
            connection.execute(update(leader).values(followed_at=Now()))
            return None
        connection.execute(update(leader).values(term=row.term + 1, url=self._url))
        term = Term(row.term + 1, max(gap_s, 0.0) if row.term else None)
        term.renew(connection)
        return term


def _release_if_paused(connection: Connection) -> None:
    """Or a replica that is paused while it has the row would keep all others from leading."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.set_config("idle_in_transaction_session_timeout", f"{LEASE_S}s", True)))
