from dataclasses import replace

import pytest

from agora_service.dispatch import SizeSearch, TaskTraits, Trial, plan_alone
from agora_service.history.live_runs import decode, encode
from tests.support.dispatching import PLANNER, START_S, Bench, attempt, option, prepared, task

SIZES = (
    option("today", 100, 4, 10, executors="4"),
    option("best", 150, 3, 6, executors="3"),
    option("new", 200, 2, 7, executors="2"),
    option("tiny", 300, 1, 5, executors="1"),
)
REASON = "It may be a fifth cheaper."
SEARCH = SizeSearch(
    "best", frozenset({"today", "best"}), "", False, {"new": 2, "tiny": -20}, {"tiny": Trial(REASON, "new")}
)


def searching(*task_ids, deadline_s=5000, search=SEARCH, **traits):
    """A chain of tasks."""
    tasks = (task(name, *SIZES, upstream=task_ids[:at][-1:]) for at, name in enumerate(task_ids))
    its = TaskTraits(search=search, **traits)
    return prepared(*tasks, traits=dict.fromkeys(task_ids, its), deadline_s=START_S + deadline_s)


def planned(run):
    bench = Bench()
    bench.plan(a=run)
    return bench


def failed_trial(after_s=10, **settings):
    bench = planned(searching("job", "next", **settings))
    assert bench.ask("a.job").trial
    bench.wait(after_s, beating=["a.job"])
    bench.finish("a.job", "failed", option="tiny")
    return bench


def test_a_trial_says_that_it_is_one_and_its_cost_is_shown_as_it_is():
    bench = planned(searching("job"))
    assert (bench.task("a.job").trial, bench.status("a").cost) == (True, 5)
    answer = bench.ask("a.job")
    assert (answer.option, answer.trial, bench.task("a.job").attempts[0].trial) == ("tiny", True, True)
    assert answer.reason.startswith("as a trial, predicted to take 300 s")
    assert answer.reason.endswith(REASON[:-1])
    assert bench.finish("a.job", option="tiny").trial


def test_a_trial_that_the_plugin_did_not_apply_was_none():
    bench = planned(searching("job"))
    bench.ask("a.job")
    assert (bench.finish("a.job").trial, bench.task("a.job").trial) == (False, False)


def test_a_trial_is_taken_only_where_the_run_has_slack():
    assert planned(searching("job", deadline_s=299)).ask("a.job").option == "best"


@pytest.mark.parametrize(("surcharge", "chosen"), [(2, "best"), (0.5, "tiny")])
def test_an_untried_size_must_outweigh_its_surcharge_and_says_that_it_is_new(surcharge, chosen):
    answer = planned(searching("job", search=replace(SEARCH, surcharges={"tiny": surcharge}, trials={}))).ask("a.job")
    assert (answer.option, answer.trial, "new to the task" in answer.reason) == (chosen, False, chosen == "tiny")


@pytest.mark.parametrize("saved", ["today", "tiny"])
def test_a_saved_plan_wins_and_is_no_trial(saved):
    answer = planned(searching("job", saved_option=saved)).ask("a.job")
    assert (answer.option, answer.trial) == (saved, False)


@pytest.mark.parametrize(
    ("trials", "traits", "chosen"),
    [(SEARCH.trials, {}, "tiny"), ({}, {}, "best"), ({}, {"saved_option": "tiny"}, "tiny")],
)
def test_a_size_that_could_fail_is_planned_only_as_a_trial_or_by_a_person(trials, traits, chosen):
    search = replace(SEARCH, trials=trials, risky=frozenset({"tiny"}))
    assert planned(searching("job", search=search, **traits)).ask("a.job").option == chosen


@pytest.mark.parametrize("stand_in", ["new", "tiny"])
def test_a_size_that_could_fail_is_no_stand_in(stand_in):
    search = replace(SEARCH, trials={"tiny": Trial(REASON, stand_in)}, risky=frozenset({"tiny", "new"}))
    assert planned(searching("job", search=search)).ask("a.job", last_try=True).option is None


@pytest.mark.parametrize(("risky", "chosen"), [((), "fast"), (("fast",), "today")])
def test_a_hurried_run_takes_an_untried_size_for_its_speed_unless_it_could_fail(risky, chosen):
    search = SizeSearch(
        "today", frozenset({"today"}), "", trials={"fast": Trial(REASON, "today")}, risky=frozenset(risky)
    )
    job = task("job", option(), option("fast", 50, cost=2))
    answer = planned(prepared(job, traits={"job": TaskTraits(search=search)}, deadline_s=START_S + 10)).ask("a.job")
    assert (answer.option, answer.trial) == (chosen, False)


def test_an_observed_run_plans_no_trial_even_from_the_cache():
    bench, run = Bench(), searching("job")
    bench.arrive("a", replace(run, cached_plan=plan_alone(run, {"vcpus": 4}, START_S, PLANNER)), mode="observe")
    assert not bench.status("a").used_stored_plan
    bench.plan()
    assert (bench.task("a.job").option, bench.task("a.job").trial, bench.ask("a.job").trial) == ("best", False, False)


def test_a_hurried_run_tries_nothing_even_off_its_critical_path():
    run = searching("job", deadline_s=500)
    long = task("long", option(seconds=9000, vcpus=0))
    answer = planned(replace(run, dag=replace(run.dag, tasks=(*run.dag.tasks, long)))).ask("a.job")
    assert (answer.option, answer.trial) == ("best", False)


