import asyncio
import threading
from contextlib import ExitStack, contextmanager

import pytest
from sqlalchemy import update

from agora_service.dispatch import Ask, Attempt, Report, RunKey
from agora_service.history.live_runs import LiveRunStore
from agora_service.history.outcomes import outcome_backlog
from agora_service.history.store import StoredHistory
from agora_service.live.leadership import Leadership, NotLeadingError
from agora_service.live.learning import learn_waiting
from agora_service.live.planner import joint_plan, prepared_run
from agora_service.live.prepared_ahead import PreparedAhead
from agora_service.live.runs import Listening, LiveRuns
from agora_service.live.submission import Submission
from agora_service.settings import Settings
from agora_service.storage.database import DatabaseUnavailableError, open_database
from agora_service.storage.tables import leader
from tests.support.jobs import eventually
from tests.support.stored_runs import put_row

SETTINGS = Settings(capacity={"vcpus": 4})
OPTIONS = [
    {"name": "today", "duration_s": 100, "cost": 10, "demand": {"vcpus": 4}},
    {"name": "fast", "duration_s": 50, "cost": 9, "demand": {"vcpus": 4}, "config": {"spark.cores.max": "4"}},
]
SIZE = {"spark.executor.instances": "4", "spark.executor.cores": "1"}


class Site:
    """One database and one clock, for leaders that plan and learn on their own threads."""

    def __init__(self, database, closing):
        self.database, self._closing = database, closing
        self.now_s = 1_800_000_000.0
        self.orders, self.broken_orders, self.stuck_orders = [], (), ()
        self._released = threading.Event()
        closing.callback(self._released.set)

    def carry_out(self, order):
        self.orders.append(order)
        work = getattr(order, "func", order)
        if work in self.stuck_orders:
            self._released.wait(60)
        if work in self.broken_orders:
            raise RuntimeError("broken")
        return order(SETTINGS, self.database)

    def release(self):
        self._released.set()

    def start(self, gap_s=None):
        """It deposes whoever led, which is told nothing, as if it had been killed or paused."""
        (leadership := Leadership(self.database, "http://127.0.0.1:1")).contest()
        leadership.term.gap_s = gap_s
        live = LiveRuns(SETTINGS, self.database, self, self, leadership.term, lambda: self.now_s)
        self._closing.callback(live.close)
        return live.start()

    def planned(self, live, *run_ids):
        for run_id in run_ids:
            live.submit(submission(run_id))

        def is_done():
            self.now_s += 0.25
            return all(live.status(RunKey("dag", run_id)).state != "planning" for run_id in run_ids)

        eventually(is_done)

    def pass_time(self, live, seconds):
        """In steps, or the leader would take itself to have been paused."""
        for _ in range(seconds):
            self.now_s += 1
            live.heartbeat(Attempt("no", "such", "task"), 0, {})

    def saved(self):
        return {run.key.run_id: run for run in LiveRunStore(self.database).load()}

    def runs(self, history_id):
        return StoredHistory(self.database).latest_runs(history_id, 10)

    @contextmanager
    def outage(self):
        def refuse():
            raise DatabaseUnavailableError("It is away.")

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self.database, "transaction", refuse)
            yield


@pytest.fixture
def site(empty_database, tmp_path):
    (file := tmp_path / "agora.db").write_bytes(empty_database.read_bytes())
    with ExitStack() as closing:
        database = open_database(f"sqlite:///{file}")
        closing.callback(database.close)
        yield Site(database, closing)


def submission(run_id):
    return Submission(dag_id="dag", run_id=run_id, tasks=[{"id": "job", "params": {"options": OPTIONS}}])


def job(run_id):
    return Attempt("dag", run_id, "job")


def ask(live, run_id, **fields):
    return asyncio.run(live.admit(job(run_id), Ask(**fields), {}))


def finish(live, attempt, report=None, age_s=0):
    asyncio.run(live.finish(attempt, report or Report("success", 50), age_s))


def test_a_grant_is_stored_before_it_is_answered_and_a_deposed_leader_makes_no_more(site):
    before = site.start()
    site.planned(before, "a", "b")
    granted = ask(before, "a")
    site.now_s += 3600
    after = site.start()
    site.planned(after, "b")
    assert (ask(after, "b").decision, ask(after, "a"), granted.option) == ("wait", granted, "fast")
    with pytest.raises(NotLeadingError):
        finish(before, job("a"))
    with pytest.raises(NotLeadingError):
        ask(before, "b")
    assert site.saved()["a"].record("job").running


