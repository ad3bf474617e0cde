"""Planning jobs as the service sees them: it accepts them, has them run, and waits for their ends."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import TYPE_CHECKING

from agora_service.jobs.leases import leases_for, ready_hosts
from agora_service.jobs.queue import JobQueue, PlanningJob
from agora_service.jobs.routine import Routine
from agora_service.jobs.solvers import Solvers
from agora_service.jobs.sweeper import Sweeper
from agora_service.model.errors import StorageError
from agora_service.settings import Settings
from agora_service.storage.database import Database

if TYPE_CHECKING:
    from agora_service.jobs.broker import JobSender

_SHORTEST_POLL_S = 0.01
_LONGEST_POLL_S = 0.25
_POLL_SHARE_OF_WAIT = 0.02
_READINESS_CHECK_S = 0.5

_log = logging.getLogger(__name__)


class _Waiters:
    """Jobs that run in this process `wake` it. For those that run elsewhere, `is_remote`, it polls more often."""

    def __init__(self, queue: JobQueue, *, is_remote: bool) -> None:
        self._queue = queue
        self._shortest_poll_s = _SHORTEST_POLL_S if is_remote else _LONGEST_POLL_S
        self._waiting: dict[Future[PlanningJob], tuple[str, float]] = {}
        self._wakeup = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._watch, name="agora-waiters", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._is_closed = True
        self.wake()
        if self._thread.is_alive():
            self._thread.join(1)

    def wake(self) -> None:
        self._wakeup.set()

    def add(self, job_id: str) -> Future[PlanningJob]:
        """Return the job as it will have ended. Cancelling the future only stops the watching."""
        future: Future[PlanningJob] = Future()
        self._waiting[future] = job_id, time.monotonic()
        future.add_done_callback(self._waiting.pop)
        self.wake()
        return future

    def _watch(self) -> None:
        while not self._is_closed:
            self._wakeup.wait(self._next_poll_s())
            self._wakeup.clear()
            try:
                self._tell_finished()
            except StorageError:
                time.sleep(_LONGEST_POLL_S)  # The sweeper logs an outage, once.
            except Exception:
                _log.exception("Looking for finished jobs failed.")

    def _tell_finished(self) -> None:
        if waiting := self._waiting.copy():
            finished = {job.id: job for job in self._queue.finished_among({job_id for job_id, _ in waiting.values()})}
            for future, (job_id, _) in waiting.items():
                if job_id in finished:
                    with suppress(InvalidStateError):  # Its request has just left.
                        future.set_result(finished[job_id])

    def _next_poll_s(self) -> float | None:
        if not (waiting := self._waiting.copy()):
            return None
        shortest_wait_s = time.monotonic() - max(since for _, since in waiting.values())
        return min(max(_POLL_SHARE_OF_WAIT * shortest_wait_s, self._shortest_poll_s), _LONGEST_POLL_S)


class _OwnSolvers:
    """Without a broker, each slot takes the oldest job. It also polls, for the jobs of other replicas."""

    def __init__(self, settings: Settings, database: Database, after_attempt: Callable[[], None]) -> None:
        self._solvers, self._after_attempt = Solvers(settings, database), after_attempt
        self._slots = [Routine("solver", self._take_job, settings.job_poll_s) for _ in range(settings.solver_slots)]

    @property
    def is_ready(self) -> bool:
        return self._solvers.is_ready

    def start(self) -> None:
        self._solvers.start()
        for slot in self._slots:
            slot.start()

    def ask_for(self, job_id: str) -> None:
        for slot in self._slots:
            slot.wake()

    def close(self) -> None:
        for slot in self._slots:
            slot.stop()
        self._solvers.close()

    def _take_job(self) -> bool:
        if has_run := self._solvers.attempt():
            self._after_attempt()
        return has_run


class NoSolverError(Exception):
    """For a whole lease, nothing could have run a job."""


class Jobs(JobQueue):
    """A queue that has its jobs run: here, or with a broker on workers.

    The methods that use the database may raise `StorageError`, and belong off the event loop.
    """

    def __init__(self, settings: Settings, database: Database) -> None:
        super().__init__(database, settings.queue_size)
        self.queue = JobQueue(database, settings.queue_size)
        """For another process to submit to. Such a job is then to be announced here."""
        self._lease_s = settings.job_lease_s
        self._is_remote = settings.broker_url is not None
        self._waiters = _Waiters(self, is_remote=self._is_remote)
        self._solvers = self._solvers_for(settings, database)
        self._sweeper = Sweeper(leases_for(settings, database), self._check_readiness, on_queued=self._solvers.ask_for)
        self._usable_until = 0.0

    @property
    def is_ready(self) -> bool:
        """Whether the database answers, and a solve would need no warm-up. This never blocks."""
        return time.monotonic() < self._usable_until and self._solvers.is_ready

    def start(self) -> None:
        """Return at once; `is_ready` follows."""
        self._solvers.start()
        self._waiters.start()
        self._sweeper.start()

    def close(self) -> None:
        """Stop within seconds. Jobs that have not finished stay in the queue."""
        self._sweeper.close()
        self._solvers.close()
        self._waiters.close()

    def submit(self, body: bytes, key: str | None = None) -> PlanningJob:
        job = super().submit(body, key)
        self.announce(job)
        return job

    def announce(self, job: PlanningJob) -> None:
        """Have a job run that has just been stored."""
        self._solvers.ask_for(job.id)

    def cancel(self, job_id: str) -> PlanningJob | None:
        job = super().cancel(job_id)
        self._waiters.wake()
        return job

    async def finished(self, job_id: str) -> PlanningJob:
        """Wait for a job to end. Raises `NoSolverError` rather than wait for ever."""
        ending = asyncio.wrap_future(self._waiters.add(job_id))
        ready_at = time.monotonic()
        try:
            while not (await asyncio.wait([ending], timeout=_READINESS_CHECK_S))[0]:
                if self.is_ready:
                    ready_at = time.monotonic()
                elif time.monotonic() > ready_at + self._lease_s:
                    raise NoSolverError(
                        "No solver is running, or the database cannot be reached. Check the service's log"
                        f"{', and that `agora worker` runs' if self._is_remote else ''}, then try again."
                    )
            return ending.result()
        finally:
            ending.cancel()

    def _solvers_for(self, settings: Settings, database: Database) -> "_OwnSolvers | JobSender":
        if settings.broker_url is None:
            return _OwnSolvers(settings, database, after_attempt=self._waiters.wake)
        from agora_service.jobs.broker import JobSender

        return JobSender(settings)

    def _check_readiness(self) -> None:
        try:
            is_usable = bool(ready_hosts(self._database)) or not self._is_remote
        except StorageError:
            self._usable_until = 0.0
            raise
        # A database that hangs raises nothing, so the answer also goes stale.
        self._usable_until = time.monotonic() + self._lease_s if is_usable else 0.0
