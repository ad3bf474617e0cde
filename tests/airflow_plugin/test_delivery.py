import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from agora_airflow import delivery
from agora_airflow import outbox as outbox_module
from agora_airflow.outbox import Outbox
from tests.airflow_plugin.support import new_dag, run_job
from tests.airflow_plugin.test_reporting import end_run, plain, spark
from tests.airflow_plugin.workers import apply_policies


@pytest.fixture
def outbox(cluster):
    return Outbox(os.environ["AIRFLOW__AGORA__OUTBOX_DIR"])


def keep(outbox, *names):
    for name in names:
        outbox.add("outcome", {"route": "run-outcomes", "facts": {"run_id": name}, "ended_s": 0, "added_later": 1})


def sent(service):
    return [each["run_id"] for each in service.bodies("run-outcomes")]


def run_spark(folder, **arguments):
    return run_job(work=spark(folder), conf={"spark.eventLog.dir": str(folder)}, **arguments)


@pytest.mark.parametrize(
    ("statuses", "tries", "kept"),
    [
        ([503, 429], 3, 0),
        ([503] * 3, 3, 1),
        ([408, 500, 302], 3, 1),
        ([401], 1, 1),
        *(([status], 1, 0) for status in (400, 404, 413, 422)),
    ],
)
def test_what_may_yet_get_through_is_tried_again_and_then_kept(service, outbox, tmp_path, statuses, tries, kept):
    service.refusals = {"outcomes": list(statuses), "logs": list(statuses)}
    assert run_spark(tmp_path).state == "success"
    assert len(service.bodies("outcomes")) == tries
    assert service.bodies("logs") == [(tmp_path / "app-1").read_bytes()] * tries
    assert [entry.kind for entry in outbox.entries()] == ["outcome", "log"] * kept


@pytest.mark.parametrize(("retry_after", "tries"), [("2", 2), ("600", 1), ("Fri, 31 Dec 1999 23:59:59 GMT", 2)])
def test_retry_after_is_honoured_if_there_is_time(service, outbox, monkeypatch, retry_after, tries):
    slept = []
    monkeypatch.setattr(delivery, "time", SimpleNamespace(**vars(time) | {"sleep": slept.append}))
    service.refusals, service.retry_after = {"outcomes": [503]}, retry_after
    run_job()
    assert (len(service.bodies("outcomes")), len(outbox.entries())) == (tries, 2 - tries)
    assert (sum(slept) >= 2) == (retry_after == "2")


def test_a_large_log_that_is_refused_before_it_is_read_is_not_kept(service, outbox, tmp_path, monkeypatch, said):
    handler = service.RequestHandlerClass
    post = handler.do_POST
    monkeypatch.setattr(handler, "do_POST", lambda its: its._send(413, {}) if "/logs" in its.path else post(its))

    def work(operator):
        spark(tmp_path)(operator)
        os.truncate(tmp_path / "app-1", 2**26)

    run_job(work=work, conf={"spark.eventLog.dir": str(tmp_path)})
    assert (outbox.entries(), "answered 413" in said()) == ([], True), said()


def test_a_task_that_ran_during_an_outage_is_reported_by_a_later_one(service, outbox, tmp_path, monkeypatch, said):
    monkeypatch.setenv("AIRFLOW__AGORA__API_TOKEN", "secret-token")
    service.status = 503
    key = run_spark(tmp_path).task.conf["spark.agora.key"]
    files = [entry.file for entry in outbox.entries()]
    assert [path.stat().st_mode & 0o777 for path in (outbox.folder, *files)] == [0o700, 0o600, 0o600]
    assert not any(word in file.read_text() for file in files for word in ("secret-token", "SparkListener"))

    service.status, service.requests = 200, []
    monkeypatch.setattr(delivery, "time", SimpleNamespace(**vars(time) | {"time": lambda: time.time() + 3600}))
    run_job(task_id="later")
    (outcome,) = [each for each in service.bodies("outcomes") if each["key"] == key]
    assert outcome["age_s"] == pytest.approx(3900, abs=300)
    assert (service.bodies("logs"), outbox.entries()) == ([(tmp_path / "app-1").read_bytes()], [])
    assert f"sent from {outbox.folder}: 2" in said()