def test_a_process_that_stood_still_expires_no_lease(site):
    live = site.start()
    site.planned(live, "a", "b")
    ask(live, "a")
    site.now_s += 3600
    assert (ask(live, "b").decision, live.load().lapses) == ("wait", 0)


def test_an_acknowledged_outcome_is_learnt_by_the_next_leader_with_its_true_end(site):
    site.broken_orders = (learn_waiting,)
    finish(site.start(), job("a"), Report("success", 300, SIZE), age_s=7200)
    assert (outcome_backlog(site.database).outcomes, site.runs("dag/job")) == (1, [])
    site.broken_orders = ()
    site.start()
    eventually(lambda: not outcome_backlog(site.database).outcomes)
    assert [(run.runtime_s, run.ended_at.timestamp()) for run in site.runs("dag/job")] == [(300, site.now_s - 7200)]


def test_an_outcome_that_cannot_be_learnt_from_is_kept_and_holds_up_no_other(site, monkeypatch):
    add_attempt = StoredHistory.add_attempt
    monkeypatch.setattr(StoredHistory, "add_attempt", lambda *a: 1 / (a[1] != "dag/job") and add_attempt(*a))
    live = site.start()
    finish(live, job("a"))
    finish(live, Attempt("dag", "a", "other"))
    eventually(lambda: site.runs("dag/other") and outcome_backlog(site.database).outcomes == 1)


def test_without_the_database_a_lone_service_grants_within_capacity_but_acknowledges_nothing(site):
    live = site.start()
    site.planned(live, "a", "b")
    with site.outage():
        assert [ask(live, run_id).decision for run_id in "ab"] == ["go", "wait"]
        with pytest.raises(DatabaseUnavailableError):
            finish(live, job("a"))
        assert (ask(live, "b").decision, live.is_failing, live.backlog().outcomes_to_store) == ("go", True, 1)
    eventually(lambda: not live.is_failing)
    finish(live, job("a"))
    assert len(eventually(lambda: site.runs("dag/job"))) == 1


def test_without_the_database_one_replica_of_several_grants_nothing(site):
    with site.database.transaction() as connection:
        connection.execute(update(leader).values(followed_at=4e9))
    live = site.start()
    site.planned(live, "a")
    with site.outage(), pytest.raises(NotLeadingError):
        ask(live, "a")


def test_a_later_run_has_its_plan_at_once_even_after_a_restart(site, monkeypatch):
    monkeypatch.setattr("agora_service.live.submission._IN_USE_S", 1e10)
    before = site.start()
    site.planned(before, "a")
    finish(before, job("a"), Report("skipped"))
    eventually(lambda: PreparedAhead(site.database, SETTINGS).find(submission("b"), site.now_s))
    before.close()
    after = site.start()
    assert after.submit(submission("b")).result(30)
    assert ask(after, "b").option == "fast"
    site.planned(after, "agora_calibrate__1")
    assert after.status(RunKey("dag", "agora_calibrate__1")).tasks[0].option == "today"
    assert [run.run_id for run in after.summaries(10)] == ["agora_calibrate__1", "b", "a"]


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


@pytest.mark.parametrize("order", [joint_plan, prepared_run])
def test_when_the_planner_fails_runs_go_as_written_within_capacity(site, order):
    site.broken_orders = (order,)
    live = site.start()
    site.planned(live, "a", "b")
    first, second = ask(live, "a"), ask(live, "b")
    assert (first.decision, first.option, second.decision) == ("go", None, "wait")
    assert "The planner failed" in first.reason
    assert (live.load().in_use, live.load().unplanned_starts) == ({"vcpus": 4}, 1)


def test_tasks_whose_plan_is_late_go_within_capacity_and_stay_booked_when_it_comes(site):
    site.stuck_orders = (prepared_run,)
    live = site.start()
    live.submit(submission("a"))
    live.submit(Submission(dag_id="dag", run_id="b", tasks=[{"id": "job", "written": SIZE}]))
    live.submit(submission("c"))
    site.pass_time(live, 61)
    no_room = "it needs 4 vCPUs, 0 are free; job of dag (run a) holds 4"
    assert [ask(live, run_id).reason for run_id in "ab"] == ["the plan is late", no_room]
    assert ask(live, "b", hold_s=0).decision == "go"
    load = live.load()
    assert (load.in_use, load.overdrafts, load.unplanned_starts) == ({"vcpus": 8}, 1, 2)
    site.release()
    site.planned(live, "a", "b", "c")
    assert (live.load().in_use, ask(live, "c").decision) == ({"vcpus": 8}, "wait")


