"""Two replicas of the service and their workers, on a real PostgreSQL and a real Redis."""

import json
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import httpx
import psutil
import psycopg
import pytest
import redis

from agora_service.history.outcomes import add_outcomes, outcome_backlog
from agora_service.jobs.broker import celery_app
from agora_service.settings import Settings
from agora_service.storage.database import open_database
from tests.storage.keep import OUTCOME
from tests.support.jobs import (
    ASYNC,
    LEASE_S,
    endless,
    environment,
    eventually,
    is_alive,
    running_agora,
    solvers_of,
    starting_service,
)
from tests.support.postgres import running_postgres
from tests.support.problems import pipeline
from tests.support.redis import running_redis
from tests.support.samples import log_bytes

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")]


class Cluster:
    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        self.postgres = stack.enter_context(running_postgres(folder))
        self.redis = stack.enter_context(running_redis(folder))
        self.logs = folder / "event-logs"
        self.logs.mkdir()
        (self.logs / "0").write_bytes(log_bytes("earlier", "earlier.task"))
        self._settings = {"database_url": self.postgres.url, "broker_url": self.redis.url}
        self._settings |= {"log_sources": self.logs, "ingest_interval_s": 1}
        self.app = celery_app(Settings(broker_url=self.redis.url))
        self.replicas, self.workers = [], []

    def have_replicas(self):
        self.replicas = [replica for replica in self.replicas if replica.process.popen.poll() is None]
        while len(self.replicas) < 2:
            self.replicas.append(self._stack.enter_context(starting_service(self._folder, **self._settings)))
        for replica in self.replicas:
            replica.process.wait_until(replica.is_listening, 300)

    def start_worker(self, *arguments, **settings):
        return self._stack.enter_context(
            running_agora(["worker", *arguments], self._folder, **self._settings, **settings)
        )

    def have_workers(self, count, **settings):
        self.workers = [worker for worker in self.workers if worker.popen.poll() is None]
        self.workers += [self.start_worker(**settings) for _ in range(count - len(self.workers))]
        for worker in self.workers:
            worker.wait_until(lambda worker=worker: "is warm" in worker.log.read_text(), 300)
        for replica in self.replicas:
            replica.wait_until_healthy()

    def stop_workers(self):
        for worker in self.workers:
            worker.stop()

    def worker_of(self, job):
        started = f"Attempt {job['attempt']} at job {job['id']} started"
        [worker] = [worker for worker in self.workers if started in worker.log.read_text()]
        return worker

    def celery(self, *arguments):
        command = [sys.executable, "-m", "celery", "-A", "agora_service.workers.app", *arguments]
        return subprocess.check_output(command, env=environment(**self._settings), timeout=120)

    def wait_for_nodes(self, count):
        with self.app.connection_for_write() as connection:  # A pooled one may be from before Redis was stopped.
            eventually(lambda: len(self.app.control.ping(limit=count, connection=connection)) == count)

    @contextmanager
    def succeeded_tasks(self):
        """Yield their names, as a monitor such as Flower hears of them."""
        state, names, is_listening = self.app.events.State(), set(), threading.Event()

        def hear(event):
            is_listening.set()
            state.event(event)
            names.update(task.name for task in state.tasks.values() if task.state == "SUCCESS")

        with self.app.connection_for_read() as connection, ThreadPoolExecutor(1) as thread:
            receiver = self.app.events.Receiver(connection, handlers={"*": hear})
            thread.submit(receiver.capture)
            try:
                assert is_listening.wait(60)
                yield names
            finally:
                receiver.should_stop = True

    def count(self, table):
        with psycopg.connect(self.postgres.url) as connection:
            return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    def plans_of(self, job):
        query = "SELECT plans.id FROM plans JOIN jobs USING (problem_id) WHERE jobs.id = %s"
        with psycopg.connect(self.postgres.url) as connection:
            return [plan_id for (plan_id,) in connection.execute(query, [job["id"]])]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path_factory.mktemp("cluster"))


@pytest.fixture
def cluster(servers):
    servers.have_replicas()
    return servers


