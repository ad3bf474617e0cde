"""One `agora serve` on SQLite, under a midnight's runs and under thousands of held tasks."""

import asyncio
import random
import resource
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import psutil

from agora_service.history.outcomes import outcome_backlog
from agora_service.live.submission import LatestSubmissions, Submission
from agora_service.storage.database import open_database
from benchmarks.large_history import fill
from benchmarks.live.airflow import WRITTEN_VCPUS, airflow_on, dag, metrics_in
from benchmarks.measuring import Verdict
from tests.support.jobs import eventually
from tests.support.service import service_process

_TASKS = 10
_CAPACITY = 100 * WRITTEN_VCPUS
_ARRIVING_S = 10
_WATCHED_S = 60
_HELD_DAGS = 10


def midnight(folder: Path, runs: int, dags: int, *, is_cold: bool) -> list[Verdict]:
    """Unless it `is_cold`, the service has seen each DAG before, and has had the day to prepare its next run."""
    url = f"sqlite:///{folder}/midnight.db"
    with closing(open_database(url)) as database:
        fill(database, dags * _TASKS)
        latest = LatestSubmissions(database)
        for number in range(0 if is_cold else dags):
            latest.keep(Submission.model_validate(dag(f"dag-{number}", "last night", _TASKS)), time.time() - 86_400)
        with _service(url) as (address, web):
            eventually(lambda: latest.next_to_check(()) is None and _is_idle(web), timeout_s=5 * dags + 60)
            planned_s, books = asyncio.run(_play_midnight(address, runs, dags))
            waiting = outcome_backlog(database).outcomes
    median_ms, p99_ms = (1000 * statistics.quantiles(books.answer_times_s, n=100)[at] for at in (49, 98))
    work = f"{runs} runs of {dags} DAGs in {_ARRIVING_S} s" + (", never seen before" if is_cold else "")
    print(f"{books.grants} grants, {books.failed_calls} failed calls, {waiting} outcomes left to learn from.")
    return [
        Verdict(work, "All planned within 30 s", f"{planned_s:.1f} s", planned_s <= 30),
        Verdict("", "Admission p99 under 200 ms", f"{p99_ms:.0f} ms; median {median_ms:.0f} ms", p99_ms < 200),
        Verdict("", "Never over capacity", f"{books.peak_vcpus} of {_CAPACITY} vCPUs", books.peak_vcpus <= _CAPACITY),
    ]


async def _play_midnight(address: str, runs: int, dags: int):
    async with airflow_on([address], lambda: random.uniform(15, 45)) as airflow:
        started, playing = time.monotonic(), []
        for number in range(runs):
            await asyncio.sleep(started + _ARRIVING_S * number / runs - time.monotonic())
            playing.append(asyncio.create_task(airflow.run(dag(f"dag-{number % dags}", f"run {number}", _TASKS))))
        while True:
            async with airflow.session.get(f"{address}/v1/runs", params={"limit": 1000}) as reply:
                states = [run["state"] for run in (await reply.json())["runs"]]
            if states.count("planned") == runs or time.monotonic() - started > 2 * _WATCHED_S:
                break
            await asyncio.sleep(2)
        planned_s = time.monotonic() - started
        await asyncio.sleep(started + _WATCHED_S - time.monotonic())
        await _cancel(playing)
        return planned_s, airflow.books


def held(folder: Path, tasks: int) -> list[Verdict]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with _service(f"sqlite:///{folder}/held.db") as (address, web):
        (web_cores, all_cores), (web_gb, all_gb), count = asyncio.run(_hold(address, web, tasks))
    cores = f"{all_cores:.2f}, of which the web process {web_cores:.2f}"
    return [
        Verdict(f"{count:,.0f} held tasks", "Under 0.3 core", cores, all_cores < 0.3 and count >= tasks),
        Verdict("", "Under 1 GB", f"{all_gb:.2f} GB, of which the web process {web_gb:.2f}", all_gb < 1),
    ]


async def _hold(address: str, web: psutil.Process, tasks: int):
    async with airflow_on([address], lambda: 86_400) as airflow:
        playing = []
        for number in range((tasks + _CAPACITY // WRITTEN_VCPUS) // _TASKS):
            run = dag(f"dag-{number % _HELD_DAGS}", f"run {number}", _TASKS, {"duration_s": 86_400})
            run["tasks"] = [task | {"upstream": []} for task in run["tasks"]]
            playing.append(asyncio.create_task(airflow.run(run)))
            await asyncio.sleep(0.06)
        while not await asyncio.to_thread(_is_idle, web, of_web=False):
            pass
        before, started = _cpu_s(web), time.monotonic()
        await asyncio.sleep(_WATCHED_S)
        cores = [
            (after - earlier) / (time.monotonic() - started) for after, earlier in zip(_cpu_s(web), before, strict=True)
        ]
        # Libraries that several processes have loaded count once.
        memory_gb = [each.memory_full_info().pss / 1e9 for each in (web, *web.children(recursive=True))]
        count = metrics_in((await asyncio.to_thread(httpx.get, f"{address}/metrics", trust_env=False)).text)
        await _cancel(playing)
        return cores, (memory_gb[0], sum(memory_gb)), count["agora_held_tasks"]


@contextmanager
def _service(database_url: str) -> Iterator[tuple[str, psutil.Process]]:
    settings = {"AGORA_DATABASE_URL": database_url, "AGORA_CAPACITY": f"vcpus={_CAPACITY}"}
    with service_process(settings, tail=0) as (address, process):
        yield address, psutil.Process(process.popen.pid)
        print(*[line for line in process.log.read_text().splitlines() if "[info" not in line][-10:], sep="\n")


def _cpu_s(web: psutil.Process) -> tuple[float, float]:
    """Of the web process, and of all the service's."""
    each_s = [sum(each.cpu_times()[:2]) for each in (web, *web.children(recursive=True))]
    return each_s[0], sum(each_s)


def _is_idle(web: psutil.Process, *, of_web: bool = True) -> bool:
    before = _cpu_s(web)
    time.sleep(5)
    web_s, all_s = (after - earlier for after, earlier in zip(_cpu_s(web), before, strict=True))
    return all_s - (0 if of_web else web_s) < 0.5


async def _cancel(tasks: list[asyncio.Task]) -> None:
    for task in tasks:
        task.cancel()
    for result in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(result, Exception):
            raise result
