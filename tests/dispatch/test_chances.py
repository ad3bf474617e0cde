"""A deadline is met with a chance, and a run with no goal saves within a tenth of its usual end."""

from dataclasses import replace

import numpy as np
import pytest

from agora_service.dispatch import LIVE, SizeSearch, TaskTraits, Timeout, Trial, plan_alone
from agora_service.dispatch.intervals import in_waves, left_of, quantile_s
from tests.support.dispatching import PLANNER, START_S, Bench, doubted, option, predicted, prepared, task

TODAY = doubted(option("today", 1000, cost=10), 1.02)
CHEAP = doubted(option("cheap", 1200, cost=5), 1.1)  # It ends within 1421 s with a chance of 98%.
FAST = doubted(option("fast", 700, cost=20), 1.02)
JOB = task("job", TODAY, CHEAP, FAST)
NUDGE = prepared(task("job", option(seconds=1, vcpus=1)), goal=0)
"""Another run, whose coming causes a new plan."""


@pytest.mark.parametrize(
    ("deadline_s", "confidence", "chosen"),
    [(1500, 0.98, "cheap"), (1350, 0.98, "today"), (1350, 0.8, "cheap"), (1010, 0.98, "fast"), (1010, 0.6, "today")],
)
def test_a_deadline_alone_takes_the_cheapest_size_that_has_its_chance(deadline_s, confidence, chosen):
    bench = Bench()
    bench.plan(a=predicted(JOB, deadline_s=START_S + deadline_s, confidence=confidence))
    assert bench.ask("a.job").option == chosen
    assert (bench.status("a").chance >= confidence, bench.status("a").warnings) == (True, [])


def test_an_interval_that_is_not_the_predictors_adds_no_doubt():
    bench = Bench()
    bench.plan(a=prepared(JOB, deadline_s=START_S + 1210))
    assert (bench.ask("a.job").option, bench.status("a").chance) == ("cheap", None)


def test_a_chance_that_is_out_of_reach_is_told():
    bench = Bench()
    bench.plan(a=predicted(task("job", CHEAP), deadline_s=START_S + 1320))
    assert bench.status("a").chance == pytest.approx(0.9, abs=0.02)
    assert "with a chance of 98%" in bench.status("a").warnings[0]


def test_a_hurried_run_has_a_chance_too():
    bench = Bench()
    bench.plan(a=predicted(task("job", CHEAP), deadline_s=START_S + 1200 / 1.1))
    assert bench.status("a").chance == pytest.approx(0.1, abs=0.02)


def test_tasks_that_stray_together_need_more_time():
    def chance(correlation):
        jobs = (task(f"t{at}", CHEAP, upstream=[f"t{at - 1}"] if at else []) for at in range(4))
        jobs = (replace(job, scatter=0.075) for job in jobs)
        bench = Bench()
        bench.plan(a=predicted(*jobs, deadline_s=START_S + 5200, correlation=correlation))
        return bench.status("a").chance

    assert chance(0.9) < chance(None) - 0.05


def test_the_doubt_about_a_running_task_counts():
    bench, later = Bench(), task("later", TODAY, FAST, upstream=["job"])
    bench.plan(a=predicted(task("job", CHEAP), later, deadline_s=START_S + 2300))
    assert (bench.goes("a.job"), bench.task("a.later").option) == (True, "fast")
    bench.wait(600, beating=["a.job"])
    bench.plan(b=NUDGE)
    assert bench.task("a.later").option == "fast"


@pytest.mark.parametrize("elapsed_s", [0, 900, 1190, 1400])
def test_what_is_left_of_a_task_has_the_tail_of_the_runs_that_last_so_long(elapsed_s):
    runs_s = 1200 * np.exp(np.random.default_rng(0).logistic(0, np.log(1.1) / np.log(9), 500_000))
    left_s = max(1200 - elapsed_s, 10)
    low_s, high_s = left_of(CHEAP, elapsed_s, left_s, 0.98)
    left = replace(CHEAP, duration_s=left_s, low_s=low_s, high_s=high_s)
    assert quantile_s(left, 0.98) == pytest.approx(np.quantile(runs_s[runs_s > elapsed_s], 0.98) - elapsed_s, rel=0.1)


