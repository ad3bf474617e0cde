"""`/optimize`, `/jobs` and `/plans`: planning jobs, and the plans that they make.

A plan may be tens of megabytes, so it goes from the database to the client as bytes, and is never parsed here.
"""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Request, Response, status
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from agora_service.api.bodies import departure
from agora_service.api.errors import BAD_INPUT, RETRY_SOON, refusals
from agora_service.api.spool import spooled
from agora_service.jobs.precheck import precheck
from agora_service.jobs.queue import Fault, JobQueue, KeyReusedError, PlanningJob, QueueFullError
from agora_service.jobs.service import Jobs, NoSolverError
from agora_service.model import Plan
from agora_service.model.errors import StorageError
from agora_service.problems.counting import check_json_counts
from agora_service.settings import Settings
from agora_service.sizing import Price
from agora_service.storage.tables import JobState

_ID = re.compile(r"[0-9a-f]{32}")
_KEY = re.compile(r"[ -~]{1,255}")
_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;=])", re.IGNORECASE)
_CHECKED_HERE_BYTES = 2**13
_STATUS_OF: dict[Fault, int] = {"bad_input": BAD_INPUT, "internal": 500}

_Prefer = Annotated[list[str] | None, Header(description="`respond-async` asks for a job in place of a plan.")]
_Key = Annotated[str | None, Header(description="Sending the same key and body again gives the same job.")]


class JobProgress(BaseModel):
    """How far the search has come."""

    fraction: float = Field(description="The share of the limit that is used, from 0 to 1. A proof ends it sooner.")
    objective: float | None = Field(description="Of the best plan so far.")
    lower_bound: float | None


class JobStatus(BaseModel):
    """A request for a plan. `done`, `failed` and `cancelled` are final."""

    id: str
    state: JobState
    attempt: int = Field(description="How many times it has been started.")
    cancel_requested: bool
    progress: JobProgress | None = Field(description="While it is `running`.")
    created_at: datetime
    started_at: datetime | None = Field(description="Of the latest attempt.")
    finished_at: datetime | None
    detail: str | None = Field(description="Why it `failed`.")
    plan_id: str | None
    plan: Plan | None = Field(description="Once it is `done`; for a `cancelled` job, the best so far, if any.")


_ALWAYS = {401: "The token is missing or wrong.", 503: "The database cannot be reached, or no solver is running."}
_READ_REPLIES = refusals(BAD_INPUT, own=_ALWAYS | {404: "There is none with this id."})
_OPTIMIZE_REPLIES = refusals(
    own={
        **_ALWAYS,
        409: "The job was cancelled before it had a plan.",
        413: "The problem is too large.",
        BAD_INPUT: "Bad input, or an idempotency key that was used with another body.",
        429: "The queue is full.",
    }
) | {202: {"model": JobStatus, "description": "The job is stored. `Location` says where to read it."}}


def make_router(settings: Settings, jobs: Jobs) -> APIRouter:
    router = APIRouter()

    @router.post("/optimize", operation_id="optimize", response_model=Plan, responses=_OPTIMIZE_REPLIES)
    async def optimize(request: Request, prefer: _Prefer = None, idempotency_key: _Key = None) -> Response:
        """Choose each task's option and start. A problem with no solution also gets 200: see `status` and `reason`."""
        if idempotency_key is not None and not _KEY.fullmatch(idempotency_key):
            raise HTTPException(BAD_INPUT, "Make Idempotency-Key 1 to 255 printable ASCII characters, such as a UUID.")
        is_async = any(map(_RESPOND_ASYNC.search, prefer or ()))
        async with spooled(request) as body:
            if body.content is not None and (not is_async or body.size <= _CHECKED_HERE_BYTES):
                job = await run_in_threadpool(_submit, body.content, jobs, idempotency_key, settings.prices, is_async)
            else:
                job = await body.hand_to(_submit, jobs.queue, idempotency_key, settings.prices, is_async)
                await run_in_threadpool(jobs.announce, job)
        if is_async:
            return await run_in_threadpool(_accept, jobs, job, request.scope.get("root_path", ""))
        return await _answer(jobs, job, request, will_ask_again=idempotency_key is not None)

    @router.get("/jobs/{job_id}", operation_id="read_job", response_model=JobStatus, responses=_READ_REPLIES)
    def read_job(job_id: str) -> Response:
        """See how far a job has come, and its plan once it has one."""
        return _status(jobs, jobs.job(job_id) if _ID.fullmatch(job_id) else None)

    @router.delete("/jobs/{job_id}", operation_id="cancel_job", response_model=JobStatus, responses=_READ_REPLIES)
    def cancel_job(job_id: str) -> Response:
        """Cancel a job. One that is running ends in a moment, with its best plan so far. One that has ended stays."""
        return _status(jobs, jobs.cancel(job_id) if _ID.fullmatch(job_id) else None)

    @router.get("/plans/{plan_id}", operation_id="read_plan", response_model=Plan, responses=_READ_REPLIES)
    def read_plan(plan_id: str) -> Response:
        """Read a stored plan."""
        return _plan(jobs, plan_id)

    return router


