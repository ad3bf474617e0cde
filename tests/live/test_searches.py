from dataclasses import replace

import pytest

from agora_service.dispatch import PreparedRun, TaskTraits
from agora_service.live.searches import with_searches
from agora_service.model import Dag, Task, TaskRef
from tests.support.live_site import NOW_S, Site, executors, submission
from tests.support.searching import history, night, offered, size

CHEAP = offered(size("cheap", 6))
"""The other size ends within 1,300 s nine times in ten."""
JOB = {"id": "job", "written": executors(8)}


def searched(by_task, *, upstream=None, nights=(), saved=None, submitted=None, capacity=None, **fields):
    """A run that starts at 0 with the goal `cost`."""
    refs = {
        task_id: tuple(TaskRef("nightly", each) for each in (upstream or {}).get(task_id, ())) for task_id in by_task
    }
    dag = Dag("nightly", tuple(Task(task_id, its.options, refs[task_id], "own") for task_id, its in by_task.items()))
    traits = dict.fromkeys(by_task, TaskTraits(saved_option=saved))
    prepared = PreparedRun(dag, traits, **{"has_goal": True} | fields)
    runs = dict.fromkeys(by_task, history(*nights or [night()]))
    asked = submission(*({"id": each} for each in by_task), **submitted or {})
    return with_searches(prepared, by_task, runs, asked, 0, capacity or {})


def trying(run):
    return {task_id for task_id, traits in run.traits.items() if traits.trials}


def side_by_side(count):
    """The later ones have more to gain."""
    return {f"t{number}": offered(size("cheap", 9 - number / 10)) for number in range(count)}


def test_only_a_task_with_a_choice_of_learnt_options_is_searched():
    run = searched({"learnt": CHEAP, "stated": offered(size("cheap", 6), is_learnt=False), "alone": offered()})
    assert [task_id for task_id, traits in run.traits.items() if traits.search] == ["learnt"]
    assert searched({"job": CHEAP}, saved="cheap").traits["job"].search is None


@pytest.mark.parametrize(("count", "turns"), [(1, {"t0"}), (5, {"t3", "t4"}), (12, {"t9", "t10", "t11"})])
def test_two_tasks_or_a_quarter_have_a_turn_by_what_they_promise(count, turns):
    assert trying(searched(side_by_side(count))) == turns


def test_a_task_off_the_critical_path_comes_first_but_the_last_turn_is_for_the_most_to_gain():
    short = {name: offered(size("cheap", cost, 100), own_s=100) for name, cost in (("a", 9.5), ("b", 9.6))}
    assert trying(searched(side_by_side(3) | short)) == {"a", "t2"}


def test_turns_that_came_to_nothing_go_round():
    def turns(run_id):
        return trying(searched(side_by_side(4), nights=[night(), night()], submitted={"run_id": run_id}))

    assert turns("night 1") == turns("night 1")
    assert set().union(*(turns(f"night {number}") for number in range(10))) == side_by_side(4).keys()


@pytest.mark.parametrize("submitted", [{"run_type": "backfill"}, {"mode": "observe"}])
def test_a_backfill_or_an_observed_run_makes_no_trial_and_takes_no_more_risk(submitted):
    run = searched({"job": CHEAP}, deadline_s=1300, submitted=submitted)
    assert (trying(run), run.trial_confidence) == (set(), None)


@pytest.mark.parametrize(("deadline_s", "tasks"), [(3000, {"job"}), (2300, set())])
def test_a_task_has_the_slack_that_its_chain_leaves(deadline_s, tasks):
    halves = dict.fromkeys(("before", "after"), offered(own_s=500))
    run = searched({"job": CHEAP, **halves}, upstream={"job": ["before"], "after": ["job"]}, deadline_s=deadline_s)
    assert (trying(run), run.trial_confidence) == (tasks, None)


