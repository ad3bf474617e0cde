"""The Celery app, as in `celery -A agora_service.workers.app inspect active`."""

import os
import socket
from functools import cache

from celery import Task, signals

from agora_predictor import PredictorError
from agora_service.jobs.broker import SOLVE, celery_app
from agora_service.jobs.queue import JobQueue
from agora_service.model import ProblemError
from agora_service.model.errors import StorageError
from agora_service.settings import load_settings
from agora_service.storage.database import Database, DatabaseUnavailableError, connect_database

ON_ERRORS = {
    "autoretry_for": (DatabaseUnavailableError,),
    "retry_backoff": True,
    "throws": (ProblemError, PredictorError, StorageError),  # Their senders report them.
}

settings = load_settings()
app = celery_app(settings)

# With a receiver here, Celery leaves logging as it finds it.
signals.setup_logging.connect(lambda **_: None, weak=False)


@cache
def database() -> Database:
    """Made on first use, so that each of a pool's processes has connections of its own."""
    return connect_database(settings.database_url)


def node_options(kind: str) -> dict[str, object]:
    name = f"{kind}-{os.getpid()}@{socket.gethostname()}"
    return {"app": app, "hostname": name, "quiet": True, "without_gossip": True, "without_mingle": True}


@app.task(name=SOLVE, bind=True, ignore_result=True, max_retries=settings.job_attempts, solvers=None, **ON_ERRORS)  # type: ignore[untyped-decorator]
def solve(task: Task, job_id: str) -> str | None:
    """Make one attempt at a planning job, and return its state. Its time limit is in its problem."""
    if task.solvers is None:
        raise RuntimeError("This worker has no solver processes. Start workers with 'agora worker'.")
    has_run = task.solvers.attempt(job_id)
    job = JobQueue(database(), settings.queue_size).job(job_id)
    if has_run and job and job.state == "queued" and task.request.retries < task.max_retries:
        raise task.retry(countdown=0)
    return job.state if job else None
