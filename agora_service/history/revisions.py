"""Each history's revision, by which whatever was worked out from its runs is known to be out of date."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import Connection, exc, func, select

from agora_service.history.ids import task_of
from agora_service.history.queries import history_key
from agora_service.storage.database import Database, DatabaseUnavailableError
from agora_service.storage.documents import Now
from agora_service.storage.tables import histories, key_of, runs

_log = logging.getLogger(__name__)


class Revision(NamedTuple):
    """Read it before the runs. What is worked out from them may then be newer than its `number`, but never older."""

    key: str
    history_id: str
    number: int


def revise(database: Database, connection: Connection, history_ids: Iterable[str]) -> None:
    """For every transaction that changes what is known of these histories' runs.

    This also makes writers take turns. Or two with the same runs would both count them, or deadlock.
    """
    dag_keys = {history_key(history_id): key_of(task_of(history_id).dag) for history_id in history_ids}
    if rows := [{"history_key": key, "dag_key": dag_keys[key]} for key in sorted(dag_keys)]:
        first = database.insert(histories).values(revision=1, changed_at=Now())
        later = {"revision": histories.c.revision + 1, "changed_at": Now()}
        connection.execute(first.on_conflict_do_update(index_elements=["history_key"], set_=later), rows)


def revisions(database: Database) -> list[Revision]:
    """Of every history that has runs, in order of id. They are sorted here, as each back end has its own alphabet."""
    # Stepping from each key to the next reads one entry of the index for a history, where DISTINCT reads them all.
    least = select(func.min(runs.c.history_key).label("key"))
    keys = least.cte("history_keys", recursive=True)
    following = least.where(runs.c.history_key > keys.c.key).scalar_subquery()
    keys = keys.union_all(select(following).where(keys.c.key.is_not(None)))
    name = select(runs.c.history_id).where(runs.c.history_key == keys.c.key).order_by(runs.c.run_key).limit(1)
    number = select(histories.c.revision).where(histories.c.history_key == keys.c.key)
    query = select(keys.c.key, name.scalar_subquery(), func.coalesce(number.scalar_subquery(), 0))
    with database.reading() as connection:
        found = map(Revision._make, connection.execute(query.where(keys.c.key.is_not(None))))
        return sorted(found, key=lambda revision: revision.history_id)


@contextmanager
def unless_read_only() -> Iterator[None]:
    """Around a reader's keeping of what it has worked out. A full disk or a role that only reads costs no answer."""
    try:
        yield
    except (DatabaseUnavailableError, exc.DBAPIError) as error:
        _log.info("What was worked out from the runs is not kept. %s", error)
