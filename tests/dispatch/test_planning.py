import pickle
from dataclasses import replace

import pytest

from agora_service.dispatch import Dispatcher, RunKey, TaskTraits, plan_alone
from agora_service.model import Option
from tests.support.dispatching import PLANNER, START_S, Bench, option, prepared, task

TODAY, FAST, CHEAP = option("today", 100, 2, 10), option("fast", 50, 2, 30), option("cheap", 120, 2, 1)
LONG, SHORT = task("job", option(seconds=100)), task("job", option(seconds=10))


@pytest.mark.parametrize(
    ("params", "chosen"),
    [
        ({}, "today"),  # `cheap` ends over a tenth later, which only the DAG's owner can allow.
        ({"weight": 0.5}, "today"),
        ({"goal": 0}, "cheap"),
        ({"goal": 0.5}, "cheap"),
        ({"goal": 1}, "fast"),
        ({"deadline_s": START_S + 120}, "cheap"),
        ({"goal": 0, "deadline_s": START_S + 119}, "today"),
        ({"goal": 0, "deadline_s": START_S + 60}, "fast"),
        ({"goal": 0, "latest_end_s": START_S + 110}, "today"),
        ({"goal": 0, "latest_end_s": START_S + 10}, "today"),
    ],
)
def test_a_run_ends_after_its_baseline_only_as_its_owner_allows(params, chosen):
    bench = Bench()
    bench.plan(a=prepared(task("job", TODAY, FAST, CHEAP), **params))
    assert bench.ask("a.job").option == chosen


def test_each_run_keeps_its_own_goal_whatever_the_unit_of_its_costs():
    def job(scale):
        return task("job", *(replace(each, cost=each.cost * scale) for each in (TODAY, FAST, CHEAP)))

    bench = Bench(vcpus=6)
    bench.plan(
        a=prepared(job(1e-4), goal=0), b=prepared(job(1e6), goal=1, cost_unit="core-hours"), c=prepared(job(1e6))
    )
    assert [bench.task(f"{run}.job").option for run in "abc"] == ["cheap", "fast", "today"]
    assert (bench.status("b").cost, bench.status("b").baseline_cost) == (30e6, 10e6)


@pytest.mark.parametrize(
    ("params", "long_s", "ends"),
    [
        ({"goal": 0.5}, 100, (110, 10)),
        ({"goal": 1}, 100, (100, 110)),
        ({"weight": 0.5}, 100, (100, 110)),
        ({}, 100, (110, 10)),
        ({}, 99, (99, 109)),
    ],
)
def test_a_short_run_passes_a_long_one_only_if_that_may_be_late(params, long_s, ends):
    bench = Bench()
    bench.plan(long=prepared(task("job", option(seconds=long_s)), **params), short=prepared(SHORT))
    assert (bench.end_of("long"), bench.end_of("short")) == ends


@pytest.mark.parametrize("impossible_s", [-500, 5, 105])  # Past, too near, and out of reach only beside `urgent`.
def test_an_impossible_deadline_spoils_no_other(impossible_s):
    bench = Bench()
    bench.plan(
        easy=prepared(SHORT, goal=0),
        urgent=prepared(LONG, deadline_s=START_S + 100),
        doomed=prepared(
            task("job", option(seconds=120), option("fast", 100, cost=9)), goal=0, deadline_s=START_S + impossible_s
        ),
    )
    assert bench.end_of("urgent") == 100
    assert bench.task("doomed.job").option == "fast"
    assert [run for run in ("easy", "urgent", "doomed") if bench.status(run).warnings] == ["doomed"]


def test_a_run_that_breaks_the_planner_goes_as_written_and_spoils_no_other():
    bench = Bench()
    circle = prepared(task("x", upstream=["y"]), task("y", upstream=["x"]))
    bench.plan(bad=circle, good=prepared(task("job", TODAY, FAST), goal=1))
    assert (bench.status("bad").state, bench.ask("good.job").option) == ("unplanned", "fast")
    assert "it needs 4 vCPUs, 2 are free" in bench.ask("bad.x").reason


