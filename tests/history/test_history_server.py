"""Logs from a real Spark History Server. What stands in front of one, or goes wrong, is played by a small server."""

import json
from base64 import b64encode
from contextlib import ExitStack
from datetime import timedelta

import httpx
import pytest
import zstandard
from typer.testing import CliRunner

import agora_service
from agora_predictor import PredictorError, read_event_log
from agora_service.advising import jobs
from agora_service.cli import app
from agora_service.history.ingest import key_of_source
from agora_service.history.sources import Unlisted, find_logs
from agora_service.history.store import StoredHistory
from agora_service.live.ingesting import ingest_source
from agora_service.problems.building import load_problem
from agora_service.settings import load_settings
from tests.support.airflow_stub import EPOCH, PASSWORD, USER, running_stub
from tests.support.history_server import answering, running_history_server, spark_log
from tests.support.processes import LOOPBACK, free_port
from tests.support.scanning import invoke_scan, scanned

pytestmark = pytest.mark.slow

LOGIN = {"AGORA_AIRFLOW_USERNAME": USER, "AGORA_AIRFLOW_PASSWORD": PASSWORD}
BASIC = f"Basic {b64encode(b'ada:hunter2/@').decode()}"


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("AGORA_DATABASE_URL", f"sqlite:///{tmp_path}/agora.db")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A plain log, a rolled one, an application of two attempts, and one that is still running."""
    folder = tmp_path_factory.mktemp("events")
    (folder / "app-1").write_bytes(spark_log("app-1", "nightly.index", EPOCH))
    lines = spark_log("app-2", "nightly.index", EPOCH + timedelta(days=1)).splitlines(keepends=True)
    (rolled := folder / "eventlog_v2_app-2").mkdir()
    (rolled / "appstatus_app-2").touch()
    for number, part in enumerate((lines[:40], lines[40:]), 1):
        (rolled / f"events_{number}_app-2.zstd").write_bytes(zstandard.compress(b"".join(part)))
    for attempt in (1, 2):
        start = EPOCH + timedelta(days=2, hours=attempt)
        (folder / f"app-3_{attempt}").write_bytes(spark_log("app-3", "nightly.retried", start, str(attempt)))
    lines = spark_log("app-4", "nightly.index", EPOCH + timedelta(days=3)).splitlines(keepends=True)
    (folder / "app-4.inprogress").write_bytes(b"".join(lines[:40]))
    return folder


@pytest.fixture(scope="module")
def server(folder, tmp_path_factory):
    with running_history_server(folder, tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda answer: stack.enter_context(answering(answer))


@pytest.fixture
def gateway(server, serve):
    """The real server, under a path of its own and behind a login."""

    def answer(request):
        if request.headers["Authorization"] != BASIC:
            return 401, {}, b""
        reply = httpx.get(server + request.path.removeprefix("/spark/history"), timeout=60, trust_env=False)
        return reply.status_code, {}, reply.content

    return f"{serve(answer)[0]}/spark/history"


def agora(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def paths(url):
    return [each.path for each in find_logs(url)]


def test_the_server_gives_the_advice_that_its_folder_does_and_is_not_asked_twice(server, folder, monkeypatch):
    served, direct = agora_service.advise(server), agora_service.advise(folder)
    assert {job.name: job.runs for job in served.jobs} == {"nightly.index": 2, "nightly.retried": 2}
    assert [vars(job) | {"logs": []} for job in served.jobs] == [vars(job) | {"logs": []} for job in direct.jobs]
    assert [each.location for each in served.skipped] == [f"{server}/history/app-4"]

    reads, read = [], jobs.read_event_log
    monkeypatch.setattr(jobs, "read_event_log", lambda path, name: reads.append(name) or read(path, name=name))
    assert (agora_service.advise(server), reads) == (served, ["app-4.inprogress"])


def test_a_url_may_be_of_one_application_or_attempt_or_narrow_the_list(server, folder):
    assert read_event_log(f"{server}/history/app-2/jobs/") == read_event_log(folder / "eventlog_v2_app-2")
    assert read_event_log(f"{server}/api/v1/applications/app-3/1/logs") == read_event_log(folder / "app-3_1")
    assert paths(f"{server}/history/app-3") == ["app-3_1", "app-3_2"]
    assert paths(f"{server}/api/v1?status=completed&minDate={EPOCH + timedelta(days=2):%F}") == ["app-3_1", "app-3_2"]
    for path, cause in (("app-9", "no such application"), ("app-3/7", "no such attempt"), ("app-3", "one application")):
        with pytest.raises(PredictorError, match=cause):
            read_event_log(f"{server}/history/{path}")


def test_ingest_takes_each_finished_attempt_once(server, folder):
    first, again, direct = (json.loads(agora("ingest", each, "--json").stdout) for each in (server, server, folder))
    assert (first["added"], first["unfinished"], again["known"], direct["known"]) == (4, 1, 4, 4)


def test_scan_writes_the_urls_of_the_logs_and_refuses_to_write_a_login(server, tmp_path):
    with running_stub(3) as airflow:
        airflow.dag("nightly").task("index", "SparkSubmitOperator", took_s=[200])
        result = scanned(airflow.url, tmp_path / "problem.yaml", LOGIN, "--logs", server)
        refused = invoke_scan(
            airflow.url, tmp_path / "other.yaml", LOGIN, "--logs", server.replace("//", "//a:hunter2@")
        )
    assert result.written["nightly/index"]["profile"]["event_logs"] == [f"{server}/history/app-1"]
    assert len(load_problem(result.file).dags[0].tasks[0].options) > 1
    assert (refused.exit_code, "hunter2" in refused.output, ".netrc" in refused.output) == (2, False, True)


def test_a_login_is_sent_and_never_shown(gateway, tmp_path):
    url = gateway.replace("//", "//ada:hunter2%2F%40@") + "?token=hunter2"
    outputs = ["--csv", tmp_path / "out.csv", "--report", tmp_path / "out.html"]
    results = [agora("advise", url, *outputs), agora("advise", url, "--json"), agora("ingest", url, "--json")]
    assert [result.exit_code for result in results] == [0, 0, 0]
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "hunter2" not in "".join(result.output for result in results) + written.decode("latin-1")

    for wrong, cause in (("ada:hunter2", "denied"), ("ada:hunter2/x", "percent-encode"), ("ada:[hunter2", "percent")):
        refused = agora("advise", gateway.replace("//", f"//{wrong}@"))
        assert (refused.exit_code, cause in refused.stderr, "hunter2" in refused.output) == (2, True, False)

    (tmp_path / "netrc").write_text(f"machine {LOOPBACK} login ada password hunter2/@")
    assert len(paths(gateway)) == 5


def test_a_redirect_is_followed_only_on_its_host_and_a_login_stays_on_its_port(serve):
    target, seen = serve(lambda _: (200, {}, b"[]"))
    onward, _ = serve(lambda request: (302, {"Location": target + request.path}, b""))
    assert (paths(onward.replace("//", "//ada:hunter2@")), seen) == ([], [("/api/v1/applications", None)])

    away, _ = serve(lambda _: (302, {"Location": f"{target.replace(LOOPBACK, 'localhost')}/?t=hunter2"}, b""))
    (refused,) = find_logs(away)
    assert ("redirects to http://localhost" in refused.cause, "hunter2" in refused.cause, len(seen)) == (True, False, 1)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((200, {}, b"<html>Sign in</html>"), "no Spark History Server"),
        ((200, {}, b'[{"id": 1}]'), "no Spark History Server"),
        ((404, {}, b""), "no Spark History Server"),
        ((503, {}, b""), "status 503"),
        ((200, {"Content-Length": 99}, b"[]"), "cut short"),
        ((302, {"Location": "/again"}, b""), "status 302"),
        (None, "cannot be reached"),
    ],
)
def test_a_server_that_misbehaves_is_named_with_the_cause(serve, reply, cause):
    (refused,) = find_logs(serve(lambda _: reply)[0] if reply else f"http://{LOOPBACK}:{free_port()}")
    assert isinstance(refused, Unlisted)
    assert cause in refused.cause


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_service_reads_the_server_in_its_settings(gateway, database, monkeypatch, caplog):
    monkeypatch.setenv("AGORA_LOG_SOURCES", gateway.replace("//", "//ada:hunter2%2F%40@"))
    caplog.set_level("DEBUG", "agora_service")
    settings = load_settings()
    assert ingest_source(key_of_source(settings.log_sources[0]), settings, database) == "whole"
    assert [each.runs for each in StoredHistory(database).summaries()] == [2, 2]
    assert ("4 added" in caplog.text, "hunter2" in caplog.text + repr(settings)) == (True, False)
