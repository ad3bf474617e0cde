"""Why a task waits and for whom, and when its run is then predicted to end."""

import pytest

from agora_service.dispatch import PreparedRun, RunKey, TaskKey, TaskTraits
from agora_service.dispatch.dag_run import PlannedStep
from agora_service.dispatch.planning import RunPlan
from agora_service.model import Option
from tests.support.dispatching import START_S, Bench, attempt, option, prepared, task

NEXT = task("next", option(seconds=50, vcpus=0), upstream=["job"])


def job(vcpus=96, seconds=100, *others, **fields) -> PreparedRun:
    return prepared(task("job", option(seconds=seconds, vcpus=vcpus)), *others, **fields)


def running(**vcpus):
    bench = Bench(128)
    for run_id, amount in vcpus.items():
        bench.plan(**{run_id: job(amount)})
        assert bench.goes(f"{run_id}.job", hold_s=0)
    return bench


def held(bench, run_id="z", run=None):
    bench.plan(**{run_id: run or job()})
    answer = bench.ask(f"{run_id}.job")
    assert answer.decision == "wait"
    return answer.reason


def end_s(bench, run_id):
    """The list and the run's own page have to agree."""
    (summary,) = bench.dispatcher.summaries_of([RunKey("dag", run_id)])
    assert summary.predicted_end_s(bench.now_s) == bench.status(run_id).expected_end_s
    return summary.expected_end_s - START_S


@pytest.mark.parametrize(
    ("holders", "words"),
    [
        ({"a": 96}, "32 are free; job of dag (run a) holds 96"),
        ({"a": 8, "b": 96}, "24 are free; job of dag (run b) holds 96"),
        ({"a": 60, "b": 50, "c": 4}, "14 are free; job of dag (run a) holds 60; job of dag (run b) holds 50"),
        ({"a": 24, "b": 20, "c": 2}, "82 are free; job of dag (run a) holds 24; job of dag (run b) holds 20"),
        ({"a": 96, "b": 64}, "0 are free; job of dag (run a) holds 96; job of dag (run b) holds 64, as an overdraft"),
    ],
    ids=["one", "a small one is no blocker", "both have to end", "either would do", "overdraft"],
)
def test_a_held_task_says_why_and_names_only_those_whose_end_would_help(holders, words):
    bench = running(**holders)
    assert held(bench) == bench.task("z.job").held_because == f"it needs 96 vCPUs, {words}"
    assert all(f"(run {name.run_id})" in words for name in bench.task("z.job").waits_for)


def test_a_crowd_of_holders_is_cut_short():
    reason = held(running(**dict.fromkeys("abcdefgh", 16)))
    assert (reason.count("holds 16"), reason.endswith("; other tasks hold the rest")) == (3, True)


def test_only_what_is_short_is_named_with_its_holders():
    def sized(**demand):
        return prepared(task("job", Option("today", 100, 1.0, demand)))

    bench = Bench()
    bench.dispatcher = type(bench.dispatcher)({"vcpus": 128, "memory_gb": 512})
    bench.plan(a=sized(vcpus=64, memory_gb=10), b=sized(vcpus=8, memory_gb=400))
    assert [bench.goes("a.job"), bench.goes("b.job")] == [True, True]
    reason = held(bench, run=sized(vcpus=8, memory_gb=200))
    assert reason == "it needs 200 GB of memory, 102 are free; job of dag (run b) holds 400"


def test_the_status_follows_the_holders_with_no_new_answer_and_nothing_to_store():
    bench = running(a=60, b=50)
    held(bench)
    bench.dispatcher.take_unsaved()
    bench.finish("a.job")
    now = "it needs 96 vCPUs, 78 are free; job of dag (run b) holds 50"
    assert bench.task("z.job").attempts[0].reason == now
    assert bench.ask("z.job").reason == now
    assert list(bench.dispatcher.take_unsaved()) == [RunKey("dag", "a")]


def test_the_third_in_line_also_names_the_second_but_no_task_that_has_not_asked():
    bench = running(a=96)
    bench.plan(b=job(seconds=50), c=job())
    assert "run b" not in bench.ask("c.job").reason
    bench.ask("b.job")
    assert bench.ask("c.job").reason.endswith("(run a) holds 96; job of dag (run b) goes first")


def test_an_overdraft_keeps_what_it_could_not_wait_for():
    bench = running(a=96, b=64)
    waited_for = "it needs 64 vCPUs, 32 are free; job of dag (run a) holds 96"
    assert bench.task("b.job").attempts[0].reason == f"it could not be held any longer, though {waited_for}"


