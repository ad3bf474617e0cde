"""How a run stands, in the list, on its own page and in Airflow's tab."""

import re
from dataclasses import replace

import pytest

from agora_service.api.pages.runs import run_page, runs_page
from agora_service.api.pages.visits import Visit, paged
from agora_service.dispatch import SizeSearch, TaskTraits, Trial
from tests.support.dispatching import START_S, Bench, option, prepared, task

VISIT = Visit("", {}, is_logged_in=False)
SIZES = option("today", 400, cost=10), option("small", 100, cost=4, workers=1)

VIEWS = {
    "list": lambda run, bench: runs_page(VISIT, paged(VISIT, [run]), [run], bench.dispatcher.load, bench.now_s),
    "page": lambda run, bench: run_page(VISIT, run, bench.now_s),
    "tab": lambda run, bench: run_page(VISIT, run, bench.now_s, is_tab=True),
}


@pytest.fixture
def bench():
    return Bench()


@pytest.fixture(params=VIEWS)
def badges(request, bench):
    """The run's own badges by their text, each with its tone. Those of its tasks are left out."""

    def badges():
        html = VIEWS[request.param](bench.status("a"), bench).partition("Planned against actual")[0]
        return {text: tone for tone, text in re.findall(r'<span class="badge (\w+)">(.*?)</span>', html)}

    return badges


def start(bench, *others):
    """`job` is resized to take 100 s, and the run has 300 s."""
    bench.plan(a=prepared(task("job", *SIZES), *others, deadline_s=START_S + 300))
    assert bench.ask("a.job").option == "small"


def test_a_run_under_way_is_never_green_and_is_late_once_its_deadline_has_passed(bench, badges):
    start(bench)
    assert badges() == {"under way": "accent", "predicted 3m20s to spare": "plan", "-60.0%": "plan"}
    bench.wait(280, beating=["a.job"])
    assert badges()["predicted 50s late"] == "bad"
    bench.wait(140, beating=["a.job"])
    assert badges() == {"under way": "accent", "late": "bad", "2m00s late so far": "bad", "-60.0%": "plan"}


@pytest.mark.parametrize(
    ("runtime_s", "shown"),
    [
        (100, {"succeeded": "good", "3m20s to spare": "good"}),
        (360, {"succeeded": "baseline", "late": "bad", "1m00s late": "bad"}),
    ],
)
def test_a_run_that_has_succeeded_is_judged_by_its_real_end(bench, badges, runtime_s, shown):
    start(bench)
    bench.wait(runtime_s, beating=["a.job"])
    bench.finish("a.job", option="small")
    bench.wait(1000)
    assert badges() == shown | {"-60.0%": "plan"}


@pytest.mark.parametrize("view", ["page", "tab"])
def test_a_run_shows_its_trials_and_its_chance_while_that_is_open(bench, view):
    trials = {"small": Trial("It may be <i>cheaper</i>.", "today")}
    search = SizeSearch("today", frozenset({"today"}), "", is_settled=False, trials=trials)
    sizes = [replace(each, low_s=0.9 * each.duration_s, high_s=1.1 * each.duration_s) for each in SIZES]
    traits = {"job": TaskTraits(search=search, is_predicted=True)}
    bench.plan(a=prepared(task("job", *sizes), deadline_s=START_S + 300, traits=traits))
    assert bench.ask("a.job").trial
    html = VIEWS[view](bench.status("a"), bench)
    assert re.search(r">trial</span> <small>.*It may be &lt;i&gt;cheaper", html)
    assert re.search(r"Chance of meeting it</dt><dd.*?>&gt;99%", html)
    bench.finish("a.job", option="small")
    html = VIEWS[view](bench.status("a"), bench)
    assert (">trial<" in html, "Chance of" in html) == (True, False)


def test_a_run_that_fails_early_has_nothing_to_spare_and_no_gain(bench, badges):
    start(bench)
    bench.tell("a", job="failed")
    assert badges() == {"failed": "bad", "1 resize failed": "bad"}


def test_a_failed_task_shows_while_the_rest_goes_on(bench, badges):
    start(bench, task("other", option(vcpus=0)))
    bench.tell("a", other="failed")
    assert badges() == {"under way": "accent", "1 task failed": "bad", "incomplete": "baseline"}


def test_a_run_is_marked_as_held_or_as_waiting_for_a_retry(bench, badges):
    bench.plan(other=prepared(task("job")))
    bench.ask("other.job")
    bench.plan(a=prepared(task("job"), task("free", option(vcpus=0))))
    bench.ask("a.job")
    assert badges() == {"held": "warn", "same": "baseline"}
    bench.ask("a.free")
    assert badges().keys() == {"under way", "1 task held", "same"}
    bench.finish("a.free", "failed")
    assert badges().keys() == {"held", "1 task failed, to be retried", "same"}


def test_the_tab_keeps_the_names_in_an_overdrafts_reason_to_itself(bench):
    bench.plan(other=prepared(task("secret")), a=prepared(task("job")))
    assert [bench.goes("other.secret", hold_s=0), bench.goes("a.job", hold_s=0)] == [True, True]
    page, tab = (VIEWS[view](bench.status("a"), bench) for view in ("page", "tab"))
    assert "though it needs 4 vCPUs, 0 are free; secret of dag (run other) holds 4" in page
    assert ("though it needs 4 vCPUs, 0 are free<" in tab, "secret" in tab) == (True, False)


def test_a_resize_that_failed_and_was_redone_costs_both_tries(bench, badges):
    start(bench)
    bench.finish("a.job", "failed", option="small")
    assert bench.goes("a.job", try_number=2, hold_s=0)
    bench.finish("a.job", try_number=2)
    assert badges().items() >= {"+40.0%": "warn", "1 resize failed": "bad"}.items()
    html = VIEWS["tab"](bench.status("a"), bench)
    assert "resize failed</span> <small>on small</small>" in html
    assert "<title>Failed: " in html


def test_a_run_that_is_only_observed_is_predicted_as_written(bench, badges):
    bench.arrive("a", prepared(task("job", *SIZES), deadline_s=START_S + 300), mode="observe")
    bench.plan()
    assert badges().items() >= {"predicted 1m40s late": "bad", "if applied": "baseline"}.items()
    assert "-60.0%" not in badges()
