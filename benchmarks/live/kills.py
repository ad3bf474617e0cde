"""Two replicas and a worker on PostgreSQL and Redis, of which one after another is killed while runs go on."""

import asyncio
import random
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import httpx

from agora_service.history.outcomes import outcome_backlog
from agora_service.history.store import StoredHistory
from agora_service.storage.database import open_database
from benchmarks.live.airflow import WRITTEN_VCPUS, Airflow, Books, airflow_on, dag, metrics_in
from tests.support.jobs import eventually, running_agora
from tests.support.postgres import running_postgres
from tests.support.processes import LOOPBACK, answers, free_port
from tests.support.redis import running_redis

CAPACITY = 4 * WRITTEN_VCPUS
VICTIMS = ("leader", "worker", "Redis", "PostgreSQL")

_RUNS_AT_ONCE, _TASKS = 6, 4
_PATIENCE_S = 180


@dataclass(frozen=True)
class Aftermath:
    kills: Counter[str]
    books: Books
    lost_outcomes: int
    leaked_vcpus: float
    longest_pause_s: float
    """From a kill to the next grant."""
    tracebacks: int


class _Deployment:
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self._stack, self._folder = stack, folder
        self.postgres, self.redis = (stack.enter_context(each(folder)) for each in (running_postgres, running_redis))
        self._settings = {"database_url": self.postgres.url, "broker_url": self.redis.url}
        self._settings["capacity"] = f"vcpus={CAPACITY}"
        self._replicas = {port: self._start("serve", "--port", str(port)) for port in (free_port(), free_port())}
        self.urls = [f"http://{LOOPBACK}:{port}" for port in self._replicas]
        self._worker = self._start("worker")

    def wait_for_both_replicas(self) -> None:
        eventually(lambda: all(answers(f"{url}/health?only=live") for url in self.urls), _PATIENCE_S)

    def leader(self) -> tuple[int, dict[str, float]]:
        """Its port and its metrics."""

        def find() -> tuple[int, dict[str, float]] | None:
            for port, url in zip(self._replicas, self.urls, strict=True):
                with suppress(httpx.TransportError):
                    if (metrics := metrics_in(httpx.get(f"{url}/metrics", trust_env=False).text))["agora_leader"]:
                        return port, metrics
            return None

        return eventually(find, _PATIENCE_S)

    def kill(self, victim: str, down_s: float) -> None:
        """With SIGKILL. It is started again `down_s` later."""
        if victim == "leader":
            port, _ = self.leader()
            self._replicas[port].popen.kill()
            time.sleep(down_s)
            self._replicas[port] = self._start("serve", "--port", str(port))
        elif victim == "worker":
            self._worker.popen.kill()
            time.sleep(down_s)
            self._worker = self._start("worker")
        else:
            server = self.redis if victim == "Redis" else self.postgres
            server.kill()
            time.sleep(down_s)
            server.start()

    def _start(self, *arguments: str):
        return self._stack.enter_context(running_agora(arguments, self._folder, tail=0, **self._settings))


def kill_during_runs(folder: Path, kills: int, seed: int) -> Aftermath:
    """Each kind of victim is killed equally often, in an order and at times that the seed decides."""
    rng = random.Random(seed)
    victims = [VICTIMS[number % len(VICTIMS)] for number in range(kills)]
    rng.shuffle(victims)
    with ExitStack() as stack:
        deployment = _Deployment(stack, folder)
        deployment.wait_for_both_replicas()
        books, pauses_s = asyncio.run(_play(deployment, victims, rng))
        leaked_vcpus = deployment.leader()[1]['agora_capacity_in_use{resource="vcpus"}']
        with closing(open_database(deployment.postgres.url)) as database:
            eventually(lambda: not outcome_backlog(database).outcomes, _PATIENCE_S)
            history, wanted = StoredHistory(database), {tuple(attempt.values()) for attempt in books.acknowledged}
            stored = {
                (dag_id, run.attempt.dag_run_id, task_id)
                for dag_id, task_id in {(dag_id, task_id) for dag_id, _, task_id in wanted}
                for run in history.latest_runs(f"{dag_id}/{task_id}", len(wanted))
            }
    logs = [log.read_text() for log in folder.glob("serve-*.log")]
    tracebacks = sum(log.count("Traceback") for log in logs)
    return Aftermath(Counter(victims), books, len(wanted - stored), leaked_vcpus, max(pauses_s), tracebacks)


async def _play(deployment: _Deployment, victims: list[str], rng: random.Random) -> tuple[Books, list[float]]:
    is_over, pauses_s = asyncio.Event(), []
    async with airflow_on(deployment.urls, lambda: random.uniform(0.2, 2)) as airflow, asyncio.TaskGroup() as group:
        dags = [group.create_task(_run_again_and_again(airflow, f"dag-{n}", is_over)) for n in range(_RUNS_AT_ONCE)]
        await _next_grant(airflow.books)
        for number, victim in enumerate(victims, 1):
            await asyncio.sleep(rng.uniform(0, 1))
            killed_at = time.monotonic()
            await asyncio.to_thread(deployment.kill, victim, rng.uniform(0.2, 2))
            await _next_grant(airflow.books)
            pauses_s.append(time.monotonic() - killed_at)
            print(f"{number}. {victim}: the next grant came after {pauses_s[-1]:.1f} s", file=sys.stderr)
        is_over.set()
        await asyncio.wait_for(asyncio.gather(*dags), _PATIENCE_S)
    return airflow.books, pauses_s


async def _run_again_and_again(airflow: Airflow, dag_id: str, is_over: asyncio.Event) -> None:
    for number in count():
        await airflow.run(dag(dag_id, f"run {number}", _TASKS))
        if is_over.is_set():
            return


async def _next_grant(books: Books) -> None:
    before = books.grants
    async with asyncio.timeout(_PATIENCE_S):
        while books.grants == before:
            await asyncio.sleep(0.05)
