import asyncio
from types import SimpleNamespace

import httpx
import pytest
from airflow.plugins_manager import get_plugin_info

from agora_airflow import compat

HAS_TABS = compat.version() >= (3, 1)
needs_tabs = pytest.mark.skipif(not HAS_TABS, reason="Airflow 2 has no tabs for plugins")


@pytest.fixture
def open_tab(monkeypatch):
    """As a user whom Airflow lets see only the DAGs `mine` and `shared`."""
    from airflow.api_fastapi.core_api import security

    from agora_airflow.tab import app

    manager = SimpleNamespace(is_authorized_dag=lambda details, **_: details.id in ("mine", "shared"))
    monkeypatch.setattr(security, "get_auth_manager", lambda: manager)
    monkeypatch.setattr(security.DagModel, "get_team_name", lambda _: None, raising=False)
    monkeypatch.setitem(app.dependency_overrides, security.get_user, lambda: "user")

    async def get(path):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client:
            return await client.get(path)

    return lambda path: asyncio.run(get(path))


def test_airflow_loads_the_plugin_with_a_tab_only_where_it_has_tabs():
    (plugin,) = (each for each in get_plugin_info() if each["name"] == "agora")
    assert [view["destination"] for view in plugin.get("external_views", [])] == (["dag_run"] if HAS_TABS else [])


@needs_tabs
def test_only_a_dag_that_the_user_may_see_is_asked_for(open_tab, cluster):
    assert open_tab("/runs/theirs/run?dag_id=mine").status_code == 403
    assert open_tab("/runs/mine/a%2Bb/c%26dag_id=theirs").status_code == 200
    assert [path for path, _ in cluster.requests] == ["/v1/run-page?dag_id=mine&run_id=a%2Bb%2Fc%26dag_id%3Dtheirs"]


@needs_tabs
def test_of_the_dags_that_a_run_waits_for_only_those_that_the_user_may_see_are_named(open_tab, cluster, monkeypatch):
    def answer(path, _):
        if path == "/v1/runs/mine/a%2Fb":
            return {"tasks": [{"waits_for": [{"dag_id": name} for name in ("theirs", "shared", "mine")]}]}
        return path.partition("&may_name=")[2].encode() or b"<span data-unnamed>"

    monkeypatch.setattr(cluster, "answer", answer)
    assert open_tab("/runs/mine/a/b?may_name=theirs&dag_id=mine").text == "shared"


@needs_tabs
def test_a_service_that_is_down_or_refuses_is_explained_without_the_token(open_tab, cluster, monkeypatch):
    monkeypatch.setenv("AIRFLOW__AGORA__API_TOKEN", "secret-token")
    cluster.status = 401
    refused = open_tab("/runs/mine/run")
    assert (refused.status_code, cluster.authorization) == (503, "Bearer secret-token")
    assert "refused the token" in refused.text
    assert "secret" not in refused.text
    cluster.shutdown()
    cluster.server_close()
    assert "cannot be reached" in open_tab("/runs/mine/run").text
