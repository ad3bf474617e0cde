"""The log reader opens URLs, so no request may reach it with one."""

import time

import pytest

from tests.support.history_server import answering

pytestmark = pytest.mark.slow


def test_no_request_makes_the_service_open_a_history_server(client):
    with answering(lambda _: (404, {}, b"")) as (url, seen):
        profile = {"event_log": f"{url}/history/app-1"}
        refused = client.post("/optimize", json={"dags": [{"id": "d", "tasks": [{"id": "t", "profile": profile}]}]})
        run = {"dag_id": "addresses", "run_id": "r", "tasks": [{"id": "t", "params": {"profile": profile}}]}
        client.post("/v1/runs", json=run).raise_for_status()
        while client.get("/v1/runs", params={"dag_id": "addresses"}).json()["runs"][0]["state"] == "planning":
            time.sleep(0.05)
    assert (refused.status_code, seen) == (422, [])
