"""The summaries of the logs that were read before, in the user's cache folder. Losing any of it costs only time."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Self

from platformdirs import user_cache_path

from agora_service.history.methods import method_of
from agora_service.history.sources import FoundLog
from agora_service.model.quantities import DAY_S

_UNUSED_S = 30 * DAY_S


@dataclass(frozen=True, slots=True)
class SummaryCache:
    """A file for each version of each log. Any number of processes may share it."""

    folder: Path
    method: str

    @classmethod
    def of_user(cls) -> Self:
        return cls(user_cache_path("agora", appauthor=False) / "logs", method_of("agora_predictor/eventlog"))

    def has(self, found: FoundLog) -> bool:
        return os.path.exists(self._file(found))  # noqa: PTH110 - Path.exists raises where it may not look

    def get(self, found: FoundLog) -> bytes | None:
        file = self._file(found)
        with suppress(OSError):
            os.utime(file)
        with suppress(OSError):
            return file.read_bytes()
        return None

    def put(self, found: FoundLog, summary: bytes) -> None:
        with suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=self.folder, delete=False) as draft:
                draft.write(summary)
            Path(draft.name).replace(self._file(found))

    def drop_unused(self) -> None:
        with suppress(OSError):
            for file in self.folder.iterdir():
                if file.stat().st_mtime < time.time() - _UNUSED_S:
                    file.unlink()

    def _file(self, found: FoundLog) -> Path:
        return self.folder / sha256(ascii((self.method, found.location, found.version)).encode()).hexdigest()
