"""`/controls`, `/approvals` and `/explanations`: what people decide about live tasks, and why each has its size."""

from collections.abc import Callable
from typing import Annotated, TypeVarTuple

from fastapi import APIRouter, Body, HTTPException, Query, Request, status
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from agora_service.api.background import in_process
from agora_service.api.errors import refusals
from agora_service.live.controls.desk import ControlDesk
from agora_service.live.controls.records import (
    LONGEST_NAME,
    Actor,
    Approvals,
    Changes,
    ControlRequest,
    ControlState,
    Scope,
    StepBack,
)
from agora_service.live.decisions import TaskExplanation, explain_task
from agora_service.model.quantities import Name
from agora_service.settings import Settings
from agora_service.storage.database import Database

_Arguments = TypeVarTuple("_Arguments")


class _Scoped(BaseModel):
    # A misspelt or empty name must not come to mean everything.
    model_config = ConfigDict(extra="forbid")

    dag: Name | None = Field(default=None, description="Without it, everything.")
    task: Name | None = Field(default=None, description="Without it, the whole DAG.")

    @property
    def scope(self) -> Scope:
        return Scope.of(self.dag, self.task)


class _Listing(_Scoped):
    limit: int = Field(default=100, ge=1, le=10_000)


class _Signed(_Scoped):
    by: str | None = Field(default=None, max_length=LONGEST_NAME, description="Your name, for the record of changes.")


class _Undoing(_Signed):
    to: StepBack = "previous"


class _Deciding(_Signed):
    size: Name | None = Field(
        default=None, description="The size that you saw. If another waits by now, it is refused."
    )


class _Banning(_Signed):
    size: Name


def actor_of(request: Request, name: str | None, way: str = "HTTP") -> Actor:
    return Actor(name, way + (f" from {request.client.host}" if request.client else ""))


async def carry_out(
    change: Callable[[ControlDesk, Scope, *_Arguments], ControlState],
    desk: ControlDesk,
    scope: Scope,
    *arguments: *_Arguments,
) -> ControlState:
    """Pinning everything reads each DAG's runs, which would keep the web process from admitting tasks."""
    is_pin = any(isinstance(each, ControlRequest) and each.mode == "pin" for each in arguments)
    if is_pin and scope.dag is None:
        return await in_process("requests", change, desk, scope, *arguments)
    return await run_in_threadpool(change, desk, scope, *arguments)


def make_router(settings: Settings, database: Database) -> APIRouter:
    router = APIRouter(tags=["Control"], responses=refusals(422, 503))

    def desk(request: Request, name: str | None = None) -> ControlDesk:
        return ControlDesk(database, settings, actor_of(request, name))

    @router.put("/controls", operation_id="set_control")
    async def set_control(
        request: Request, query: Annotated[_Signed, Query()], asked: Annotated[ControlRequest, Body()]
    ) -> ControlState:
        """Control a task, a DAG or everything. The nearest control wins, from the next task on."""
        return await carry_out(ControlDesk.set, desk(request, query.by), query.scope, asked)

    @router.get("/controls", operation_id="read_control")
    def read_control(request: Request, query: Annotated[_Scoped, Query()]) -> ControlState:
        """See what holds for a task, a DAG or everything, and every control within it."""
        return desk(request).state(query.scope)

    @router.delete("/controls", operation_id="clear_control")
    def clear_control(request: Request, query: Annotated[_Signed, Query()]) -> ControlState:
        """Remove the control that is set exactly here, so that a wider one holds."""
        return desk(request, query.by).clear(query.scope)

    @router.post("/controls/undo", operation_id="undo_size")
    def undo_size(request: Request, query: Annotated[_Undoing, Query()]) -> ControlState:
        """Take a task back to its previous size, or to as written, and keep it there."""
        return desk(request, query.by).undo(query.scope, query.to)

    @router.put("/controls/bans", operation_id="ban_size")
    def ban_size(request: Request, query: Annotated[_Banning, Query()]) -> ControlState:
        """Ban one size of a task."""
        return desk(request, query.by).ban(query.scope, query.size)

    @router.delete("/controls/bans", operation_id="unban_size")
    def unban_size(request: Request, query: Annotated[_Banning, Query()]) -> ControlState:
        """Lift the ban on one size of a task."""
        return desk(request, query.by).unban(query.scope, query.size)

    @router.get("/controls/changes", operation_id="list_changes")
    def list_changes(request: Request, query: Annotated[_Listing, Query()]) -> Changes:
        """List who changed what, and when."""
        return desk(request).changes(query.scope, query.limit)

    @router.get("/approvals", operation_id="list_approvals")
    def list_approvals(request: Request, query: Annotated[_Scoped, Query()]) -> Approvals:
        """List the sizes that wait for a person, with their evidence, saving and risk."""
        return desk(request).approvals(query.scope)

    @router.post("/approvals/approve", operation_id="approve_size")
    def approve_size(request: Request, query: Annotated[_Deciding, Query()]) -> ControlState:
        """Let a task take the size that waits."""
        return desk(request, query.by).approve(query.scope, query.size)

    @router.post("/approvals/reject", operation_id="reject_size")
    def reject_size(request: Request, query: Annotated[_Deciding, Query()]) -> ControlState:
        """Refuse the size that waits, and ban it."""
        return desk(request, query.by).reject(query.scope, query.size)

    @router.get("/explanations", operation_id="explain_task", responses=refusals(own={404: "No such task is known."}))
    async def read_explanation(request: Request, query: Annotated[_Scoped, Query()]) -> TaskExplanation:
        """See why a live task got its size in its latest tries."""
        explanation = await in_process("pages", explain_task, query.scope, desk(request))
        if not explanation.is_known:
            raise HTTPException(status.HTTP_404_NOT_FOUND, explanation.reason)
        return explanation

    return router
