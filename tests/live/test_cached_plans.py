from dataclasses import replace

import pytest

from agora_service.live.cached_plans import CachedPlans
from agora_service.model import Plan
from tests.support.live_site import NOW_S, Site, executors, submission

DAY_S = 86_400
# With nothing to try, its search has settled.
JOB = {"id": "job", "written": executors(4), "pinned": ["executors"]}
MAIL = {"id": "mail", "upstream": ["job"]}
PARAMS = {"deadline": "06:30 UTC"}


def keep(site, meanwhile=lambda: None):
    site.ran(executors(4), 1000)
    prepared = replace(site.prepare(JOB, MAIL, params=PARAMS), cached_plan=Plan(status="feasible"))
    meanwhile()
    CachedPlans(site.database, site.settings).keep(submission(JOB, MAIL, params=PARAMS), prepared)
    return prepared


def find(site, *tasks, **fields):
    tomorrow = submission(*tasks or (MAIL, JOB), **{"run_id": "tomorrow", "params": PARAMS} | fields)
    return CachedPlans(site.database, site.settings).find(tomorrow, NOW_S + DAY_S)


def test_the_next_run_gets_the_plan_with_its_own_deadline(database):
    site = Site(database)
    kept = keep(site)
    site.ran(executors(4), 1020, low_s=950, high_s=1050)
    site.ran(executors(4), 3, outcome="failed")
    assert find(site, age_s=5) == replace(kept, deadline_s=kept.deadline_s + DAY_S)
    assert find(site, run_type="backfill").deadline_s is None
    site.ran(executors(4), 2000, low_s=950, high_s=1050)
    assert find(site) is None


@pytest.mark.parametrize(
    ("tasks", "fields"),
    [
        ((JOB,), {}),
        ((JOB, {"id": "mail"}), {}),
        ((JOB | {"written": executors(5)}, MAIL), {}),
        ((JOB | {"params": {"sizing": {"max_executors": 4}}}, MAIL), {}),
        ((JOB | {"timeout_s": 60}, MAIL), {}),
        ((), {"params": PARAMS | {"goal": "cost"}}),
        ((), {"dag_id": "another"}),
    ],
)
def test_a_dag_that_was_edited_is_planned_again(site, tasks, fields):
    keep(site)
    assert find(site)
    assert find(site, *tasks, **fields) is None


CHANGES = {
    "a ban": lambda site: site.ran(executors(2), 9, outcome="failed", option="2 executors", out_of_memory=True),
    "a task is learnt": lambda site: site.ran({}, 5, task="mail"),
    "a new size": lambda site: site.ran(executors(8), 600, option="8 executors", low_s=500, high_s=700),
    "forgetting": lambda site: site.history.forget("nightly/job"),
    "capacity": lambda site: site.settings.capacity.update(vcpus=4),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_plan_goes_stale_even_if_the_change_comes_while_it_is_made(site, change):
    assert keep(site, meanwhile=lambda: CHANGES[change](site)).assumptions
    assert find(site) is None
