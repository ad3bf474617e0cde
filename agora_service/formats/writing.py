"""Writes a user's file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agora_service.model import ProblemError


def check_writable(path: Path) -> None:
    """Refuse a path that `write_whole` would, before the work that is to fill it. This leaves nothing behind."""
    with _explaining(path):
        if not _is_stream(path):
            with _draft_of(path):
                pass


def write_whole(path: Path, content: str | bytes) -> None:
    """A reader sees the old file or the new one, never a part. A link stays a link, and permissions are kept."""
    if isinstance(content, str):
        content = content.encode()
    with _explaining(path):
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
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ProblemError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error
