"""`agora worker`: a Celery node for solves, and in a child process another for the rest, which no solve holds up."""

import logging
import os
import signal
import socket
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from uuid import uuid4

from celery.apps.worker import Worker

from agora_service.jobs.broker import SOLVE, Broker
from agora_service.jobs.leases import NoWorkerError, announce_worker, leases_for
from agora_service.jobs.routine import Routine
from agora_service.jobs.solver_process import SolverLostError, SolverProcess
from agora_service.jobs.solvers import SHUTDOWN_GRACE_S, Solvers
from agora_service.jobs.sweeper import Sweeper
from agora_service.model.errors import StorageError
from agora_service.settings import Settings
from agora_service.storage.database import Database
from agora_service.workers.app import node_options, solve

_CHORE_PROGRAM = "agora_service.workers.chore_node"
_LONGEST_DELIVERY_S = 2.0
_CHECK_S = 0.25
_RESTART_PAUSE_S = 1.0

_log = logging.getLogger(__name__)


def run_worker(settings: Settings, database: Database) -> None:
    """Until SIGTERM or Ctrl-C. Unfinished jobs then go back in the queue."""
    solvers, chores = Solvers(settings, database), _ChoreNode(settings)
    stranded, leases = _StrandedJobs(settings, database, solvers), leases_for(settings, database)
    announce = partial(announce_worker, database, uuid4().hex, socket.gethostname())
    sweeper = Sweeper(
        leases, lambda: announce(leases.lease_s if solvers.is_ready and chores.has_started else 0), stranded.wake
    )

    def withdraw() -> None:
        with suppress(StorageError):
            announce(0)

    with ExitStack() as running:
        running.callback(chores.join)
        running.callback(withdraw)
        for part in (solvers, chores, stranded, sweeper):
            part.start()
            running.callback(part.close)
        solve.solvers = solvers
        _SolveNode(running, settings.solver_slots).start()


class _SolveNode(Worker):  # type: ignore[misc]
    """Its tasks only watch over warm solver processes, so threads run them."""

    def __init__(self, running: ExitStack, slots: int) -> None:
        self._running = running
        super().__init__(pool_cls="threads", concurrency=slots, queues=[SOLVE], **node_options("solves"))

    def on_close(self) -> None:
        """Celery is about to wait for the running tasks, and a solve may have hours to go."""
        self._running.close()
        super().on_close()


class _ChoreNode:
    """Keeps that node running. It ends with this process, even if that is killed."""

    def __init__(self, settings: Settings) -> None:
        self.has_started = False
        self._timeout_s = settings.job_lease_s
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="agora-chores", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()

    def join(self) -> None:
        self._thread.join(SHUTDOWN_GRACE_S + 1)

    def _keep(self) -> None:
        while not self._closing.is_set():
            try:
                self._keep_one()
            except (SolverLostError, OSError) as error:
                if not self._closing.wait(_RESTART_PAUSE_S):
                    _log.error("The node for learning and logs has ended, and starts again: %s.", error)

    def _keep_one(self) -> None:
        process = SolverProcess(_CHORE_PROGRAM, self._timeout_s)
        try:
            process.warm_up(None, self._closing)
            self.has_started = True
            while not self._closing.is_set():
                process.receive(_CHECK_S)  # It raises once the node has ended.
            os.kill(process.pid, signal.SIGTERM)
            process.receive(SHUTDOWN_GRACE_S)
        finally:
            process.kill()


class _StrandedJobs:
    """A job that waits while a solver is idle has lost its message. It is sent again, or else run without one."""

    def __init__(self, settings: Settings, database: Database, solvers: Solvers) -> None:
        self._leases, self._solvers, self._broker = leases_for(settings, database), solvers, Broker(settings)
        self._slots = settings.solver_slots
        self._sent_at: dict[str, float] = {}
        self._routine = Routine("look for waiting jobs", self._look, settings.job_poll_s)

    def start(self) -> None:
        self._routine.start()

    def close(self) -> None:
        self._routine.stop()

    def wake(self, job_id: str) -> None:
        self._routine.wake()

    def _look(self) -> None:
        waiting = self._leases.waiting(self._slots) if self._solvers.has_idle else []
        self._sent_at = {job_id: self._sent_at[job_id] for job_id in waiting if job_id in self._sent_at}
        for job_id in waiting:
            if not self._is_on_its_way(job_id):
                threading.Thread(target=self._run, args=[job_id], name="agora-stranded", daemon=True).start()

    def _is_on_its_way(self, job_id: str) -> bool:
        if job_id not in self._sent_at:
            try:
                self._broker.send(SOLVE, [job_id], ignore_result=True)
            except NoWorkerError:
                return False
            self._sent_at[job_id] = time.monotonic()
        # Redis may be back before this worker has connected to it again.
        return time.monotonic() < self._sent_at[job_id] + _LONGEST_DELIVERY_S

    def _run(self, job_id: str) -> None:
        with suppress(StorageError):
            if self._solvers.attempt(job_id):
                self._routine.wake()