def test_a_later_run_is_planned_around_the_running_task():
    bench = Bench()
    bench.plan(a=prepared(task("first"), task("second", upstream=["first"]), goal=0.5))
    assert bench.goes("a.first")
    bench.wait(30, beating=["a.first"])
    bench.plan(b=prepared(SHORT))
    starts = [bench.task(name).planned_start_s - START_S for name in ("a.first", "b.job", "a.second")]
    assert starts == [0, 100, 110]
    assert [(other.run_id, other.task_id) for other in bench.task("a.second").waits_for] == [("b", "job")]


@pytest.mark.parametrize("weight", [0, 0.5])
def test_a_replan_keeps_the_promise_that_paid_for_a_slower_task(weight):
    # 140 + 50 is within the baseline of 200. Later, the baseline of what is left would allow 140 + 100.
    bench = Bench()
    second = task("second", option(seconds=100, cost=1), option("fast", 50, cost=5), upstream=["first"])
    first = task("first", option(seconds=100, cost=20), option("cheap", 140, cost=1))
    bench.plan(a=prepared(first, second, weight=weight))
    assert (bench.ask("a.first").option, bench.task("a.second").option) == ("cheap", "fast")
    bench.wait(10, beating=["a.first"])
    bench.plan(b=prepared(task("job", option(vcpus=1)), goal=0))
    assert bench.task("a.second").option == "fast"


def test_a_replan_leaves_out_what_is_finished_or_cannot_interact():
    bench = Bench()
    bench.dispatcher = Dispatcher({"vcpus": 4, "gpus": 1})
    on_gpu = prepared(*(task(name, Option("today", 10, 1, {"gpus": 1})) for name in "xy"))
    bench.plan(done=prepared(SHORT), gpu=on_gpu, half=prepared(task("x"), task("y", upstream=["x"])))
    bench.finish("done.job")
    bench.finish("half.x")
    plan = bench.plan(new=prepared(SHORT))
    assert {key.run_id: list(part.steps) for key, part in plan.items()} == {"half": ["y"], "new": ["job"]}


def test_runs_that_arrive_close_together_share_a_plan_but_wait_only_so_long():
    bench, due = Bench(), []
    for number in range(4):
        bench.now_s = START_S + 0.75 * number
        bench.arrive(str(number), prepared(SHORT))
        due.append(bench.dispatcher.next_plan_s - START_S)
    assert due == [1, 1.75, 2.5, 3]
    assert len(pickle.loads(pickle.dumps(bench.dispatcher.snapshot(bench.now_s))).runs) == 4
    assert not bench.wants_plan


def test_the_rule_for_replanning_can_be_replaced():
    bench = Bench(replan=lambda backlog: backlog.last_s if len(backlog.runs) > 1 else float("inf"))
    bench.plan(a=prepared(LONG))
    bench.finish("a.job", "failed")
    assert not bench.wants_plan
    bench.arrive("b", prepared(LONG))
    assert bench.dispatcher.next_plan_s == START_S


@pytest.mark.parametrize(
    ("event", "replans"),
    [
        (lambda bench: bench.finish("a.x"), False),
        (lambda bench: bench.wait(130, beating=["a.x"]), False),
        (lambda bench: bench.wait(140, beating=["a.x"]), True),
        (lambda bench: bench.finish("a.x", "failed"), True),
        (lambda bench: bench.tell("a", x="running", y="skipped"), True),
    ],
)
def test_what_causes_a_replan(event, replans):
    bench = Bench()
    bench.plan(a=prepared(task("x"), task("y", upstream=["x"])))
    assert bench.goes("a.x")
    event(bench)
    assert bench.wants_plan == replans


def test_an_observed_run_is_planned_and_recorded_but_neither_waits_nor_is_waited_for():
    bench = Bench()
    bench.arrive("seen", prepared(task("job", TODAY, FAST), goal=1), mode="observe")
    assert (bench.ask("seen.job").option, bench.in_use) == (None, 0)
    bench.plan(real=prepared(LONG))
    assert (bench.task("seen.job").option, bench.task("seen.job").state) == ("fast", "running")
    assert bench.goes("real.job")


