import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import pytest

from agora_service.dispatch import Ask, Attempt, Dispatcher, Report, RunKey
from agora_service.history.live_runs import LiveRunStore
from agora_service.live.cached_plans import CachedPlans, assumptions_of
from agora_service.live.learning import learn
from agora_service.live.planner import joint_plan, plan_to_cache
from agora_service.live.prepare import prepare_run
from agora_service.live.runs import LiveRuns
from agora_service.live.shared_dispatcher import SharedDispatcher
from agora_service.live.submission import Submission
from agora_service.settings import Settings
from agora_service.storage.database import DatabaseUnavailableError, open_database
from tests.support.jobs import eventually
from tests.support.stored_runs import put_row

SETTINGS = Settings(capacity={"vcpus": 4})
OPTIONS = [
    {"name": "today", "duration_s": 100, "cost": 10, "demand": {"vcpus": 4}},
    {"name": "fast", "duration_s": 50, "cost": 9, "demand": {"vcpus": 4}, "config": {"spark.cores.max": "4"}},
]


class Site:
    """One database and one clock, for services that plan on their own threads."""

    def __init__(self, database, closing):
        self.database, self._closing = database, closing
        self.now_s = 1_800_000_000.0
        self.broken_orders = ()

    def carry_out(self, order):
        if order.func in self.broken_orders:
            raise RuntimeError("broken")
        return order(SETTINGS, self.database)

    def start(self):
        live = LiveRuns(SETTINGS, self.database, self, lambda: self.now_s)
        self._closing.callback(live.close)
        live.start()
        return live

    def planned(self, live, *run_ids):
        for run_id in run_ids:
            live.submit(submission(run_id))

        def is_done():
            self.now_s += 0.25
            return all(live.status(RunKey("dag", run_id)).state != "planning" for run_id in run_ids)

        eventually(is_done)

    def saved(self):
        return {run.key.run_id: run for run in LiveRunStore(self.database).load()}


@pytest.fixture
def site(tmp_path):
    with ExitStack() as closing:
        database = open_database(f"sqlite:///{tmp_path}/agora.db")
        closing.callback(database.close)
        yield Site(database, closing)


def submission(run_id):
    return Submission(dag_id="dag", run_id=run_id, tasks=[{"id": "job", "params": {"options": OPTIONS}}])


def ask(live, run_id):
    return live.admit(Attempt("dag", run_id, "job"), Ask(), {})


def test_grants_and_order_survive_a_long_restart(site):
    before = site.start()
    site.planned(before, "a", "b")
    granted = ask(before, "a")
    before.close()
    site.now_s += 3600
    after = site.start()
    assert (ask(after, "b").decision, ask(after, "a"), granted.option) == ("wait", granted, "fast")


def test_a_process_that_stood_still_expires_no_lease(site):
    live = site.start()
    site.planned(live, "a", "b")
    ask(live, "a")
    site.now_s += 3600
    assert (ask(live, "b").decision, live.load().lapses) == ("wait", 0)


def test_a_replica_that_airflow_does_not_use_leaves_the_saved_runs_alone(site):
    used = site.start()
    site.planned(used, "a")
    ask(used, "a")
    used.close()
    saved = site.saved()
    spare = SharedDispatcher(Dispatcher(SETTINGS.capacity), LiveRunStore(site.database), lambda: site.now_s)
    spare.restore()
    for _ in range(200):  # Past the lease.
        site.now_s += 1
        spare.tick()
    spare.save()
    assert site.saved() == saved


def test_a_later_run_has_its_plan_at_once_even_after_a_restart(site):
    before = site.start()
    site.planned(before, "a")
    before.finish(Attempt("dag", "a", "job"), Report("skipped"))
    eventually(lambda: CachedPlans(site.database, SETTINGS).find(submission("b"), site.now_s))
    before.close()
    after = site.start()
    assert after.submit(submission("b")).result(30)
    assert ask(after, "b").option == "fast"


def test_a_calibration_run_neither_takes_nor_replaces_the_cached_plan(site):
    live, cached = site.start(), CachedPlans(site.database, SETTINGS)
    site.planned(live, "a")
    live.finish(Attempt("dag", "a", "job"), Report("skipped"))
    before = eventually(lambda: cached.find(submission("b"), 0.0))
    site.planned(live, "agora_calibrate__1")
    assert ask(live, "agora_calibrate__1").option == "today"
    live.close()
    assert cached.find(submission("b"), 0.0) == before


