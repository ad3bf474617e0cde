"""Airflow's pools and `max_active_*` limits shape plans, and hold nobody."""

import itertools
import random
from dataclasses import replace

import pytest

from agora_service.dispatch import TaskTraits, length_alone_s, plan_alone
from agora_service.model.overlap import most_at_once
from tests.support.dispatching import PLANNER, START_S, Bench, option, prepared, task

ONE_SLOT = {"pools": {"p": 1}}


def side_by_side(count, traits=None, vcpus=1, **fields):
    tasks = [task(f"t{number}", option(vcpus=vcpus)) for number in range(count)]
    return prepared(*tasks, traits={each.id: TaskTraits(**traits or {}) for each in tasks}, **fields)


def resources_planned(bench, **runs):
    seen = set()

    def solve(problem):
        seen.update(problem.capacity)
        return PLANNER.solve(problem)

    bench.plan(replace(PLANNER, solve=solve), **runs)
    return seen


@pytest.mark.parametrize(
    ("traits", "fields", "alone_s", "both_s"),
    [
        ({"pool": "p"}, ONE_SLOT, 200, 400),
        ({"pool": "p"}, {"pools": {"p": 2}}, 100, 200),
        ({"pool": "p", "pool_slots": 2}, {"pools": {"p": 3}}, 200, 400),
        ({"pool": "p", "pool_slots": 0}, ONE_SLOT, 100, 100),
        ({"pool": "p", "managed": False}, ONE_SLOT, 200, 400),
        ({"pool": "unknown"}, ONE_SLOT, 100, 100),
        ({}, {"max_active_tasks": 1}, 200, 200),
        ({}, {"max_active_tasks": 1, "runs_share_active_tasks": True}, 200, 400),
        ({"keeps_worker": False}, {"max_active_tasks": 1}, 100, 100),
        ({"max_active": 1}, {}, 100, 100),
        ({"max_active_per_dag": 1}, {}, 100, 200),
        ({}, {"max_active_runs": 1}, 100, 200),
    ],
)
def test_a_plan_keeps_to_each_limit(traits, fields, alone_s, both_s):
    run, bench = side_by_side(2, traits, **fields), Bench(100)
    plan = bench.plan(a=run, b=run)
    assert max(bench.end_of("a"), bench.end_of("b")) == both_s
    assert max(part.baseline_end_s for part in plan.values()) == START_S + both_s
    assert {part.usual_end_s for part in plan.values()} == {START_S + alone_s}
    assert plan_alone(run, {}, START_S, PLANNER).makespan_s == length_alone_s(run, {}) == alone_s
    assert bench.dispatcher.load.capacity == {"vcpus": 100}


def test_a_limit_that_cannot_run_short_is_no_resource():
    limits = {"max_active_tasks": 2, "pools": {"p": 4}}
    steps = [task(str(number), option(vcpus=1), upstream=[str(number - 1)] * bool(number)) for number in range(6)]
    chain = prepared(*steps, traits={each.id: TaskTraits(pool="p") for each in steps}, **limits)
    assert resources_planned(Bench(100), a=chain, b=chain) == {"vcpus"}
    wide = side_by_side(6, {"pool": "p"}, **limits)
    assert resources_planned(Bench(2), a=wide) == {"vcpus"}
    assert len(resources_planned(Bench(3), a=wide)) == 2


def test_a_later_run_is_planned_behind_a_running_task_and_stays_there_while_it_is_queued():
    run, bench = (
        prepared(task("job", option(seconds=500)), traits={"job": TaskTraits(pool="p")}, **ONE_SLOT),
        Bench(100),
    )
    bench.plan(a=run)
    assert bench.goes("a.job")
    bench.plan(b=run)
    assert bench.end_of("b") == 1000
    bench.wait(100, beating=["a.job"])
    assert bench.wants_plan
    bench.plan()
    assert bench.end_of("b") == 1000


@pytest.mark.parametrize("vcpus", [4, 100])
def test_the_task_that_airflow_gave_the_only_slot_goes_at_once(vcpus):
    bench = Bench(vcpus)
    bench.plan(a=side_by_side(2, {"pool": "p"}, vcpus=4, **ONE_SLOT))
    first, second = ("a.t1", "a.t0") if bench.task("a.t0").after else ("a.t0", "a.t1")
    assert bench.goes(second)
    assert bench.wants_plan
    bench.plan()
    assert bench.task(first).planned_start_s == START_S + 100


def test_a_stale_limit_holds_nobody_and_is_no_overdraft():
    bench = Bench(100)
    bench.plan(a=side_by_side(3, {"pool": "p"}, **ONE_SLOT))
    assert all(bench.goes(f"a.t{number}") for number in range(3))
    assert bench.dispatcher.load.overdrafts == 0
    bench.plan(b=side_by_side(1, vcpus=98), c=side_by_side(1, {"pool": "p"}, **ONE_SLOT), d=side_by_side(1))
    assert bench.end_of("d") == 100


def test_a_run_that_airflow_has_started_is_not_planned_behind_another():
    run, bench = side_by_side(1, max_active_runs=1), Bench(100)
    for run_id in "ab":
        bench.arrive(run_id, run)
        bench.ask(f"{run_id}.t0")
    bench.plan()
    assert bench.end_of("a") == bench.end_of("b") == 100


def test_a_mapped_task_runs_in_waves_of_its_pool_and_lets_a_single_task_in():
    traits = {"many": TaskTraits(mapped=True, map_count=12, pool="p", pool_slots=2), "one": TaskTraits(pool="p")}
    run = prepared(task("many"), task("one"), traits=traits, pools={"p": 8})
    assert length_alone_s(run, {}) == 300


def test_the_most_at_once_is_never_too_low():
    rng = random.Random(0)
    for _ in range(200):
        upstream = {str(n): [str(m) for m in range(n) if rng.random() < 0.3] for n in range(7)}
        holds, before = {each: rng.randrange(3) for each in upstream}, {}
        for each, others in upstream.items():
            before[each] = set(others).union(*(before[other] for other in others))
        groups = (set(group) for size in range(8) for group in itertools.combinations(upstream, size))
        free = (group for group in groups if not any(before[each] & group for each in group))
        assert most_at_once(upstream, holds) >= max(sum(map(holds.get, group)) for group in free)
