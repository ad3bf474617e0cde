"""A folder of what the service has not yet taken, with a file for each entry. Any number of processes may share it."""

import fcntl
import json
import os
import re
import stat
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MOST_ENTRIES = 10_000
LONGEST_DAYS = 7

_NAME = re.compile(r"(\d{20})-[0-9a-f]{32}\.([a-z]+)")
_UNFINISHED = "part"
_REST_S = 300.0


@dataclass(frozen=True, order=True)
class Entry:
    kept_s: float
    kind: str
    file: Path

    def read(self) -> Any:
        with self.file.open("rb") as stream:
            if os.fstat(stream.fileno()).st_uid != os.geteuid():
                raise ValueError("It is another user's.")
            return json.load(stream)

    def remove(self) -> None:
        self.file.unlink(missing_ok=True)

    def rest(self) -> None:
        """Let the entries behind it go first for a while."""
        until_s = time.time() + _REST_S
        os.utime(self.file, (until_s, until_s))

    @property
    def is_resting(self) -> bool:
        # A file server's clock may be a little ahead of this one.
        return self.file.stat().st_mtime > time.time() + _REST_S / 5


class Outbox:
    def __init__(self, parent: str) -> None:
        # With `run_as_user`, one worker's tasks are several users'.
        self.folder = Path(parent, f"agora-outbox-{os.geteuid()}")

    def add(self, kind: str, document: Mapping[str, object]) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self._make_private()
        draft = self.folder / f"{time.time_ns():020}-{uuid.uuid4().hex}.{_UNFINISHED}"
        try:
            with open(draft, "x", encoding="utf-8", opener=_open_privately) as stream:
                json.dump(document, stream, default=str)
                stream.flush()
                os.fsync(stream.fileno())
            draft.rename(draft.with_suffix(f".{kind}"))
        finally:
            draft.unlink(missing_ok=True)

    def entries(self) -> list[Entry]:
        """Oldest first."""
        return [entry for entry in self._files() if entry.kind != _UNFINISHED]

    def prune(self) -> int:
        """Drop what is too old, and the oldest of too many. Return how many that was."""
        files, oldest_s = self._files(), time.time() - LONGEST_DAYS * 86_400
        dropped = {*files[:-MOST_ENTRIES], *(entry for entry in files if entry.kept_s < oldest_s)}
        for entry in dropped:
            entry.remove()
        return len(dropped)

    @contextmanager
    def turn_to_send(self) -> Iterator[bool]:
        """False while another process sends. The turn of one that dies ends with it."""
        with open(self.folder / "lock", "a", opener=_open_privately) as lock:
            is_taken = False
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:  # Where there are no locks, an entry may be sent twice, which is harmless.
                is_taken = isinstance(error, BlockingIOError)
            try:
                yield not is_taken
            finally:
                with suppress(OSError):
                    fcntl.flock(lock, fcntl.LOCK_UN)  # Closing would leave it with any child forked meanwhile.

    def _files(self) -> list[Entry]:
        try:
            self._make_private()
            names = [name for file in self.folder.iterdir() if (name := _NAME.fullmatch(file.name))]
        except FileNotFoundError:
            return []
        return sorted(Entry(int(name[1]) / 1e9, name[2], self.folder / name[0]) for name in names)

    def _make_private(self) -> None:
        """An entry can name a file to upload, so nobody else may write one."""
        status = self.folder.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
            raise PermissionError(f"{self.folder} is not a folder of this user's own")
        if status.st_mode & 0o077:  # Kubernetes opens a volume to the pod's group whenever it mounts it.
            self.folder.chmod(0o700)


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)
