"""Takes back the jobs of lost workers. Every service and every worker does."""

import logging
import threading
import time
from collections.abc import Callable

from agora_service.jobs.leases import Leases
from agora_service.model.errors import StorageError

_LONGEST_SWEEP_INTERVAL_S = 0.5

_log = logging.getLogger(__name__)


class Sweeper:
    """`each_round` may use the database; `on_queued` is told the id of each job that is taken back."""

    def __init__(self, leases: Leases, each_round: Callable[[], None], on_queued: Callable[[str], None]) -> None:
        self._leases, self._each_round, self._on_queued = leases, each_round, on_queued
        self._is_down = False
        self._resume_at = 0.0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._repeat, name="agora-sweeper", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(2 * _LONGEST_SWEEP_INTERVAL_S)

    def _repeat(self) -> None:
        while not self._closing.is_set():
            try:
                self._round()
            except StorageError as error:
                if not self._is_down:
                    _log.error("Jobs wait until the database is back. %s", error)
                self._is_down = True
            except Exception:
                _log.exception("The sweep for lost jobs failed.")
            self._closing.wait(min(self._leases.lease_s / 4, _LONGEST_SWEEP_INTERVAL_S))

    def _round(self) -> None:
        began_at = time.monotonic()
        self._each_round()
        if self._is_down:
            _log.info("The database is back.")
        has_stalled = time.monotonic() - began_at > self._leases.lease_s / 2  # A freeze may end without any error.
        if self._is_down or has_stalled:
            # Nobody could renew a lease during the outage, so healthy workers first get the time to do so.
            self._is_down, self._resume_at = False, time.monotonic() + self._leases.lease_s
        if time.monotonic() >= self._resume_at and (job_ids := self._leases.sweep()):
            _log.warning("The lease ran out on these jobs: %s.", ", ".join(job_ids))
            for job_id in job_ids:
                self._on_queued(job_id)
