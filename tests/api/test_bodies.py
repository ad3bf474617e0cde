import asyncio
import gzip
import json

import httpx
import pytest
from fastapi import FastAPI, Request, Response
from hypothesis import given
from hypothesis import strategies as st

from agora_service.api.bodies import JSON, BodyGuard, BodyRule
from tests.support.problems import pipeline

LIMIT = 3 * 2**20

app = FastAPI()
app.add_middleware(BodyGuard, rules={"/echo": BodyRule(LIMIT)})


@app.post("/echo")
async def echo(request: Request):
    return Response(await request.body())


async def in_chunks(body, size):
    for start in range(0, len(body), size):
        yield body[start : start + size]


def post(body, encoding="identity", chunk_size=None):
    async def send():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client:
            content = in_chunks(body, chunk_size) if chunk_size else body
            headers = {"Content-Type": JSON, "Content-Encoding": encoding}
            return await client.post("/echo", content=content, headers=headers)

    return asyncio.run(send())


@pytest.mark.parametrize("chunk_size", [None, 2**16])
@pytest.mark.parametrize(("encoding", "pack"), [("identity", bytes), ("gzip", gzip.compress)])
def test_the_limit_is_on_the_plain_body_however_it_is_sent(encoding, pack, chunk_size):
    assert post(pack(b"x" * LIMIT), encoding, chunk_size).content == b"x" * LIMIT
    reply = post(pack(b"x" * (LIMIT + 1)), encoding, chunk_size)
    assert reply.status_code == 413
    assert "limit of 3,145,728 bytes" in reply.json()["detail"]


@given(st.lists(st.binary(max_size=200), min_size=1, max_size=3), st.integers(1, 50))
def test_gzip_members_arrive_whole_wherever_the_chunks_end(members, chunk_size):
    assert post(b"".join(map(gzip.compress, members)), "gzip", chunk_size).content == b"".join(members)


@pytest.mark.parametrize("body", [b"{}", gzip.compress(b"{}", mtime=0)[:-1], gzip.compress(b"{}", mtime=0) + b"more"])
def test_damaged_gzip_is_refused(body):
    reply = post(body, "gzip")
    assert (reply.status_code, "not whole gzip" in reply.text) == (422, True)


@pytest.mark.parametrize("encoding", ["br", "gzip, gzip"])
def test_another_encoding_is_refused(encoding):
    assert post(b"{}", encoding).status_code == 415


@pytest.mark.slow
def test_the_service_reads_gzip_and_gives_each_route_its_limit(client):
    padded = gzip.compress(json.dumps(pipeline()).encode() + b" " * 9 * 2**20)
    request = {"content": padded, "headers": {"Content-Type": JSON, "Content-Encoding": "gzip"}}
    assert client.post("/optimize", **request).json()["status"] == "optimal"
    assert "limit" not in client.post("/logs", **request).text
    for path in ("/predict", "/v1/runs", "/history?history_id=h"):
        assert "limit of 8,388,608 bytes" in client.post(path, **request).json()["detail"]
