import time
from dataclasses import replace

import pytest

import agora_service
from agora_service.advising import stored
from agora_service.advising.stored import find_waste, refresh_advice
from agora_service.history.records import StoredAttempt
from agora_service.history.revisions import revisions
from agora_service.history.store import StoredHistory
from agora_service.settings import Settings
from agora_service.sizing import SizingSettings
from tests.predictor.event_logs import application, stage, write
from tests.support.logged_jobs import logged_run
from tests.support.samples import DAY_S, run, summary_of

IDLE = application(stage(0, [(10, 90)] * 4), 100, executors=16)


on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def history(database):
    return StoredHistory(database)


def waste(database, patience_s=60, **settings):
    return find_waste(database, Settings(**settings), revisions(database), patience_s)


def advised(job):
    return {change.setting: change.advised for change in job.changes}


@on_sqlite
def test_a_stored_log_gets_the_commands_advice(database, history, tmp_path):
    history.add_log(summary_of(IDLE), "nightly/idle")
    (job,), (by_command,) = waste(database).jobs, agora_service.advise(write(tmp_path / "log", IDLE)).jobs
    assert (job.name, job.cost, job.saving, job.changes) == (
        "nightly/idle",
        *map(vars(by_command).get, ("cost", "saving", "changes")),
    )
    assert job.saving > 0


@pytest.mark.parametrize(
    ("counted", "shape", "setting", "unit"),
    [
        ("executors", {"executor_cores": 2, "executor_memory_gb": 4}, "spark.executor.instances", "core-hours"),
        ("nodes", {}, "nodes", "USD"),
    ],
)
@on_sqlite
def test_a_task_without_logs_is_advised_from_its_sizes_and_times(database, history, counted, shape, setting, unit):
    history.add_runs("nightly/flat", [run(3600 + 100 / n, **{counted: n}, **shape) for n in (4, 8, 16)])
    (job,) = waste(database).jobs
    (change,) = (each for each in job.changes if each.setting != "instance_type")
    assert (change.setting, change.today, job.cost_unit) == (setting, "16", unit)
    assert job.saving > job.cost / 3
    assert "no event log" in change.reason


@on_sqlite
def test_a_trial_is_not_taken_for_todays_size(database, history):
    for night, (executors, trial) in enumerate([(16, False), (16, False), (4, True)]):
        facts = {"executors": executors, "executor_cores": 2, "runtime_s": 3600, "failed": False}
        attempt = StoredAttempt(dag_run_id=str(night), trial=trial, resized=trial)
        history.add_attempt("a/b", f"a/b#{night}", facts | {"ended_at": time.time() + night * DAY_S}, attempt)
    (job,) = waste(database).jobs
    assert (job.runs, job.cost) == (3, pytest.approx(32, rel=0.05))


def test_figures_are_kept_until_the_runs_the_bans_or_the_settings_change(database, history):
    history.add_log(summary_of(IDLE), "nightly/idle")
    assert waste(database, 0) == ([], {}, 1)
    assert not refresh_advice(database, Settings())
    (before,), _, behind = waste(database, 0)
    assert behind == 0

    priced = SizingSettings(platform="fixed", core_hour_price=2)
    assert waste(database, 0, sizing=priced) == ([before], {}, 1)
    assert waste(database, sizing=priced).jobs[0].cost_unit == "USD"

    assert waste(database).jobs == [before]
    executors = int(advised(before)["spark.executor.instances"])
    history.bans.add("nightly/idle", "overrun", f"{executors} executors", 2 * executors, 8.0)
    assert int(advised(waste(database).jobs[0])["spark.executor.instances"]) > executors

    history.add_log(replace(logged_run(), app_id="later"), "nightly/idle")
    assert waste(database).jobs[0].runs == 2

    history.forget("nightly/idle")
    refresh_advice(database, Settings())
    with database.reading() as connection:
        assert connection.execute(stored.task_advice.select()).all() == []


@on_sqlite
def test_a_task_that_cannot_be_sized_says_why_and_holds_up_no_other(database, history):
    history.add_runs("a/failing", [run(failed=True)])
    history.add_log(summary_of(IDLE), "b/idle")
    found = waste(database)
    assert ([job.name for job in found.jobs], found.behind) == (["b/idle"], 0)
    assert "no successful run" in found.unsized["a/failing"]
