"""Work that is done over and over on a thread of its own."""

import logging
import threading
from collections.abc import Callable

from agora_service.storage.database import DatabaseUnavailableError

_OUTAGE_PAUSE_S = 2.0

_log = logging.getLogger(__name__)


class Routine:
    """It outlasts any error, and does its work a last time when it is stopped."""

    def __init__(self, name: str, work: Callable[[], None], pause_s: float) -> None:
        self._work = work
        self._pause_s = pause_s
        self._stopping = threading.Event()
        self._is_in_outage = False
        self._thread = threading.Thread(target=self._repeat, name=f"agora-live-{name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, wait_s: float) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(wait_s)

    def _repeat(self) -> None:
        while not self._stopping.wait(_OUTAGE_PAUSE_S if self._is_in_outage else self._pause_s):
            self._try()
        self._try()

    def _try(self) -> None:
        was_in_outage, self._is_in_outage = self._is_in_outage, False
        try:
            self._work()
        except DatabaseUnavailableError as error:
            self._is_in_outage = True
            if not was_in_outage:
                _log.warning("Live runs go on in memory. %s", error)
        except Exception:
            _log.exception("The thread %s failed, and goes on.", self._thread.name)
