import time
from dataclasses import replace

import pytest

from agora_service.history.outcomes import add_outcomes
from agora_service.live.learner import LearningLoop
from agora_service.live.prepare import prepare_run
from agora_service.live.prepared_ahead import PreparedAhead
from agora_service.live.submission import LatestSubmissions
from agora_service.model import Plan
from tests.support.live_site import NOW_S, Site, executors, submission
from tests.support.samples import DAY_S

# With nothing to try, its search has settled.
JOB = {"id": "job", "written": executors(4), "pinned": ["executors"]}
SEARCHING = {"id": "job", "written": executors(4)}
MAIL = {"id": "mail", "upstream": ["job"]}
PARAMS = {"deadline": "06:30 UTC"}


def keep(site, meanwhile=lambda: None, job=JOB):
    site.ran(executors(4), 1000)
    ahead, tonight = PreparedAhead(site.database, site.settings), submission(job, MAIL, params=PARAMS)
    assumptions = ahead.assumptions_of(tonight)
    prepared = replace(site.prepare(job, MAIL, params=PARAMS), cached_plan=Plan(status="feasible"))
    meanwhile()
    ahead.keep(tonight, NOW_S, prepared, assumptions)
    return prepared


def find(site, *tasks, after_s=DAY_S, **fields):
    tomorrow = submission(*tasks or (MAIL, JOB), **{"run_id": "tomorrow", "params": PARAMS} | fields)
    return PreparedAhead(site.database, site.settings).find(tomorrow, NOW_S + after_s)


def test_the_next_run_gets_the_plan_with_its_own_deadline(database):
    site = Site(database)
    kept = keep(site)
    assert find(site, age_s=5) == replace(kept, deadline_s=kept.deadline_s + DAY_S, started_s=NOW_S + DAY_S - 5)


@pytest.mark.parametrize(
    ("tasks", "fields"),
    [
        ((JOB,), {}),
        ((JOB, {"id": "mail"}), {}),
        ((JOB | {"written": executors(5)}, MAIL), {}),
        ((JOB | {"params": {"sizing": {"max_executors": 4}}}, MAIL), {}),
        ((JOB | {"timeout_s": 60}, MAIL), {}),
        ((JOB | {"tunable": []}, MAIL), {}),
        ((), {"params": PARAMS | {"goal": "cost"}}),
        ((), {"dag_id": "another"}),
    ],
)
def test_a_dag_that_was_edited_is_prepared_again(site, tasks, fields):
    keep(site)
    assert find(site)
    assert find(site, *tasks, **fields) is None


def wait_to_be_learnt(site):
    with site.database.transaction() as connection:
        add_outcomes(connection, [site.observation(executors(4), 1000)])


CHANGES = {
    "a ban": lambda site: site.history.bans.add("nightly/job", "out_of_memory", "2 executors", 4, 2.0),
    "a task is learnt": lambda site: site.ran({}, 5, task="mail"),
    "another run": lambda site: site.ran(executors(4), 1000),
    "an outcome that waits": wait_to_be_learnt,
    "forgetting": lambda site: site.history.forget("nightly/job"),
    "capacity": lambda site: site.settings.capacity.update(vcpus=4),
}


@pytest.mark.parametrize("change", CHANGES)
def test_it_goes_stale_even_if_the_change_comes_while_it_is_made(site, change):
    keep(site, meanwhile=lambda: CHANGES[change](site))
    assert find(site) is None


@pytest.mark.parametrize("other", [{"run_type": "backfill"}, {"mode": "observe"}, {"after_s": DAY_S + 3 * 3600}])
def test_trials_are_kept_only_for_a_run_that_may_make_them_and_has_as_much_time(site, other):
    keep(site, job=SEARCHING)
    assert find(site, SEARCHING, MAIL, after_s=DAY_S + 60).traits["job"].trials
    assert find(site, SEARCHING, MAIL, **other) is None


def test_a_job_with_heavy_days_is_kept_only_for_the_day_that_it_was_prepared_for(site):
    runs = [
        {
            "executors": 4,
            "executor_cores": 2,
            "runtime_s": 3600 if day % 7 == 4 else 20,
            "ended_at": NOW_S - day * DAY_S + 4000,
        }
        for day in range(42, 0, -1)
    ]
    keep(site, job=(job := JOB | {"params": {"runs": runs}}))
    assert find(site, job, MAIL, after_s=60)
    assert find(site, job, MAIL, after_s=DAY_S) is None


def test_the_learner_prepares_a_dags_next_run_once_its_outcomes_are_learnt_and_it_has_ended(site):
    def catch_up():
        while loop.work():
            pass

    under_way, tonight = {"nightly"}, submission(SEARCHING, MAIL, params=PARAMS)
    loop = LearningLoop(site, site.database, lambda: under_way, time.time)
    LatestSubmissions(site.database).keep(tonight, now_s := time.time())
    catch_up()
    wait_to_be_learnt(site)
    catch_up()
    ahead, tomorrow = PreparedAhead(site.database, site.settings), tonight.model_copy(update={"run_id": "tomorrow"})
    assert (len(site.runs()), ahead.find(tomorrow, now_s + DAY_S)) == (1, None)
    under_way.clear()
    catch_up()
    found, afresh = (
        ahead.find(tomorrow, now_s + DAY_S),
        prepare_run(tomorrow, now_s + DAY_S, site.settings, site.database),
    )
    assert found.cached_plan.tasks
    assert replace(found, cached_plan=None) == afresh