def test_waves_add_up_their_doubt_and_end_with_their_slowest():
    assert in_waves(CHEAP, 3, 1, 0.05).high_s == pytest.approx(3 * CHEAP.high_s)
    assert in_waves(CHEAP, 3, 20, 0.05).high_s > 3.05 * CHEAP.high_s
    bench, traits = Bench(), {"job": TaskTraits(mapped=True, map_count=3, is_predicted=True)}
    bench.plan(a=prepared(JOB, traits=traits, deadline_s=START_S + 4000))
    assert bench.task("a.job").option == "today"


def cached(run):
    return replace(run, cached_plan=plan_alone(run, {"vcpus": 4}, START_S, PLANNER))


@pytest.mark.parametrize(("deadline_s", "is_used"), [(1500, True), (1300, False), (None, False)])
def test_a_cached_plan_is_used_only_while_it_has_its_chance(deadline_s, is_used):
    bench, run = Bench(), cached(predicted(JOB, deadline_s=START_S + 1500))
    bench.arrive("a", replace(run, deadline_s=deadline_s and START_S + deadline_s))
    assert (bench.status("a").used_stored_plan, bench.status("a").chance is not None) == (is_used, is_used)


def test_a_cached_plan_that_bought_speed_is_not_for_a_run_with_no_deadline():
    bench = Bench()
    bench.arrive("a", replace(cached(predicted(JOB, deadline_s=START_S + 900)), deadline_s=None))
    assert not bench.status("a").used_stored_plan


def test_a_cached_plan_serves_a_run_that_is_never_sure_of_its_usual_end():
    job = task("job", doubted(option(seconds=1000), 1.3), doubted(option("cheap", 950, cost=0.5), 1.3))
    bench = Bench()
    bench.arrive("a", cached(predicted(job)))
    assert bench.ask("a.job").option == "cheap"


@pytest.mark.parametrize(
    ("run", "longest_s"),
    [
        (predicted(JOB, deadline_s=START_S + 1600), 1600 - 1421),
        (prepared(task("job", TODAY), deadline_s=START_S + 1100), 100),
        (predicted(task("job", TODAY, doubted(option("cheap", 1010, cost=5), 1.02))), 1100 - 1046),
    ],
    ids=["slowed", "deadline within a quarter", "tag alone"],
)
def test_a_hold_leaves_the_buffer_alone(run, longest_s):
    bench = Bench(timing=LIVE)
    bench.plan(blocker=prepared(task("job", option(seconds=1))))
    bench.ask("blocker.job")
    bench.plan(a=run)
    while not bench.goes("a.job", hold_s=3600):
        bench.wait(1, beating=["blocker.job"])
    assert max(longest_s - 45, 30) <= bench.now_s - START_S <= longest_s


@pytest.mark.parametrize(
    ("spread", "other", "chosen"),
    [
        (1.02, doubted(option("other", 1050, cost=5), 1.02), "other"),
        (1.02, doubted(option("other", 1090, cost=5), 1.02), "today"),
        (1.02, doubted(option("other", 1000, cost=5), 1.2), "today"),
        (1.3, doubted(option("other", 990, cost=5), 1.3), "other"),
        (1.3, doubted(option("other", 1050, cost=5), 1.3), "today"),
        (1.3, doubted(option("other", 100, cost=10.001), 1.02), "today"),
    ],
    ids=["in time", "too near", "doubtful", "as sure as written", "less sure than written", "faster at a price"],
)
def test_a_tag_alone_saves_within_a_tenth(spread, other, chosen):
    bench = Bench()
    bench.plan(a=predicted(task("job", doubted(TODAY, spread), other)))
    assert (bench.ask("a.job").option, bench.status("a").chance) == (chosen, None)


