"""One service on SQLite with solver processes of its own, as it runs with nothing set up."""

import os
import signal
import sqlite3
import sys
from contextlib import closing, contextmanager

import psutil
import pytest

from tests.support.jobs import endless, eventually, is_alive, solvers_of, starting_service
from tests.support.postgres import running_postgres
from tests.support.problems import pipeline

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")]


@contextmanager
def healthy_service(folder, **settings):
    with starting_service(folder, database_url=f"sqlite:///{folder}/agora.db", **settings) as service:
        service.wait_until_healthy()
        yield service


def freeze_children(service):
    """They cannot even notice that their parent has gone."""
    children = psutil.Process(service.process.popen.pid).children(recursive=True)
    for child in children:
        child.suspend()
    return [child.pid for child in children]


def test_a_hung_live_planner_is_replaced_and_does_not_hold_up_a_stop(tmp_path):
    def submit_run(run_id):
        run = {"dag_id": "d", "run_id": run_id, "tasks": [{"id": "a", "params": {"duration_s": 1}}]}
        service.post("/v1/runs", json=run).raise_for_status()

    with healthy_service(tmp_path) as service:
        freeze_children(service)
        submit_run("first")
        eventually(lambda: service.get("/v1/runs/d/first").json()["state"] == "planned")

        children = freeze_children(service)
        submit_run("second")
        service.process.popen.terminate()
        assert service.process.popen.wait(30) == 0
        assert not any(map(is_alive, children))
        assert "Traceback" not in service.process.log.read_text()


def test_jobs_outlive_a_killed_service_and_a_stopped_one_but_solver_processes_do_not(tmp_path):
    key = {"Idempotency-Key": "k"}
    with healthy_service(tmp_path) as service:
        done = service.finished(service.submit(pipeline()))
        service.searching(running := service.submit(endless(), **key))
        waiting = service.submit(pipeline())
        children = freeze_children(service)
        service.process.popen.kill()
        eventually(lambda: not any(map(is_alive, children)), timeout_s=10)

    with healthy_service(tmp_path) as service:
        assert service.submit(endless(), **key) == running
        service.searching(running, attempt=2)
        assert service.cancel(running)["plan"]["status"] == "feasible"
        assert (service.finished(waiting)["state"], service.job(waiting)["attempt"]) == ("done", 1)
        assert service.job(f"/jobs/{done['id']}") == done

        interrupted = service.searching(service.submit(endless()))
        [solver] = solvers_of(service.process)
        service.process.popen.terminate()
        service.process.popen.wait(30)
        assert not is_alive(solver)

    with closing(sqlite3.connect(tmp_path / "agora.db")) as database:
        query = "SELECT state, lost_attempts FROM jobs WHERE id = ?"
        assert database.execute(query, [interrupted["id"]]).fetchone() == ("queued", 0)


def test_a_crashed_or_hung_solver_process_is_replaced_and_its_sibling_works_on(tmp_path):
    with healthy_service(tmp_path, solver_slots=2, job_attempts=2) as service:
        crashing, sibling = solvers_of(service.process)
        locations = [service.submit(endless()), service.submit(endless())]
        for location in locations:
            service.searching(location)

        os.kill(crashing, signal.SIGKILL)
        [unlucky] = eventually(lambda: [location for location in locations if service.job(location)["attempt"] == 2])
        service.searching(unlucky, attempt=2)

        [hanging] = set(solvers_of(service.process)) - {sibling}
        os.kill(hanging, signal.SIGSTOP)
        failed = service.finished(unlucky)
        assert (failed["state"], failed["attempt"], is_alive(hanging)) == ("failed", 2, False)
        assert "the solver process stopped answering" in failed["detail"]

        [lucky] = set(locations) - {unlucky}
        assert (service.is_healthy(), service.cancel(lucky)["attempt"]) == (True, 1)
        assert service.post("/optimize", json=pipeline()).json()["status"] == "optimal"
        assert is_alive(sibling)


def test_while_postgresql_is_frozen_requests_get_503(tmp_path):
    with running_postgres(tmp_path) as postgres, starting_service(tmp_path, database_url=postgres.url) as service:
        service.wait_until_healthy()
        service.finished(done := service.submit(pipeline()))
        with postgres.frozen():
            assert service.get(done).status_code == 503
            assert service.get("/health").status_code == 503
        service.wait_until_healthy()
        assert service.finished(service.submit(pipeline()))["state"] == "done"
        assert "Traceback" not in service.process.log.read_text()
