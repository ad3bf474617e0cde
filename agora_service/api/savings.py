"""`/savings` and `/savings.csv`: what resizing has saved."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from agora_service.analysis.savings import DEFAULT_DAYS, MAX_DAYS
from agora_service.analysis.savings.accounts import Savings
from agora_service.analysis.savings.measuring import measure_savings
from agora_service.api.background import Background
from agora_service.api.errors import refusals
from agora_service.report.savings import savings_csv
from agora_service.storage.database import Database

_Days = Annotated[int, Query(ge=1, le=MAX_DAYS, description="How far back the resized runs go.")]


def make_router(background: Background) -> APIRouter:
    router = APIRouter(tags=["Savings"], responses=refusals(422, 503))

    @router.get("/savings", operation_id="read_savings", response_model=Savings)
    async def read_savings(days: _Days = DEFAULT_DAYS) -> Response:
        """What resized runs realised against earlier measured runs, and apart from that, what was predicted."""
        return Response(await background.read(_json, days), media_type="application/json")

    @router.get(
        "/savings.csv",
        operation_id="export_savings",
        response_class=Response,
        responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
    )
    async def export_savings(days: _Days = DEFAULT_DAYS) -> Response:
        """The same for a spreadsheet, with a row for each task and unit."""
        return csv_reply(await background.read(_csv, days))

    return router


def csv_reply(text: str, name: str = "agora-savings.csv") -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return Response(text, headers=headers, media_type="text/csv")


def _json(database: Database, days: int) -> str:
    return measure_savings(database, days).model_dump_json()


def _csv(database: Database, days: int) -> str:
    return savings_csv(measure_savings(database, days))
