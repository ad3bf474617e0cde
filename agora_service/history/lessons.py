"""What each task's runs teach the others: one stored lesson a history, and the prior that they make together."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import exists, func, select

from agora_predictor import History, Lesson, PredictorError, Prior, lesson_of
from agora_service.history.queries import IS_COMPLETE, composed, fact, history_key, runs_and_logs
from agora_service.model import ProblemError
from agora_service.model.errors import StorageError
from agora_service.sizing import Size
from agora_service.storage.database import Database
from agora_service.storage.tables import key_of, lessons, runs

_LESSON = TypeAdapter(Lesson)
_WEEK_S = 7 * 86_400
# Among thousands of tasks some lesson changes every minute, and a few hardly move the prior.
_STALE_SHARE = 0.01

_log = logging.getLogger(__name__)


class _CachedPrior(NamedTuple):
    prior: Prior
    shipped: Prior
    rows: int
    learnt_at: float


_priors: WeakKeyDictionary[Database, _CachedPrior] = WeakKeyDictionary()


class LessonStore:
    """`history_of` reads a task's runs as the predictor takes them."""

    def __init__(self, database: Database, history_of: Callable[[str], History | None]) -> None:
        self._database, self._history_of = database, history_of

    def update(self, history_id: str) -> None:
        """Work a task's lesson out again if its runs have news. It never raises, since those are stored by now."""
        try:
            self._update(history_id)
        except StorageError as error:
            _log.warning("The lesson of %r waits for its next run. %s", history_id, error)

    def catch_up(self) -> Iterator[str]:
        """Work out, one at a time, those of the histories from before an upgrade. Raises `StorageError`."""
        with self._database.reading() as connection:
            pending = connection.scalars(select(lessons.c.history_id).where(lessons.c.digest.is_(None))).all()
        for history_id in pending:
            self._update(history_id)
            yield history_id

    def prior(self) -> Prior:
        """The shipped one with every lesson. While the database is away, it is as it last was."""
        cached = _priors.get(self._database)
        try:
            if cached is None or self._is_stale(cached):
                cached = _priors[self._database] = self._read()
        except StorageError:
            return cached.prior if cached else Prior.shipped()
        return cached.prior

    def _update(self, history_id: str) -> None:
        key = history_key(history_id)
        digest, stored = self._digests(key)
        if digest == stored:
            return
        row = {"digest": digest, "content": self._worked_out(history_id), "learnt_at": time.time()}
        upsert = self._database.insert(lessons).on_conflict_do_update(index_elements=["history_key"], set_=row)
        with self._database.transaction() as connection:
            if connection.scalar(select(exists().where(runs.c.history_key == key))):  # Unless deleted meanwhile.
                connection.execute(upsert, {"history_key": key, "history_id": composed(history_id), **row})

    def _digests(self, key: str) -> tuple[str, str | None]:
        """Of its runs, and of those that its lesson is from.

        It changes with a new size, a size's first log or failure, twice as many runs on a size, or a new week.
        """
        kind = [*map(fact, Size.model_fields), fact("failed"), IS_COMPLETE, runs.c.log_id.is_(None)]
        of_runs = select(
            *(each.label(f"part_{at}") for at, each in enumerate(kind)), fact("ended_at").label("ended_at")
        )
        *parts, ended_at = of_runs.select_from(runs_and_logs).where(runs.c.history_key == key).subquery().c
        with self._database.reading() as connection:
            kinds = connection.execute(select(func.count(), func.max(ended_at), *parts).group_by(*parts)).all()
            stored = connection.scalar(select(lessons.c.digest).where(lessons.c.history_key == key))
        week = max((latest_s // _WEEK_S for _, latest_s, *_ in kinds), default=None)
        return key_of(week, *sorted(repr((count.bit_length(), *rest)) for count, _, *rest in kinds)), stored

    def _worked_out(self, history_id: str) -> str | None:
        try:
            history = self._history_of(history_id)
            lesson = history and lesson_of(history, task=composed(history_id))
            return _LESSON.dump_json(lesson).decode() if lesson else None
        except (ProblemError, PredictorError):
            return None  # Nothing can be predicted from these runs, and sizing tells their owner why.
        except StorageError:
            raise
        except Exception:
            _log.exception("The lesson of %r cannot be worked out.", history_id)
            return None

    def _is_stale(self, cached: _CachedPrior) -> bool:
        query = select(func.count(), func.count().filter(lessons.c.learnt_at > cached.learnt_at)).select_from(lessons)
        with self._database.reading() as connection:
            rows, newer = connection.execute(query).one()
        return cached.shipped is not Prior.shipped() or newer + max(cached.rows - rows, 0) > _STALE_SHARE * rows

    def _read(self) -> _CachedPrior:
        with self._database.reading() as connection:
            rows = connection.execute(select(lessons).order_by(lessons.c.history_key)).all()
        read = []
        for content in filter(None, (row.content for row in rows)):
            with suppress(ValidationError):  # Another release wrote it. It is worked out again within a week of runs.
                read.append(_LESSON.validate_json(content))
        shipped, learnt_at = Prior.shipped(), max((row.learnt_at for row in rows), default=0.0)
        return _CachedPrior(shipped.with_lessons(read) if read else shipped, shipped, len(rows), learnt_at)
