import gzip
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.predictor.event_logs import encode
from tests.support.samples import log_bytes, log_events, problem
from tests.support.service import running_service

pytestmark = pytest.mark.slow

MAX_UPLOAD_BYTES = 200_000
RUN = {"instance_type": "m5.xlarge", "nodes": 4, "runtime_s": 900}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    for name in ("logs", "temporary"):
        (folder / name).mkdir()
    return folder


@pytest.fixture(scope="module")
def client(folder, postgres):
    settings = {
        "AGORA_DATABASE_URL": postgres.new_database(),
        "AGORA_LOG_SOURCES": f"{folder / 'absent'},{folder / 'logs'}",
        "AGORA_INGEST_INTERVAL_S": "0.5",
        "AGORA_MAX_UPLOAD_BYTES": str(MAX_UPLOAD_BYTES),
        "TMPDIR": str(folder / "temporary"),
    }
    with running_service(settings) as url, httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        yield client


def upload(client, content, **query):
    return client.post("/logs", params=query, content=content, headers={"content-type": "application/octet-stream"})


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_an_uploaded_log_plans_its_task_and_counts_once(client):
    assert client.post("/optimize", json=problem({"id": "index"})).status_code == 422
    first = upload(client, log_bytes(), dag="nightly", task="index", instance_type="m5.xlarge").json()
    second = upload(client, gzip.compress(log_bytes()), history_id="nightly/index").json()
    assert (first["new"], first["history_id"], first["app_id"]) == (True, "nightly/index", "app-1")
    assert second == first | {"new": False}
    (run,) = client.get("/history", params={"dag": "nightly", "task": "index"}).json()["runs"]
    assert (run["log_id"], run["runtime_s"], run["instance_type"]) == (first["id"], 100, "m5.xlarge")

    named = {"id": "other", "profile": {"event_log": first["id"], "instance_type": "m5.xlarge"}}
    plans = [client.post("/optimize", json=problem(task)).json() for task in ({"id": "index"}, named)]
    assert plans[0]["baseline"] == plans[1]["baseline"]


def test_a_request_never_has_a_path_opened(client, folder):
    (path := folder / "private").write_bytes(log_bytes("private"))
    for name in (str(path), path.as_uri(), f"log-{'0' * 32}/../{path}"):
        reply = client.post("/optimize", json=problem({"id": "t", "profile": {"event_log": name}}))
        assert (reply.status_code, "POST /logs" in reply.json()["detail"]) == (422, True)


@pytest.mark.parametrize("name", ["plain", "a/b?c=d&é \0", "x" * 5000], ids=["plain", "awkward", "long"])
def test_runs_are_recorded_read_planned_from_and_forgotten(client, name):
    whose = {"dag": name, "task": name}
    runs = [RUN | {"run_id": "1"}, RUN | {"run_id": "2", "nodes": 8, "runtime_s": "10m"}]
    replies = [client.post("/history", params=whose, json={"runs": runs}).json() for _ in range(2)]
    assert [reply["added"] for reply in replies] == [2, 0]
    assert [run["runtime_s"] for run in client.get("/history", params=whose).json()["runs"]] == [900, 600]
    assert replies[0]["history_id"] in [each["history_id"] for each in client.get("/histories").json()["histories"]]
    assert client.post("/optimize", json=problem({"id": name}, dag=name)).json()["tasks"][0]["task"] == name
    assert client.delete("/history", params=whose).status_code == 204
    assert client.get("/history", params=whose).status_code == 404


def test_bad_requests_are_explained_and_store_nothing(client, folder):
    before = client.get("/histories").json()
    whose = {"history_id": "refused"}
    refusals = [
        (upload(client, b"hello\n", **whose), 422, "no Spark events"),
        (upload(client, b"", **whose), 422, "empty"),
        (upload(client, log_bytes(), dag="d"), 422, "both 'dag' and 'task'"),
        (upload(client, log_bytes(), instance_type="m5.xlarge"), 422, "Name the task"),
        (upload(client, log_bytes(), dag_id="d", task_id="t"), 422, "dag_id"),
        (upload(client, b" " * (MAX_UPLOAD_BYTES + 1), **whose), 413, "200,000 bytes"),
        (upload(client, iter([b" " * MAX_UPLOAD_BYTES, b" "]), **whose), 413, "200,000 bytes"),
        (upload(client, gzip.compress(log_bytes() * 1000), **whose), 422, "unpacks to over"),
        (client.post("/logs", params=whose, files={"log": log_bytes()}), 415, "application/octet-stream"),
        (client.post("/history", params=whose, json={"runs": [RUN, RUN | {"runtime_s": -1}]}), 422, "runtime_s"),
        (client.post("/history", json={"runs": [RUN]}), 422, "Name the task"),
    ]
    for reply, status, cause in refusals:
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text
        assert str(folder) not in reply.text
    assert client.get("/histories").json() == before
    assert not list(folder.glob("temporary/agora-upload-*"))


def test_slow_uploads_stream_to_disk_hold_up_nothing_and_are_bounded_by_their_size(client, folder):
    go_on = threading.Event()

    def slowly():
        yield encode(log_events("slow")[:-1]).ljust(MAX_UPLOAD_BYTES - 1_000) + b"\n"
        go_on.wait(60)
        yield encode(log_events("slow")[-1:])

    def bytes_on_disk():
        return sum(file.stat().st_size for file in folder.glob("temporary/agora-upload-*"))

    with ThreadPoolExecutor(16) as pool:
        try:
            uploads = [pool.submit(upload, client, slowly()) for _ in range(16)]
            eventually(lambda: bytes_on_disk() > 15.2 * MAX_UPLOAD_BYTES)
            assert client.get("/histories").status_code == 200
            assert upload(client, log_bytes("small")).status_code == 200
            refusal = upload(client, log_bytes().ljust(MAX_UPLOAD_BYTES))
            assert (refusal.status_code, "Retry-After" in refusal.headers) == (429, True)
        finally:
            go_on.set()
    assert sum(each.result().json()["new"] for each in uploads) == 1


def test_many_logs_at_once_wait_their_turn(client):
    with ThreadPoolExecutor(40) as pool:
        replies = list(pool.map(lambda n: upload(client, log_bytes(f"burst-{n}"), history_id="burst"), range(40)))
    assert [reply.status_code for reply in replies] == [200] * 40
    assert len(client.get("/history?history_id=burst").json()["runs"]) == 40


def test_the_service_keeps_ingesting_past_a_missing_folder_and_a_bad_log(client, folder):
    (folder / "logs" / "0").write_text("hello")
    for runs in (1, 2):
        (folder / "logs" / str(runs)).write_bytes(log_bytes(f"watched-{runs}", "watched.task"))
        eventually(lambda: len(client.get("/history?history_id=watched/task").json().get("runs", ())) == runs)  # noqa: B023


def test_the_plugins_logs_have_the_same_limit(client):
    query, headers = {"dag_id": "limits", "task_id": "job"}, {"content-type": "application/octet-stream"}
    bodies = (log_bytes("of-the-plugin"), bytes(MAX_UPLOAD_BYTES + 1))
    replies = [client.post("/v1/logs", params=query, content=body, headers=headers) for body in bodies]
    assert [reply.status_code for reply in replies] == [200, 413]
