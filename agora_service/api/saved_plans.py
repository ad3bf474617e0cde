"""`/saved-plans`: plans for live runs to follow, and the choice among them."""

from typing import Annotated, TypeVar

from fastapi import APIRouter, HTTPException, Path, Query, Request, Response, status

from agora_service.api.bodies import JSON, BodyRule, parse_body_as
from agora_service.api.errors import refusals
from agora_service.api.spool import spooled
from agora_service.live.saved_plans import LARGEST_NUMBER, SavedPlan, SavedPlanList, SavedPlans
from agora_service.model import Plan
from agora_service.storage.database import Database

PATH = "/saved-plans"
BODY_RULE = BodyRule(64 * 2**20)
"""A plan of 11,000 tasks takes 9 MB as it is printed."""

_Number = Annotated[int, Path(ge=1, le=LARGEST_NUMBER)]
_Found = TypeVar("_Found")


def make_router(database: Database) -> APIRouter:
    saved = SavedPlans(database)
    router = APIRouter(prefix=PATH, tags=["Saved plans"], responses=refusals(503))
    by_number = refusals(422, own={404: "No plan has this number."})

    @router.post("", operation_id="save_plan", status_code=201, responses=refusals(413, 415, 422))
    async def save_plan(request: Request, note: Annotated[str | None, Query(max_length=500)] = None) -> SavedPlan:
        """Keep a plan as a new version, and have the next runs of its DAGs follow it."""
        async with spooled(request) as body:
            return await body.hand_to(_save, saved, note)

    @router.get("", operation_id="list_saved_plans")
    def list_saved_plans() -> SavedPlanList:
        """Every version, and how many DAGs follow each."""
        return SavedPlanList(plans=saved.versions())

    @router.get("/{number}", operation_id="read_saved_plan", response_model=Plan, responses=by_number)
    def read_saved_plan(number: _Number) -> Response:
        """The plan itself."""
        return Response(_found(saved.document(number), number), media_type=JSON)

    @router.post("/{number}/use", operation_id="use_saved_plan", responses=by_number)
    def use_saved_plan(number: _Number) -> SavedPlan:
        """Go back to a version, for all of its DAGs."""
        return _found(saved.use(number), number)

    @router.post("/{number}/withdraw", operation_id="withdraw_saved_plan", responses=by_number)
    def withdraw_saved_plan(number: _Number) -> SavedPlan:
        """Have no DAG follow this version. Those that did are planned live again."""
        return _found(saved.withdraw(number), number)

    return router


def _save(content: bytes, saved: SavedPlans, note: str | None) -> SavedPlan:
    return saved.save(parse_body_as(content, Plan), note)


def _found(found: _Found | None, number: int) -> _Found:
    if found is None:
        raise HTTPException(
            status.HTTP_404_NOT_FOUND,
            f"No saved plan has the number {number}. See 'agora plans list' or GET /saved-plans.",
        )
    return found
