import pytest
from sqlalchemy import update

from agora_service.live.leadership import Leadership, NotLeadingError
from agora_service.storage.database import DatabaseUnavailableError
from agora_service.storage.tables import leader

ONE, OTHER = "http://127.0.0.1:1", "http://127.0.0.1:2"


def contested(database, url):
    (leadership := Leadership(database, url)).contest()
    return leadership


def lapse(database, for_s=1):
    with database.transaction() as connection:
        connection.execute(update(leader).values(lease_ends_at=leader.c.lease_ends_at - 5 - for_s))


def test_one_leads_until_its_lease_lapses_and_can_then_write_nothing(database):
    one = contested(database, ONE)
    assert (one.term.number, one.term.gap_s, one.term.is_alone) == (1, None, True)
    other, first = contested(database, OTHER), one.term
    one.contest()
    assert (other.term, other.leader_url, one.term, first.is_alone) == (None, ONE, first, False)
    lapse(database, for_s=30)
    other.contest()
    assert (other.term.number, other.term.gap_s >= 30) == (2, True)
    with pytest.raises(NotLeadingError), database.transaction() as connection:
        first.renew(connection)
    one.contest()
    assert (one.term, one.leader_url, first.is_over) == (None, OTHER, True)


def test_nobody_waits_for_a_leader_that_has_resigned_or_whose_address_it_has(database):
    one, other = contested(database, ONE), contested(database, OTHER)
    one.resign()
    other.contest()
    assert other.term.number == 2
    assert contested(database, OTHER).term.number == 3
    other.contest()
    assert other.term is None


def test_after_an_outage_the_leader_gets_the_time_to_renew(database, monkeypatch):
    def refuse():
        raise DatabaseUnavailableError("It is away.")

    one, other = contested(database, ONE), contested(database, OTHER)
    lapse(database)
    with monkeypatch.context() as patch, pytest.raises(DatabaseUnavailableError):  # noqa: PT012
        patch.setattr(database, "transaction", refuse)
        other.contest()
    other.contest()
    one.contest()
    assert (one.term.number, other.term) == (1, None)
