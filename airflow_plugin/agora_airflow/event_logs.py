"""Finds a try's Spark event log by its key, in the folders that this machine sees."""

import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

import zstandard

# Spark's properties are in one of the first events, beside the class path.
_HEAD_BYTES = 2**20
_CLOCK_SKEW_S = 300.0
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_UNFINISHED = ".inprogress"


def find(folders: Iterable[Path], key: str, started_s: float, *, may_be_unfinished: bool) -> Path | None:
    logs = (log for folder in folders for log in _logs_since(folder, started_s - _CLOCK_SKEW_S))
    return next((log for log in logs if (may_be_unfinished or _is_complete(log)) and _has_key(log, key)), None)


def local_folder(place: str) -> Path | None:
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
    return log.suffix != _UNFINISHED and not any(log.glob(f"appstatus_*{_UNFINISHED}"))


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
def as_one_file(log: Path, key: str) -> Iterator[IO[bytes]]:
    """A rolling log is a folder, which goes as a zip."""
    if log.suffix == _UNFINISHED and not log.exists():  # Spark has finished it since it was found.
        log = log.with_suffix("")
    if not _has_key(log, key):
        raise FileNotFoundError(f"{log} is gone, or is now another job's.")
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
