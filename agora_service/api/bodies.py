"""What a request's body may be: its media type, its encoding and its size. A route only ever sees a plain body."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from fastapi import HTTPException, Request, Response, status
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agora_service.api.errors import BAD_INPUT, TOO_LARGE, refuse
from agora_service.api.spool import off_the_loop, spooled
from agora_service.problems.files import parse_body
from agora_service.text.errors import quoted
from agora_service.text.validation import parse_as

JSON = "application/json"
READING_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})

_GZIP_NAMES = ("gzip", "x-gzip")
_GZIP_FORMAT = zlib.MAX_WBITS | 16
_UNPACKED_AT_ONCE = 2**20
_UNPACKED_ON_THE_LOOP = 2**16

_Model = TypeVar("_Model", bound=BaseModel)


@dataclass(frozen=True)
class BodyRule:
    """Only the login takes a media type that a form can send. For any other, a browser asks first, and is refused."""

    max_bytes: int
    media_types: tuple[str, ...] = (JSON,)

    @property
    def too_large(self) -> str:
        return f"The body is over this route's limit of {self.max_bytes:,} bytes. Send less at once."


_SMALL_JSON = BodyRule(8 * 2**20)


async def read_as(model: type[_Model], request: Request) -> _Model:
    """For the live routes. A small body is read at once, and a large one waits for no page or problem."""
    async with spooled(request) as body:
        if body.content is not None:
            return parse_body_as(body.content, model)
        return await body.hand_to(parse_body_as, model, lane="plugin")


async def departure(request: Request) -> None:
    """Return when the client has left. The body must have been read."""
    while (await request.receive())["type"] != "http.disconnect":
        pass


def parse_body_as(content: bytes, model: type[_Model]) -> _Model:
    """Read a body as files are read: within the limits, and with a mistake named by its item."""
    return parse_as(model, parse_body(content))


class BodyGuard:
    """Holds each request that may change something to its path's rule, which is `_SMALL_JSON` unless it has another."""

    def __init__(self, app: ASGIApp, rules: Mapping[str, BodyRule]) -> None:
        self._app = app
        self._rules = rules

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in READING_METHODS:
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        rule = self._rules.get(scope["path"].rstrip("/"), _SMALL_JSON)
        if refusal := _refusal(headers, rule):
            await refusal(scope, receive, send)
            return
        chunks = _within_limit(Request(scope, receive).stream(), rule)
        if _encoding_of(headers) in _GZIP_NAMES:
            chunks = _within_limit(_gunzipped(chunks), rule)
        await self._app(scope, _receiving(chunks, then=receive), send)


def _refusal(headers: Headers, rule: BodyRule) -> Response | None:
    size = int(headers.get("content-length", 0))
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    has_body = size > 0 or "transfer-encoding" in headers
    # Programs often name no type. A page may leave it out too, but then its browser adds `Origin`.
    needs_type = has_body and "origin" in headers
    if (media_type or needs_type) and media_type not in rule.media_types:
        wanted = rule.media_types[0]
        detail = f"The body's type is {quoted(media_type or None)}. Send it with 'Content-Type: {wanted}'"
        return refuse(status.HTTP_415_UNSUPPORTED_MEDIA_TYPE, detail + (" (curl --json)." if wanted == JSON else "."))
    if (encoding := _encoding_of(headers)) not in ("", "identity", *_GZIP_NAMES):
        detail = f"The body's encoding is {quoted(encoding)}. Send it plain, or as gzip."
        return refuse(status.HTTP_415_UNSUPPORTED_MEDIA_TYPE, detail, {"Accept-Encoding": "gzip"})
    return refuse(TOO_LARGE, rule.too_large) if size > rule.max_bytes else None


def _encoding_of(headers: Headers) -> str:
    return headers.get("content-encoding", "").strip().lower()


async def _within_limit(chunks: AsyncIterator[bytes], rule: BodyRule) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in chunks:
        size += len(chunk)
        if size > rule.max_bytes:
            raise HTTPException(TOO_LARGE, rule.too_large)
        yield chunk


async def _gunzipped(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    damaged = HTTPException(BAD_INPUT, "The body is not whole gzip data. Compress it again, or drop Content-Encoding.")
    member = zlib.decompressobj(_GZIP_FORMAT)
    size = 0
    async for packed in chunks:
        while packed:
            if member.eof:
                member = zlib.decompressobj(_GZIP_FORMAT)
            try:
                if size < _UNPACKED_ON_THE_LOOP:
                    unpacked = member.decompress(packed, _UNPACKED_ON_THE_LOOP)
                else:
                    unpacked = await off_the_loop(member.decompress, packed, _UNPACKED_AT_ONCE)
            except zlib.error:
                raise damaged from None
            size += len(unpacked)
            yield unpacked
            packed = member.unused_data if member.eof else member.unconsumed_tail
            await asyncio.sleep(0)  # One chunk may hold thousands of empty members.
    if not member.eof:
        raise damaged


def _receiving(chunks: AsyncIterator[bytes], then: Receive) -> Receive:
    """Give the chunks as a body. After it, a route may listen for the client's leaving."""
    is_whole = False

    async def receive() -> Message:
        nonlocal is_whole
        if is_whole:
            return await then()
        chunk = await anext(chunks, None)
        is_whole = chunk is None
        return {"type": "http.request", "body": chunk or b"", "more_body": not is_whole}

    return receive
