"""Finds a try's event log in the user's own folder, by the key that the job was given, and sends it."""

import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

import zstandard

from agora_airflow.compat import Operator
from agora_airflow.execution import Execution
from agora_airflow.log import task_log
from agora_airflow.spark_defaults import default_event_log_dir
from agora_airflow.transport import within

# Spark's properties are in one of the first events, beside the class path.
_HEAD_BYTES = 2**20
_CLOCK_SKEW_S = 300.0
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def upload_event_log(task: Operator, execution: Execution, *, failed: bool) -> None:
    settings, key = execution.client.settings, execution.marker.key
    if key is None or settings.upload_timeout_s == 0:
        return

    def upload() -> str:
        named = (execution.event_log_dir, settings.event_log_dir)
        places = [place for place in named if place] or [default_event_log_dir(task) or ""]
        folders = [folder for place in places if (folder := _local_folder(place))]
        if not folders:
            return "this worker sees no folder of event logs, so it sends none"
        since_s = (execution.marker.started_s or 0.0) - _CLOCK_SKEW_S
        logs = (log for folder in folders for log in _logs_since(folder, since_s) if failed or _is_complete(log))
        if (log := next((log for log in logs if _has_key(log, key)), None)) is None:
            return f"no event log of this try is in {folders[0]}"
        with _as_one_file(log) as body:
            execution.client.upload_log(execution.attempt, key, body)
        return f"sent the event log {log}"

    # A network file system can hang, so the search is within the limit too.
    task_log.info("AGORA: %s.", within(settings.upload_timeout_s, upload))


def _local_folder(place: str) -> Path | None:
    url = urlsplit(place)
    folder = Path(unquote(url.path) if url.scheme else place)
    return folder if place and url.scheme in ("", "file") and folder.is_dir() else None


def _logs_since(folder: Path, since_s: float) -> list[Path]:
    """Newest first, since this try has only just ended."""
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                if not entry.name.startswith(".") and (changed_s := entry.stat().st_mtime) >= since_s:
                    found.append((changed_s, Path(entry.path)))
            except OSError:
                continue  # Renamed or cleaned away since it was listed.
    return [path for _, path in sorted(found, reverse=True)]


def _is_complete(log: Path) -> bool:
    return log.suffix != ".inprogress" and not any(log.glob("appstatus_*.inprogress"))


def _has_key(log: Path, key: str) -> bool:
    # The part after # is unique, and the same however the rest is escaped.
    wanted = key[key.rindex("#") :].encode()
    try:
        first = next(log.glob("events_1_*"), None) if log.is_dir() else log
        return first is not None and first.is_file() and wanted in _head(first)
    except (OSError, zstandard.ZstdError):
        return False  # Someone else's log, or one that is being written.


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        if not stream.peek(len(_ZSTD_MAGIC)).startswith(_ZSTD_MAGIC):
            return stream.read(_HEAD_BYTES)
        return zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True).read(_HEAD_BYTES)


@contextmanager
def _as_one_file(log: Path) -> Iterator[IO[bytes]]:
    """A rolling log is a folder, which goes as a zip."""
    if not log.is_dir():
        with log.open("rb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as packed:
        with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
            for part in sorted(log.glob("events_*")):
                archive.write(part, f"{log.name}/{part.name}")
        packed.seek(0)
        yield packed
