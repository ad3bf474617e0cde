"""`/health`: whether a balancer should send requests here, and how much work is waiting."""

from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, status
from pydantic import BaseModel, Field

from agora_service.api.errors import RETRY_SOON, refusals
from agora_service.live.replica import Replica
from agora_service.version import installed_version

HEALTH_PATH = "/health"

_NOT_READY = "The service cannot solve just now: it is warming up, or has no worker."
_NOT_WRITABLE = "The database cannot be reached or written, so outcomes are refused. The service's log has the cause."

_Only = Annotated[Literal["live"] | None, Query(description="Judge only whether tasks can be admitted.")]


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    version: str
    leader: bool = Field(description="Whether this replica admits the tasks. Any other forwards to the one that does.")
    outcomes_to_learn: int = Field(description="Stored outcomes that are not in a history yet.")
    learning_lag_s: float = Field(description="The age of the oldest of those.")


def make_router(replica: Replica, live_trouble: Callable[[], str | None], can_solve: Callable[[], bool]) -> APIRouter:
    router, version = APIRouter(), installed_version()

    def trouble(only: str | None) -> str | None:
        live = replica.leading
        if not (replica.can_write or (only and live and live.term.is_alone)):
            return _NOT_WRITABLE
        return live_trouble() or (None if only or can_solve() else _NOT_READY)

    # A coroutine, so that it never waits for a worker thread.
    @router.get(
        HEALTH_PATH,
        operation_id="health",
        openapi_extra={"security": []},
        responses=refusals(422, own={503: "It cannot store outcomes, admit tasks or solve just now."}),
    )
    async def health(only: _Only = None) -> Health:
        """Whether the service can store, admit and solve. It needs no token."""
        if detail := trouble(only):
            raise HTTPException(status.HTTP_503_SERVICE_UNAVAILABLE, detail, RETRY_SOON)
        outcomes, oldest_s = replica.outcome_backlog
        leads = replica.leading is not None
        return Health(version=version, leader=leads, outcomes_to_learn=outcomes, learning_lag_s=round(oldest_s, 1))

    return router
