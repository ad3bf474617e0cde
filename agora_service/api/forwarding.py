"""What a replica that does not lead does with a request about live runs: it hands it to the one that does."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp
from fastapi import Request, Response, status
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from yarl import URL

from agora_service.api.bodies import departure
from agora_service.api.errors import RETRY_SOON, refuse
from agora_service.api.health import HEALTH_PATH, Health
from agora_service.api.v1 import ADMISSIONS_PATH, AdmissionAnswer
from agora_service.dispatch import Admission
from agora_service.live.leadership import LEASE_S, NotLeadingError
from agora_service.live.replica import Replica

_FORWARDED = "x-agora-forwarded"
# These are about one connection, or about a body's encoding, which has been undone.
_NOT_PASSED_ON = frozenset({"connection", "content-encoding", "content-length", "date", "expect", "transfer-encoding"})
_HANDOVER_S = 3 * LEASE_S
"""For this long, tasks are told to wait for a new leader. Then it is an outage, and they run as written."""
_WATCH_S = 0.5
_IDLE_S = 2  # Less than the leader keeps a connection for.

_WAIT = AdmissionAnswer.of(Admission("wait", "the service is changing its leader")).model_dump()
_NO_LEADER = "No replica can answer for live runs just now. Check the database and the service's log."
_UNREACHABLE = "The replica that leads cannot be reached. Check AGORA_REPLICA_URL there, and this one's log."

_log = logging.getLogger(__name__)


class Forwarder:
    """The address comes from the database, and never from a request."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._url: str | None = None
        self._session: aiohttp.ClientSession | None = None
        self._reached_at = 0.0
        self._is_closed = False

    @property
    def trouble(self) -> str | None:
        """Why a request about live runs would not be answered, if it would not."""
        if self._replica.leading:
            return None
        if self._replica.leader_url is None:
            return _NO_LEADER
        return _UNREACHABLE if self._url and time.monotonic() - self._reached_at > _HANDOVER_S else None

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        watch = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            watch.cancel()
            await self.close()

    async def close(self) -> None:
        """The requests that are open end at once."""
        self._is_closed = True
        await self._turn_to(None)

    async def answer(self, request: Request, error: Exception) -> Response:
        """For a route that has raised `NotLeadingError`. It knows of a leader only before it has read the body."""
        assert isinstance(error, NotLeadingError)
        since, detail = error.since, _NO_LEADER
        if _FORWARDED in request.headers:  # The sender decides how long its tasks wait. It may be this very replica.
            return Response(status_code=status.HTTP_421_MISDIRECTED_REQUEST)
        if error.url:
            await self._turn_to(error.url)
            if reply := await self._forward(request):
                return reply
            since, detail = self._reached_at, _UNREACHABLE
        if request.scope["path"] == ADMISSIONS_PATH and time.monotonic() - since < _HANDOVER_S:
            return JSONResponse(_WAIT)
        return refuse(status.HTTP_503_SERVICE_UNAVAILABLE, detail, RETRY_SOON)

    async def _forward(self, request: Request) -> Response | None:
        """The leader sees a held task leave, since its request there ends with this one."""
        body, query = await request.body(), request.scope["query_string"].decode("latin-1")
        target = request.scope["raw_path"].decode("latin-1") + (f"?{query}" if query else "")
        headers = [(name, value) for name, value in request.headers.items() if name not in _NOT_PASSED_ON]
        sending = asyncio.create_task(self._send(request.method, target, headers, body))
        # An outcome is worth delivering even if nobody hears that it was.
        leaving = [asyncio.create_task(departure(request))] if request.scope["path"] == ADMISSIONS_PATH else []
        try:
            await asyncio.wait([sending, *leaving], return_when=asyncio.FIRST_COMPLETED)
            reply = sending.result() if sending.done() else None
        finally:
            for task in (sending, *leaving):
                task.cancel()
        if reply is None or reply.status_code == status.HTTP_421_MISDIRECTED_REQUEST:
            return None
        self._reached_at = time.monotonic()
        return reply

    async def _send(self, method: str, target: str, headers: list[tuple[str, str]], body: bytes) -> Response | None:
        if (session := self._session) is None:
            return None
        url, marked = URL(f"{self._url}{target}", encoded=True), [*headers, (_FORWARDED, "1")]
        try:
            async with session.request(method, url, headers=marked, data=body or None, allow_redirects=False) as reply:
                content = await reply.read()
        except (aiohttp.ClientError, TimeoutError):
            return None
        kept = {name: value for name, value in reply.headers.items() if name.lower() not in _NOT_PASSED_ON}
        return Response(content, reply.status, kept)

    async def _watch(self) -> None:
        """So that no request stays open with a leader that was deposed, and health tells of one that is cut off."""
        was_cut_off = False
        while True:
            await self._turn_to(self._replica.leader_url)
            if self._url and time.monotonic() - self._reached_at > LEASE_S:
                await self._probe()
            if (is_cut_off := self.trouble == _UNREACHABLE) and not was_cut_off:
                _log.error("The replica that leads cannot be reached at %s. Set AGORA_REPLICA_URL there.", self._url)
            was_cut_off = is_cut_off
            await asyncio.sleep(_WATCH_S)

    async def _probe(self) -> None:
        with suppress(TimeoutError, ValidationError):
            reply = await asyncio.wait_for(self._send("GET", f"{HEALTH_PATH}?only=live", [], b""), 2 * _WATCH_S)
            if reply and Health.model_validate_json(bytes(reply.body)).leader:
                self._reached_at = time.monotonic()

    async def _turn_to(self, url: str | None) -> None:
        if (url := None if self._is_closed else url) == self._url:
            return
        old, self._url, self._reached_at = self._session, url, time.monotonic()
        self._session = _new_session() if url else None
        if old:
            await old.close()


def _new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_S),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=2),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept-Encoding", "Content-Type"),
    )
