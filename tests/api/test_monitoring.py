"""The log and the metrics."""

import asyncio
import json
import logging
import shutil
from unittest.mock import Mock
from urllib.parse import quote

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from agora_service.alerts.sending import Sender
from agora_service.api.monitoring import Metrics, RequestLog
from agora_service.jobs.service import Jobs
from agora_service.live.replica import Replica
from agora_service.service_log import log_formatter
from agora_service.settings import Settings
from agora_service.storage.database import open_database
from tests.api.known import TOKEN
from tests.support.problems import pipeline


def records_of(process, request_id):
    """Every line of the log must be JSON."""
    process.wait_until(lambda: request_id in process.log.read_text(), timeout_s=10)
    records = map(json.loads, process.log.read_text().splitlines())
    return [record for record in records if record.get("request_id") == request_id]


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


@pytest.mark.slow
class TestRunningService:
    @pytest.mark.parametrize(("given", "is_kept"), [("from-the-proxy.1", True), ("two words", False), ("", False)])
    def test_a_request_is_logged_under_the_id_in_its_reply(self, client, guarded, given, is_kept):
        request_id = client.get("/jobs/none", headers={"X-Request-ID": given}).headers["X-Request-ID"]
        assert (request_id == given) is is_kept
        [record] = records_of(guarded[1], request_id)
        assert record.items() >= {"level": "info", "method": "GET", "path": "/jobs/none", "status": 404}.items()

    def test_the_token_is_never_logged_wherever_it_is_sent(self, client, guarded):
        client.get("/metrics", params={"token": TOKEN}, headers={"X-Request-ID": TOKEN})
        client.get(f"/{quote(quote(TOKEN, safe=''))}", headers={"Authorization": f"Bearer {TOKEN}x"})
        client.post("/v1/runs", json={"dag_id": TOKEN, "run_id": "r", "tasks": [{"id": "a"}, {"id": "a"}]})
        log = guarded[1].log
        guarded[1].wait_until(lambda: "DAG '[hidden]' runs as written" in log.read_text())
        assert "a-token" not in log.read_text()

    def test_metrics_count_requests_jobs_and_solves(self, client):
        before = scrape(client)
        client.post("/optimize", json=pipeline()).raise_for_status()
        after = scrape(client)
        for name in [
            ("agora_http_requests_total", "POST", "/optimize", "200"),
            ("agora_http_request_duration_seconds_count", "POST", "/optimize"),
            ("agora_jobs", "done"),
            ("agora_solve_duration_seconds_count",),
        ]:
            assert after[name] == before.get(name, 0) + 1
        assert scrape(client)["agora_solve_duration_seconds_count",] == after["agora_solve_duration_seconds_count",]
        assert (after["agora_jobs", "queued"], after["agora_ready",], after["agora_database_up",]) == (0, 1, 1)

    def test_no_request_adds_a_label_of_its_own(self, client):
        for method, path in [("GET", "/mine"), ("GET", "/jobs/mine"), ("GET", "/v1/runs/mine/r"), ("PURGE", "/")]:
            client.request(method, path)
        labels = {label for _, *values in scrape(client) for label in values}
        assert {"other", "/jobs/{job_id}", "/v1/runs/{dag_id}/{run_id}"} <= labels
        assert not any("mine" in label or label == "PURGE" for label in labels)


def test_metrics_are_served_while_the_database_is_gone(tmp_path):
    database = open_database(f"sqlite:///{tmp_path}/agora.db")
    metrics = Metrics(
        Jobs(Settings(), database), database, Replica(database, "", lead=None), Sender(Settings(), database, "")
    )
    metrics.count_request("GET", "/health", 503, 0.001)
    database.close()
    shutil.rmtree(tmp_path)
    assert b"agora_database_up 0.0" in metrics.text()
    assert b'status="503"} 1.0' in metrics.text()


@pytest.mark.parametrize("log_format", ["text", "json"])
@pytest.mark.parametrize("token", [TOKEN, 'Zq"o\\te-é'])
def test_no_part_of_the_token_is_in_a_traceback_or_a_shortened_field(log_format, token):
    with pytest.raises(RuntimeError) as crash:
        exec("raise error", {"error": RuntimeError(token, token.encode(), quote(token))})
    # Without this file's frame, since its path may hold any text.
    exc_info = crash.type, crash.value, crash.tb.tb_next
    fields = {"msg": "Failed on %s", "args": (token,), "exc_info": exc_info, "path": "x" * 1995 + token}
    line = log_formatter(Settings(api_token=token, log_format=log_format)).format(logging.makeLogRecord(fields))
    assert "Traceback" in line
    assert line.count("[hidden]") == 4
    assert token[:2] not in line


def test_a_crash_is_logged_and_its_reply_gives_only_the_request_id(caplog):
    async def crash(*_):
        raise RuntimeError("something private")

    async def ask():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(RequestLog(crash, Mock()))) as client:
            return await client.get("http://localhost/")

    reply = asyncio.run(ask())
    assert reply.status_code == 500
    assert reply.headers["X-Request-ID"] in reply.json()["detail"]
    assert "private" not in reply.text
    assert "something private" in caplog.text
