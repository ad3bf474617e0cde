"""Stands in for an Airflow with the plugin. It keeps its own books, so that nothing rests on what the service says."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import orjson

EXECUTORS, CORES = "spark.executor.instances", "spark.executor.cores"
WRITTEN = {EXECUTORS: "8", CORES: "2", "spark.executor.memory": "4g"}
WRITTEN_VCPUS = 16

# The plugin's own figures.
_TIMEOUT_S, _OPEN_S, _HEARTBEAT_S, _POLL_S = 3, 45, 10, 0.2

Document = dict[str, Any]


def dag(dag_id: str, run_id: str, tasks: int, params: Document | None = None) -> Document:
    """A binary tree of tasks. With the goal `cost`, no hold ends in an overdraft."""
    listed = [
        {"id": f"task-{n}", "upstream": [f"task-{(n - 1) // 2}"][:n], "written": WRITTEN, "params": params or {}}
        for n in range(tasks)
    ]
    return {"dag_id": dag_id, "run_id": run_id, "params": {"goal": "cost"}, "tasks": listed}


@dataclass
class Books:
    vcpus: int = 0
    peak_vcpus: int = 0
    grants: int = 0
    held: int = 0
    failed_calls: int = 0
    answer_times_s: list[float] = field(default_factory=list)
    """Of each task's questions that the service may not keep open."""
    acknowledged: list[Document] = field(default_factory=list)


@dataclass
class Airflow:
    """Unlike the plugin it never starts a task unanswered, so all that runs was granted. Calls go to any of `urls`."""

    session: aiohttp.ClientSession
    urls: Sequence[str]
    runtime_s: Callable[[], float]
    books: Books = field(default_factory=Books)

    async def run(self, submission: Document) -> None:
        ended = {task["id"]: asyncio.Event() for task in submission["tasks"]}

        async def in_turn(task: Document) -> None:
            for upstream in task["upstream"]:
                await ended[upstream].wait()
            await self.run_task(submission, task["id"])
            ended[task["id"]].set()

        await asyncio.gather(*map(in_turn, submission["tasks"]))

    async def run_task(self, submission: Document, task_id: str) -> None:
        attempt, books = (
            {"dag_id": submission["dag_id"], "run_id": submission["run_id"], "task_id": task_id},
            self.books,
        )
        answer = await self._admission(submission, attempt)
        config = WRITTEN | answer["config"]
        vcpus = int(config[EXECUTORS]) * int(config[CORES])
        books.vcpus, books.grants = books.vcpus + vcpus, books.grants + 1
        books.peak_vcpus = max(books.peak_vcpus, books.vcpus)
        beating = asyncio.create_task(self._keep_beating(attempt, config))
        try:
            await asyncio.sleep(self.runtime_s())
        finally:
            beating.cancel()
        books.vcpus -= vcpus
        runtime_s = (120 + 5000 / vcpus) * random.uniform(0.95, 1.05)  # As in its history, whatever it really slept.
        outcome = {"attempt": attempt, "outcome": "success", "runtime_s": runtime_s, "config": config}
        await self._deliver("outcomes", outcome | {"option": answer["option"]})
        books.acknowledged.append(attempt)

    async def _admission(self, submission: Document, attempt: Document) -> Document:
        question, wait_s = {"attempt": attempt, "hold_s": 3600, "written": WRITTEN}, 0
        self.books.held += 1
        while True:
            asked_at = time.monotonic()
            answer = await self._deliver("admissions", question | {"wait_s": wait_s})
            if not wait_s:
                self.books.answer_times_s.append(time.monotonic() - asked_at)
            if answer["decision"] == "go":
                self.books.held -= 1
                return answer
            if answer["decision"] == "submit":
                await self._deliver("runs", submission)
            else:
                await asyncio.sleep(asked_at + _POLL_S - time.monotonic() if wait_s else 0)
                wait_s = _OPEN_S

    async def _keep_beating(self, attempt: Document, config: Document) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_S)
            await self._call("heartbeats", {"attempt": attempt, "config": config})

    async def _deliver(self, route: str, body: Document) -> Document:
        while (answer := await self._call(route, body)) is None:
            await asyncio.sleep(_POLL_S)
        return answer

    async def _call(self, route: str, body: Document) -> Document | None:
        url, timeout = f"{random.choice(self.urls)}/v1/{route}", _TIMEOUT_S + body.get("wait_s", 0)
        try:
            async with asyncio.timeout(timeout), self.session.post(url, data=orjson.dumps(body)) as reply:
                content = await reply.read()
            if reply.status != 503:
                assert reply.ok, f"/v1/{route} gave {reply.status}: {content!r}"
                return orjson.loads(content or b"{}")
        except (aiohttp.ClientError, TimeoutError):
            pass
        self.books.failed_calls += 1
        return None


@asynccontextmanager
async def airflow_on(urls: Sequence[str], runtime_s: Callable[[], float]) -> AsyncIterator[Airflow]:
    """Like the plugin, it makes a connection for each call."""
    connector, headers = aiohttp.TCPConnector(limit=0, force_close=True), {"Content-Type": "application/json"}
    async with aiohttp.ClientSession(connector=connector, headers=headers) as session:
        yield Airflow(session, urls, runtime_s)


def metrics_in(text: str) -> dict[str, float]:
    samples = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}
