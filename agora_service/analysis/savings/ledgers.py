"""Each history's entries as they are stored, so that a period is added up without comparing any run again.

A ledger is cut into pages of a few runs, and each page also has the sum of all later ones. So a period of any length
reads one page a task. A ledger is never amended: one that is out of date is worked out again from the runs.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import zstandard
from sqlalchemy import ColumnElement, and_, delete, insert, select

from agora_service.analysis.savings.entries import Entry, entries_of
from agora_service.analysis.savings.tallies import WIDTH, Tallies, condensed, tallies_of
from agora_service.history.methods import method_of
from agora_service.history.resized_runs import resized_history
from agora_service.history.revisions import Revision, revisions, unless_read_only
from agora_service.history.summaries import catch_up_summaries
from agora_service.storage.database import Database
from agora_service.storage.tables import key_of, ledger_pages, ledgers
from agora_service.version import installed_version

_RUNS_ON_A_PAGE = 32
_SLICE_S = 1.0
_STORED_FLOAT = np.dtype("<f8")
_DAMAGE = (zstandard.ZstdError, TypeError, MemoryError)

_METHOD = key_of(
    installed_version(), method_of("agora_service/analysis/savings", "agora_service/history", "agora_service/sizing")
)


class _Page(NamedTuple):
    unit: str
    after_s: float
    until_s: float
    content: bytes
    """Rows of a run's end and its tally. Those that stand for the later pages end at infinity."""


class _Ledger(NamedTuple):
    revision: Revision
    since_s: float
    pages: list[_Page]


def tallies_since(database: Database, wanted: Sequence[Revision], since_s: float) -> Iterator[tuple[str, str, Tallies]]:
    """For each history and unit with entries since a Unix time: its id, the unit, and rows that add up to them."""
    found = _stored_tallies(database, wanted, since_s)
    may_keep = True
    for batch in _worked_out(database, [each for each in wanted if each.key not in found], since_s, _SLICE_S):
        for revision, _, pages in batch:
            answering = (page for page in pages if page.after_s < since_s <= page.until_s)
            found[revision.key] = {page.unit: _read(page.content, since_s) for page in answering}
        if may_keep:
            may_keep = False  # A write that fails may have waited long.
            with unless_read_only():
                _keep(database, batch)
                may_keep = True
    return ((each.history_id, unit, tallies) for each in wanted for unit, tallies in found[each.key].items())


def runs_since(
    database: Database, wanted: Sequence[Revision], since_s: float, patience_s: float
) -> tuple[list[tuple[str, Tallies]], int]:
    """Units, each with rows of a run's end and its tally; and how many histories' latest runs are missing from them.

    Ledgers that are out of date are worked out for about `patience_s`. The rest are taken as they were stored.
    """
    page = ledger_pages.c
    since = and_(page.history_key == ledgers.c.history_key, page.until_s >= since_s)
    query = select(ledgers.c.history_key, ledgers.c.revision, page.unit, page.content).where(_covers(since_s))
    with database.reading() as connection:
        rows = connection.execute(query.select_from(ledgers.outerjoin(ledger_pages, since))).all()
    found: dict[str, list[tuple[str, Tallies]]] = {each.key: [] for each in wanted}
    stored = {key: number for key, number, *_ in rows}
    for key, _, unit, content in rows:
        if key in found and unit is not None:
            try:
                found[key].append((unit, _runs_on(content, since_s)))
            except _DAMAGE:
                stored.pop(key, None)
    stale = [each for each in wanted if stored.get(each.key) != each.number]
    batch = next(_worked_out(database, stale, -math.inf, patience_s), [])
    for revision, _, pages in batch:
        found[revision.key] = [(each.unit, _runs_on(each.content, since_s)) for each in pages]
    if batch:
        with unless_read_only():
            _keep(database, batch)
    return [(unit, runs) for pages in found.values() for unit, runs in pages if len(runs)], len(stale) - len(batch)


def refresh(database: Database) -> bool:
    """Spend about a second on what readers would have to work out, and return whether any of it may be left.

    Raises `DatabaseUnavailableError`.
    """
    wanted, deadline = revisions(database), time.monotonic() + _SLICE_S
    if any(time.monotonic() > deadline for _ in catch_up_summaries(database, wanted)):
        return True
    with database.reading() as connection:
        whole = set(connection.execute(select(ledgers.c.history_key, ledgers.c.revision).where(_covers(-math.inf))))
    stale = [each for each in wanted if (each.key, each.number) not in whole]
    if batch := next(_worked_out(database, stale, -math.inf, _SLICE_S), []):
        _keep(database, batch)
    return len(batch) < len(stale)


