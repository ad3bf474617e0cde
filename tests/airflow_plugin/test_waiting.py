"""A held task's long request: its times, on a clock of the test's own, and its connection."""

import asyncio
import json
import threading
import time
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest

from agora_airflow import transport, trigger
from agora_airflow.client import Admission, Client, ServiceError
from agora_airflow.settings import Settings
from agora_airflow.trigger import Inquiry


class Story:
    """Stands in for the clock and the service. From `down_s` to `up_s` it cuts connections, or hangs."""

    settings = Settings()

    def __init__(self, monkeypatch, down_s=1e9, up_s=1e9, hangs=False, is_old=False, check=()):
        self.now_s, self.asked = 0.0, []
        self.down_s, self.up_s, self.hangs, self.is_old, self.check = down_s, up_s, hangs, is_old, check
        monkeypatch.setattr(trigger, "time", SimpleNamespace(time=lambda: self.now_s, monotonic=lambda: self.now_s))
        monkeypatch.setattr(trigger, "asyncio", SimpleNamespace(sleep=self.sleep))
        monkeypatch.setattr(trigger, "read_states", lambda runs: [])

    async def sleep(self, seconds):
        self.now_s += seconds

    async def ask_on_loop(self, question):
        self.asked.append((self.now_s, question["wait_s"]))
        due_s = self.now_s + (0 if self.is_old else question["wait_s"])
        if due_s >= self.down_s and self.now_s < self.up_s:
            self.now_s = due_s + self.settings.request_timeout_s if self.hangs else max(self.now_s, self.down_s)
            raise ServiceError("down")
        self.now_s = due_s
        return Admission("wait", "", check=self.check if len(self.asked) <= 2 else ())

    def hold(self, until_s, renew_at_s=1e9):
        """When the task is let go."""
        with suppress(ServiceError):
            asyncio.run(trigger._hold(Inquiry(self, {}, until_s), renew_at_s))
        return self.now_s


@pytest.mark.parametrize(("until_s", "renew_at_s"), [(70, 1e9), (3600, 70)])
def test_a_request_lasts_45_s_but_never_past_the_hold_or_its_renewal(monkeypatch, until_s, renew_at_s):
    story = Story(monkeypatch)
    assert (story.hold(until_s, renew_at_s), story.asked) == (70, [(0, 45), (45, 25)])


def test_an_older_service_is_asked_once_a_second(monkeypatch):
    story = Story(monkeypatch, is_old=True)
    story.hold(5)
    assert [at_s for at_s, _ in story.asked] == [0, 1, 2, 3, 4]


def test_states_that_are_owed_do_not_wait_behind_a_long_request(monkeypatch):
    story = Story(monkeypatch, is_old=True, check=(("dag", "run"),))
    story.hold(100)
    assert story.asked[:3] == [(0, 45), (1, 45), (2, 1)]


@pytest.mark.parametrize(
    ("outage", "let_go_s"),
    [
        ({"down_s": 29, "up_s": 41}, 200),
        ({"down_s": 29, "up_s": 58}, 200),
        ({"down_s": 29}, 59),
        ({"down_s": 5, "hangs": True}, 75),
        ({"down_s": 5, "up_s": 45, "hangs": True}, 200),
    ],
)
def test_an_outage_counts_from_the_cut_or_from_when_the_answer_was_due(monkeypatch, outage, let_go_s):
    assert Story(monkeypatch, **outage).hold(200) == let_go_s


@asynccontextmanager
async def serving(reply=b""):
    """Sends `reply` and then stays silent. Its queues get each question, and each client that hangs up."""
    seen = SimpleNamespace(questions=asyncio.Queue(), left=asyncio.Queue())

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        seen.questions.put_nowait(json.loads(await reader.readuntil(b"}")))
        writer.write(reply)
        with suppress(ConnectionError):
            await reader.read()
        writer.close()
        seen.left.put_nowait(None)

    async with await asyncio.start_server(serve, "127.0.0.1", 0, backlog=512) as server:
        seen.url = f"http://localhost:{server.sockets[0].getsockname()[1]}"
        yield seen


async def take(queue, count):
    return [await asyncio.wait_for(queue.get(), 60) for _ in range(count)]


def test_held_tasks_take_no_threads_nor_all_files_and_hang_up_when_cancelled(monkeypatch):
    monkeypatch.setattr(trigger.resource, "getrlimit", lambda _: (450, 450))

    async def hold_many():
        async with serving() as service:
            settings = Settings(service.url, request_timeout_s=60)
            monkeypatch.setattr(trigger, "load_settings", lambda: settings)
            before = threading.active_count()
            runs = [trigger.AdmissionTrigger({}, time.time() + 3600).run() for _ in range(200)]
            held = [asyncio.ensure_future(anext(run)) for run in runs]
            waits_s = [question["wait_s"] for question in await take(service.questions, 200)]
            assert (waits_s.count(45), waits_s.count(0)) == (150, 50)
            assert threading.active_count() <= before + 2
            for task in held:
                task.cancel()
            await take(service.left, 200)

    asyncio.run(hold_many())
    assert not trigger._open_questions


CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    ("reply", "timeout_s", "result"),
    [
        (CHUNKED + b'c\r\n{"decision":\r\n5\r\n"go"}\r\n0\r\n\r\n', 60, "go"),
        (CHUNKED + b"ffffff\r\n" + b"x" * 2000, 60, "not JSON"),
        (CHUNKED, 0.2, "did not answer"),
        (b"HTTP/1.1 307 Moved\r\nLocation: /v1/elsewhere\r\nContent-Length: 0\r\n\r\n", 60, "answered 307"),
        (b"SSH-2.0\r\n\r\n", 60, "is not HTTP"),
    ],
    ids=["chunked", "endless", "stalled", "redirect", "rubbish"],
)
def test_an_answer_on_the_loop_is_bounded_and_its_connection_closed(monkeypatch, reply, timeout_s, result):
    monkeypatch.setattr(transport, "_LONGEST_ANSWER_BYTES", 1000)

    async def ask():
        async with serving(reply) as service:
            try:
                return (
                    await Client(Settings(service.url, request_timeout_s=timeout_s)).ask_on_loop({"wait_s": 0})
                ).decision
            except ServiceError as error:
                return str(error)
            finally:
                await take(service.left, 1)

    assert result in asyncio.run(ask())
