"""`/history` and `/histories`: stored runs and bans. Names go in the query, since they may hold any character."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response, status
from pydantic import BaseModel, ConfigDict, Field

from agora_service.api.background import in_process
from agora_service.api.bodies import JSON, parse_body_as
from agora_service.api.controls import actor_of
from agora_service.api.errors import refusals
from agora_service.api.spool import spooled
from agora_service.history.bans import Ban
from agora_service.history.ids import history_id_of, task_of
from agora_service.history.records import HistorySummary, ReportedRun, StoredRun
from agora_service.history.store import StoredHistory
from agora_service.live.controls.desk import ControlDesk
from agora_service.live.controls.records import LONGEST_NAME, Scope
from agora_service.model import ProblemError, TaskRef
from agora_service.model.quantities import Name
from agora_service.settings import Settings
from agora_service.sizing.profile import MAX_RUNS
from agora_service.storage.database import Database
from agora_service.text import wording
from agora_service.text.errors import quoted


class TaskQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dag: Name | None = Field(default=None, description="With `task`, whose history it is.")
    task: Name | None = None
    history_id: Name | None = Field(default=None, description="In place of `dag` and `task`.")

    def history(self) -> str:
        if self.history_id and not (self.dag or self.task):
            return self.history_id
        if self.dag and self.task and not self.history_id:
            return history_id_of(TaskRef(self.dag, self.task))
        raise ProblemError("Name the task in the query: give both 'dag' and 'task', or else 'history_id' alone.")


class _Reading(TaskQuery):
    limit: int = Field(default=500, ge=1, le=MAX_RUNS, description="How many of the latest runs to give.")


class _Lifting(TaskQuery):
    id: Name | None = Field(default=None, description="The ban to lift. By default, all of the task's.")
    by: str | None = Field(default=None, max_length=LONGEST_NAME, description="Your name, for the record of changes.")


class RunReport(BaseModel):
    """Runs of one task, oldest first."""

    model_config = ConfigDict(extra="forbid")

    runs: list[ReportedRun] = Field(min_length=1, max_length=MAX_RUNS, fail_fast=True)


class RecordedRuns(BaseModel):
    history_id: str
    added: int = Field(description="How many of the runs were not there already.")


class TaskHistory(BaseModel):
    history_id: str
    runs: list[StoredRun] = Field(description="Oldest first.")
    bans: list[Ban] = Field(description="The sizes that went wrong, and are not offered again.")


class LiftedBans(BaseModel):
    history_id: str
    lifted: int


class Histories(BaseModel):
    histories: list[HistorySummary]


BODIES: dict[str, type[BaseModel]] = {"/history": RunReport}
"""What each route reads for itself, for the API reference."""


def make_router(settings: Settings, database: Database) -> APIRouter:
    history = StoredHistory(database, settings.sizing, settings.prices)
    router = APIRouter(tags=["History"], responses=refusals(503))

    @router.post("/history", operation_id="record_runs", responses=refusals(413, 415, 422))
    async def record_runs(request: Request, query: Annotated[TaskQuery, Query()]) -> RecordedRuns:
        """Add runs that have no event log to a task's history."""
        history_id = query.history()
        async with spooled(request) as body:
            added = await body.hand_to(_record, history_id, settings, database)
        return RecordedRuns(history_id=history_id, added=added)

    @router.get(
        "/history",
        operation_id="read_history",
        response_model=TaskHistory,
        responses=refusals(422, own={404: "Nothing is stored for the task."}),
    )
    async def read_history(query: Annotated[_Reading, Query()]) -> Response:
        """A task's latest runs, and its bans."""
        history_id = query.history()
        return Response(await in_process("requests", _read, database, history_id, query.limit), media_type=JSON)

    @router.delete("/history", operation_id="forget_history", status_code=204, responses=refusals(422))
    def forget_history(query: Annotated[TaskQuery, Query()]) -> None:
        """Remove all of a task's runs and bans, and its lesson for other tasks, as when its job has been rewritten."""
        history.forget(query.history())

    @router.delete("/history/bans", operation_id="lift_bans", responses=refusals(422))
    def lift_bans(request: Request, query: Annotated[_Lifting, Query()]) -> LiftedBans:
        """Let sizes that went wrong be offered to a task again."""
        history_id = query.history()
        if lifted := history.bans.lift(history_id, query.id):
            desk, task = ControlDesk(database, settings, actor_of(request, query.by)), task_of(history_id)
            desk.note_unban(Scope(task.dag, task.task or None), wording.count(lifted, "ban"))
        return LiftedBans(history_id=history_id, lifted=lifted)

    @router.get("/histories", operation_id="list_histories")
    def list_histories() -> Histories:
        """Every task that has a history."""
        return Histories(histories=history.summaries())

    return router


def _record(content: bytes, history_id: str, settings: Settings, database: Database) -> int:
    runs = parse_body_as(content, RunReport).runs
    return StoredHistory(database, settings.sizing, settings.prices).add_runs(history_id, runs)


def _read(database: Database, history_id: str, limit: int) -> str:
    history = StoredHistory(database)
    if runs := history.latest_runs(history_id, limit):
        return TaskHistory(history_id=history_id, runs=runs, bans=history.bans.of(history_id)).model_dump_json()
    detail = f"Nothing is stored as {quoted(history_id)}.{history.hint(history_id)} GET /histories lists what is."
    raise HTTPException(status.HTTP_404_NOT_FOUND, detail)