def test_a_limit_that_it_misses_as_written_holds_it_only_to_its_usual_end():
    sizes = offered(size("slow", 2, 3000), size("fast", 8, 400), tried={"own": 1, "slow": 1})
    for has_goal in (True, False):
        search = searched({"job": sizes}, latest_end_s=0.0, has_goal=has_goal).traits["job"].search
        assert (search.best, list(search.trials)) == ("own", ["fast"])


def test_a_night_with_a_trial_gives_up_only_the_confidence_that_the_trial_needs():
    assert searched({"job": CHEAP}, deadline_s=1310).trial_confidence == 0.89
    assert searched({"job": CHEAP}, deadline_s=2000).trial_confidence is None


@pytest.mark.parametrize(("confidence", "deadline_s"), [(0.98, 1150), (0.995, 1310)])
def test_a_trial_takes_at_most_ten_times_the_stated_risk(confidence, deadline_s):
    run = searched({"job": CHEAP}, deadline_s=deadline_s, confidence=confidence)
    assert (trying(run), run.trial_confidence) == (set(), None)


@pytest.mark.parametrize(("nights_since", "confidence"), [(0, None), (49, None), (50, 0.89)])
def test_after_a_late_run_trials_keep_the_stated_confidence_for_fifty_runs(nights_since, confidence):
    nights = [night("other", runtime_s=1400), *[night()] * nights_since]
    run = searched({"job": CHEAP}, nights=nights, deadline_s=1310)
    assert (run.confidence, run.trial_confidence, bool(trying(run))) == (0.98, confidence, bool(confidence))


def test_a_run_that_was_late_as_written_does_not_count_against_trials():
    assert searched({"job": CHEAP}, nights=[night(runtime_s=1400)], deadline_s=1310).trial_confidence == 0.89


def test_a_chain_with_only_the_tag_makes_trials_though_no_task_is_half_of_it():
    others = dict.fromkeys(("before", "after"), offered())
    run = searched({"job": CHEAP, **others}, upstream={"job": ["before"], "after": ["job"]}, has_goal=False)
    assert (trying(run), run.trial_confidence) == ({"job"}, 0.88)


@pytest.mark.parametrize(("vcpus", "tasks"), [(8, set()), (4, {"a", "b"})])
def test_tasks_that_queue_as_written_have_the_time_that_their_run_usually_takes(vcpus, tasks):
    own, half = replace(size("own", 10, doubt=1.02), demand={"vcpus": 4}), size("half", 6, 1500, doubt=1.1)
    both = dict.fromkeys("ab", replace(offered(), options=(own, replace(half, demand={"vcpus": 2}))))
    assert trying(searched(both, has_goal=False, capacity={"vcpus": vcpus})) == tasks


@pytest.mark.parametrize(("written", "confidence"), [(None, 0.9), (0.95, 0.95), ("99.5%", 0.995)])
def test_a_dags_confidence_replaces_the_setting(site, written, confidence):
    run = Site(site.database, confidence=0.9).prepare(JOB, params={"confidence": written})
    assert run.confidence == confidence


@pytest.mark.parametrize("written", [98, 1, "40%", "sure", "nan", True, [0.9]])
def test_a_confidence_that_cannot_be_read_leaves_every_task_as_written(site, written):
    site.ran(executors(8), 1000)
    run = site.prepare(JOB, params={"confidence": written})
    assert "'confidence'" in run.warnings[0]
    assert "from 50% to 99.9%" in run.warnings[0]
    assert (len(run.tasks["job"].options), run.traits["job"].search, run.confidence) == (1, None, 0.98)


def test_a_task_is_searched_from_its_first_stored_run(site):
    assert site.prepare(JOB).traits["job"].search is None
    site.ran(executors(8), 1000)
    run = site.prepare(JOB, params={"goal": "cost", "deadline": "2h"})
    assert (run.deadline_s, run.traits["job"].search.known) == (NOW_S + 7200, {run.tasks["job"].current})
    assert trying(run) == {"job"}
