"""Whatever is kept of savings and summaries must give what the runs themselves give."""

import math
import random
from collections import Counter, defaultdict
from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import event, func, select

from agora_service.analysis.savings import ledgers
from agora_service.analysis.savings.accounts import Account
from agora_service.analysis.savings.entries import entries_of
from agora_service.analysis.savings.ledgers import refresh
from agora_service.analysis.savings.measuring import measure_savings
from agora_service.analysis.savings.tallies import account_of, tallies_of
from agora_service.history.ids import CALIBRATION_PREFIX
from agora_service.history.lessons import LessonStore
from agora_service.history.pruning import prune
from agora_service.history.queries import history_key
from agora_service.history.resized_runs import resized_history
from agora_service.storage import tables
from agora_service.storage.database import open_database
from tests.support.live_site import executors, nodes
from tests.support.reported_nights import NOW, SMALL, WRITTEN, Nights
from tests.support.samples import DAY_S, run, summary_of, worked_events

TASKS = ("job", "other")


@pytest.fixture(autouse=True)
def small_pages_and_no_lessons(monkeypatch):
    monkeypatch.setattr(ledgers, "_RUNS_ON_A_PAGE", 3)
    monkeypatch.setattr(LessonStore, "update", lambda *_: None)


@pytest.fixture
def nights(tmp_path):
    """Each task has saved 4 core-hours."""
    with closing(open_database(f"sqlite:///{tmp_path}/agora.db")) as database:
        nights = Nights(database)
        for task in TASKS:
            nights.ran(1, task=task, days_ago=50)
            nights.ran(2, SMALL, task=task)
        yield nights


@pytest.fixture
def loaded(monkeypatch):
    """The keys of the histories whose runs were read."""
    keys = []
    monkeypatch.setattr(ledgers, "resized_history", lambda db, key: keys.append(key) or resized_history(db, key))
    return keys


def saving(nights, days=30):
    return nights.savings(days).totals[0].realised.saving


def assert_as_afresh(nights, days, now=NOW):
    savings, entries = measure_savings(nights.database, days, now), defaultdict(list)
    for task in TASKS:
        history = resized_history(nights.database, history_key(f"nightly/{task}"))
        for entry in entries_of(history, -math.inf):
            if entry.run.ended_at >= savings.since.timestamp():
                entries[f"nightly/{task}", entry.figures.unit].append(entry)
                entries[None, entry.figures.unit].append(entry)
    accounts = (*savings.tasks, *savings.totals)
    assert {(getattr(each, "history_id", None), each.unit): Account(**dict(each)) for each in accounts} == {
        key: Account(unit=key[1], **account_of(tallies_of(its))) for key, its in entries.items()
    }
    stored = {f"nightly/{task}": nights.history.latest_runs(f"nightly/{task}", 1000) for task in TASKS}
    assert [tuple(dict(summary).values()) for summary in nights.history.summaries()] == [
        (name, len(its), sum(bool(each.log_id) for each in its), its[-1].ended_at)
        for name, its in stored.items()
        if its
    ]


def test_every_period_is_as_if_worked_out_afresh_after_every_change(database):
    rng, nights, keys = random.Random(0), Nights(database), []

    def a_run():
        task, written = rng.choice(TASKS), rng.choice([WRITTEN, WRITTEN, nodes(8)])
        resized = rng.choice([SMALL, executors(4)]) if written == WRITTEN else nodes(4)
        config = resized if rng.random() < 0.8 else None
        fields = {
            "outcome": rng.choices(["success", "failed"], [6, 1])[0],
            "trial": bool(config) and rng.random() < 0.2,
        }
        fields["run_id"] = rng.choices(["", CALIBRATION_PREFIX], [15, 1])[0] + f"night {rng.randrange(40)}"
        hours, days_ago = rng.uniform(0.9, 1.1) * (1.8 if config else 1), rng.uniform(1, 60)
        keys.append(
            (f"nightly/{task}", nights.ran(hours, config, written=written, task=task, days_ago=days_ago, **fields))
        )

    def a_late_log():
        history_id, key = rng.choice(keys)
        nights.history.add_log(summary_of(worked_events(key, 3)), history_id)

    def a_correction():
        history_id, key = rng.choice(keys)
        ended_at = NOW - timedelta(days=rng.uniform(1, 60))
        nights.history.add_runs(history_id, [run(rng.uniform(3000, 8000), run_id=key, ended_at=ended_at)])

    def a_pruning():
        assert prune(database, NOW.timestamp() - 30 * DAY_S, keep_runs=1).runs

    def a_deletion():
        assert nights.history.forget("nightly/other")

    for task in TASKS:
        for written in (WRITTEN, nodes(8)):
            nights.ran(1, written=written, task=task, days_ago=70)
    for _ in range(40):
        a_run()
    for change in [a_run, a_late_log, a_correction] * 3 + [a_pruning, a_run, a_deletion, *[a_run] * 4]:
        assert_as_afresh(nights, 365)
        change()
        if rng.random() < 0.3:
            assert not refresh(database)
        for _ in range(3):
            assert_as_afresh(nights, rng.randint(1, 70))


