"""A run ends when Airflow's does, and its status says how it went."""

import pytest

from agora_service.dispatch import RunKey, TaskTraits
from tests.support.dispatching import START_S, Bench, option, prepared, task

KEY = RunKey("dag", "a")
SENSOR = TaskTraits(managed=False)
RESIZED = task("job", option(cost=10), option("lean", cost=6, executors="2"))


def empty(rule="all_success"):
    return TaskTraits(managed=False, is_empty=True, trigger_rule=rule)


def silent(task_id, *upstream):
    return task(task_id, option(seconds=0, vcpus=0, cost=0), upstream=upstream)


def planned(*tasks, **fields):
    bench = Bench()
    bench.plan(a=prepared(*tasks, **fields))
    return bench


def run(bench, name, outcome="success", seconds=0, **ask):
    assert bench.goes(name, **ask)
    bench.wait(seconds, beating=[name])
    bench.finish(name, outcome, try_number=ask.get("try_number", 1))


@pytest.mark.parametrize(
    ("outcome", "rule", "expected"),
    [
        ("success", "all_success", "success"),
        ("skipped", "all_success", "success"),
        ("failed", "all_success", "failed"),
        ("failed", "none_failed", "failed"),
        ("failed", "one_success", "failed"),
        ("failed", "all_done", "success"),
    ],
)
def test_a_run_that_ends_in_an_empty_task_ends_with_its_last_work(outcome, rule, expected):
    tasks = silent("start"), task("job", upstream=["start"]), silent("end", "job")
    bench = planned(*tasks, traits={"start": empty(), "end": empty(rule)})
    assert bench.status("a").outcome is None
    run(bench, "a.job", outcome, seconds=50, last_try=True)
    bench.wait(500)
    status = bench.status("a")
    assert (status.finished, status.outcome, status.ended_s) == (True, expected, START_S + 50)


def test_a_failure_ends_the_run_only_on_a_last_try_and_a_clear_opens_it_again():
    bench = planned(task("job"), task("next", upstream=["job"]), task("last", upstream=["next"]))
    run(bench, "a.job", "failed")
    assert not bench.status("a").finished
    run(bench, "a.job", "failed", try_number=2, last_try=True)
    assert (bench.status("a").outcome, bench.status("a").failed_tasks) == ("failed", ["job", "next", "last"])
    bench.dispatcher.end_run(KEY, "failed", bench.now_s)
    run(bench, "a.job", try_number=3)
    assert (bench.status("a").finished, bench.status("a").failed_tasks) == (False, [])
    run(bench, "a.next")
    run(bench, "a.last")
    assert bench.status("a").outcome == "success"
    assert [(its.try_number, its.outcome) for its in bench.task("a.job").earlier_attempts] == [
        (1, "failed"),
        (2, "failed"),
    ]


def test_a_teardown_does_not_make_a_failed_run_good():
    traits = {"down": TaskTraits(trigger_rule="all_done_setup_success")}
    bench = planned(task("job"), task("down", upstream=["job"]), traits=traits)
    run(bench, "a.job", "failed", last_try=True)
    run(bench, "a.down")
    assert bench.status("a").outcome == "failed"


def test_a_branch_that_is_not_taken_ends_and_costs_nothing():
    tasks = task("taken"), task("passed"), task("follows", upstream=["passed"]), silent("join", "taken", "follows")
    bench = planned(*tasks, traits={"join": empty("none_failed_min_one_success")})
    bench.tell("a", taken="running", passed="skipped", follows=None, join=None)
    run(bench, "a.taken")
    status = bench.status("a")
    assert (status.outcome, status.cost, status.baseline_cost) == ("success", 1, 1)
    assert bench.task("a.follows").outcome == "skipped"


@pytest.mark.parametrize(("age_s", "late"), [(0, True), (200, False)])
def test_airflows_word_ends_a_run_that_ends_in_a_sensor(age_s, late):
    bench = planned(task("job"), silent("sensor", "job"), traits={"sensor": SENSOR}, deadline_s=START_S + 200)
    run(bench, "a.job")
    assert not bench.status("a").late
    bench.wait(300)
    assert (bench.status("a").finished, bench.status("a").late) == (False, True)
    bench.dispatcher.end_run(KEY, "failed", bench.now_s, age_s)
    status = bench.status("a")
    assert (status.outcome, status.ended_s, status.late) == ("failed", START_S + 300 - age_s, late)


def test_a_run_that_times_out_frees_its_capacity_and_stays_ended():
    bench = Bench()
    bench.plan(a=prepared(task("job"), task("next", upstream=["job"])), b=prepared(task("job", option(seconds=900))))
    assert (bench.goes("a.job", may_defer=True), bench.goes("b.job")) == (True, False)
    bench.dispatcher.end_run(KEY, "failed", bench.now_s)
    assert bench.goes("b.job")
    bench.finish("a.job", "failed")  # As it is killed.
    assert (bench.status("a").outcome, {its.state for its in bench.status("a").tasks}) == ("failed", {"ended"})


def test_the_word_of_an_end_before_a_clear_stops_nothing():
    bench = planned(task("job"))
    run(bench, "a.job", "failed", last_try=True)
    bench.wait(20)
    bench.ask("a.job", try_number=2)
    bench.dispatcher.end_run(KEY, "failed", bench.now_s, age_s=15)
    assert (bench.status("a").finished, bench.in_use) == (False, 4)


def test_a_resize_that_failed_and_was_redone_costs_both_tries():
    bench = planned(RESIZED, goal=0)
    assert bench.status("a").cost == 6
    run(bench, "a.job", "failed")
    assert bench.status("a").cost == 16
    run(bench, "a.job", try_number=2)
    status = bench.status("a")
    assert (status.cost, status.baseline_cost, status.failed_resizes) == (16, 10, 1)


def test_the_expected_end_follows_a_task_that_overruns():
    bench = planned(task("job"), task("next", upstream=["job"]))
    bench.ask("a.job")
    assert bench.status("a").expected_end_s == START_S + 200
    bench.wait(300, beating=["a.job"])
    assert bench.status("a").expected_end_s == START_S + 475  # A quarter of what it has taken is still to come.
