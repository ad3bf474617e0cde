"""Sorts a trace's rows into jobs on disk, since they may come in any order and need not fit in memory."""

import math
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path

from agora_service.formats.alibaba.jobs import TraceJob, UnusableJobError, job_of
from agora_service.formats.alibaba.layouts import Layout, Row
from agora_service.formats.alibaba.rows import read_rows
from agora_service.formats.source import naming_file
from agora_service.formats.text import open_lines
from agora_service.model import Dag, ProblemError
from agora_service.sizing.traced import CurvePicker, fitted_curve

_ROWS_AT_ONCE = 20_000

# A job with no start at all lies in no window, so it is counted only when the whole trace is read.
_ARRIVALS = """
    INSERT INTO arrivals SELECT job, min(start_s) AS arrival_s FROM rows GROUP BY job
    HAVING coalesce(arrival_s >= :from_s AND arrival_s < :until_s, :is_whole)
"""
_IN_ORDER = """
    CREATE TABLE ordered AS SELECT rows.* FROM rows CROSS JOIN arrivals USING (job) ORDER BY arrival_s, job, task
"""


class Trace:
    """It can be read any number of times. The counts are of the last reading, and are whole once that has ended."""

    def __init__(self, layout: Layout, store: sqlite3.Connection) -> None:
        self.layout, self._store = layout, store
        self.job_count: int = store.execute("SELECT count(*) FROM arrivals").fetchone()[0]
        """With those that will be skipped."""
        self.skipped: Counter[str] = Counter()
        """Jobs, by reason."""
        self.jobs_with_cut_names = 0

    def jobs(self) -> Iterator[TraceJob]:
        self.skipped, self.jobs_with_cut_names = Counter(), 0
        rows = map(Row._make, self._store.execute("SELECT * FROM ordered ORDER BY rowid"))
        for _, its_rows in groupby(rows, attrgetter("job")):
            try:
                job = job_of(list(its_rows), self.layout)
            except UnusableJobError as reason:
                self.skipped[str(reason)] += 1
            else:
                self.jobs_with_cut_names += job.may_have_lost_edges
                yield job

    def dags(self, curve_of: CurvePicker = fitted_curve) -> Iterator[Dag]:
        return (job.as_dag(curve_of) for job in self.jobs())


@contextmanager
def open_trace(
    path: Path, from_s: float = -math.inf, until_s: float = math.inf, on_rows: Callable[[int], None] | None = None
) -> Iterator[Trace]:
    """The jobs whose first task starts from `from_s` and before `until_s`, each with all of its tasks."""
    # SQLite keeps a database without a name in a temporary file, which goes even if the process is killed.
    with closing(sqlite3.connect("")) as store:
        try:
            with naming_file(path), open_lines(path) as lines:
                layout, rows = read_rows(lines)
                _keep(rows, store, on_rows)
            is_whole = (from_s, until_s) == (-math.inf, math.inf)
            store.execute("CREATE TABLE arrivals (job TEXT PRIMARY KEY, arrival_s) WITHOUT ROWID")
            store.execute(_ARRIVALS, {"from_s": from_s, "until_s": until_s, "is_whole": is_whole})
            store.execute(_IN_ORDER)
        except sqlite3.OperationalError as error:
            raise ProblemError(f"{path} cannot be sorted: {error}. Set TMPDIR to a folder with more room.") from None
        trace = Trace(layout, store)
        if not trace.job_count:
            raise ProblemError(f"{path}: {_why_empty(store)}")
        yield trace


def _keep(rows: Iterator[Row], store: sqlite3.Connection, on_rows: Callable[[int], None] | None) -> None:
    store.execute(f"CREATE TABLE rows (job TEXT, task TEXT, {', '.join(Row._fields[2:])})")
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        store.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", batch)
        if on_rows:
            on_rows(store.total_changes)


def _why_empty(store: sqlite3.Connection) -> str:
    first_s, last_s = store.execute("SELECT min(start_s), max(start_s) FROM rows").fetchone()
    if first_s is None:
        return "No row has a start. Give a trace with at least one task that ran."
    return f"No job arrives in that window. Choose one between its seconds {first_s:.12g} and {last_s:.12g}."