def test_instances_count_together_and_wait_in_waves():
    bench = Bench(128)
    bench.plan(a=job(48, traits={"job": TaskTraits(mapped=True, map_count=5)}))
    answers = [bench.ask("a.job", index, map_count=5) for index in range(5)]
    assert answers[2].reason == "it needs 48 vCPUs, 32 are free; 2 instances of job hold 96"
    assert (bench.task("a.job").state, bench.task("a.job").held_because) == ("running", answers[2].reason)
    assert (bench.status("a").held_tasks, end_s(bench, "a")) == (["job"], 300)
    assert held(bench).startswith("it needs 96 vCPUs, 32 are free; 2 instances of job of dag (run a) hold 96")


def test_a_task_that_airflow_queues_names_who_has_the_pool():
    pooled = job(4, traits={"job": TaskTraits(pool="db")}, pools={"db": 1})
    bench = running(big=96)
    bench.plan(a=pooled)
    assert bench.goes("a.job")
    bench.plan(b=pooled)
    bench.wait(10)
    reason = "it needs 1 slot of Airflow's pool db, 0 are free; job of dag (run a) holds 1"
    assert (bench.task("b.job").held_because, end_s(bench, "b")) == (reason, 200)
    bench.finish("a.job")
    assert bench.task("b.job").wait is None


@pytest.mark.parametrize("mode", ["apply", "observe"])
def test_the_end_follows_a_late_start_and_an_early_end(mode):
    bench = Bench(128)
    bench.arrive("a", job(96, 100, NEXT), mode)
    bench.plan()
    bench.wait(40)
    assert end_s(bench, "a") == 190
    bench.ask("a.job")
    bench.wait(20, beating=["a.job"])
    assert end_s(bench, "a") == 190
    bench.finish("a.job")
    assert end_s(bench, "a") == 110


def test_a_delay_passes_down_the_line_of_other_runs_before_any_new_plan():
    bench = Bench(128)
    bench.plan(a=job(96, 100, NEXT), b=job(96, 200, NEXT), c=job(96, 300, NEXT))
    assert end_s(bench, "c") == 650
    bench.wait(30)
    assert [bench.goes(f"{run_id}.job") for run_id in "abc"] == [True, False, False]
    assert (end_s(bench, "b"), end_s(bench, "c")) == (380, 680)
    bench.wait(110, beating=["a.job"], asking=["b.job", "c.job"])
    assert (end_s(bench, "a"), end_s(bench, "c"), bench.wants_plan) == (200, 700, False)


def test_an_answer_and_a_status_look_at_a_few_runs_however_long_the_line():
    seen = set()

    class Watched(dict):
        def __getitem__(self, key):
            seen.add(key)
            return super().__getitem__(key)

        def get(self, key):
            seen.add(key)
            return super().get(key)

        def __iter__(self):
            raise AssertionError("All runs are looked at.")

        keys = values = items = __iter__

    bench, run, keys = Bench(128), job(), [RunKey("dag", str(number)) for number in range(1000)]
    for number, key in enumerate(keys):
        after = (TaskKey(keys[number - 1], "job"),) if number else ()
        step = PlannedStep("today", START_S + 100 * number, START_S + 100 * (number + 1), after)
        bench.arrive(key.run_id, run)
        bench.dispatcher.adopt({key: RunPlan({"job": step})}, bench.now_s)
        bench.ask(f"{key.run_id}.job")
    bench.dispatcher._state.runs = Watched(bench.dispatcher._state.runs)
    assert "(run 0) holds 96" in bench.ask("999.job").reason
    assert (end_s(bench, "999"), len(seen)) == (100_000, 3)


def test_a_retry_is_predicted_as_written_and_after_whoever_took_its_room():
    bench = Bench(128)
    bench.plan(a=prepared(task("job", option(seconds=400, vcpus=96), option("fast", 100, 96, 0.5, n="2")), NEXT))
    assert bench.ask("a.job").option == "fast"
    bench.wait(20, beating=["a.job"])
    bench.finish("a.job", "failed", option="fast")
    assert (end_s(bench, "a"), bench.status("a").tasks_to_retry) == (470, ["job"])
    bench.plan(b=job(seconds=1000))
    assert bench.goes("b.job")
    assert end_s(bench, "a") == 1470


def test_an_overdraft_brings_the_end_forward():
    bench = running(a=96)
    held(bench, run=job(96, 100, NEXT))
    assert end_s(bench, "z") == 250
    assert bench.goes("z.job", hold_s=0)
    assert end_s(bench, "z") == 150


def test_a_sensor_is_not_predicted_to_begin_anew_at_every_moment():
    bench = Bench(128)
    bench.plan(a=job(0, 100, NEXT, traits={"job": TaskTraits(managed=False)}))
    bench.wait(60)
    assert end_s(bench, "a") == 150


def test_a_run_with_no_plan_is_predicted_as_written():
    bench = Bench(128)
    bench.arrive("a", job(96, 100, NEXT))
    bench.dispatcher.do_without_plan(RunKey("dag", "a"), "The planner is away.", bench.now_s)
    bench.dispatcher.heartbeat(attempt("a.job"), bench.now_s, running_s=30)
    assert end_s(bench, "a") == 120
