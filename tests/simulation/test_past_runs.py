import json
import time
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from agora_service.cli import app
from agora_service.dispatch import RunKey, TaskTraits
from agora_service.history.live_runs import LiveRunStore
from agora_service.live.leadership import Leadership
from agora_service.live.recorder import Recorder
from agora_service.live.shared_dispatcher import SharedDispatcher
from agora_service.model import Option, ProblemError
from agora_service.settings import Settings
from agora_service.simulation.comparison import simulate
from agora_service.simulation.past_runs import history_workload
from agora_service.simulation.policies import PolicySettings
from agora_service.storage.database import open_database
from tests.support.dispatching import Bench, option, prepared, task
from tests.support.stored_runs import put_row

DAY_S = 86_400
SIZES = option("today", 100, 4, 8.0), option("better", 50, 4, 2.0)


class Week(Bench):
    """A dispatcher whose runs are saved as the service saves them."""

    def __init__(self, database):
        super().__init__()
        self.database = database
        (leadership := Leadership(database, "http://127.0.0.1:1")).contest()
        shared = SharedDispatcher(self.dispatcher, lambda: self.now_s)
        self._recorder = Recorder(shared, LiveRunStore(database), leadership.term)

    def run(self, name, seconds, index=-1, **report):
        self.ask(name, index, last_try=True, hold_s=0, may_defer=True)
        self.now_s += seconds
        self.finish(name, index=index, runtime_s=seconds, **report)

    def pause(self, seconds):
        self._recorder.flush()
        self.now_s += seconds
        self.dispatcher.advance(self.now_s)
        self._recorder.flush()

    def replay(self, policy="agora", **window):
        self.pause(1)
        now = datetime.fromtimestamp(self.now_s, UTC)
        workload = history_workload(self.database, Settings(capacity={"vcpus": 4}), window, now)
        return simulate(workload, policy, PolicySettings(), workload.runtimes)


@pytest.fixture
def week(tmp_path, monkeypatch):
    database = open_database(f"sqlite:///{tmp_path}/agora.db")
    week = Week(database)
    monkeypatch.setattr("agora_service.history.live_runs.time", type("Clock", (), {"time": lambda: week.now_s}))
    yield week
    database.close()


def test_runs_that_the_dispatcher_has_forgotten_are_replayed_with_their_real_runtimes(week):
    for day, seconds in (("monday", 120), ("tuesday", 80)):
        week.arrive(day, prepared(task("a", *SIZES), task("b", upstream="a"), deadline_s=week.now_s + 200), "observe")
        week.run(f"{day}.a", seconds)
        week.run(f"{day}.b", 100)
        week.pause(2 * DAY_S)
    assert week.dispatcher.run_keys() == []
    replayed = week.replay()
    assert replayed.baseline.completions_s == pytest.approx({"dag monday": 220, "dag tuesday": 180})
    wait_s = replayed.mean_plan_wait_s
    assert replayed.completions_s == pytest.approx({"dag monday": 160 + wait_s, "dag tuesday": 140 + wait_s})
    assert (replayed.baseline.cost, replayed.cost) == pytest.approx((18, 6))
    assert (replayed.deadlines, replayed.baseline.missed_deadlines, replayed.missed_deadlines) == (2, 1, 0)
    assert list(week.replay("airflow", start="3d").completions_s) == ["dag tuesday"]
    assert list(week.replay("airflow", end="3d").completions_s) == ["dag monday"]


def test_a_policy_sees_the_predictions_and_not_the_runtimes(week):
    for run_id, predicted_s in (("long", 100), ("short", 10)):
        week.arrive(run_id, prepared(task("a", option(seconds=predicted_s))), "observe")
    week.run("long.a", 5)
    week.run("short.a", 50)
    assert week.replay("sjf").completions_s == pytest.approx({"dag short": 50, "dag long": 55})


def test_a_resized_run_is_scaled_back_for_the_baseline(week):
    week.plan(night=prepared(task("a", *SIZES)))
    week.run("night.a", 60, option="better")
    assert week.replay("airflow").mean_completion_s == pytest.approx(120)


def test_a_sensor_and_mapped_instances_take_their_time(week):
    traits = {"sensor": TaskTraits(managed=False, is_timed=False), "each": TaskTraits(mapped=True, map_count=2)}
    tasks = task("sensor", Option("unmeasured", 0)), task("each", upstream=["sensor"]), task("last", upstream=["each"])
    week.arrive("night", prepared(*tasks, traits=traits), "observe")
    week.now_s += 3600
    week.run("night.each", 30, index=0)
    week.run("night.each", 40, index=1)
    week.run("night.last", 10)
    replayed = week.replay()
    assert (replayed.tasks, replayed.baseline.mean_completion_s) == (4, pytest.approx(3680))
    assert replayed.mean_completion_s == pytest.approx(3680, abs=10)


def test_runs_that_cannot_be_replayed_are_counted(week):
    for run_id in ("good", "failed", "halfway"):
        week.arrive(run_id, prepared(task("a"), task("b", upstream="a")), "observe")
        week.run(f"{run_id}.a", 10, outcome="failed" if run_id == "failed" else "success")
    week.run("good.b", 10)
    week.arrive("hours", prepared(task("a"), cost_unit="core-hours"), "observe")
    week.run("hours.a", 10)
    week.dispatcher.submit(RunKey("dag", "unsized"), "observe", week.now_s)
    put_row(week.database, "newer", 99, b"{}", saved_at=week.now_s)
    reasons = ["failed", "not_prepared", "other_cost_unit", "unfinished", "unreadable"]
    assert week.replay("airflow").skipped == dict.fromkeys(reasons, 1)
    week.pause(2 * DAY_S)
    assert week.replay("airflow").completions_s["dag halfway"] >= 10


def test_a_run_that_airflow_failed_is_not_replayed_though_no_task_failed(week):
    for run_id in ("good", "timed_out"):
        week.arrive(run_id, prepared(task("a"), task("b", upstream="a")), "observe")
        week.run(f"{run_id}.a", 10)
    week.run("good.b", 10)
    week.dispatcher.end_run(RunKey("dag", "timed_out"), "failed", week.now_s)
    assert week.replay("airflow").skipped == {"failed": 1}


def test_the_command_replays_history_as_the_service_is_set_up(week, tmp_path):
    week.now_s = time.time() - 3600
    week.arrive("night", prepared(task("a", *SIZES)), "observe")
    week.run("night.a", 120)
    week.pause(1)
    settings = {"AGORA_DATABASE_URL": f"sqlite:///{tmp_path}/agora.db", "AGORA_CAPACITY": "vcpus=6"}
    result = json.loads(CliRunner().invoke(app, ["simulate", "--history", "--json"], env=settings).stdout)
    assert (result["cost"], result["baseline"]["cost"]) == pytest.approx((2.4, 9.6))
    assert (result["capacity"], result["noise"], result["planning"]["weight"]) == ({"vcpus": 6}, None, None)
    advice = CliRunner().invoke(app, ["simulate", "--history", "--policy", "a2c"], env=settings).stdout
    assert f"{datetime.fromtimestamp(week.now_s - 60, UTC):%d %b}" in advice.partition("Simulated advice")[2]


def test_an_empty_or_backward_window_is_explained(week):
    with pytest.raises(ProblemError, match="saw no run from 08 Jan 2027, 08:00 to 15 Jan 2027, 08:00 UTC"):
        week.replay()
    with pytest.raises(ProblemError, match="earlier --from"):
        week.replay(start="1d", end="2d")
