"""What an operator watches: `/metrics` and the log of requests.

Every label of a metric takes its values from a fixed set, whatever requests arrive.
"""

import asyncio
import logging
import math
import re
import time
from collections.abc import Iterator
from http import HTTPMethod
from typing import get_args
from uuid import uuid4

from fastapi import APIRouter, Response, status
from fastapi.responses import PlainTextResponse
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.contextvars import bound_contextvars

from agora_service.alerts.alert import AlertKind
from agora_service.alerts.sending import Sender
from agora_service.api.errors import CLIENT_LEFT, RETRY_SOON, refuse
from agora_service.dispatch import ClusterLoad
from agora_service.history.outcomes import OutcomeBacklog
from agora_service.jobs.records import SolveTimes
from agora_service.jobs.service import Jobs
from agora_service.live.replica import Replica
from agora_service.live.runs import LiveBacklog
from agora_service.storage.database import Database, DatabaseUnavailableError

_OTHER = "other"
_METHODS = frozenset(HTTPMethod)
_REQUEST_BUCKETS_S = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_SOLVE_BUCKETS_S = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
_LAG_SAMPLE_S, _OVERLOADED_LAG_S, _WARNING_EVERY_S = 0.25, 1.0, 60.0
_ID_HEADER = "X-Request-ID"
_USABLE_ID = re.compile(r"[A-Za-z0-9._:=/+-]{1,128}")

_log = logging.getLogger(__name__)


class Metrics:
    def __init__(self, jobs: Jobs, database: Database, replica: Replica, sender: Sender) -> None:
        self._registry = registry = CollectorRegistry()
        self._requests = Counter(
            "agora_http_requests", "Requests that have ended.", ("method", "route", "status"), registry=registry
        )
        self._durations = Histogram(
            "agora_http_request_duration_seconds",
            "From a request's headers to the end of its reply.",
            ("method", "route"),
            buckets=_REQUEST_BUCKETS_S,
            registry=registry,
        )
        self._lag = Histogram(
            "agora_event_loop_lag_seconds",
            "How long a request would have waited for its turn, four times a second.",
            buckets=_REQUEST_BUCKETS_S,
            registry=registry,
        )
        registry.register(_JobsCollector(jobs, SolveTimes(database)))
        registry.register(_LiveCollector(replica))
        registry.register(_AlertsCollector(sender))
        ProcessCollector(registry=registry)

    def count_request(self, method: str, route: str | None, status_code: int, duration_s: float) -> None:
        """`route` is the pattern, never the path. It is None for a request that reached no route."""
        labels = (method if method in _METHODS else _OTHER, route or _OTHER)
        self._requests.labels(*labels, status_code).inc()
        self._durations.labels(*labels).observe(duration_s)

    async def watch_lag(self) -> None:
        """Until it is cancelled."""
        warned_at = -math.inf
        while True:
            due_at = time.monotonic() + _LAG_SAMPLE_S
            await asyncio.sleep(_LAG_SAMPLE_S)
            self._lag.observe(lag_s := max(time.monotonic() - due_at, 0.0))
            if lag_s > _OVERLOADED_LAG_S and due_at > warned_at + _WARNING_EVERY_S:
                _log.warning("The service is overloaded: requests wait %.1f s for their turn. Give it more CPU.", lag_s)
                warned_at = due_at

    def text(self) -> bytes:
        """In Prometheus's format. It queries the database."""
        return generate_latest(self._registry)


def make_router(metrics: Metrics) -> APIRouter:
    router = APIRouter()

    @router.get("/metrics", operation_id="read_metrics", response_class=PlainTextResponse)
    def read_metrics() -> Response:
        """Requests, jobs and solve times, for Prometheus."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


class RequestLog:
    """The outermost layer, so that it also sees what the guards refuse. It logs no query, header or body."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        reply = _Reply(send, _id_of(scope))
        started = time.perf_counter()
        with bound_contextvars(request_id=reply.request_id):
            try:
                await self._answer(scope, receive, reply)
            finally:
                self._record(scope, reply.status or CLIENT_LEFT, time.perf_counter() - started)

    async def _answer(self, scope: Scope, receive: Receive, reply: "_Reply") -> None:
        try:
            await self._app(scope, receive, reply.send)
        except asyncio.CancelledError:  # The server does this to what is still running when its grace is over.
            if reply.status is not None:
                raise
            detail = "The service is stopping. Send the request again."
            await refuse(status.HTTP_503_SERVICE_UNAVAILABLE, detail, RETRY_SOON)(scope, receive, reply.send)
        except Exception:
            _log.exception("The request failed.")
            if reply.status is None:
                detail = f"The service failed. Its log has the cause, under request id {reply.request_id}."
                await refuse(status.HTTP_500_INTERNAL_SERVER_ERROR, detail)(scope, receive, reply.send)

    def _record(self, scope: Scope, status_code: int, duration_s: float) -> None:
        method, route = scope["method"], getattr(scope.get("route"), "path_format", None)
        self._metrics.count_request(method, route, status_code, duration_s)
        fields = {"method": method, "path": scope["path"], "status": status_code, "duration_s": round(duration_s, 4)}
        _log.info("request", extra=fields)