def test_a_tag_alone_slows_no_run_beyond_half_its_timeout():
    bench, job = Bench(), task("job", option(seconds=1000), option("cheap", 1080, cost=0.5))
    bench.plan(a=prepared(job, latest_end_s=START_S + 1050, timeout=Timeout(START_S, 2100)))
    assert bench.task("a.job").option == "today"


def test_the_tenth_is_spent_once_however_often_the_run_is_planned():
    sizes = (option(seconds=1000), option("cheap", 1200, cost=0.5))
    bench = Bench()
    bench.plan(a=prepared(*(task(f"t{at}", *sizes, upstream=[f"t{at - 1}"] if at else []) for at in range(6))))
    for at in range(6):
        seconds = 1200 if bench.ask(f"a.t{at}").option == "cheap" else 1000
        bench.plan(**{f"b{at}": NUDGE})
        bench.tell(f"b{at}")
        bench.wait(seconds, beating=[f"a.t{at}"])
        bench.finish(f"a.t{at}")
    assert bench.status("a").ended_s - START_S == 6600


@pytest.mark.parametrize(("cheap_s", "chosen"), [(110, "cheap"), (120, "today")])
def test_a_queue_moves_the_usual_end_but_does_not_lengthen_the_tenth(cheap_s, chosen):
    bench = Bench()
    bench.plan(first=prepared(task("job", option(seconds=5000))))
    bench.ask("first.job")
    bench.plan(a=prepared(task("job", option(), option("cheap", cheap_s, cost=0.5), option("fast", 10, cost=2))))
    assert bench.task("a.job").option == chosen


@pytest.mark.parametrize(("fast_cost", "chosen"), [(3, ["cheap", "fast"]), (7, ["today", "today"])])
def test_time_is_won_back_only_at_a_net_gain(fast_cost, chosen):
    first = task("first", option(cost=10), option("cheap", 160, cost=5))
    bench = Bench()
    bench.plan(a=prepared(first, task("second", option(), option("fast", 50, cost=fast_cost), upstream=["first"])))
    assert [each.option for each in bench.status("a").tasks] == chosen


def test_a_task_that_overruns_makes_no_later_one_buy_speed():
    first = task("first", option(cost=10), option("cheap", 110, cost=5))
    bench = Bench()
    bench.plan(a=prepared(first, task("second", option(), option("fast", 50, cost=2), upstream=["first"])))
    assert bench.ask("a.first").option == "cheap"
    bench.wait(300, beating=["a.first"])
    bench.plan()
    assert bench.task("a.second").option == "today"


def test_no_run_pays_so_that_another_may_save():
    # Its second task could pay for a fast first one, but is out of the question. The other run's share is the larger.
    first = task("first", option(cost=100), option("fast", 10, cost=101))
    second = task("second", option("today", 1, 0, cost=10), option("endless", 9000, 0, cost=0), upstream=["first"])
    bench = Bench()
    bench.plan(a=prepared(first, second), b=prepared(task("job", option(), option("cheap", 190, cost=0.5))))
    assert bench.status("a").cost == bench.status("a").baseline_cost


@pytest.mark.parametrize(
    ("surcharge", "mode", "chosen"), [(-100, "apply", "new"), (100, "apply", "today"), (-100, "observe", "today")]
)
def test_only_a_plan_with_a_trial_has_the_trials_lower_confidence(surcharge, mode, chosen):
    known = frozenset(each.name for each in JOB.options)
    search = SizeSearch("today", known, "", False, {"new": surcharge}, {"new": Trial("", "today")})
    job = replace(JOB, options=(*JOB.options, replace(CHEAP, name="new")))
    traits = {"job": TaskTraits(is_predicted=True, search=search)}
    bench = Bench()
    bench.arrive("a", prepared(job, traits=traits, deadline_s=START_S + 1350, trial_confidence=0.8), mode)
    bench.plan()
    status = bench.status("a")
    assert (status.tasks[0].option, status.warnings) == (chosen, [])
