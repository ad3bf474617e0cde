"""`POST /logs` and `POST /v1/logs`: event logs, taken in a piece at a time, and read off the event loop."""

import asyncio
from collections.abc import Callable
from tempfile import NamedTemporaryFile
from typing import IO, Annotated, Self

from fastapi import APIRouter, HTTPException, Query, Request, status
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from agora_predictor import EventLog, read_event_log
from agora_service.api.bodies import JSON, BodyRule
from agora_service.api.errors import RETRY_SOON, refusals
from agora_service.api.history import TaskQuery
from agora_service.history.ids import history_id_of
from agora_service.history.store import AddedLog, StoredHistory
from agora_service.model import TaskRef
from agora_service.model.quantities import Name
from agora_service.settings import Settings
from agora_service.sizing.fields import Positive
from agora_service.storage.database import Database

_PATH, _ATTEMPT_PATH = "/logs", "/v1/logs"
_MEDIA_TYPES = (*(f"application/{kind}" for kind in ("octet-stream", "gzip", "zstd", "zip", "x-ndjson")), JSON)
_BODY = {"required": True, "content": {_MEDIA_TYPES[0]: {"schema": {"type": "string", "format": "binary"}}}}
_MOST_UPLOADS = 16
_LONGEST_SILENCE_S = 60
_MOST_UNPACKED_PER_BYTE = 16


class _Upload(TaskQuery):
    instance_type: Name | None = Field(default=None, description="What it ran on, which few logs say.")
    runtime_s: Positive | None = Field(default=None, description="Its runtime, in place of the log's.")
    failed: bool | None = Field(default=None, description="Whether it failed, in place of what the log says.")


class _AttemptQuery(BaseModel):
    dag_id: Name
    task_id: Name
    key: Name | None = Field(default=None, description="The attempt's `spark.agora.key`. By default, the log's.")


class UploadedLog(BaseModel):
    """A stored event log."""

    id: str = Field(description="Give it as a profile's `event_log`.")
    history_id: str | None
    new: bool = Field(description="False if this application was there already.")
    app_id: str | None
    app_name: str | None
    complete: bool
    warnings: list[str]

    @classmethod
    def of(cls, log: EventLog, added: AddedLog, history_id: str | None) -> Self:
        return cls(
            id=added.id,
            history_id=history_id,
            new=added.is_new,
            app_id=log.app_id,
            app_name=log.app_name,
            complete=log.complete,
            warnings=list(log.warnings),
        )


def body_rules(settings: Settings) -> dict[str, BodyRule]:
    return dict.fromkeys((_PATH, _ATTEMPT_PATH), BodyRule(settings.max_upload_bytes, _MEDIA_TYPES))


def make_router(
    settings: Settings, database: Database, on_attempt_log: Callable[[TaskRef, str, EventLog], None] | None = None
) -> APIRouter:
    history, uploads = StoredHistory(database, settings.sizing, settings.prices), _Uploads(settings.max_upload_bytes)
    router = APIRouter(responses=refusals(413, 415, 422, 429, 503))

    @router.post(_PATH, tags=["History"], operation_id="upload_log", openapi_extra={"requestBody": _BODY})
    async def upload_log(request: Request, query: Annotated[_Upload, Query()]) -> UploadedLog:
        """Store the summary of a Spark event log. With a task, it also becomes a run in that task's history."""
        history_id = query.history() if query.model_dump(exclude_none=True) else None
        log = await uploads.read(request)
        stated = query.model_dump(exclude=set(TaskQuery.model_fields))
        added = await run_in_threadpool(history.add_log, log, history_id, **stated)
        return UploadedLog.of(log, added, history_id)

    @router.post(
        _ATTEMPT_PATH, tags=["Airflow plugin"], operation_id="upload_attempt_log", openapi_extra={"requestBody": _BODY}
    )
    async def upload_attempt_log(request: Request, query: Annotated[_AttemptQuery, Query()]) -> UploadedLog:
        """Store an attempt's event log. It and the outcome with the same key are one run, whichever comes first."""
        task = TaskRef(query.dag_id, query.task_id)
        history_id, log = history_id_of(task), await uploads.read(request)
        added = await run_in_threadpool(history.add_attempt_log, log, history_id, query.key)
        if on_attempt_log and (key := query.key or log.attempt_key):
            on_attempt_log(task, key, log)
        return UploadedLog.of(log, added, history_id)

    return router


class _Uploads:
    """Bounds the disk that uploads take, and reads them one at a time, since reading holds the interpreter."""

    def __init__(self, max_bytes: int) -> None:
        self._max_unpacked_bytes = _MOST_UNPACKED_PER_BYTE * max_bytes
        self._free_places = _MOST_UPLOADS
        self._turn = asyncio.Lock()

    async def read(self, request: Request) -> EventLog:
        """Summarise the log in a request's body. Nothing of the file is left afterwards."""
        if self._free_places == 0:
            detail = "The service is busy with other uploads. Try again shortly."
            raise HTTPException(status.HTTP_429_TOO_MANY_REQUESTS, detail, RETRY_SOON)
        self._free_places -= 1
        try:
            with NamedTemporaryFile(prefix="agora-upload-") as file:
                await _receive(request, file)
                async with self._turn:
                    return await run_in_threadpool(
                        read_event_log, file.name, name="upload", max_unpacked_bytes=self._max_unpacked_bytes
                    )
        except OSError as error:
            detail = f"The service cannot hold the upload: {error.strerror}. Check its temporary folder."
            raise HTTPException(status.HTTP_503_SERVICE_UNAVAILABLE, detail) from None
        finally:
            self._free_places += 1


async def _receive(request: Request, file: IO[bytes]) -> None:
    chunks = request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(chunks, b""), _LONGEST_SILENCE_S):
            await run_in_threadpool(file.write, chunk)
    except TimeoutError:
        raise HTTPException(status.HTTP_408_REQUEST_TIMEOUT, "The upload stalled. Send it again.") from None
    await run_in_threadpool(file.flush)
