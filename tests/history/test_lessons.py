import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from sqlalchemy import select

from agora_predictor import Prior, lesson_of
from agora_service.history import lessons as module
from agora_service.history.pruning import prune
from agora_service.history.store import StoredHistory
from agora_service.problems.building import build_problem
from agora_service.sizing import Price
from agora_service.storage.database import DatabaseUnavailableError, open_database
from agora_service.storage.tables import lessons
from tests.storage.keep import restore
from tests.support.live_site import Site, nodes
from tests.support.reported_nights import SMALL, Nights
from tests.support.samples import DAY_S, log_events, problem, run, summary_of

MONDAY = datetime(2026, 1, 5, tzinfo=UTC)
ONE_TYPE = {"instance_types": ["m5.xlarge"]}


@pytest.fixture
def history(database):
    return StoredHistory(database)


@pytest.fixture
def worked_out():
    with mock.patch.object(module, "lesson_of", wraps=lesson_of) as spy:
        yield spy


def teach(history, history_id, **fields):
    """A job that more nodes do not speed up."""
    history.add_runs(history_id, [run(6000, nodes=count, **fields) for count in (2, 4, 8, 16)])


def teachers(database):
    with database.reading() as connection:
        return set(connection.scalars(select(lessons.c.history_id).where(lessons.c.content.is_not(None))))


def test_outcomes_logs_and_posted_runs_all_teach(database, history):
    teach(history, "posted")
    for count in (2, 4):
        history.add_log(summary_of(log_events(f"app-{count}", executors=count)), "logged")
    nights = Nights(database)
    nights.ran(1)
    nights.ran(2, SMALL)
    history.add_runs("broken", [run(failed=True)])
    assert teachers(database) == {"posted", "logged", "nightly/job"}


def offline(site):
    (task,) = build_problem(problem({"id": "job"}) | {"sizing": ONE_TYPE}, history=site.history).tasks.values()
    return {option.name: option for option in task.options}


def live(site):
    return site.options({"written": nodes(8, "m5.xlarge"), "platform": "vms", "params": {"sizing": ONE_TYPE}})[0]


@pytest.mark.parametrize("options_of", [offline, live])
def test_a_new_task_expects_to_scale_as_the_others_did(database, options_of):
    site = Site(database)
    site.history.add_runs("nightly/job", [run(6000, nodes=8)])
    alone = options_of(site)["4 x m5.xlarge"].duration_s
    for number in range(10):
        teach(site.history, f"other/{number}")
    assert options_of(site)["4 x m5.xlarge"].duration_s < 0.9 * alone


def test_a_task_learns_nothing_from_its_own_lesson(database):
    site = Site(database)
    teach(site.history, "nightly/job")
    with_lesson = offline(site)
    with database.transaction() as connection:
        connection.execute(lessons.delete())
    for name, option in offline(site).items():
        assert option.duration_s == pytest.approx(with_lesson[name].duration_s, rel=1e-3)


def test_types_that_only_the_price_list_knows_teach_too(database):
    prices = [Price(instance_type=name, vcpus=8, memory_gb=32, price_per_hour=1) for name in ("old", "new")]
    runs = [run(600, instance_type="old"), run(200, instance_type="new", nodes=8)]
    StoredHistory(database, prices=prices).add_runs("own types", runs)
    assert teachers(database) == {"own types"}


def test_a_lesson_is_worked_out_for_news_and_not_for_every_repeat(history, worked_out):
    def brings_news(**fields):
        worked_out.reset_mock()
        history.add_runs("task", [run(**{"ended_at": MONDAY + timedelta(seconds=next(seconds))} | fields)])
        return worked_out.called

    seconds = iter(range(100))
    assert [count for count in range(1, 20) if brings_news()] == [1, 2, 4, 8, 16]
    assert brings_news(nodes=8)
    assert brings_news(failed=True)
    assert brings_news(ended_at=MONDAY + timedelta(days=7))


@pytest.mark.parametrize("error", [ZeroDivisionError(), DatabaseUnavailableError("It is away.")])
def test_an_outcome_and_its_ban_are_kept_whatever_becomes_of_the_lesson(database, history, worked_out, error):
    worked_out.side_effect = error
    nights = Nights(database)
    nights.ran(1)
    nights.ran(2, SMALL, outcome="failed", out_of_memory=True)
    assert (len(history.evidence("nightly/job")), len(history.bans.of("nightly/job"))) == (2, 1)
    worked_out.side_effect = None
    nights.ran(2, SMALL)
    assert teachers(database) == {"nightly/job"}


def test_a_lesson_goes_with_its_history_or_once_its_task_has_stopped_running(database, history):
    teach(history, "forgotten")
    teach(history, "stopped", ended_at="2020-01-01")
    teach(history, "running")
    assert history.prior() is not Prior.shipped()
    history.forget("forgotten")
    prune(database, time.time() - DAY_S, keep_runs=20)
    assert teachers(database) == {"running"}
    history.forget("running")
    assert history.prior() is Prior.shipped()


def test_the_prior_is_read_again_only_when_enough_has_changed(database, history, monkeypatch):
    monkeypatch.setattr(module, "_STALE_SHARE", 0.3)
    for name in "abcd":
        teach(history, name)
    first = history.lessons.prior()
    teach(history, "e")
    assert StoredHistory(database).lessons.prior() is first
    teach(history, "f")
    assert (second := history.lessons.prior()) is not first
    with mock.patch.object(database, "reading", side_effect=DatabaseUnavailableError("It is away.")):
        assert history.lessons.prior() is second


def test_a_lesson_that_cannot_be_read_is_passed_over(database, history):
    teach(history, "task")
    with database.transaction() as connection:
        connection.execute(lessons.update().values(content="[]"))
    assert history.prior() is Prior.shipped()


def test_histories_from_before_the_upgrade_get_their_lessons_once(database_url):
    restore(database_url, "0004")
    with closing(open_database(database_url)) as database:
        history = StoredHistory(database)
        assert sorted(history.lessons.catch_up()) == [summary.history_id for summary in history.summaries()]
        assert "nightly/report" in teachers(database)
        assert list(history.lessons.catch_up()) == []
