"""Celery's settings, and a sender's side of a task. Redis may lose anything, since the database is the record."""

import logging
import math
import ssl
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from celery import Celery, states
from celery.backends.redis import RedisBackend

from agora_service.jobs.leases import NoWorkerError
from agora_service.settings import Settings, SettingsError

SOLVE = "agora.solve"
CHORE_NODE = "chores"
"""What the name of a Celery node starts with, if it runs the tasks other than solves."""

_PREFIX = "agora:"
_TIMEOUT_S = 2
_REST_S = 1.0
_ROLL_CALL_S = 1.0
_LONGEST_SILENCE_S = 5.0
_SHORTEST_POLL_S, _LONGEST_POLL_S = 0.01, 0.25
_POLL_SHARE_OF_WAIT = 0.1

_log = logging.getLogger(__name__)


class PolledResults(RedisBackend):  # type: ignore[misc]
    def on_task_call(self, producer: object, task_id: str) -> None:
        """Subscribe to nothing: Celery's subscription does not outlive a long outage of Redis."""


def celery_app(settings: Settings, **transport_options: object) -> Celery:
    """Each task has a queue of its own name, which a worker serves in turn, so that no kind waits behind another."""
    if settings.broker_url is None:
        raise SettingsError("Celery needs a broker. Set AGORA_BROKER_URL as for the service.")
    url = settings.broker_url.get_secret_value()
    app = Celery("agora", broker=url, set_as_current=False)
    # Unlike the usual settings, these win over a CELERY_BROKER_URL or a CELERY_RESULT_BACKEND that is Airflow's.
    app.backend_cls = f"{__name__}:{PolledResults.__name__}+{url}"
    app.conf.update(broker_read_url=url, broker_write_url=url)
    app.conf.update(
        accept_content=["json"],
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "global_keyprefix": _PREFIX,  # Apart from other users of Celery on the same Redis.
            "socket_connect_timeout": _TIMEOUT_S,
            "socket_keepalive": True,
            **transport_options,
        },
        # What Celery assumes for a broker whose URL says nothing of certificates.
        redis_backend_use_ssl={"ssl_cert_reqs": ssl.CERT_NONE} if url.startswith("rediss:") else None,
        redis_socket_connect_timeout=_TIMEOUT_S,
        redis_socket_timeout=_TIMEOUT_S,
        result_backend_transport_options={"global_keyprefix": _PREFIX, "retry_policy": {"max_retries": 0}},
        result_expires=3600,
        task_acks_late=True,
        task_reject_on_worker_lost=True,
        task_routes=[lambda name, *_, **__: {"queue": name}],
        task_publish_retry=False,
        task_send_sent_event=True,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_prefetch_count_reduction=False,
        worker_prefetch_multiplier=1,
        worker_send_task_events=True,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    return app


class Broker:
    """For any number of threads. Rather than wait for a Redis that is away, it raises `NoWorkerError`."""

    def __init__(self, settings: Settings) -> None:
        self._app = celery_app(settings, socket_timeout=_TIMEOUT_S, max_retries=0)
        self._lease_s, self._most_sends = settings.job_lease_s, settings.job_attempts
        self._failed_at: float | None = None
        self._silent_at = -math.inf
        self._closing = threading.Event()

    def send(self, name: str, arguments: Sequence[object], **options: object) -> str:
        """Return the task's id."""
        with self._reaching(), self._app.connection_for_write() as connection:
            return str(self._app.send_task(name, arguments, connection=connection, retry=False, **options).id)

    def check(self) -> None:
        """Raise if Redis is away, or if no worker answered a moment ago."""
        if time.monotonic() < self._silent_at + self._lease_s:
            raise NoWorkerError("No worker answered a moment ago.")
        with self._reaching():
            self._app.backend.client.ping()

    def call(self, name: str, arguments: Sequence[object]) -> Any:
        """Return a task's result, or raise its error. It must be harmless to repeat, as a lost one is sent again."""
        for _ in range(self._most_sends):
            task_id = self.send(name, arguments, expires=self._lease_s)
            if ended := self._end_of(task_id):
                if ended["status"] == states.FAILURE:
                    raise ended["result"]
                return ended["result"]
            _log.warning("No worker has task %s (%s), so it is taken as lost.", task_id, name)
        raise NoWorkerError(f"No worker has finished {name}.")

    def close(self) -> None:
        """Stop waiting for results."""
        self._closing.set()

    def _end_of(self, task_id: str) -> dict[str, Any] | None:
        """None once no worker has had it for a lease. Redis itself would take an hour to deliver it again."""
        sent_at = asked_at = answered_at = held_at = time.monotonic()
        while not self._closing.wait(_poll_s(time.monotonic() - sent_at)):
            with self._reaching():
                task: dict[str, Any] = self._app.backend.get_task_meta(task_id, cache=False)
                if task["status"] in states.READY_STATES:
                    self._app.backend.forget(task_id)
                    return None if task["status"] == states.REVOKED else task
            if asked_at > answered_at + min(_LONGEST_SILENCE_S, self._lease_s):
                self._silent_at = asked_at
                raise NoWorkerError("No worker answers.")
            if asked_at > held_at + self._lease_s:
                return None
            if time.monotonic() > asked_at + 2 * _ROLL_CALL_S:
                asked_at = time.monotonic()
                answers = self._roll_call(task_id)
                answered_at = asked_at if answers else answered_at
                held_at = asked_at if any(task_id in held for held in answers) else held_at
        raise NoWorkerError("The service is stopping.")

    def _roll_call(self, task_id: str) -> list[dict[str, object]]:
        with self._reaching(), self._app.connection_for_write() as connection:
            nodes = self._app.control.inspect(timeout=_ROLL_CALL_S, connection=connection).query_task(task_id) or {}
        return [held for name, held in nodes.items() if name.startswith(CHORE_NODE)]

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        """After a failure it rests, or a Redis that hangs would cost every caller its timeout."""
        if (failed_at := self._failed_at) is not None and time.monotonic() < failed_at + _REST_S:
            raise NoWorkerError("The broker could not be reached a moment ago.")
        try:
            yield
        except Exception as error:  # Celery, Kombu and Redis each have errors of their own.
            if self._failed_at is None:
                _log.warning("The broker cannot be reached, so work goes on without it: %s", error)
            self._failed_at = time.monotonic()
            raise NoWorkerError("The broker cannot be reached.") from error
        if failed_at is not None:
            self._failed_at = None
            _log.info("The broker is back.")


def _poll_s(waited_s: float) -> float:
    return min(max(_POLL_SHARE_OF_WAIT * waited_s, _SHORTEST_POLL_S), _LONGEST_POLL_S)


class JobSender:
    """Sends each planning job's task from a thread of its own, so that no request waits for the broker."""

    is_ready = True
    """Workers find a job whose message never came."""

    def __init__(self, settings: Settings) -> None:
        self._broker = Broker(settings)
        self._thread = ThreadPoolExecutor(1, "agora-sender")

    def start(self) -> None:
        self._thread.submit(self._broker.check)  # A wrong URL shows in the log now.

    def ask_for(self, job_id: str) -> None:
        with suppress(RuntimeError):  # It is closed.
            self._thread.submit(self._broker.send, SOLVE, [job_id], ignore_result=True)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