def upload(replica, app_id, content=None):
    query, headers = {"history_id": f"uploads/{app_id}"}, {"content-type": "application/octet-stream"}
    return replica.post("/logs", params=query, content=content or log_bytes(app_id), headers=headers)


def learns_an_outcome(cluster):
    with closing(open_database(cluster.postgres.url)) as database:
        with database.transaction() as connection:
            add_outcomes(connection, [OUTCOME])
        return eventually(lambda: not outcome_backlog(database).outcomes)


def test_work_runs_as_celery_tasks_and_a_long_solve_holds_up_none(cluster):
    cluster.have_workers(1, job_poll_s=600)  # Only a message can make this one take a job.
    one, other = cluster.replicas
    cluster.wait_for_nodes(2)
    with cluster.succeeded_tasks() as names:
        one.searching(location := one.submit(endless()))
        active = json.loads(cluster.celery("inspect", "active", "--json"))
        solves = [task["args"] for tasks in active.values() for task in tasks if task["name"] == "agora.solve"]
        assert solves == [[location.removeprefix("/jobs/")]]

        noise = json.dumps({"Event": "Noise", "text": random.Random(0).randbytes(2**19).hex()}).encode() + b"\n"
        reply = upload(other, "in-parts", noise * 5 + log_bytes("in-parts")).raise_for_status().json()
        assert (reply["new"], reply["complete"], reply["history_id"]) == (True, True, "uploads/in-parts")
        refusal = upload(other, "refused", b"hello\n")
        assert (refusal.status_code, "no Spark events" in refusal.json()["detail"]) == (422, True)
        assert cluster.count("upload_parts") == 0

        learns_an_outcome(cluster)
        (cluster.logs / "1").write_bytes(log_bytes("watched", "watched.task"))
        eventually(lambda: one.get("/history?history_id=watched/task").is_success)
        other.cancel(location)
        eventually(lambda: names >= {"agora.solve", "agora.read_log", "agora.learn", "agora.ingest"})


def test_a_log_is_read_though_its_client_has_left_and_redis_has_lost_its_message(cluster):
    cluster.have_workers(1)
    one, _ = cluster.replicas
    cluster.wait_for_nodes(2)
    with cluster.succeeded_tasks() as names, redis.from_url(cluster.redis.url) as server:
        cluster.app.control.cancel_consumer("agora.read_log", reply=True, limit=2, timeout=30)
        with pytest.raises(httpx.ReadTimeout):
            one.post("/logs?history_id=uploads/left", content=log_bytes("left"), timeout=0.5)
        eventually(lambda: server.delete("agora:agora.read_log"))
        nodes = [name for name in cluster.app.control.inspect(limit=2, timeout=30).ping() if "chores" in name]
        cluster.app.control.add_consumer("agora.read_log", destination=nodes)
        eventually(lambda: "agora.read_log" in names)
    assert one.get("/history?history_id=uploads/left").is_success


def test_everything_goes_on_without_redis_and_returns_to_it(cluster):
    one, other = cluster.replicas
    cluster.stop_workers()
    cluster.redis.stop()
    try:
        accepted = one.submit(pipeline())
        cluster.have_workers(1)
        assert other.finished(accepted)["state"] == "done"
        assert one.post("/optimize", json=pipeline()).json()["status"] == "optimal"
        assert upload(one, "no-redis").json()["new"]
        learns_an_outcome(cluster)
    finally:
        cluster.redis.start()

    cluster.wait_for_nodes(2)
    with cluster.succeeded_tasks() as names:
        one.post("/optimize", json=pipeline()).raise_for_status()
        upload(one, "redis-again").raise_for_status()
        eventually(lambda: names >= {"agora.solve", "agora.read_log"})


def test_a_worker_that_is_stopped_gives_its_job_back_and_leaves_no_process(cluster):
    cluster.have_workers(1)
    (one, _), [worker] = cluster.replicas, cluster.workers
    one.searching(location := one.submit(endless()))
    children = psutil.Process(worker.popen.pid).children(recursive=True)
    worker.stop()
    assert (worker.popen.returncode, one.job(location)["state"]) == (0, "queued")
    eventually(lambda: not any(is_alive(child.pid) for child in children), timeout_s=10)
    one.cancel(location)