@pytest.mark.parametrize("is_replanned", [False, True])
@pytest.mark.parametrize(("runtime_s", "chosen"), [(320, "tiny"), (390, "best")])
def test_no_trial_follows_one_that_overran(runtime_s, chosen, is_replanned):
    bench = planned(searching("job", "next"))
    bench.ask("a.job")
    bench.wait(runtime_s, beating=["a.job"])
    bench.finish("a.job", option="tiny")
    if is_replanned:
        bench.plan()
    assert bench.ask("a.next").option == chosen


def test_no_trial_follows_one_that_failed_even_after_a_restart():
    (run,) = failed_trial().dispatcher.take_unsaved().values()
    restored = decode(run.key, 2, encode(run))
    assert restored == run
    bench = Bench()
    bench.dispatcher.restore([restored], bench.now_s)
    bench.plan()
    assert bench.ask("a.job", try_number=2).option == "best"
    bench.finish("a.job", try_number=2, option="best")
    assert (bench.ask("a.next").option, bench.task("a.job").trial) == ("best", True)


@pytest.mark.parametrize("asks_first", [False, True])
@pytest.mark.parametrize(("stand_in", "vcpus"), [("new", 2), ("tiny", 1), ("today", 4)])
def test_a_last_try_takes_the_trials_stand_in_and_books_that(stand_in, vcpus, asks_first):
    bench = Bench()
    bench.arrive("a", searching("job", search=replace(SEARCH, trials={"tiny": Trial(REASON, stand_in)})))
    if asks_first:
        bench.ask("a.job", last_try=True)
    bench.plan()
    answer = bench.ask("a.job", last_try=True)
    assert (answer.option or "today", answer.trial, bench.in_use) == (stand_in, False, vcpus)
    seen = bench.finish("a.job", option=answer.option)
    assert (seen.trial, seen.last_try) == (False, True)


def test_a_stand_in_for_which_there_is_no_time_gives_way():
    search = replace(SEARCH, surcharges={"new": -20}, trials={"new": Trial(REASON, "tiny")})
    bench = planned(searching("job", deadline_s=250, search=search))
    assert (bench.task("a.job").option, bench.ask("a.job", last_try=True).option, bench.in_use) == ("new", None, 4)


@pytest.mark.parametrize(("known", "chosen"), [({"today", "best"}, "best"), ({"today"}, None)])
def test_a_last_try_has_less_memory_only_where_that_has_succeeded(known, chosen):
    search = SizeSearch("best", frozenset(known), "", surcharges={"tiny": 9})
    answer = planned(searching("job", search=search, cuts_memory=frozenset({"best"}))).ask("a.job", last_try=True)
    assert (answer.option, answer.proven) == (chosen, chosen is not None)


@pytest.mark.parametrize("is_replanned", [False, True])
def test_the_retry_of_a_failed_trial_takes_the_best_known_size(is_replanned):
    bench = failed_trial(cuts_memory=frozenset({"best"}))
    if is_replanned:
        bench.plan()
    answer = bench.ask("a.job", try_number=2, last_try=True)
    assert (answer.option, answer.for_retry, answer.proven, answer.trial) == ("best", True, True, False)
    assert ("its trial failed" in answer.reason, bench.in_use) == (True, 3)


def test_that_retry_runs_as_written_if_the_time_is_gone():
    bench = planned(searching("job", deadline_s=400))
    bench.ask("a.job")
    bench.wait(280, beating=["a.job"])
    bench.finish("a.job", "failed", option="tiny")
    assert (bench.ask("a.job", try_number=2).option, bench.in_use) == (None, 4)


def test_that_retry_takes_a_dearer_known_size_if_only_that_meets_the_deadline():
    run = searching("job", deadline_s=400, search=replace(SEARCH, known=SEARCH.known | {"fast"}))
    bench = planned(replace(run, dag=replace(run.dag, tasks=(task("job", *SIZES, option("fast", 40, cost=20)),))))
    bench.ask("a.job")
    bench.wait(350, beating=["a.job"])
    bench.finish("a.job", "failed", option="tiny")
    assert bench.ask("a.job", try_number=2).option == "fast"


def test_a_failed_job_on_a_cluster_that_is_a_trial_stops_the_runs_trials():
    run = searching("create", "next")
    cluster = replace(run.traits["create"], members=("step", "delete"), cluster_end="delete")
    bench = planned(replace(run, traits={**run.traits, "create": cluster}))
    assert bench.ask("a.create").trial
    bench.finish("a.create", option="tiny")
    for name, outcome in (("a.step", "failed"), ("a.delete", "success")):
        bench.ask(name, last_try=True)
        seen = bench.finish(name, outcome)
    assert (seen.outcome, seen.trial, bench.ask("a.next").option) == ("failed", True, "best")


def test_a_second_failure_is_retried_as_written():
    bench = failed_trial()
    bench.ask("a.job", try_number=2)
    bench.finish("a.job", "failed", try_number=2, option="best")
    assert bench.ask("a.job", try_number=3).option is None


def test_a_failure_that_was_no_trial_is_retried_as_written():
    bench = planned(searching("job", search=replace(SEARCH, trials={})))
    bench.finish("a.job", "failed", option=bench.ask("a.job").option)
    assert bench.ask("a.job", try_number=2).option is None


def test_a_retry_that_an_old_plugin_runs_as_written_is_booked_so():
    bench, written = failed_trial(), {"executors": "4"}
    assert bench.ask("a.job", try_number=2, written=written).option == "best"
    bench.dispatcher.heartbeat(attempt("a.job", try_number=2), bench.now_s, 0, written)
    assert bench.in_use == 4
    assert bench.finish("a.job", try_number=2).planned.name == "today"
