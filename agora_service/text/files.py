"""Reads a user's file, packed or not, and writes one whole or not at all."""

import gzip
import io
import os
import secrets
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from agora_predictor import text_encoding
from agora_service.model import ProblemError
from agora_service.model.errors import suggestion
from agora_service.text.errors import MAX_BYTES, TextError

_GZIP_MAGIC = b"\x1f\x8b"
_TAR_MAGIC_AT = 257
_LONGEST_LINE = 100_000
_SAMPLE_BYTES = 4096


def read_bytes(path: Path) -> bytes:
    """Return the content of a plain or gzipped file, or raise `TextError`."""
    with _explaining_read(path), path.open("rb") as file, _explaining_damage():
        content = _unzipped(file).read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise TextError(f"The file holds more than the limit of {MAX_BYTES >> 20} MiB. Split it into smaller ones.")
    return content


@contextmanager
def open_lines(path: Path) -> Iterator[Iterator[str]]:
    """Stream the lines of a plain or gzipped file, or of the first in a tar archive. They raise `TextError`."""
    with _explaining_read(path):
        file = path.open("rb")
    with file:
        yield _lines(file)


def check_writable(path: Path) -> None:
    """Refuse a path that `write_whole` would, before the work that is to fill it. This leaves nothing behind."""
    with _explaining_write(path):
        if not _is_stream(path):
            with _draft_of(path):
                pass


def write_whole(path: Path, content: str | bytes) -> None:
    """A reader sees the old file or the new one, never a part. A link stays a link, and permissions are kept."""
    if isinstance(content, str):
        content = content.encode()
    with _explaining_write(path):
        if _is_stream(path):
            path.write_bytes(content)
            return
        with _draft_of(path) as (draft, target):
            with draft.open("wb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)


def _unzipped(file: io.BufferedReader) -> io.BufferedReader | gzip.GzipFile:
    return gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file


def _lines(file: io.BufferedReader) -> Iterator[str]:
    with _explaining_damage():
        content = _unzipped(file)
        if content.peek(tarfile.BLOCKSIZE)[_TAR_MAGIC_AT:].startswith(b"ustar"):
            content = _first_file_in(content)
        start = content.peek(_SAMPLE_BYTES)[:_SAMPLE_BYTES]
        while not start[-1:].isascii():  # It must not end within a character.
            start = start[:-4]
        # A stray byte does no harm in a name, and in a number it is reported with its line.
        with io.TextIOWrapper(content, text_encoding(start), "backslashreplace") as text:
            while line := text.readline(_LONGEST_LINE):
                if len(line) == _LONGEST_LINE:
                    raise TextError(f"A line is longer than {_LONGEST_LINE:,} characters. Give a text file of rows.")
                yield line.lstrip("\ufeff").replace("\0", "")


def _first_file_in(archive: io.BufferedReader | gzip.GzipFile) -> io.BufferedReader:
    tar = tarfile.TarFile(fileobj=archive)
    for member in tar:
        if member.isfile() and not Path(member.name).name.startswith("."):
            return cast("io.BufferedReader", tar.extractfile(member))
    raise TextError("The archive holds no file. Name the trace itself.")


@contextmanager
def _explaining_read(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        neighbours = (neighbour.name for neighbour in path.parent.glob("*"))
        raise TextError(f"The file does not exist.{suggestion(path.name, neighbours)} Check the path.") from None
    except IsADirectoryError:
        raise TextError("This is a folder. Name a file in it.") from None
    except OSError as error:
        raise TextError(f"The file cannot be read: {error.strerror}. Check the path and its permissions.") from None


@contextmanager
def _explaining_damage() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, io.UnsupportedOperation):
        raise TextError("The archive is damaged, cut short or in a pipe. Copy it again, or unpack it.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise TextError("The gzip data is damaged or cut short. Copy or compress the file again.") from None


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which must not be replaced."""
    return path.is_char_device() or path.is_fifo()


@contextmanager
def _draft_of(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield an empty file beside the one that `path` leads to, and that one."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise ProblemError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise ProblemError(f"Cannot write {path}: there is no folder {target.parent}. Make it, or choose another path.")
    if target.exists() and not os.access(target, os.W_OK):
        raise ProblemError(f"Cannot write {path}: it is read-only. Choose another path.")
    draft = target.with_name(f".agora-{secrets.token_hex(8)}.part")
    draft.touch(exist_ok=False)
    try:
        yield draft, target
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _explaining_write(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ProblemError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error