def test_the_dag_processor_sends_what_it_has_kept_with_its_next_report(service, outbox):
    dag, service.refusals = apply_policies(new_dag()), {"run-outcomes": [401]}
    end_run(dag, "on_failure_callback", dag_run=SimpleNamespace(end_date=datetime.now(UTC) - timedelta(hours=1)))
    end_run(dag, "on_success_callback")
    reports = [(each["outcome"], each["age_s"] >= 3600) for each in service.bodies("run-outcomes")]
    assert (reports, outbox.entries()) == ([("failed", True), ("success", False), ("failed", True)], [])


@pytest.mark.parametrize(
    ("status", "calls", "left"), [(200, "abc", 0), (422, "abc", 0), (503, "a", 3), (404, "a", 2), (500, "a", 3)]
)
def test_entries_go_oldest_first_until_the_service_is_in_trouble(service, outbox, status, calls, left):
    keep(outbox, *"abc")
    service.refusals = {"run-outcomes": [200, status]}
    end_run(apply_policies(new_dag()), "on_success_callback")
    assert (sent(service), len(outbox.entries())) == (["run", *calls], left)


def test_no_bad_entry_blocks_those_behind_it(service, outbox, tmp_path, said):
    for name in ("elsewhere", "replaced", "finished.inprogress"):
        outbox.add("log", {"dag_id": "dag", "task_id": "job", "key": "dag/job#1", "path": str(tmp_path / name)})
    plain(tmp_path, "replaced", "dag/job#2")
    plain(tmp_path, "finished", "dag/job#1")
    outbox.add("newer", {})
    keep(outbox, "damaged", "fails", "good")
    outbox.entries()[-3].file.write_text("{")
    service.refusals = {"run-outcomes": [200, 500]}
    for _ in range(2):
        end_run(apply_policies(new_dag()), "on_success_callback")
    assert sent(service) == ["run", "fails", "run", "good"]
    assert service.bodies("logs") == [(tmp_path / "finished").read_bytes()]
    assert [entry.kind for entry in outbox.entries()] == ["log", "log", "newer", "outcome"]
    assert "can never be sent" in said()


@pytest.mark.parametrize("fault", ["no url", "wrong url"])
def test_a_task_with_a_bad_url_neither_adds_to_the_outbox_nor_empties_it(service, outbox, monkeypatch, fault):
    keep(outbox, "a")
    before, service.status = outbox.entries(), 404
    if fault == "no url":
        monkeypatch.setenv("AIRFLOW__AGORA__URL", "")
    assert (run_job().state, outbox.entries()) == ("success", before)


def test_the_old_and_the_surplus_are_dropped_with_a_warning(service, outbox, monkeypatch, said):
    monkeypatch.setattr(outbox_module, "MOST_ENTRIES", 3)
    keep(outbox, "stale", "a")
    stale = outbox.entries()[0].file
    stale.rename(stale.with_name("0" * 20 + stale.name[20:]))
    assert outbox.prune() == 1
    keep(outbox, "b", "c")
    service.status = 503
    run_job()
    assert [entry.read()["facts"].get("run_id") for entry in outbox.entries()] == ["b", "c", None]
    assert f"dropped unsent from {outbox.folder}: 1" in said()


def test_many_may_add_at_once_and_one_sends_at_a_time(service, outbox):
    names = [str(number) for number in range(24)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: keep(outbox, name), names))
    with outbox.turn_to_send():
        run_job()
    assert sent(service) == []
    run_job()
    assert sorted(sent(service)) == sorted(names)


def test_a_backlog_that_hangs_holds_up_no_task(service, outbox, monkeypatch):
    monkeypatch.setattr(delivery, "LINGER_S", 0)
    released = threading.Event()
    monkeypatch.setattr(Outbox, "entries", lambda _: released.wait() and [])
    assert run_job().state == "success"
    released.set()


def test_a_link_in_the_outboxs_place_is_not_used_and_fails_no_task(service, outbox, tmp_path, said):
    outbox.folder.symlink_to(tmp_path)
    service.status = 503
    assert (run_job().state, list(tmp_path.iterdir())) == ("success", [])
    assert "Nor can it be kept" in said()
