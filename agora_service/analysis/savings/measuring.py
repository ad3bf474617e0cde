"""Adds up the resized runs by task and by unit."""

import math
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import numpy as np

from agora_service.analysis.savings import DEFAULT_DAYS
from agora_service.analysis.savings.accounts import Account, Savings, TaskAccount
from agora_service.analysis.savings.ledgers import tallies_since
from agora_service.analysis.savings.tallies import Tallies, account_of
from agora_service.history.revisions import revisions
from agora_service.storage.database import Database


def measure_savings(
    database: Database,
    days: int = DEFAULT_DAYS,
    now: datetime | None = None,
    *,
    only: Callable[[str], bool] | None = None,
) -> Savings:
    """Account for the runs that were resized in the last `days`, in the histories whose id passes `only`.

    Raises `DatabaseUnavailableError`.
    """
    since = (now or datetime.now(UTC)).replace(microsecond=0) - timedelta(days=days)
    wanted = [each for each in revisions(database) if only is None or only(each.history_id)]
    tasks: list[TaskAccount] = []
    by_unit: defaultdict[str, list[Tallies]] = defaultdict(list)
    for history_id, unit, tallies in tallies_since(database, wanted, since.timestamp()):
        tasks.append(TaskAccount(history_id=history_id, unit=unit, **account_of(tallies)))
        by_unit[unit].append(tallies)
    totals = [Account(unit=unit, **account_of(np.vstack(by_unit[unit]))) for unit in sorted(by_unit)]
    return Savings(since=since, totals=totals, tasks=sorted(tasks, key=_rank))


def _rank(task: TaskAccount) -> tuple[str, float, str]:
    return task.unit, -abs(task.realised.saving) if task.realised else math.inf, task.history_id
