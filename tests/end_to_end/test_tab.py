"""A run's plan as a tab in Airflow 3, behind Airflow's login."""

from urllib.parse import quote

import httpx
import pytest

pytestmark = pytest.mark.slow

DAG, RUN_ID = "short", "tab__2026-07-01T02:00:00+00:00"


def tab(site, run_id=RUN_ID):
    return f"{site.airflow.url}/agora/runs/{DAG}/{quote(run_id)}"


@pytest.mark.only_on(3)
def test_the_tab_is_refused_without_airflows_login(site):
    for headers in ({}, {"Authorization": f"Bearer {site.service.token}"}):
        assert httpx.get(tab(site), headers=headers, timeout=60, trust_env=False).status_code in (401, 403)


@pytest.mark.only_on(3)
def test_the_tab_shows_the_plan_and_never_the_token(site, page):
    site.airflow.trigger(DAG, RUN_ID)
    page.set_default_timeout(120_000)
    login = site.airflow.api.headers["Authorization"].removeprefix("Bearer ")
    page.context.add_cookies([{"name": "_token", "value": login, "url": site.airflow.url}])  # As its login page does.
    site.service.get("/pages/runs")  # The service's first page starts a process, which it can do during the run.
    assert site.airflow.runs.wait_for_run(DAG, RUN_ID) == "success"

    page.goto(f"{site.airflow.url}/dags/{DAG}/runs/{quote(RUN_ID)}")
    with page.expect_response("**/agora/runs/**") as answer:
        page.get_by_text("AGORA", exact=True).click()
    row = page.frame_locator("iframe[title=AGORA]").locator("tbody tr", has_text="succeeded").first
    assert " ".join(row.inner_text().split()).startswith("only succeeded narrow → wide")
    reply = answer.value
    assert site.service.token not in f"{reply.text()}{reply.all_headers()}{reply.request.all_headers()}"
    assert "script-src" not in reply.headers["content-security-policy"]


@pytest.mark.only_on(3)
def test_the_tab_says_so_when_the_run_is_unknown(site):
    reply = site.airflow.api.get(tab(site, "never ran"))
    assert (reply.status_code, "AGORA has no plan for this run" in reply.text) == (404, True)
