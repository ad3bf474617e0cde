"""A thread that does one thing again and again."""

import logging
import threading
from collections.abc import Callable

from agora_service.model.errors import StorageError

_OUTAGE_PAUSE_S = 0.5

_log = logging.getLogger(__name__)


class Routine:
    """It outlasts any error. `work` may return True to be called again at once."""

    def __init__(self, name: str, work: Callable[[], bool | None], pause_s: float) -> None:
        self._name, self._work, self._pause_s = name, work, pause_s
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._is_in_outage = False
        self._thread = threading.Thread(target=self._repeat, name=f"agora-{name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self, wait_s: float = 0.0) -> None:
        self._stopping.set()
        self.wake()
        if self._thread.is_alive():
            self._thread.join(wait_s)

    def run_once(self) -> bool:
        """Return whether there is more to do."""
        was_in_outage, self._is_in_outage = self._is_in_outage, False
        try:
            return bool(self._work())
        except StorageError as error:
            self._is_in_outage = True
            if not was_in_outage:
                _log.warning("The %s waits for the database. %s", self._name, error)
        except Exception:
            if not self._stopping.is_set():
                _log.exception("The %s failed, and goes on.", self._name)
        return False

    def _repeat(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            if self.run_once():
                continue
            if self._is_in_outage:
                self._stopping.wait(_OUTAGE_PAUSE_S)
            elif not self._stopping.is_set():
                self._woken.wait(self._pause_s)