def test_runs_of_one_dag_that_wait_together_are_prepared_once(site):
    site.stuck_orders = (prepared_run,)
    live = site.start()
    for run_id in "abc":
        live.submit(submission(run_id))
    live.submit(submission("d").model_copy(update={"params": {"goal": "runtime"}}))
    site.release()
    site.planned(live, *"abcd")
    prepared = [order.args[0].run_id for order in site.orders if getattr(order, "func", None) is prepared_run]
    assert prepared in (["a", "d"], ["a", "b", "d"])


@pytest.mark.parametrize(("gap_s", "wait_s"), [(0, 3), (60, 16)])
def test_after_a_gap_tasks_that_started_meanwhile_are_heard_of_before_any_grant(site, gap_s, wait_s):
    live = site.start(gap_s)
    live.submit(submission("a"))
    eventually(lambda: live.status(RunKey("dag", "a")).tasks)
    site.now_s += 1
    eventually(lambda: live.status(RunKey("dag", "a")).state == "planned")
    assert "has been away" in ask(live, "a").reason
    live.heartbeat(job("unknown"), 30, SIZE)
    site.pass_time(live, wait_s)
    no_room = "it needs 4 vCPUs, 0 are free; job of dag (run unknown) holds 4, as an overdraft"
    assert (ask(live, "a").reason, live.load().overdrafts) == (no_room, 1)
    assert asyncio.run(live.admit(Attempt("dag", "unknown", "next"), Ask(), {})).decision == "submit"
    finish(live, job("unknown"))
    assert ask(live, "a").decision == "go"


def test_a_held_task_is_answered_as_soon_as_it_may_go_unless_it_has_left(site):
    live = site.start()
    site.planned(live, "a", "b", "c")

    async def night():
        assert (await live.admit(job("a"), Ask(), {})).decision == "go"
        left, stays = asyncio.Event(), asyncio.Event()
        leaving, staying = (
            asyncio.create_task(live.admit(job(run_id), Ask(), {}, Listening(60, departure.wait)))
            for run_id, departure in (("b", left), ("c", stays))
        )
        await asyncio.sleep(0.1)
        await live.admit(job("b"), Ask(), {}, Listening(0.01, stays.wait))
        left.set()
        assert ((await leaving).decision, staying.done() and staying.result().check != ()) == ("wait", False)
        await live.finish(job("a"), Report("success", 50))
        assert (live.load().running, staying.done()) == (0, False)
        assert (await live.admit(job("b"), Ask(), {})).decision == "go"
        await live.finish(job("b"), Report("success", 50))
        return await asyncio.wait_for(staying, 10)

    ask(live, "b"), ask(live, "c")
    assert asyncio.run(night()).decision == "go"


def test_a_listening_task_is_sent_to_check_on_a_holder_that_has_fallen_silent(site):
    live = site.start()
    site.planned(live, "a", "b")
    ask(live, "a")

    async def listen():
        answer = asyncio.create_task(live.admit(job("b"), Ask(hold_s=600), {}, Listening(60, asyncio.Event().wait)))
        await asyncio.sleep(0)
        site.pass_time(live, 26)
        return await answer

    assert asyncio.run(listen()).check == (RunKey("dag", "a"),)


@pytest.mark.parametrize(("version", "state"), [(999, b"{}"), (1, b'{"key": 3}')])
def test_a_saved_run_that_cannot_be_read_is_asked_for_again(site, version, state):
    put_row(site.database, "a", version, state)
    live = site.start()
    assert (ask(live, "a").decision, live.load().unreadable_runs) == ("submit", 1)


def test_a_run_is_planned_with_the_outcome_that_came_just_before_it(site):
    site.stuck_orders = (learn_waiting,)
    live = site.start()
    finish(live, Attempt("nightly", "first", "job"), Report("success", 300, SIZE))
    live.submit(Submission(dag_id="nightly", run_id="second", tasks=[{"id": "job", "written": SIZE}]))

    def answer():
        site.now_s += 0.25
        return asyncio.run(live.admit(Attempt("nightly", "second", "job"), Ask(written=SIZE), {}))

    eventually(lambda: answer().decision == "go")
    assert "predicted to take" in answer().reason


def test_a_run_is_summed_up_without_going_through_its_instances(site):
    task = {"id": "job", "mapped": True, "map_count": 2**31, "params": {"options": [OPTIONS[0] | {"demand": {}}]}}
    live = site.start()
    live.submit(Submission(dag_id="dag", run_id="wide", tasks=[task]))
    site.planned(live, "wide")
    (run,) = live.summaries(1)
    assert (run.baseline_cost, run.expected_end_s - site.now_s) == (10 * 2**31, pytest.approx(100, abs=5))
