import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agora_predictor import Cluster, Clusters, History, Run, fit_predictor, read_event_log
from tests.predictor.event_logs import application, stage, write

MONDAY = datetime(2026, 3, 2, 2, tzinfo=UTC)
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
HEAVY_S, LIGHT_S = 3000, 600
EIGHT = Cluster(8, 4)


def on_weekdays(start):
    return start.weekday() < 5


def at_month_end(start):
    return (start + DAY).day == 1


def run_at(start, runtime_s, workers=8, input_gb=None):
    return Run(Cluster(workers, 4), runtime_s, input_gb, start + timedelta(seconds=runtime_s))


def scheduled(is_heavy, count, first=MONDAY, step=DAY, sizes=(8,), light_s=LIGHT_S):
    """With a little noise. Each size is kept for three runs."""
    noise, runs = random.Random(1), []
    for index in range(count):
        start, workers = first + index * step, sizes[index // 3 % len(sizes)]
        runtime_s = (HEAVY_S if is_heavy(start) else light_s) * (8 / workers) ** 0.85
        runs.append(run_at(start, runtime_s * noise.lognormvariate(0, 0.03), workers))
    return runs


def undated(runtimes_s):
    return [Run(EIGHT, runtime_s) for runtime_s in runtimes_s]


def planned_s(runs, *due_at, input_gb=None, predictor="agora"):
    history = History.of(runs, input_gb, due_at=due_at)
    return pytest.approx(fit_predictor(history, predictor).predict(Clusters.of([EIGHT])).runtime_s[0], rel=0.1)


def said(runs, *due_at):
    return " ".join(History.of(runs, due_at=due_at).warnings)


CALENDARS = {
    "weekdays": (on_weekdays, 21, DAY),
    "sundays": (lambda start: start.weekday() == 6, 28, DAY),
    "month end": (at_month_end, 160, DAY),
    "month start": (lambda start: start.day == 1, 160, DAY),
    "the 15th": (lambda start: start.day == 15, 160, DAY),
    "one hour": (lambda start: start.hour == 5, 96, HOUR),
    "office hours": (lambda start: on_weekdays(start) and 9 <= start.hour < 17, 450, HOUR),
}


@pytest.mark.parametrize("sizes", [(8,), (8, 4, 16, 6)])
@pytest.mark.parametrize("calendar", CALENDARS)
def test_the_kind_that_is_due_is_planned_for(calendar, sizes):
    is_heavy, count, step = CALENDARS[calendar]
    runs = scheduled(is_heavy, count, step=step, sizes=sizes)
    coming = [MONDAY + index * step for index in range(count, count + 90)]
    heavy = [due for due in coming if is_heavy(due)]
    light = next(due for due in coming if not is_heavy(due))
    assert all(planned_s(runs, due) == HEAVY_S for due in heavy[:5])
    assert planned_s(runs, light) == LIGHT_S
    assert (planned_s(runs, light, heavy[0]), planned_s(runs)) == (HEAVY_S, HEAVY_S)
    assert "two kinds" in said(runs, light)
    assert "changed" not in said(runs, light)


@pytest.mark.parametrize("predictor", ["agora", "linear", "ernest"])
@pytest.mark.parametrize("count", range(3, 15))
def test_without_dates_the_heavy_kind_is_planned_for(count, predictor):
    runs = undated(([2400, 15, 2400, 15, 2400, 15, 15] * 2)[:count])
    assert planned_s(runs, MONDAY, predictor=predictor) == 2400


def test_the_warning_names_both_kinds_and_the_latest_run_is_still_known():
    runs = undated([2400, 15, 15] * 3)
    history = History.of(runs)
    assert "two kinds: 3 heavy, of about 2,400 s, and 6 light, of about 15 s" in history.warnings[0]
    assert (history.change, history.varies, history.all_runs) == (None, True, tuple(runs))


def test_runs_reported_together_are_as_good_as_undated():
    runs = [
        Run(EIGHT, run.runtime_s, ended_at=MONDAY + timedelta(seconds=index))
        for index, run in enumerate(scheduled(on_weekdays, 28))
    ]
    assert all(planned_s(runs, MONDAY + days * DAY) == HEAVY_S for days in range(7))


def test_heavy_runs_with_no_pattern_may_come_on_any_day():
    for seed in range(10):
        chance = random.Random(seed)
        runs = scheduled(lambda _, chance=chance: chance.random() < 0.3, 40)
        assert all(planned_s(runs, MONDAY + days * DAY) == HEAVY_S for days in range(40, 47))


@pytest.mark.parametrize("days", [7, 8, 13])
def test_a_first_weekend_is_no_faster_job_and_no_pattern_yet(days):
    runs = scheduled(on_weekdays, days)
    assert planned_s(runs, MONDAY + days * DAY) == HEAVY_S
    assert "changed" not in said(runs)


def test_an_hourly_jobs_first_weekend_is_no_faster_job():
    assert planned_s(scheduled(on_weekdays, 7 * 24 - 2, step=HOUR), MONDAY + 7 * DAY) == HEAVY_S


def test_one_month_end_is_believed_until_another_is_light():
    runs = scheduled(at_month_end, 45)
    assert planned_s(runs, datetime(2026, 4, 30, 2, tzinfo=UTC)) == HEAVY_S
    assert planned_s(runs, datetime(2026, 4, 16, 2, tzinfo=UTC)) == LIGHT_S
    assert not said(scheduled(lambda start: at_month_end(start) and start.month == 3, 65))


def test_a_month_end_is_heavy_on_a_light_weekday_too():
    runs = scheduled(lambda start: on_weekdays(start) or at_month_end(start), 130, first=MONDAY - 49 * DAY)
    saturday, last_sunday = (datetime(2026, 5, day, 2, tzinfo=UTC) for day in (23, 31))
    assert (planned_s(runs, saturday), planned_s(runs, last_sunday)) == (LIGHT_S, HEAVY_S)


def test_a_kind_may_be_two_again():
    runs = [
        run_at(start, HEAVY_S if at_month_end(start) else LIGHT_S if on_weekdays(start) else 10)
        for start in (MONDAY + days * DAY for days in range(100))
    ]
    due = [datetime(2026, 6, day, 2, tzinfo=UTC) for day in (13, 16, 30)]
    assert [planned_s(runs, each) for each in due] == [10, LIGHT_S, HEAVY_S]


def test_a_light_day_that_was_lately_heavy_is_in_doubt():
    runs = scheduled(lambda start: on_weekdays(start) or start == MONDAY + 138 * DAY, 144)
    assert planned_s(runs, MONDAY + 145 * DAY) == HEAVY_S


def test_a_slightly_lighter_weekend_is_no_change():
    runs = scheduled(on_weekdays, 28, light_s=2100)
    assert (planned_s(runs, MONDAY + 28 * DAY), planned_s(runs, MONDAY + 33 * DAY)) == (HEAVY_S, 2100)
    assert History.of(undated(run.runtime_s for run in runs)).change is None


def test_a_task_that_starts_after_midnight_belongs_to_the_run_of_the_evening_before():
    runs = scheduled(on_weekdays, 28)
    friday_evening, sunday_evening = (MONDAY + days * DAY - 4 * HOUR for days in (33, 35))
    assert (planned_s(runs, friday_evening), planned_s(runs, sunday_evening)) == (LIGHT_S, HEAVY_S)
    assert planned_s(runs, MONDAY + 32 * DAY + 13 * HOUR) == HEAVY_S  # It may be Friday's run again.


def test_days_are_those_of_the_zone_that_the_run_is_due_in():
    tokyo = ZoneInfo("Asia/Tokyo")
    runs = scheduled(lambda start: start.day == 1, 45, first=MONDAY.replace(tzinfo=tokyo))
    assert planned_s(runs, datetime(2026, 5, 1, 2, tzinfo=tokyo)) == HEAVY_S


def test_kinds_are_still_told_once_each_has_its_own_size():
    starts = [MONDAY + days * DAY for days in range(35)]
    runs = [run_at(start, 3000, 8) if on_weekdays(start) else run_at(start, 2800, 2) for start in starts]
    assert {run.cluster.workers for run in History.of(runs, due_at=[MONDAY + 35 * DAY]).runs} == {8}


def test_input_tells_the_kinds_of_a_job_that_scales_to_its_work():
    runs = [Run(Cluster(workers, 4), 900, 10 * workers) for workers in (40, 5, 40, 40, 5, 5, 40, 5, 5)]
    history = History.of(runs)
    assert (history.input_gb, {run.cluster.workers for run in history.runs}) == (400, {40})
    assert "about 400 GB, and 5 light, of about 50 GB" in history.warnings[0]


def test_a_log_tells_that_more_executors_meant_more_work(tmp_path):
    events = application(stage(0, [(0, 900)]), 900, properties={"spark.dynamicAllocation.enabled": "true"})
    runs = [Run(Cluster(workers, 4), 900) for workers in (40, 5, 40, 40, 5, 5, 40)]
    runs.append(Run(Cluster(5, 4), 900, log=read_event_log(write(tmp_path / "log", events))))
    assert {run.cluster.workers for run in History.of(runs).runs} == {40}


def test_a_stated_input_beats_the_calendar():
    starts = [MONDAY + days * DAY for days in range(26)]
    for light_gb in (20, None):
        runs = [run_at(at, HEAVY_S, 8, 100) if on_weekdays(at) else run_at(at, LIGHT_S, 8, light_gb) for at in starts]
        assert planned_s(runs, MONDAY + 26 * DAY, input_gb=100) == HEAVY_S


@pytest.mark.parametrize("empty", [Run(Cluster(4, 4), 12), Run(EIGHT, 12, 0.001)])
def test_one_empty_input_is_neither_a_kind_nor_tomorrows_size(empty):
    runs = [*[Run(EIGHT, HEAVY_S, 100)] * 6, empty]
    assert planned_s(runs) == HEAVY_S
    assert History.of(runs).runs == tuple(runs[:-1])
    assert "two kinds" not in said(runs)


def test_a_lone_slow_run_is_no_kind_and_hides_none():
    assert not said(scheduled(lambda start: start == MONDAY + 10 * DAY, 20))
    runs = undated([600, 200, 600, 200, 200, 60_000, 600, 200, 600, 200, 200])
    assert planned_s(runs) == 600


@pytest.mark.parametrize(("before_s", "since_s"), [(HEAVY_S, LIGHT_S), (LIGHT_S, HEAVY_S)])
def test_a_lasting_change_is_no_kind(before_s, since_s):
    runs = [run_at(MONDAY + days * DAY, before_s if days < 12 else since_s) for days in range(17)]
    assert planned_s(runs) == since_s
    assert said(runs).startswith("The job has changed")


def test_heavy_runs_that_have_stopped_are_forgotten():
    runs = undated([HEAVY_S, LIGHT_S] * 10 + [LIGHT_S] * 20)
    assert planned_s(runs) == LIGHT_S
    assert "two kinds" not in said(runs)


def test_sizes_and_noise_are_no_kinds():
    for seed in range(40):
        noise = random.Random(seed)
        sizes = [workers for _ in range(12) for workers in [noise.choice([2, 4, 8, 32])] * 3]
        runs = [
            run_at(MONDAY + (seed + days) * DAY, (60 + 8000 / workers) * noise.lognormvariate(0, 0.1), workers)
            for days, workers in enumerate(sizes)
        ]
        assert len(History.of(runs).runs) == len(runs)


@pytest.mark.parametrize("odd", [Run(Cluster(4), 3600), Run(Cluster(32), 1150)])
def test_a_size_that_is_far_too_small_or_large_stays_in_the_evidence(odd):
    runs = [Run(Cluster(8), 600), Run(Cluster(8), 600), odd] * 3
    assert History.of(runs).runs == tuple(runs)


def test_a_job_that_at_last_has_enough_memory_has_had_no_light_day():
    starved, roomy = Cluster(10, 8, "c4.2xlarge", 15), Cluster(10, 8, "r4.2xlarge", 61)
    runs = [Run(starved, 1900), Run(starved, 1850), Run(roomy, 280)]
    assert History.of(runs).runs == tuple(runs)
    assert History.of([*runs[:2], Run(roomy, 15)]).runs == tuple(runs[:2])


@pytest.mark.parametrize(("count", "heavy_day"), [(7, 0), (10, 3), (44, 13)], ids=["a week", "ten days", "the 15th"])
def test_a_heavy_day_that_was_seen_once_is_expected_when_that_day_is_next_due(count, heavy_day):
    runs = scheduled(lambda start: start == MONDAY + heavy_day * DAY, count)
    assert planned_s(runs, MONDAY + count * DAY) == HEAVY_S
    assert planned_s(runs) == HEAVY_S
    assert planned_s(runs, MONDAY + (count + 1) * DAY) == LIGHT_S


@pytest.mark.parametrize(("empty", "expected_s"), [(5, HEAVY_S), (13, HEAVY_S), (14, 20)])
def test_input_may_be_empty_for_two_weeks(empty, expected_s):
    runs = scheduled(lambda start: start < MONDAY + 8 * DAY, 8 + empty, light_s=20)
    assert planned_s(runs) == expected_s


TIMESTAMPS = st.datetimes(timezones=st.just(UTC))
RUNS = st.builds(
    Run, st.builds(Cluster, st.integers(1, 3)), st.floats(0.001, 1e9), st.none() | st.floats(1e-9, 1e9), TIMESTAMPS
)


@given(st.lists(RUNS, min_size=1, max_size=20), st.lists(TIMESTAMPS, max_size=2))
def test_any_dated_runs_leave_some_to_predict_from(runs, due_at):
    history = History.of(runs, due_at=due_at)
    assert history.runs
    assert len(history.all_runs) == len(runs)