def stored(run):
    return replace(run, cached_plan=plan_alone(run, {"vcpus": 4}, START_S, PLANNER))


def test_a_cached_plan_is_used_at_once_with_its_order():
    bench = Bench()
    bench.arrive("a", stored(prepared(task("x", option(), option("fast", 50)), task("y"), goal=1)))
    first, second = (task.task_id for task in bench.status("a").tasks)
    assert (bench.goes(f"a.{second}"), bench.goes(f"a.{first}")) == (False, True)
    assert (bench.task("a.x").option, bench.status("a").used_stored_plan) == ("fast", True)


def test_a_cached_plan_gives_way_to_other_runs_for_a_few_seconds_only():
    bench = Bench()
    bench.plan(a=prepared(LONG))
    bench.arrive("b", stored(prepared(SHORT)))
    assert "planned together" in bench.ask("b.job").reason
    assert bench.wait(5, asking=["b.job"]) == ["go"]


def test_a_cached_plan_that_is_too_slow_for_this_run_is_not_used():
    bench, run = Bench(), stored(prepared(task("job", TODAY, CHEAP), goal=0))
    bench.arrive("a", replace(run, deadline_s=START_S + 110))
    assert not bench.goes("a.job")
    bench.plan()
    assert bench.ask("a.job").option == "today"


def test_a_task_that_is_too_big_gets_the_cluster_to_itself():
    bench = Bench()
    bench.plan(a=prepared(task("job", option(vcpus=9))), b=prepared(task("job", option(vcpus=1))))
    assert (bench.goes("a.job"), bench.goes("b.job"), bench.in_use) == (True, False, 4)
    assert "to itself" in bench.status("a").warnings[0]


def test_a_mapped_task_is_planned_in_waves_once_its_count_is_known():
    bench = Bench()
    bench.plan(a=prepared(task("each", option(vcpus=2)), traits={"each": TaskTraits(mapped=True)}))
    assert bench.end_of("a") == 100
    bench.arrive("b", prepared(task("each", option(vcpus=2)), traits={"each": TaskTraits(mapped=True)}))
    bench.dispatcher.note_states(RunKey("dag", "a"), [], bench.now_s)
    assert not bench.goes("b.each", 0, map_count=5)
    bench.plan()
    assert bench.end_of("b") == 300


@pytest.mark.parametrize(("vcpus", "planned"), [(9, {"new"}), (8, {"old", "new"})])
def test_a_run_keeps_its_plan_while_that_leaves_room_for_any_size_of_a_new_one(vcpus, planned):
    bench, sizes = Bench(vcpus), (option("small", 100, 1), option("large", 100, 8, cost=9))
    bench.plan(old=prepared(task("job", *sizes)))
    assert {key.run_id for key in bench.plan(new=prepared(task("job", *sizes)))} == planned


def test_pooled_goals_keep_cost_units_apart():
    # Against the mean run in dollars, the 0.5 that speed costs would be nothing. Against its own 1, it is too much.
    hurried = task("job", option(cost=1), option("quick", 90, cost=1.5))
    bench = Bench(100, goal_scope="cluster")
    bench.plan(expensive=prepared(task("job", option(cost=1000))))
    bench.plan(dollars=prepared(hurried, goal=0.5), hours=prepared(hurried, goal=0.5, cost_unit="core-hours"))
    assert [bench.end_of(run_id) for run_id in ("dollars", "hours")] == [90, 100]


def test_the_time_that_one_task_wins_is_still_there_for_the_next_in_a_later_plan():
    first = task("first", option(), option("tuned", 50, cost=0.5))
    second = task("second", option(), option("small", 160, 2, cost=0.5), upstream=["first"])
    bench = Bench()
    bench.plan(a=prepared(first, second))
    assert bench.ask("a.first").option == "tuned"
    bench.dispatcher.resume(bench.now_s)
    assert bench.plan()[RunKey("dag", "a")].steps["second"].option == "small"