def _submit(
    body: bytes, queue: JobQueue, key: str | None, prices: Sequence[Price] | None, is_async: bool
) -> PlanningJob:
    """A problem that is past a limit never waits in the queue. A client that waits is told the rest by its solver."""
    check_json_counts(body)
    if is_async:
        precheck(body, prices)
    try:
        return queue.submit(body, key)
    except QueueFullError as error:
        raise HTTPException(status.HTTP_429_TOO_MANY_REQUESTS, str(error), RETRY_SOON) from None
    except KeyReusedError as error:
        raise HTTPException(BAD_INPUT, str(error)) from None


def _accept(jobs: Jobs, job: PlanningJob, root_path: str) -> Response:
    reply = _status(jobs, job)
    reply.status_code = status.HTTP_202_ACCEPTED
    reply.headers.update({"Location": f"{root_path}/jobs/{job.id}", "Preference-Applied": "respond-async"})
    return reply


async def _answer(jobs: Jobs, job: PlanningJob, request: Request, *, will_ask_again: bool) -> Response:
    """Wait for the job's plan. A job that nobody can come back for is cancelled when the waiting ends early."""
    ended = None
    try:
        ended = await _wait(jobs, job, request)
    finally:
        if ended is None and not will_ask_again:
            with suppress(StorageError):
                await asyncio.to_thread(jobs.cancel, job.id)
    if ended and ended.plan_id:
        reply = await run_in_threadpool(_plan, jobs, ended.plan_id)
        reply.headers["Content-Location"] = f"{request.scope.get('root_path', '')}/plans/{ended.plan_id}"
        return reply
    if ended and ended.fault:
        raise HTTPException(_STATUS_OF[ended.fault], ended.detail)
    raise HTTPException(status.HTTP_409_CONFLICT, f"Job {job.id} was cancelled before it had a plan. Send it anew.")


async def _wait(jobs: Jobs, job: PlanningJob, request: Request) -> PlanningJob | None:
    """Return the job once it has ended, or None if the client leaves first."""
    ending, leaving = asyncio.create_task(jobs.finished(job.id)), asyncio.create_task(departure(request))
    try:
        await asyncio.wait([ending, leaving], return_when=asyncio.FIRST_COMPLETED)
        return ending.result() if ending.done() else None
    except NoSolverError as error:
        raise HTTPException(status.HTTP_503_SERVICE_UNAVAILABLE, str(error), RETRY_SOON) from None
    finally:
        ending.cancel()
        leaving.cancel()


def _status(jobs: Jobs, job: PlanningJob | None) -> Response:
    if job is None:
        raise HTTPException(status.HTTP_404_NOT_FOUND, "No such job. Check the id; old jobs may have been pruned.")
    plan = jobs.plan_json(job.plan_id) if job.plan_id else None
    return Response(_status_json(job, plan), media_type="application/json")


def _plan(jobs: Jobs, plan_id: str) -> Response:
    if not _ID.fullmatch(plan_id) or (plan := jobs.plan_json(plan_id)) is None:
        raise HTTPException(status.HTTP_404_NOT_FOUND, "No such plan. Check the id; old plans may have been pruned.")
    return Response(plan, media_type="application/json")


def _status_json(job: PlanningJob, plan_json: bytes | None) -> bytes:
    progress = {"fraction": job.fraction or 0.0, "objective": job.objective, "lower_bound": job.lower_bound}
    own = {name: getattr(job, name) for name in JobStatus.model_fields.keys() - {"progress", "plan"}}
    status = JobStatus.model_validate(own | {"progress": progress if job.state == "running" else None, "plan": None})
    without_plan = status.model_dump_json(exclude={"plan"}).encode()
    return b"".join((without_plan.removesuffix(b"}"), b',"plan":', plan_json or b"null", b"}"))