class _JobsCollector(Collector):
    """Reads the database at each scrape, since jobs may run on other machines."""

    def __init__(self, jobs: Jobs, solve_times: SolveTimes) -> None:
        self._jobs = jobs
        self._solve_times = solve_times
        self._solves = Histogram(
            "agora_solve_duration_seconds",
            "From a solver's taking a job to its plan.",
            buckets=_SOLVE_BUCKETS_S,
            registry=None,
        )

    def collect(self) -> Iterator[Metric]:
        by_state = GaugeMetricFamily("agora_jobs", "The stored jobs in each state.", labels=["state"])
        is_up = True
        try:
            for state, count in self._jobs.counts().items():
                by_state.add_metric([state], count)
            for duration_s in self._solve_times.take_new():
                self._solves.observe(duration_s)
        except DatabaseUnavailableError as error:  # An outage is when the other figures are most wanted.
            _log.warning("%s", error)
            is_up = False
        yield by_state
        yield from self._solves.collect()
        yield GaugeMetricFamily("agora_database_up", "1 if the database answered this scrape.", is_up)
        yield GaugeMetricFamily("agora_ready", "1 if jobs can be solved without a warm-up.", self._jobs.is_ready)


class _LiveCollector(Collector):
    """Only the leader has the figures of the cluster, so a sum over replicas is right."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica

    def collect(self) -> Iterator[Metric]:
        live = self._replica.leading
        yield GaugeMetricFamily("agora_leader", "1 if this replica admits the tasks.", live is not None)
        yield GaugeMetricFamily("agora_database_writable", "1 if it takes writes.", self._replica.can_write)
        if live:
            yield from self._of_backlog(live.backlog(), self._replica.outcome_backlog)
            yield from self._of_load(live.load())

    def _of_backlog(self, own: LiveBacklog, stored: OutcomeBacklog) -> Iterator[Metric]:
        for name, meaning, value in (
            ("agora_runs_to_plan", "Live runs that have no first plan yet.", own.runs_to_plan),
            ("agora_outcomes_to_store", "Outcomes that the database has not taken yet.", own.outcomes_to_store),
            ("agora_outcomes_to_learn", "Stored outcomes that are not in a history yet.", stored.outcomes),
            ("agora_learning_lag_seconds", "The age of the oldest of those.", stored.oldest_s),
        ):
            yield GaugeMetricFamily(name, meaning, value)

    def _of_load(self, load: ClusterLoad) -> Iterator[Metric]:
        for name, meaning, amounts in (
            ("agora_capacity", "What live tasks may use at once.", load.capacity),
            ("agora_capacity_in_use", "What they hold, overdrafts included.", load.in_use),
        ):
            by_resource = GaugeMetricFamily(name, meaning, labels=["resource"])
            for resource, amount in amounts.items():
                by_resource.add_metric([resource], amount)
            yield by_resource
        yield GaugeMetricFamily("agora_held_tasks", "Live tasks that are waiting to start.", load.held)
        yield GaugeMetricFamily("agora_running_tasks", "Live tasks that hold capacity.", load.running)
        yield GaugeMetricFamily("agora_unreadable_runs", "Stored runs that could not be read.", load.unreadable_runs)
        yield CounterMetricFamily("agora_overdrafts", "Tasks that started out of turn.", load.overdrafts)
        yield CounterMetricFamily("agora_lapsed_grants", "Tasks that lost their capacity by silence.", load.lapses)
        yield CounterMetricFamily("agora_unplanned_starts", "Tasks that started with no plan.", load.unplanned_starts)


class _AlertsCollector(Collector):
    def __init__(self, sender: Sender) -> None:
        self._sender = sender

    def collect(self) -> Iterator[Metric]:
        by_kind = CounterMetricFamily("agora_alerts", "The alerts of each kind.", labels=["kind"])
        for kind in get_args(AlertKind):
            by_kind.add_metric([kind], self._sender.announced[kind])
        yield by_kind
        yield CounterMetricFamily("agora_alert_failures", "Tries that a URL did not take.", self._sender.failures)


class _Reply:
    def __init__(self, send: Send, request_id: str) -> None:
        self._send = send
        self.request_id = request_id
        self.status: int | None = None

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            MutableHeaders(scope=message).update({_ID_HEADER: self.request_id, "X-Content-Type-Options": "nosniff"})
        await self._send(message)


def _id_of(scope: Scope) -> str:
    """The caller's own id lets one request be followed through a proxy's log and ours."""
    given = Headers(scope=scope).get(_ID_HEADER, "")
    return given if _USABLE_ID.fullmatch(given) else uuid4().hex