def test_a_dags_next_run_has_the_tasks_of_its_latest_and_the_hour_of_its_schedule(site):
    before, started_s = site.start(), site.now_s
    assert before.next_run("dag") is None
    before.submit(Submission(dag_id="dag", run_id="a", tasks=[{"id": "old"}]))
    site.now_s += 600
    before.submit(submission("b").model_copy(update={"params": {"deadline": "1h"}, "run_type": "manual"}))
    before.close()
    site.now_s += 30 * 3600
    prepared = site.start().next_run("dag")
    assert (list(prepared.tasks), prepared.deadline_s) == (["job"], started_s + 49 * 3600)


def test_no_answer_waits_for_a_database_that_hangs_or_is_away_and_nothing_is_lost(site, monkeypatch):
    live, transaction = site.start(), site.database.transaction
    hanging, released, is_back = threading.Event(), threading.Event(), threading.Event()

    @contextmanager
    def troubled():
        hanging.set()
        released.wait(60)
        if not is_back.is_set():
            is_back.set()
            raise DatabaseUnavailableError("It is away.")
        with transaction() as connection:
            yield connection

    monkeypatch.setattr(site.database, "transaction", troubled)
    site.planned(live, "a", "b")
    assert hanging.wait(60)
    assert ask(live, "a").decision == "go"
    live.finish(Attempt("dag", "a", "job"), Report("success", runtime_s=50))
    assert (ask(live, "b").decision, site.saved()) == ("go", {})
    released.set()
    eventually(lambda: "runtime_s=50" in repr(site.saved().get("a")))


def test_when_the_planner_fails_runs_go_as_written_within_capacity(site):
    site.broken_orders = (joint_plan,)
    live = site.start()
    site.planned(live, "a", "b")
    first, second = ask(live, "a"), ask(live, "b")
    assert (first.decision, first.option, second.decision) == ("go", None, "wait")
    assert "The planner failed" in first.reason


@pytest.mark.parametrize(("version", "state"), [(999, b"{}"), (1, b'{"key": 3}')])
def test_a_saved_run_that_cannot_be_read_is_asked_for_again(site, version, state):
    put_row(site.database, "a", version, state)
    live = site.start()
    assert (ask(live, "a").decision, live.load().unreadable_runs) == ("submit", 1)


def test_a_run_is_planned_with_the_outcome_that_came_just_before_it(site, monkeypatch):
    may_learn = threading.Event()
    monkeypatch.setattr("agora_service.live.planning._LEARNING_S", 600)
    monkeypatch.setattr("agora_service.live.runs.learn", lambda *a, **k: may_learn.wait(60) and learn(*a, **k))
    live, size = site.start(), {"spark.executor.instances": "4", "spark.executor.cores": "1"}
    live.finish(Attempt("nightly", "first", "job"), Report("success", 300, size))
    live.submit(second := Submission(dag_id="nightly", run_id="second", tasks=[{"id": "job", "written": size}]))
    site.planned(live, "of another DAG")
    assert live.status(second.key).state == "planning"
    may_learn.set()

    def answer():
        site.now_s += 0.25
        return live.admit(Attempt("nightly", "second", "job"), Ask(written=size), {})

    eventually(lambda: answer().decision == "go")
    assert "predicted to take" in answer().reason


def test_a_cached_plan_is_dropped_once_a_search_has_more_to_try(site):
    live, size = site.start(), {"spark.executor.instances": "4", "spark.executor.cores": "1"}
    live.finish(Attempt("nightly", "first", "job"), Report("success", 300, size))
    job = {"id": "job", "written": size, "params": {"sizing": {"min_executors": 1}}}
    second = Submission(dag_id="nightly", run_id="second", params={"goal": "cost"}, tasks=[job])
    live.next_run("nightly")  # It waits for the outcome to be learnt.
    searching, cached = prepare_run(second, site.now_s, SETTINGS, site.database), CachedPlans(site.database, SETTINGS)
    assert not searching.traits["job"].search.is_settled
    as_if_settled = replace(searching, assumptions=assumptions_of(second, SETTINGS, site.database))
    cached.keep(
        second, replace(as_if_settled, cached_plan=site.carry_out(partial(plan_to_cache, searching, site.now_s)))
    )
    assert live.submit(second).result()

    def is_dropped():
        site.now_s += 0.25
        return cached.find(second, site.now_s) is None

    eventually(is_dropped)
