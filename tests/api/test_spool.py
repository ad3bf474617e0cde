import asyncio
import os
import tempfile
import time

import httpx
from fastapi import FastAPI, Request
from pydantic import BaseModel

from agora_service.api import spool
from agora_service.api.bodies import read_as
from agora_service.api.errors import report_refusals
from agora_service.dispatch import Attempt

app = FastAPI()
report_refusals(app)


class Probe(BaseModel):
    attempt: Attempt
    read_by: int = 0

    def model_post_init(self, _):
        self.read_by = os.getpid()


@app.post("/read")
async def read(request: Request):
    return (await read_as(Probe, request)).read_by


@app.post("/die")
async def die(request: Request):
    async with spool.spooled(request) as body:
        await body.hand_to(_die)


def _die(_):
    os._exit(1)


def post(*requests):
    async def send():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client:
            return [await client.post(path, json=body) for path, body in requests]

    return asyncio.run(send())


ATTEMPT = {"dag_id": "d", "run_id": "r", "task_id": "t"}
LARGE = {"attempt": ATTEMPT, "padding": "x" * 2**18}


def test_only_a_small_body_is_read_in_the_web_process(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    bad = LARGE | {"attempt": ATTEMPT | {"map_index": 2**31}}
    small, large, refused, died = post(("/read", {"attempt": ATTEMPT}), ("/read", LARGE), ("/read", bad), ("/die", {}))
    assert small.json() == os.getpid() != int(large.text)
    assert (refused.status_code, "more than 2147483647" in refused.text) == (422, True)
    assert (died.status_code, "Try again" in died.text) == (503, True)
    spool._thread.submit(time.time).result()
    assert not list(tmp_path.iterdir())
    assert not spool._spooled


def test_bodies_that_find_no_room_are_told_to_come_back(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert post(("/read", LARGE))[0].status_code == 503
    monkeypatch.setattr(spool, "_HUGE_BYTES", 2**17)
    monkeypatch.setattr(spool, "_MOST_SPOOLED_BYTES", 2**17)
    (reply,) = post(("/read", LARGE))
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "5")
