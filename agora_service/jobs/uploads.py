"""Reads an uploaded event log into stored history: from a replica's file, or on a worker from the database."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from tempfile import NamedTemporaryFile
from typing import IO, Any, NotRequired, TypedDict
from uuid import uuid4

from agora_predictor import read_event_log
from agora_service.history.store import StoredHistory
from agora_service.history.uploads import UploadParts
from agora_service.jobs.leases import NoWorkerError
from agora_service.model.errors import StorageError
from agora_service.settings import Settings
from agora_service.storage.database import Database


class Upload(TypedDict):
    """What a request says of its log. Like the answer, it travels as JSON."""

    history_id: str | None
    max_unpacked_bytes: int
    stated: NotRequired[dict[str, Any]]
    """The facts that replace the log's own."""
    attempt_key: NotRequired[str | None]
    """Present, even as None, for a log that must be of an attempt of this history's task."""


class StoredUpload(TypedDict):
    id: str
    history_id: str | None
    new: bool
    app_id: str | None
    app_name: str | None
    complete: bool
    warnings: list[str]
    attempt_key: str | None
    out_of_memory: bool


def read_upload(path: str, upload: Upload, settings: Settings, database: Database) -> StoredUpload:
    """Raises `PredictorError`, `ProblemError` and `StorageError`."""
    log = read_event_log(path, name="upload", max_unpacked_bytes=upload["max_unpacked_bytes"])
    history, history_id = StoredHistory(database, settings.sizing, settings.prices), upload["history_id"]
    if history_id and "attempt_key" in upload:
        added = history.add_attempt_log(log, history_id, upload["attempt_key"])
    else:
        added = history.add_log(log, history_id, **upload.get("stated", {}))
    return StoredUpload(
        id=added.id,
        history_id=history_id,
        new=added.is_new,
        app_id=log.app_id,
        app_name=log.app_name,
        complete=log.complete,
        warnings=list(log.warnings),
        attempt_key=upload.get("attempt_key") or log.attempt_key,
        out_of_memory=bool(log.out_of_memory),
    )


def send_upload(
    file: IO[bytes], upload: Upload, database: Database, carry_out: Callable[..., StoredUpload | None]
) -> StoredUpload:
    """Have a worker read it. Raises `NoWorkerError` too."""
    parts = UploadParts(database, upload_id := uuid4().hex)
    try:
        stored = carry_out(partial(read_sent_upload, upload_id, parts.store(file), upload))
    finally:
        with suppress(StorageError):
            parts.remove()
    if stored is None:
        raise NoWorkerError("The worker did not find the upload.")
    return stored


def read_sent_upload(
    upload_id: str, count: int, upload: Upload, settings: Settings, database: Database
) -> StoredUpload | None:
    """None if its parts are gone, as for a message that comes twice, or if this machine has no room for it."""
    parts = UploadParts(database, upload_id)
    with suppress(OSError), NamedTemporaryFile(prefix="agora-upload-") as file:
        if parts.copy_to(file, count):
            stored = read_upload(file.name, upload, settings, database)
            parts.remove()  # Its sender may have been killed.
            return stored
    return None
