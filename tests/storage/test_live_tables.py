import time

from agora_service.storage.dag_plans import DagPlanStore, PlanSlot, structure_of
from agora_service.storage.live_runs import LiveRunStore, SavedRun
from agora_service.storage.pruning import Pruned
from tests.app.live_site import NOW_S, Site, executors
from tests.storage.keep import AWKWARD_ID
from tests.storage.samples import DAY_S, run
from tests.storage.test_pruning import prune_as_promised

LIVE, OFFLINE = (PlanSlot(AWKWARD_ID, structure_of({"a": []}), origin) for origin in ("live", "offline"))


def test_a_run_has_one_state(database):
    store, other = LiveRunStore(database), SavedRun("nightly", "other", 1, b"[]")
    store.save([SavedRun("nightly", AWKWARD_ID, 1, b"{}"), other])
    store.save([later := SavedRun("nightly", AWKWARD_ID, 2, b'{"a": 1}')])
    assert (store.load("nightly", AWKWARD_ID), store.load_all()) == (later, [other, later])
    store.delete("nightly", AWKWARD_ID)
    assert (store.load("nightly", AWKWARD_ID), store.load_all()) == (None, [other])


def test_a_structure_is_its_tasks_and_edges_in_any_order():
    assert structure_of({"a": [], "b": [], "c": ["a", "b"]}) == structure_of({"c": ["b", "a", "a"], "b": [], "a": []})
    shapes = [{"a": [], "b": ["a"]}, {"a": ["b"], "b": []}, {"a": [], "b": []}, {"ab": []}]
    assert len(set(map(structure_of, shapes))) == len(shapes)


def test_offline_plans_have_versions_to_go_back_to_and_live_ones_replace_each_other(database):
    store = DagPlanStore(database)
    first = store.save(OFFLINE, b"1", note="before the sale")
    store.save(OFFLINE, b"2")
    for document in (b"3", b"4"):
        store.save(LIVE, document, assumptions="these")
    assert [store.in_force(OFFLINE), store.in_force(LIVE, "these"), store.in_force(LIVE, "those")] == [b"2", b"4", None]
    versions = [(version.origin, version.note) for version in store.versions(AWKWARD_ID)]
    assert versions == [("offline", "before the sale"), ("offline", None), ("live", None)]
    assert (store.choose("absent"), store.choose(first), store.in_force(OFFLINE)) == (False, True, b"1")


def test_pruning_spares_the_chosen_plan_and_the_bans_of_tasks_that_still_run(database):
    site, plans = Site(database), DagPlanStore(database)
    for slot, document in ((OFFLINE, b"1"), (OFFLINE, b"2"), (LIVE, b"3")):
        plans.save(slot, document)
    LiveRunStore(database).save([SavedRun("nightly", "stuck", 1, b"{}")])
    for task in ("job", "retired"):
        site.ran(executors(2), None, task=task)
        site.ran(executors(2), 5, task=task, outcome="failed", out_of_memory=True)
    site.history.runs.add_runs("nightly/job", [run(ended_at="2200-01-01")])

    assert prune_as_promised(database, min(NOW_S, time.time()) - DAY_S) == Pruned(0, 0, 0, 0, 0)
    removed = prune_as_promised(database, max(NOW_S, time.time()) + DAY_S)
    assert removed == Pruned(0, 0, 0, runs=3, event_logs=0, live_runs=1, stored_plans=2, bans=1)
    assert (plans.in_force(OFFLINE), len(site.history.bans.of("nightly/job"))) == (b"2", 1)