def _covers(since_s: float) -> ColumnElement[bool]:
    return and_(ledgers.c.method == _METHOD, ledgers.c.since_s <= since_s)


def _stored_tallies(database: Database, wanted: Sequence[Revision], since_s: float) -> dict[str, dict[str, Tallies]]:
    """By history and unit, from the ledgers that are up to date and sound.

    It is one query, so that no page is taken for another revision's.
    """
    page = ledger_pages.c
    answers = and_(page.history_key == ledgers.c.history_key, page.after_s < since_s, page.until_s >= since_s)
    query = select(ledgers.c.history_key, ledgers.c.revision, page.unit, page.content).where(_covers(since_s))
    with database.reading() as connection:
        rows = connection.execute(query.select_from(ledgers.outerjoin(ledger_pages, answers))).all()
    current = {(each.key, each.number) for each in wanted}
    found: dict[str, dict[str, Tallies]] = {key: {} for key, number, *_ in rows if (key, number) in current}
    for key, _, unit, content in rows:
        if key in found and unit is not None:
            try:
                found[key][unit] = _read(content, since_s)
            except _DAMAGE:
                del found[key]
    return found


def _read(content: bytes, since_s: float) -> Tallies:
    rows = _rows_in(content)
    return rows[rows[:, 0] >= since_s, 1:]


def _runs_on(content: bytes, since_s: float) -> Tallies:
    rows = _rows_in(content)
    return rows[(rows[:, 0] >= since_s) & (rows[:, 0] < math.inf)]


def _rows_in(content: bytes) -> Tallies:
    return np.frombuffer(zstandard.decompress(content), _STORED_FLOAT).reshape(-1, 1 + WIDTH)


def _worked_out(
    database: Database, stale: Sequence[Revision], since_s: float, slice_s: float
) -> Iterator[list[_Ledger]]:
    """In batches that take about `slice_s`."""
    batch, deadline = [], time.monotonic() + slice_s
    for revision in stale:
        by_unit: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in entries_of(resized_history(database, revision.key), since_s):
            by_unit[entry.figures.unit].append(entry)
        batch.append(_Ledger(revision, since_s, [page for unit, its in by_unit.items() for page in _pages(unit, its)]))
        if time.monotonic() > deadline or revision is stale[-1]:
            yield batch
            batch, deadline = [], time.monotonic() + slice_s


def _pages(unit: str, entries: Sequence[Entry]) -> Iterator[_Page]:
    """`entries` are oldest first, and the pages latest first."""
    ends, tallies = [entry.run.ended_at for entry in entries], tallies_of(entries)
    later = tallies[:0]
    for start in reversed(range(0, len(entries), _RUNS_ON_A_PAGE)):
        its_ends = ends[start : start + _RUNS_ON_A_PAGE]
        its_tallies = np.vstack([tallies[start : start + _RUNS_ON_A_PAGE], later])
        rows = np.column_stack([its_ends + [math.inf] * len(later), its_tallies]).astype(_STORED_FLOAT)
        content = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(rows.tobytes())
        yield _Page(unit, ends[start - 1] if start else -math.inf, its_ends[-1], content)
        later = condensed(its_tallies)


def _keep(database: Database, batch: Sequence[_Ledger]) -> None:
    """Writing a ledger's own row first makes two writers of it take turns, and one order keeps them from deadlock."""
    batch = sorted(batch, key=lambda ledger: ledger.revision.key)
    heads = [
        {"history_key": each.revision.key, "revision": each.revision.number, "method": _METHOD, "since_s": each.since_s}
        for each in batch
    ]
    pages = [
        {"history_key": each.revision.key, "number": number, **page._asdict()}
        for each in batch
        for number, page in enumerate(each.pages)
    ]
    head, keys = database.insert(ledgers), [each.revision.key for each in batch]
    with database.transaction() as connection:
        connection.execute(head.on_conflict_do_update(index_elements=["history_key"], set_=dict(head.excluded)), heads)
        connection.execute(delete(ledger_pages).where(ledger_pages.c.history_key.in_(keys)))
        if pages:
            connection.execute(insert(ledger_pages), pages)
