"""`POST /logs` and `POST /v1/logs`: event logs, taken in a piece at a time, and read in another process."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from tempfile import NamedTemporaryFile
from typing import IO, Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, HTTPException, Query, Request, status
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from agora_predictor import EventLog
from agora_service.api.background import in_process
from agora_service.api.bodies import JSON, BodyRule
from agora_service.api.errors import RETRY_SOON, refusals
from agora_service.api.history import TaskQuery
from agora_service.api.spool import off_the_loop
from agora_service.history.ids import history_id_of
from agora_service.history.store import StoredHistory
from agora_service.jobs.leases import NoWorkerError
from agora_service.jobs.uploads import StoredUpload, Upload, read_upload, send_upload
from agora_service.model import TaskRef
from agora_service.model.errors import StorageError
from agora_service.model.quantities import Name
from agora_service.settings import Settings
from agora_service.sizing.fields import Positive
from agora_service.storage.database import Database
from agora_service.workers.client import Workers

_PATH, _ATTEMPT_PATH = "/logs", "/v1/logs"
_MEDIA_TYPES = (*(f"application/{kind}" for kind in ("octet-stream", "gzip", "zstd", "zip", "x-ndjson")), JSON)
_BODY = {"required": True, "content": {_MEDIA_TYPES[0]: {"schema": {"type": "string", "format": "binary"}}}}
_LARGEST_UPLOADS_ON_DISK = 16
_MOST_ON_WORKERS = 8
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


def body_rules(settings: Settings) -> dict[str, BodyRule]:
    return dict.fromkeys((_PATH, _ATTEMPT_PATH), BodyRule(settings.max_upload_bytes, _MEDIA_TYPES))


def make_router(
    settings: Settings,
    database: Database,
    workers: Workers,
    on_attempt_log: Callable[[TaskRef, str, EventLog], None] | None = None,
) -> APIRouter:
    history, uploads = StoredHistory(database), _Uploads(settings, database, workers)
    max_unpacked_bytes = _MOST_UNPACKED_PER_BYTE * settings.max_upload_bytes
    router = APIRouter(responses=refusals(413, 415, 422, 429, 503))

    @router.post(_PATH, tags=["History"], operation_id="upload_log", openapi_extra={"requestBody": _BODY})
    async def upload_log(request: Request, query: Annotated[_Upload, Query()]) -> UploadedLog:
        """Store the summary of a Spark event log. With a task, it also becomes a run in that task's history."""
        history_id = query.history() if query.model_dump(exclude_none=True) else None
        stated = query.model_dump(exclude=set(TaskQuery.model_fields))
        upload = Upload(history_id=history_id, max_unpacked_bytes=max_unpacked_bytes, stated=stated)
        return UploadedLog.model_validate(await uploads.store(request, upload))

    @router.post(
        _ATTEMPT_PATH, tags=["Airflow plugin"], operation_id="upload_attempt_log", openapi_extra={"requestBody": _BODY}
    )
    async def upload_attempt_log(request: Request, query: Annotated[_AttemptQuery, Query()]) -> UploadedLog:
        """Store an attempt's event log. It and the outcome with the same key are one run, whichever comes first."""
        task = TaskRef(query.dag_id, query.task_id)
        upload = Upload(history_id=history_id_of(task), max_unpacked_bytes=max_unpacked_bytes, attempt_key=query.key)
        stored = await uploads.store(request, upload)
        if on_attempt_log and stored["out_of_memory"] and (key := stored["attempt_key"]):
            with suppress(StorageError):  # The leader also looks for it by itself.
                if log := await run_in_threadpool(history.log, stored["id"]):
                    on_attempt_log(task, key, log)
        return UploadedLog.model_validate(stored)

    return router


class _Uploads:
    """Any number wait their turn in temporary files, as long as they fit in a bounded share of the disk."""

    def __init__(self, settings: Settings, database: Database, workers: Workers) -> None:
        self._settings, self._database, self._workers = settings, database, workers
        self._free_bytes = _LARGEST_UPLOADS_ON_DISK * settings.max_upload_bytes
        self._turns = CapacityLimiter(_MOST_ON_WORKERS)

    async def store(self, request: Request, upload: Upload) -> StoredUpload:
        """A body that has arrived whole is read, even if its client then leaves."""
        async with self._received(request) as file:
            if self._settings.broker_url is not None:
                with suppress(NoWorkerError):
                    return await to_thread.run_sync(
                        self._on_a_worker, file, upload, abandon_on_cancel=True, limiter=self._turns
                    )
            return await in_process("logs", read_upload, file.name, upload, self._settings, self._database)

    def _on_a_worker(self, file: IO[bytes], upload: Upload) -> StoredUpload:
        self._workers.require_one()
        file.seek(0)
        return send_upload(file, upload, self._database, self._workers.carry_out)

    @asynccontextmanager
    async def _received(self, request: Request) -> AsyncIterator[IO[bytes]]:
        """Nothing of the file is left afterwards."""
        chunks, size = request.stream(), 0
        try:
            with NamedTemporaryFile(prefix="agora-upload-") as file:
                while chunk := await _next_of(chunks):
                    if len(chunk) > self._free_bytes:
                        detail = "Too many bytes of uploads are waiting to be read. Try again shortly."
                        raise HTTPException(status.HTTP_429_TOO_MANY_REQUESTS, detail, RETRY_SOON)
                    self._free_bytes -= len(chunk)
                    size += len(chunk)
                    await off_the_loop(file.write, chunk)
                await off_the_loop(file.flush)
                yield file
        except OSError as error:
            detail = f"The service cannot hold the upload: {error.strerror}. Check its temporary folder."
            raise HTTPException(status.HTTP_503_SERVICE_UNAVAILABLE, detail, RETRY_SOON) from None
        finally:
            self._free_bytes += size


async def _next_of(chunks: AsyncIterator[bytes]) -> bytes:
    try:
        async with asyncio.timeout(_LONGEST_SILENCE_S):
            return await anext(chunks, b"")
    except TimeoutError:
        raise HTTPException(status.HTTP_408_REQUEST_TIMEOUT, "The upload stalled. Send it again.") from None
