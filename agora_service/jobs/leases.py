"""The queue as workers see it. A worker holds a job, and counts as ready, for as long as it renews its lease."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import ColumnElement, Connection, and_, case, delete, or_, select, update

from agora_service.jobs.queue import Fault
from agora_service.settings import Settings
from agora_service.storage.database import Database
from agora_service.storage.documents import Now, Packed, read_document, save_document
from agora_service.storage.tables import JobState, jobs, plans, problems, workers

Standing = Literal["held", "cancelled", "superseded"]

_WORKER_VANISHED = "its worker stopped answering"
_WAITING = select(jobs.c.id).where(jobs.c.state == "queued").order_by(jobs.c.created_at)


class NoWorkerError(Exception):
    """The broker or the workers are away, or have lost a task."""


@dataclass(frozen=True, slots=True)
class Lease:
    """The right to work on one attempt at a job."""

    job_id: str
    attempt: int
    problem_id: str
    problem: Packed


class Leases:
    """Each write names its attempt, and does nothing once the job has ended or been given to another."""

    def __init__(self, database: Database, lease_s: float, most_attempts: int) -> None:
        self.lease_s = lease_s
        self._database = database
        self._most_attempts = most_attempts

    def waiting(self, most: int) -> list[str]:
        """The ids of the jobs that have waited longest."""
        with self._database.reading() as connection:
            return list(connection.scalars(_WAITING.limit(most)))

    def claim(self, job_id: str | None = None) -> Lease | None:
        """Take this job if it is waiting. With no id, take the one that has waited longest."""
        waiting = _WAITING if job_id is None else _WAITING.where(jobs.c.id == job_id)
        oldest = waiting.limit(1).with_for_update(skip_locked=True).correlate(None).scalar_subquery()
        start = update(jobs).values(
            state="running", attempt=jobs.c.attempt + 1, started_at=Now(), lease_ends_at=Now() + self.lease_s
        )
        with self._database.transaction() as connection:
            claimed = start.where(jobs.c.id == oldest).returning(jobs.c.id, jobs.c.attempt, jobs.c.problem_id)
            if (row := connection.execute(claimed).first()) is None:
                return None
            problem = read_document(connection, problems, row.problem_id)
            assert problem is not None, "a foreign key keeps a job's problem"
            return Lease(row.id, row.attempt, row.problem_id, problem)

    def renew(self, lease: Lease, **progress: float | None) -> Standing:
        """Extend the lease, and record the attempt's `fraction`, `objective` and `lower_bound`."""
        renewal = update(jobs).where(_is_held(lease)).values(lease_ends_at=Now() + self.lease_s, **progress)
        with self._database.transaction() as connection:
            is_cancelled = connection.scalar(renewal.returning(jobs.c.cancel_requested))
        return "superseded" if is_cancelled is None else "cancelled" if is_cancelled else "held"

    def finish(self, lease: Lease, plan: Packed) -> bool:
        """Store the plan, and end the job. Returns whether the lease still stood."""
        with self._database.transaction() as connection:
            if not _end(connection, _is_held(lease), "done"):
                return False
            plan_id = save_document(connection, plans, plan, problem_id=lease.problem_id)
            connection.execute(update(jobs).where(jobs.c.id == lease.job_id).values(plan_id=plan_id))
            return True

    def fail(self, lease: Lease, fault: Fault, detail: str) -> bool:
        """End a job that another attempt would not help."""
        storable = detail.encode(errors="backslashreplace").decode().replace("\0", r"\x00")
        with self._database.transaction() as connection:
            return _end(connection, _is_held(lease), "failed", fault=fault, detail=storable)

    def give_back(self, lease: Lease) -> bool:
        """Queue the job again. It is not to blame, so the attempt does not count against it."""
        with self._database.transaction() as connection:
            return _queue_again(connection, _is_held(lease), jobs.c.lost_attempts)

    def lose(self, lease: Lease, cause: str) -> bool:
        """Count the attempt against the job, and queue it again if it has any left."""
        with self._database.transaction() as connection:
            return self._lose(connection, _is_held(lease), cause)

    def sweep(self) -> list[str]:
        """Take their jobs from the workers whose leases have run out, and return those jobs' ids."""
        lapsed = select(jobs.c.id).where(jobs.c.state == "running", jobs.c.lease_ends_at < Now())
        with self._database.transaction() as connection:
            job_ids = list(connection.scalars(lapsed.with_for_update(skip_locked=True)))
            if job_ids:
                self._lose(connection, jobs.c.id.in_(job_ids), _WORKER_VANISHED)
            return job_ids

    def _lose(self, connection: Connection, which: ColumnElement[bool], cause: str) -> bool:
        lost = jobs.c.lost_attempts + 1
        detail = (
            f"The job was given up after {self._most_attempts} attempt(s); in the last, {cause}. "
            "Check the workers' logs and memory, or send a smaller problem."
        )
        was_last = and_(which, lost >= self._most_attempts, ~jobs.c.cancel_requested)
        has_failed = _end(connection, was_last, "failed", lost_attempts=lost, fault="internal", detail=detail)
        return _queue_again(connection, and_(which, jobs.c.state == "running"), lost) or has_failed


def leases_for(settings: Settings, database: Database) -> Leases:
    return Leases(database, settings.job_lease_s, settings.job_attempts)


def _is_held(lease: Lease) -> ColumnElement[bool]:
    return and_(jobs.c.id == lease.job_id, jobs.c.attempt == lease.attempt, jobs.c.state == "running")


def _end(connection: Connection, which: ColumnElement[bool], state: JobState, **others: object) -> bool:
    final = case((jobs.c.cancel_requested, "cancelled"), else_=state)
    ending = update(jobs).where(which).values(state=final, finished_at=Now(), lease_ends_at=None, **others)
    return connection.execute(ending).rowcount > 0


def _queue_again(connection: Connection, which: ColumnElement[bool], lost_attempts: ColumnElement[int]) -> bool:
    again = update(jobs).values(
        state=case((jobs.c.cancel_requested, "cancelled"), else_="queued"),
        finished_at=case((jobs.c.cancel_requested, Now())),
        lost_attempts=lost_attempts,
        **dict.fromkeys(("lease_ends_at", "fraction", "objective", "lower_bound")),
    )
    return connection.execute(again.where(which)).rowcount > 0


def announce_worker(database: Database, worker_id: str, host: str, ready_for_s: float) -> None:
    """Say that this worker is ready, or with 0 that it is not."""
    # Skipping locked rows means that no worker ever waits for one that is paused.
    outdated = select(workers.c.id).where(or_(workers.c.id == worker_id, workers.c.lease_ends_at < Now()))
    announcement = database.insert(workers).values(id=worker_id, host=host, lease_ends_at=Now() + ready_for_s)
    with database.transaction() as connection:
        connection.execute(delete(workers).where(workers.c.id.in_(outdated.with_for_update(skip_locked=True))))
        if ready_for_s:
            connection.execute(announcement.on_conflict_do_nothing())


def ready_hosts(database: Database) -> set[str]:
    with database.reading() as connection:
        return set(connection.scalars(select(workers.c.host).where(workers.c.lease_ends_at >= Now())))