def test_a_period_may_start_among_runs_that_ended_together(nights):
    ended_at = NOW.replace(microsecond=0) - timedelta(days=10)
    tied = [run(7200, run_id=nights.ran(2, SMALL), executors=3, executor_cores=2, ended_at=ended_at) for _ in range(8)]
    nights.history.add_runs("nightly/job", tied)
    refresh(nights.database)
    for later_s, runs in ((0, 10), (1, 2)):
        assert measure_savings(nights.database, 10, NOW + timedelta(seconds=later_s)).totals[0].resized_runs == runs


def test_a_longer_copy_of_a_log_reaches_every_history_that_has_it(database):
    nights = Nights(database)
    nights.logged(8)
    events = worked_events(nights.ran(0.25, SMALL), 3)
    nights.history.add_log(summary_of(events[:-1]), "nightly/job")
    before = nights.savings()
    nights.history.add_log(summary_of(events))
    assert nights.savings() != before
    assert_as_afresh(nights, 30)


def test_only_a_history_that_has_changed_is_read_again(nights, loaded):
    assert not refresh(nights.database)
    nights.ran(2, SMALL)
    assert (saving(nights), saving(nights), saving(nights, days=7)) == (12, 12, 12)
    assert Counter(loaded) == {history_key("nightly/job"): 2, history_key("nightly/other"): 1}


def test_refreshing_goes_in_slices_and_leaves_readers_nothing_to_do(nights, loaded, monkeypatch):
    with nights.database.transaction() as connection:
        connection.execute(tables.histories.delete())  # As after an upgrade.
    monkeypatch.setattr(ledgers, "_SLICE_S", -1)
    assert [refresh(nights.database) for _ in range(4)] == [True, True, False, False]
    assert (saving(nights, days=3650), len(loaded)) == (8, 2)


def test_what_other_code_worked_out_is_not_believed(nights, loaded, monkeypatch):
    refresh(nights.database)
    monkeypatch.setattr(ledgers, "_METHOD", "corrected")
    assert (saving(nights), len(loaded)) == (8, 4)


def test_a_run_that_arrives_while_its_history_is_read_counts_next_time(nights, monkeypatch):
    def overtaken(database, key):
        monkeypatch.setattr(ledgers, "resized_history", resized_history)
        history = resized_history(database, key)
        nights.ran(2, SMALL)
        return history

    monkeypatch.setattr(ledgers, "resized_history", overtaken)
    assert (saving(nights), saving(nights)) == (8, 12)


def test_a_damaged_page_is_worked_out_again(nights):
    refresh(nights.database)
    with nights.database.transaction() as connection:
        connection.execute(tables.ledger_pages.update().values(content=b"damaged"))
    assert saving(nights) == 8


def test_a_database_that_cannot_be_written_still_answers(database):
    nights = Nights(database)
    nights.ran(1)
    nights.ran(2, SMALL)
    is_sqlite = database.engine.dialect.name == "sqlite"

    @event.listens_for(database.engine, "checkout")
    def only_read(connection, *_):
        connection.execute("PRAGMA query_only = ON" if is_sqlite else "SET TRANSACTION READ ONLY")

    assert (saving(nights), nights.history.summaries()[0].runs) == (4, 2)
    assert kept_rows(database) == [0, 0, 0]


def test_nothing_is_kept_of_a_history_that_is_gone(nights):
    nights.history.add_runs("uploaded", [run(ended_at="2020-01-01")])
    refresh(nights.database)
    assert kept_rows(nights.database) == [3, 3, 2]
    nights.history.forget("nightly/job")
    assert kept_rows(nights.database) == [2, 2, 1]
    prune(nights.database, NOW.timestamp() - 100 * DAY_S, keep_runs=0)
    assert kept_rows(nights.database) == [1, 1, 1]


def kept_rows(database):
    kept = (tables.history_summaries, tables.ledgers, tables.ledger_pages)
    with database.reading() as connection:
        return [connection.scalar(select(func.count()).select_from(table)) for table in kept]
