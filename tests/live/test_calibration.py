from dataclasses import replace

import pytest

from agora_service.dispatch import (
    Ask,
    Attempt,
    Dispatcher,
    Planner,
    PreparedRun,
    Report,
    RunKey,
    SizeSearch,
    TaskTraits,
    Timeout,
    plan_alone,
    plan_together,
)
from agora_service.live.calibration import LEASE_S, Registration, Registrations, as_registered, narrowed, propose
from agora_service.model import Dag, Option, SolverSettings, Task
from agora_service.solve.registry import plan_problem
from tests.support.live_site import submission

CAPACITY = {"vcpus": 16}
PLANNER = Planner(plan_problem, SolverSettings(time_limit_s=1.5))
KEY = RunKey("nightly", "agora_calibrate__1")


def option(name, duration_s, cost, vcpus):
    return Option(name, duration_s, cost, {"vcpus": vcpus}, {"tier": name}, low_s=duration_s, high_s=1.5 * duration_s)


OPTIONS = (
    option("own", 1000, 8, 8),
    option("best", 800, 6, 8),
    option("slow", 5000, 10, 2),
    option("wide", 900, 16, 16),
    option("huge", 500, 32, 64),
)


def prepared(risky=(), **telling):
    """Tasks side by side, each with its most telling size."""
    search = SizeSearch("best", frozenset({"own", "best"}), "It goes on.", risky=frozenset(risky))
    traits = {task_id: TaskTraits(search=replace(search, most_telling=size)) for task_id, size in telling.items()}
    return PreparedRun(Dag("nightly", tuple(Task(task_id, OPTIONS, current="own") for task_id in telling)), traits)


def proposal(run, max_cost=None):
    submitted = submission(*({"id": task_id} for task_id in run.tasks))
    return propose(submitted, run, max_cost, lambda each: plan_alone(each, CAPACITY, 0.0, PLANNER))


def dispatching(*runs):
    dispatcher = Dispatcher(CAPACITY)
    for key, run in runs:
        dispatcher.submit(key, "apply", 0.0)
        dispatcher.set_prepared(key, run, 0.0)
    dispatcher.adopt(plan_together(dispatcher.snapshot(0.0), PLANNER), 0.0)
    return dispatcher


@pytest.mark.parametrize(
    "wishes", [{}, {"weight": 1.0, "has_goal": True}, {"weight": 0.0, "has_goal": True}, {"deadline_s": 1200.0}]
)
def test_a_slower_and_costlier_size_is_tried_whatever_the_dag_asks_for(wishes):
    run = replace(prepared(a="slow", b=None), saved_plan=1, **wishes)
    run = replace(run, traits={task_id: replace(its, saved_option="best") for task_id, its in run.traits.items()})
    dispatcher = dispatching((KEY, narrowed(run, {"a": "slow"})))

    first, second = (dispatcher.admit(Attempt(*KEY, task_id), 0.0) for task_id in "ab")

    assert (first.option, first.trial, second.option, second.trial) == ("slow", True, "own", False)
    assert "agora calibrate" in first.reason
    assert dispatcher.finish(Attempt(*KEY, "a"), Report("success", 5000, option="slow"), 1.0).trial


@pytest.mark.parametrize(("risky", "is_tried"), [((), True), (("slow",), False)])
def test_a_last_try_takes_only_a_size_that_cannot_fail(risky, is_tried):
    dispatcher = dispatching((KEY, narrowed(prepared(risky, a="slow"), {"a": "slow"})))

    admission = dispatcher.admit(Attempt(*KEY, "a"), 0.0, Ask(last_try=True))

    assert (admission.decision, admission.option == "slow") == ("go", is_tried)
    assert "agora calibrate" in admission.reason


def test_it_gives_way_to_a_run_with_a_deadline():
    other = RunKey("other", "tonight")
    job = Task("job", (Option("own", 3000, 8, {"vcpus": 16}),), current="own")
    urgent = PreparedRun(Dag("other", (job,)), deadline_s=3300.0)
    dispatcher = dispatching((KEY, narrowed(prepared(a="wide"), {"a": "wide"})), (other, urgent))

    assert dispatcher.admit(Attempt(*KEY, "a"), 0.0).decision == "wait"
    assert dispatcher.admit(Attempt(*other, "job"), 0.0).decision == "go"


def test_a_proposal_counts_every_instance_and_the_costlier_of_each_tasks_sizes():
    run = prepared(a="slow", b="best", c=None)
    run = replace(run, traits={**run.traits, "a": replace(run.traits["a"], mapped=True, map_count=2)})

    found = proposal(run)

    assert found.sizes == {"a": "slow", "b": "best"}
    assert (found.cost, found.high_cost, found.baseline_cost) == (20 + 6 + 8, 1.5 * (20 + 8 + 8), 32)
    assert found.duration_s == pytest.approx(5000, rel=0.01)


def test_no_size_is_proposed_that_breaks_the_capacity_or_the_timeout():
    run = replace(prepared(a="slow", b="huge", c="best"), timeout=Timeout(0.0, 8000.0), latest_end_s=4000.0)

    assert proposal(run).sizes == {"c": "best"}


@pytest.mark.parametrize(("max_cost", "kept"), [(51, "abc"), (50, "bc"), (38, "c"), (35, "")])
def test_the_sizes_that_add_most_are_left_out_until_the_run_fits_its_limit(max_cost, kept):
    found = proposal(prepared(a="wide", b="slow", c="best"), max_cost)

    assert (set(found.sizes), set(found.over_budget)) == (set(kept), set("abc") - set(kept))
    assert found.high_cost <= max_cost or not kept


def options_of(run):
    return {task.id: [option.name for option in task.options] for task in run.dag.tasks}


def test_a_run_takes_what_was_registered_and_is_still_on_offer(site):
    sizes = {"a": "wide", "b": "banned since", "removed": "wide"}
    Registrations(site.database).add(Registration(**KEY._asdict(), sizes=sizes), 0.0)

    run = as_registered(prepared(a="slow", b="slow"), KEY, 1.0, site.database)

    assert options_of(run) == {"a": ["own", "wide"], "b": ["own"]}
    assert "'banned since' is no longer on offer" in run.warnings[0]


def test_a_registration_lasts_only_while_it_is_renewed_and_for_its_own_run(site):
    registrations = Registrations(site.database)

    def is_resized(key, now_s):
        return options_of(as_registered(prepared(a="slow"), key, now_s, site.database)) != {"a": ["own"]}

    for now_s in (0.0, 100.0):
        registrations.add(Registration(**KEY._asdict(), sizes={"a": "slow"}), now_s)
    assert [is_resized(KEY, LEASE_S + later_s) for later_s in (99, 100)] == [True, False]
    assert not is_resized(KEY._replace(dag_id="other"), 100.0)
    registrations.remove(KEY)
    assert not is_resized(KEY, 100.0)