def test_without_a_worker_the_service_is_not_ready_but_keeps_jobs(cluster):
    one, other = cluster.replicas
    cluster.stop_workers()
    eventually(lambda: one.get("/health").status_code == 503)
    accepted = one.submit(pipeline())
    refusal = one.post("/optimize", json=pipeline())
    assert (refusal.status_code, "agora worker" in refusal.json()["detail"]) == (503, True)
    assert upload(one, "no-worker").json()["new"]
    learns_an_outcome(cluster)
    cluster.have_workers(2)
    assert other.finished(accepted)["state"] == "done"
    assert cluster.start_worker("--check").popen.wait(60) == 0


def test_replicas_share_jobs_and_keys(cluster):
    cluster.have_workers(2)
    one, other = cluster.replicas
    assert solvers_of(one.process) == []

    def submit(number):
        return cluster.replicas[number % 2].submit(pipeline(), **{"Idempotency-Key": f"key {number // 4}"})

    with ThreadPoolExecutor(8) as pool:
        locations = set(pool.map(submit, range(40)))
    assert len(locations) == 10
    for location in locations:
        job = other.finished(location)
        assert (job["state"], job["attempt"], cluster.plans_of(job)) == ("done", 1, [job["plan_id"]])

    one.searching(location := one.submit(endless()))
    assert other.cancel(location)["plan"]["status"] == "feasible"


def test_a_paused_worker_that_writes_late_loses(cluster):
    cluster.have_workers(2)
    one, other = cluster.replicas
    location = one.submit(endless(2))
    paused = cluster.worker_of(one.searching(location))
    paused.popen.send_signal(signal.SIGSTOP)  # Its solver process goes on, and has a plan ready for it.
    try:
        done = other.finished(location)
    finally:
        paused.popen.send_signal(signal.SIGCONT)
    paused.wait_until(lambda: f"Attempt 1 at job {done['id']} came too late" in paused.log.read_text(), 60)
    assert (done["state"], done["attempt"]) == ("done", 2)
    assert (one.job(location), cluster.plans_of(done)) == (done, [done["plan_id"]])


def test_while_postgresql_is_down_requests_get_503_and_a_running_job_loses_nothing(cluster):
    cluster.have_workers(2)
    one, other = cluster.replicas
    one.searching(long := other.submit(endless()))
    one.searching(short := one.submit(endless(3)))
    waiting = one.submit(pipeline())

    cluster.postgres.stop()
    try:
        replies = [one.get(waiting), one.delete(waiting), other.get(f"/plans/{'0' * 32}")]
        replies += [other.post("/optimize", json=pipeline(), headers=headers) for headers in ({}, ASYNC)]
        assert [(reply.status_code, list(reply.json())) for reply in replies] == [(503, ["detail"])] * 5
        eventually(lambda: one.get("/health").status_code == 503)
        time.sleep(LEASE_S)  # Both leases run out, and the short solve ends with nowhere to put its plan.
        eventually(lambda: any("is held until" in worker.log.read_text() for worker in cluster.workers))
    finally:
        cluster.postgres.start()

    cluster.have_workers(2)
    jobs = [other.finished(short), other.finished(waiting), one.cancel(long)]
    assert [(job["state"], job["attempt"]) for job in jobs] == [("done", 1), ("done", 1), ("cancelled", 1)]
    for process in (one.process, other.process, *cluster.workers):
        assert "Traceback" not in process.log.read_text()
        assert cluster.postgres.password not in process.log.read_text()


def test_a_job_outlives_its_worker_and_the_replica_that_took_it(cluster):
    cluster.have_workers(2)
    one, other = cluster.replicas
    location = one.submit(endless(2))
    killed = cluster.worker_of(one.searching(location))
    children = psutil.Process(killed.popen.pid).children(recursive=True)
    killed.popen.kill()
    one.process.popen.kill()
    eventually(lambda: not any(is_alive(child.pid) for child in children), timeout_s=10)
    job = other.finished(location)
    assert (job["state"], job["attempt"], cluster.plans_of(job)) == ("done", 2, [job["plan_id"]])
