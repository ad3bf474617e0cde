"""The files in `kept` hold rows that earlier code wrote, and what it showed of their tasks. They never change."""

import json
import time
from dataclasses import asdict, fields, replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from agora_service.dispatch import Admission, Ask, DagRun, PreparedRun, Report, RunKey, TaskTraits
from agora_service.dispatch.dag_run import AttemptRecord, PlannedStep
from agora_service.history import live_runs as schema
from agora_service.history.live_runs import VERSION, LiveRunStore
from agora_service.settings import Settings
from agora_service.simulation.past_runs import history_workload
from agora_service.storage.tables import metadata, past_runs
from tests.storage.keep import AWKWARD_ID
from tests.support.dispatching import Bench
from tests.support.stored_runs import put_row, rows_of

KEPT = sorted(Path(__file__).with_name("kept").glob("runs_of_*.jsonl"))


def new_run(run_id, last_event_s=0.0):
    return DagRun(RunKey("dag", run_id), "apply", 0.0, last_event_s)


def is_within(old, new):
    """Later releases show more fields."""
    if isinstance(old, dict):
        return all(is_within(value, new[name]) for name, value in old.items())
    return len(old) == len(new) and all(map(is_within, old, new)) if isinstance(old, list) else old == new


@pytest.fixture(params=KEPT, ids=lambda path: path.stem)
def kept(request, database):
    rows = {row["run_id"]: row for row in map(json.loads, request.param.read_text().splitlines())}
    for run_id, row in rows.items():
        state, table = json.dumps(row["state"]).encode(), metadata.tables[row["table"]]
        put_row(database, run_id, row["version"], state, table, saved_at=row["state"]["last_event_s"])
    return rows


def test_a_run_in_mid_flight_goes_on_with_its_plan_holds_and_tries(database, kept):
    bench = Bench()
    bench.now_s = kept["held"]["state"]["last_event_s"]
    bench.dispatcher.restore(LiveRunStore(database).load(), bench.now_s)
    held = kept["held"]["tasks"][0]["attempts"][0]
    held["reason"] = "it needs 4 vCPUs, 0 are free; b of dag (run flying) holds 4"  # This is worked out afresh.
    for run_id in ("flying", "held"):
        assert is_within(kept[run_id]["tasks"], asdict(bench.status(run_id))["tasks"])
    assert (bench.in_use, bench.dispatcher.load.held, bench.task("flying.a").attempts[0].try_number) == (4, 1, 2)
    assert (bench.ask("flying.b").option, bench.ask("unprepared.a").decision) == ("fast", "submit")
    assert not bench.goes("held.a")
    bench.finish("flying.b")
    assert bench.ask("held.a").option == "fast"


def test_a_past_run_is_replayed(database, kept):
    now = datetime.fromtimestamp(kept["held"]["state"]["last_event_s"] + 1, UTC)
    workload = history_workload(database, Settings(), {}, now)
    assert ([dag.id for dag in workload.dags()], workload.skipped()["unreadable"]) == (["dag past"], 0)


def test_a_migrated_run_loses_nothing_and_is_the_same_once_saved_again(database, kept):
    store = LiveRunStore(database)
    runs = {run.key.run_id: run for run in store.past_and_live(0)}
    assert (runs["past"].used_cached_plan, runs["past"].reference) == (True, (200, 9))
    assert is_within(kept["flying"]["state"]["attempts"], json.loads(json.dumps(asdict(runs["flying"])["attempts"])))
    store.save(runs.values())
    assert {run.key.run_id: run for run in store.load()} == runs
    assert {row.version for row in rows_of(database).values()} == {VERSION}


def test_an_option_takes_the_interval_that_is_stored_in_its_tasks_traits():
    intervals = {"job": {"intervals": {"today": [80, 130]}}}
    dag = {"id": "dag", "tasks": [{"id": "job", "options": [{"name": "today", "duration_s": 100}]}]}
    prepared = {"dag": dag, "traits": intervals, "weight": 0.5, "cost_unit": "USD"}
    document = json.dumps({"mode": "apply", "submitted_s": 0, "last_event_s": 0, "prepared": prepared})
    run = schema.decode(RunKey("dag", "a"), VERSION, document.encode())
    assert (run.graph.option("job").low_s, run.graph.option("job").high_s) == (80, 130)
    assert json.loads(schema.encode(run))["prepared"]["traits"] == intervals


@pytest.mark.parametrize(
    ("kind", "stored", "left_out"),
    [
        (DagRun, schema._StoredDagRun, {"key"}),
        (PreparedRun, schema._StoredPreparation, {"cached_plan", "varies"}),
        (TaskTraits, schema._StoredTraits, {"is_predicted"}),
        (PlannedStep, schema._StoredStep, set()),
        (AttemptRecord, schema._StoredTry, set()),
        (Ask, schema._StoredAsk, set()),
        (Admission, schema._StoredAdmission, {"check"}),
        (Report, schema._StoredReport, set()),
    ],
)
def test_no_field_is_left_out_of_the_schema_by_oversight(kind, stored, left_out):
    assert {field.name for field in fields(kind)} - left_out == stored.model_fields.keys() - {"intervals"}


@pytest.mark.parametrize(
    ("version", "document", "columns", "cause"),
    [
        (99, b"{}", {}, "Upgrade"),
        (1, b"[3]", {}, "The document"),
        (VERSION, b'{"mode": "secret"}', {}, "mode: "),
        (VERSION, b"{}", {"content": b"noise"}, "damaged"),
    ],
)
def test_a_row_that_cannot_be_read_is_reported_and_outlasts_its_successor(
    database, caplog, version, document, columns, cause
):
    put_row(database, "bad", version, document, **columns)
    store, content = LiveRunStore(database), rows_of(database)["bad"].content
    store.save([new_run("good")])
    assert (store.load(), store.unreadable) == ([new_run("good")], {RunKey("dag", "bad")})
    assert ("'bad'" in caplog.text, cause in caplog.text, "secret" in caplog.text) == (True, True, False)
    store.save([new_run("bad")])
    assert rows_of(database, past_runs)["bad"].content == content
    assert store.past_and_live(0) == [None, new_run("good"), new_run("bad")]


def test_a_run_has_one_state(database):
    store, other = LiveRunStore(database), new_run("other")
    store.save([new_run(AWKWARD_ID), other])
    store.save([later := new_run(AWKWARD_ID, 1.0)])
    assert store.load() == [other, later]
    store.retire(later.key)
    assert store.load() == [other]


def test_a_retired_run_keeps_its_first_state_until_it_is_old(database, monkeypatch):
    store, first, live = LiveRunStore(database), new_run("a"), new_run("b")
    store.save([first])
    store.retire(first.key)
    store.save([live, replace(first, last_event_s=1.0)])
    assert store.past_and_live(0) == [first, live]
    store.retire(first.key)
    assert store.past_and_live(0) == [first, live]
    assert store.past_and_live(time.time() + 60) == []
    monkeypatch.setattr(schema, "KEPT_DAYS", -1)
    store.retire(RunKey("another", "1"))
    assert store.past_and_live(0) == [live]
