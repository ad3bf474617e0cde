"""`agora calibrate` on the real REST API, with the real plugin."""

import json
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from agora_service.cli import app
from tests.support.airflow import USER

pytestmark = pytest.mark.slow

DAG = "calibrated"


@pytest.mark.only_on(3)
def test_a_run_repeats_the_latest_on_the_size_that_was_proposed(site, recorder, monkeypatch):
    airflow, runs = site.airflow, site.airflow.runs
    monkeypatch.setattr("agora_service.cli.calibrator._REPORT_WAITS", 1)  # The recorder writes no event log.
    latest = {"dag_run_id": "latest", "logical_date": "2026-03-01T00:00:00Z", "conf": {"region": "north"}}
    airflow.api.post(f"/dags/{DAG}/dagRuns", json=latest).raise_for_status()
    runs.wait_for_run(DAG, "latest")
    runs.wait_until(lambda: site.service.history(DAG, "only"))
    env = {
        "AGORA_URL": site.service.url,
        "AGORA_API_TOKEN": site.service.token,
        "AGORA_AIRFLOW_USERNAME": USER,
        "AGORA_AIRFLOW_PASSWORD": airflow.password,
        "no_proxy": "*",
    }

    result = CliRunner().invoke(app, f"calibrate {DAG} --airflow {airflow.url} --runs 1 --yes --json", env=env)

    assert result.exit_code == 0, result.output
    (run,) = json.loads(result.stdout)["runs"]
    assert "agora calibrate" in runs.task_log(DAG, "only", run["run_id"])
    written, tried = sorted(recorder.jobs(DAG), key=lambda job: job.start_s)
    assert written.cores != tried.cores == int(run["sizes"]["only"].split()[0])
    query = "SELECT logical_date, data_interval_end, conf FROM dag_run WHERE dag_id = %s ORDER BY id"
    first, second = runs.query(query, DAG)
    assert second == (first[0] + timedelta(seconds=1), *first[1:])
