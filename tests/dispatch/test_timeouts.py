import pytest

from agora_service.dispatch import Interval, TaskTraits, Timeout
from tests.support.dispatching import START_S, Bench, option, prepared, task

CHAIN = (task("job"), task("later", option(seconds=300), upstream=["job"]))


@pytest.mark.parametrize(
    ("limit_s", "later", "held_s"),
    [
        (700, TaskTraits(), 140),  # Each task is given a quarter more, and 30 s to start.
        (500, TaskTraits(), 0),
        (700, TaskTraits(intervals={"today": Interval(200, 380)}), 40),
        (1000, TaskTraits(mapped=True, map_count=4, max_active=2), 40),
        (2000, TaskTraits(is_timed=False), 100),
    ],
)
def test_a_hold_ends_while_the_rest_of_the_run_still_fits_its_timeout(limit_s, later, held_s):
    bench = Bench()
    bench.plan(a=prepared(task("job", option(seconds=5000))))
    bench.ask("a.job")
    bench.plan(b=prepared(*CHAIN, traits={"later": later}, timeout=Timeout(START_S, limit_s)))
    while not bench.goes("b.job", hold_s=3600):
        bench.wait(10, beating=["a.job"])
    assert (bench.now_s - START_S, bench.task("b.job").attempts[0].overdraft) == (held_s, True)


@pytest.mark.parametrize(("late_s", "given"), [(0, "slow"), (500, None)])
def test_a_slower_option_is_given_up_when_the_run_is_late(late_s, given):
    bench = Bench()
    job = task("job", option(), option("slow", 400, cost=0.1))
    bench.plan(a=prepared(job, goal=0, timeout=Timeout(START_S - late_s, 1000)))
    assert bench.ask("a.job").option == given
