import pytest

from agora_service.simulation.policies import Trigger
from tests.support.dispatching import doubted
from tests.support.replaying import dag, replay, size, starts_of

ROOMY = {"vcpus": 100}


def options_of(result):
    return {its.id: its.tasks[0].option for its in result.dags}


def test_arrivals_are_gathered_and_the_wait_counts():
    # A plan comes a second after the last arrival, and at most three after the first.
    arrivals_s = {"a": 0, "b": 0.9, "c": 1.8, "d": 2.7, "e": 50}
    result = replay("agora", [dag(name, at_s, x=size(10)) for name, at_s in arrivals_s.items()], ROOMY)
    assert [its.plan_wait_s for its in result.dags] == pytest.approx([3, 2.1, 1.2, 0.3, 1])
    assert (result.mean_plan_wait_s, result.mean_completion_s) == pytest.approx((1.52, 11.52))


def test_the_papers_trigger_is_the_quarter_hour_or_a_threefold_demand():
    # Three tasks demand just three times the cluster, and the fourth more.
    arrivals_s = [100, 1000, 1010, 1020, 1030, 2000]
    result = replay("agora", [dag(str(at_s), at_s, x=size(10)) for at_s in arrivals_s], trigger=Trigger())
    assert [its.plan_wait_s for its in result.dags] == [800, 30, 20, 10, 0, 700]
    assert sorted(starts_of(result).values()) == [900, 1030, 1040, 1050, 1060, 2700]


@pytest.mark.parametrize(
    ("settings", "chosen"),
    [
        ({}, {"expensive": "thrifty", "cheap": "quick"}),
        ({"goal_scope": "run"}, {"expensive": "quick", "cheap": "quick"}),
        ({"weight": 0}, {"expensive": "thrifty", "cheap": "thrifty"}),
        ({"weight": None}, {"expensive": "4 vcpus", "cheap": "4 vcpus"}),
    ],
)
def test_goals_and_their_scope(settings, chosen):
    # By itself, each gains 40% of its time for 30% more cost. Pooled, 100 s are worth a fifth of the expensive one.
    def scalable(name, cost):
        return dag(name, x=(size(100, 4, cost), size(60, 8, 1.3 * cost, "quick"), size(130, 2, 0.75 * cost, "thrifty")))

    others = [dag(f"other{number}", x=size(100, 1, 1)) for number in range(3)]
    result = replay(
        "agora",
        [*others, scalable("expensive", 100), scalable("cheap", 1)],
        ROOMY,
        **{"weight": 0.5, "goal_scope": "cluster", **settings},
    )
    assert chosen.items() <= options_of(result).items()


@pytest.mark.parametrize(
    ("thrifty", "chosen"),
    [(size(109, 2, 5, "thrifty"), "thrifty"), (doubted(size(109, 2, 5, "thrifty"), 1.1), "4 vcpus")],
)
def test_with_no_goal_a_dag_saves_within_a_tenth_as_in_the_service(thrifty, chosen):
    result = replay("agora", [dag("a", x=(size(100, 4, 10), size(50, 8, 11, "quick"), thrifty))], ROOMY, weight=None)
    assert options_of(result) == {"a": chosen}


def test_a_short_dag_passes_a_long_one():
    assert starts_of(replay("agora", [dag("long", x=size(100)), dag("short", x=size(5))])) == {
        "short.x": 1,
        "long.x": 6,
    }


def test_a_task_that_waits_for_another_dag_does_not_keep_it_from_running():
    # The planner does not know of the link, and puts the short one first. After 60 s it is taken to be absent.
    starts = starts_of(replay("agora", [dag("long", x=size(100)), dag("short", x=(size(5), "long.x"))]))
    assert starts == {"long.x": 60, "short.x": 160}


def test_a_task_may_run_for_days():
    result = replay("agora", [dag("a", x=size(3e5)), dag("b", 10, x=size(3e5))])
    assert starts_of(result) == {"a.x": 1, "b.x": 300_001}
