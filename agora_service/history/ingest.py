"""Brings the event logs in the operator's folders, object stores and History Servers into stored history."""

import logging
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import bindparam, delete, select

from agora_predictor import PredictorError, read_event_log
from agora_service.history.ids import history_id_in
from agora_service.history.sources import FoundLog, LogSource, Unlisted, find_logs
from agora_service.history.store import StoredHistory
from agora_service.model import ProblemError
from agora_service.model.errors import StorageError
from agora_service.storage.database import Database
from agora_service.storage.tables import ingest_marks, key_of
from agora_service.text.errors import quoted

_log = logging.getLogger(__name__)

_RETRY_AFTER_S = 3600
_NO_END = "It has no end yet. If it never will, as on Databricks, use --take-unfinished (take_unfinished)."

Outcome = Literal["added", "known", "unfinished", "unmatched", "unreadable"]


def key_of_source(source: LogSource) -> str:
    """It stands for the source in the database and in messages, since a location may hold a password."""
    return key_of(*sorted(source.model_dump(exclude_defaults=True).items()))


class IngestMarks:
    """The marks of one source."""

    def __init__(self, database: Database, source_key: str) -> None:
        self._database = database
        self._source_key = source_key
        self._is_ours = ingest_marks.c.source_key == source_key

    def all(self) -> set[str]:
        with self._database.reading() as connection:
            return set(connection.scalars(select(ingest_marks.c.file_key).where(self._is_ours)))

    def has(self, file_key: str) -> bool:
        query = select(ingest_marks).where(self._is_ours, ingest_marks.c.file_key == file_key)
        with self._database.reading() as connection:
            return connection.execute(query).first() is not None

    def add(self, file_key: str) -> None:
        insert = self._database.insert(ingest_marks).on_conflict_do_nothing()
        with self._database.transaction() as connection:
            connection.execute(insert, {"source_key": self._source_key, "file_key": file_key})

    def remove(self, file_keys: Collection[str]) -> None:
        if file_keys:
            statement = delete(ingest_marks).where(self._is_ours, ingest_marks.c.file_key == bindparam("key"))
            with self._database.transaction() as connection:
                connection.execute(statement, [{"key": key} for key in sorted(file_keys)])


@dataclass(frozen=True, slots=True)
class Ingested:
    """What became of one log. An empty `path` is the source itself."""

    source: str
    path: str
    outcome: Outcome
    history_id: str | None = None
    reason: str | None = None


class Ingester:
    """Reads one source, as often as it is asked to. Any number of them may read the same source at once."""

    def __init__(self, database: Database, source: LogSource, history: StoredHistory | None = None) -> None:
        self._source = source
        self._history = history or StoredHistory(database)
        self._marks = IngestMarks(database, key_of_source(source))
        # A log that could not be stored is tried again once it changes or, in case its store was at fault, later.
        self._resting_until: dict[str, float] = {}

    def ingest(self, *, reread: bool = False) -> Iterator[Ingested]:
        """One pass. Only a failure of the database ends it early, with `StorageError`."""
        marked, listed, saw_all = self._marks.all(), set(), True
        self._resting_until = {key: end for key, end in self._resting_until.items() if end > time.monotonic()}
        for found in find_logs(self._source.location):
            if isinstance(found, Unlisted):
                saw_all = False
                yield self._result(found, "unreadable", reason=f"It cannot be listed: {found.cause}")
            elif self._source.wants(found.path):
                listed.add(key := key_of(found.path, found.state))
                if not reread and (key in marked or self._marks.has(key)):
                    yield self._result(found, "known")
                elif key not in self._resting_until:
                    yield self._take(found, key)
        if saw_all and listed:  # A folder that is suddenly empty may only be unmounted.
            self._marks.remove(marked - listed)

    def _take(self, found: FoundLog, key: str) -> Ingested:
        try:
            result = self._store(found)
        except (PredictorError, ProblemError) as error:
            result = self._result(found, "unreadable", reason=str(error))
        except StorageError:
            raise
        except Exception as error:
            _log.debug("Reading %r failed.", found.path, exc_info=True)
            result = self._result(found, "unreadable", reason=f"Reading it failed with {type(error).__name__}.")
        if result.history_id:
            self._marks.add(key)
        else:
            self._resting_until[key] = time.monotonic() + _RETRY_AFTER_S
        return result

    def _store(self, found: FoundLog) -> Ingested:
        source = self._source
        if found.in_progress and not source.take_unfinished:
            return self._result(found, "unfinished", reason="Spark is still writing it, or was killed.")
        log = read_event_log(found.location, name=found.path)
        if not log.complete and not source.take_unfinished:
            return self._result(found, "unfinished", reason=_NO_END)
        history_id = history_id_in(log.attempt_key) if log.attempt_key else source.history_of(found.path, log.app_name)
        if history_id is None:
            name, pattern = quoted(log.app_name, longest=220), quoted(source.name_pattern)
            return self._result(found, "unmatched", reason=f"Its application name, {name}, is not like {pattern}.")
        added = self._history.add_log(log, history_id, instance_type=source.instance_type)
        return self._result(found, "added" if added.is_new else "known", history_id)

    def _result(
        self, found: FoundLog | Unlisted, outcome: Outcome, history_id: str | None = None, reason: str | None = None
    ) -> Ingested:
        return Ingested(self._source.shown, found.path, outcome, history_id, reason)
