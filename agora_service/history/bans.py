"""The sizes that went wrong for a task, and when one is banned."""

import time
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import delete, select

from agora_service.dispatch import RESCUE
from agora_service.history.queries import history_key, timestamp_of
from agora_service.history.records import StoredAttempt, StoredRun
from agora_service.model.quantities import LARGEST_INTEGER
from agora_service.sizing.size import DRIVER_HEAP
from agora_service.storage.database import Database
from agora_service.storage.tables import bans, key_of

BanReason = Literal["out_of_memory", "overrun", "failures", "by_hand"]

_OVERRUN_FACTOR = 1.5
# A short job doubles its time by waiting a moment for executors.
_LEAST_OVERRUN_S = 60
# On a size that has worked, one failure may be chance.
_FAILURES = 2


class Ban(BaseModel):
    """A size that went wrong, or that a person banned. The author's own size is used in spite of any ban."""

    id: str
    banned_at: datetime
    reason: BanReason
    option: str | None = Field(description="Null if it ran as written.")
    cores: int | None = Field(description="Of all its workers, if known.")
    memory_gb_per_core: float | None


class BanStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, history_id: str, reason: BanReason, option: str | None, cores: int | None, gb_per_core: float | None
    ) -> None:
        """The same ban is kept once."""
        cores = cores and min(cores, LARGEST_INTEGER)
        key, ban = history_key(history_id), {"reason": reason, "option": option, "cores": cores}
        row = {"history_key": key, "id": key_of(key, *ban.values(), gb_per_core), "banned_at": time.time(), **ban}
        with self._database.transaction() as connection:
            insert = self._database.insert(bans).on_conflict_do_nothing()
            connection.execute(insert, row | {"memory_gb_per_core": gb_per_core})

    def of(self, history_id: str) -> list[Ban]:
        """Oldest first."""
        return self.of_each([history_id])[history_id]

    def of_each(self, history_ids: Collection[str]) -> dict[str, list[Ban]]:
        found: dict[str, list[Ban]] = {history_key(history_id): [] for history_id in history_ids}
        query = select(bans).where(bans.c.history_key.in_(list(found))).order_by(bans.c.banned_at, bans.c.id)
        with self._database.reading() as connection:
            for row in connection.execute(query):
                found[row.history_key].append(Ban(**row._asdict() | {"banned_at": timestamp_of(row.banned_at)}))
        return {history_id: found[history_key(history_id)] for history_id in history_ids}

    def by_hand(self) -> dict[str, frozenset[str]]:
        """The names of the sizes that people have banned, by the key of their task's history."""
        found: dict[str, frozenset[str]] = {}
        with self._database.reading() as connection:
            for key, name in connection.execute(select(bans.c.history_key, bans.c.option).filter_by(reason="by_hand")):
                found[key] = found.get(key, frozenset()) | {name}
        return found

    def lift(self, history_id: str, ban_id: str | None = None) -> int:
        """Lift one ban, or all of a task's. Return how many that was."""
        lifted = [ban.id for ban in self.of(history_id) if ban_id in (None, ban.id)]
        with self._database.transaction() as connection:
            return connection.execute(delete(bans).where(bans.c.id.in_(lifted))).rowcount


def reason_to_ban(run: StoredRun, history: Sequence[StoredRun]) -> BanReason | None:
    """`history` has the task's runs, oldest first, and usually this one among them."""
    if run.out_of_memory:
        return None if _is_drivers_own_lack(run.attempt) else "out_of_memory"
    if not (run.attempt and run.attempt.resized) or run.attempt.option == RESCUE:
        return None
    if is_overrun(run, run.work_s):
        return "overrun"
    tries = [(each.attempt, each.failed) for each in history if each.attempt]
    on_option = [(attempt.dag_run_id, failed) for attempt, failed in tries if attempt.option == run.attempt.option]
    if run.failed and all(failed for _, failed in on_option):
        return "failures"
    # Instances of a mapped task fail together, so DAG runs are counted.
    failed_in = {dag_run for dag_run, failed in on_option if failed}
    latest = list(dict.fromkeys(dag_run for dag_run, _ in reversed(on_option)))[:_FAILURES]
    return "failures" if run.failed and len(failed_in.intersection(latest)) == _FAILURES else None


def _is_drivers_own_lack(attempt: StoredAttempt | None) -> bool:
    """A driver that ran out of no less than its author gave it says nothing of any size."""
    if attempt is None or attempt.memory_failure != "driver":
        return False
    return attempt.option == RESCUE or attempt.config.get(DRIVER_HEAP) == attempt.written.get(DRIVER_HEAP)


def is_overrun(run: StoredRun, seconds: float | None) -> bool:
    """Whether it was resized, and `seconds` are far more than it was predicted to take."""
    top_s = run.attempt and run.attempt.resized and (run.attempt.high_s or run.attempt.predicted_s)
    return bool(top_s and (seconds or 0) > max(top_s * _OVERRUN_FACTOR, top_s + _LEAST_OVERRUN_S))
