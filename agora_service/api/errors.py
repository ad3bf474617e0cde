"""Every refusal is one sentence or two in `detail`."""

import logging
from collections.abc import Mapping
from typing import Any

from anyio import BrokenWorkerProcess
from fastapi import FastAPI, Request, status
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from agora_predictor import PredictorError
from agora_service.model import ProblemError
from agora_service.model.errors import StorageError
from agora_service.storage.database import DatabaseDamagedError, DatabaseUnavailableError
from agora_service.text.errors import quoted, shortened

TOO_LARGE = 413
BAD_INPUT = 422
CLIENT_LEFT = 499
"""Nobody receives it. It keeps an abandoned request from being logged and counted as the service's failure."""

RETRY_SOON = {"Retry-After": "5"}

_REFUSALS = {
    413: "The body is too large.",
    415: "The body has the wrong media type.",
    422: "Bad input.",
    429: "Too much is being uploaded at once.",
    503: "The database cannot be reached.",
}


_log = logging.getLogger(__name__)


class Refusal(BaseModel):
    """Why a request was not carried out."""

    detail: str = Field(description="Names the item and the fix.")


def refusals(*codes: int, own: Mapping[int, str] | None = None) -> dict[int | str, dict[str, Any]]:
    """A route's refusals, for the API reference. `own` are those that it describes in its own words."""
    descriptions = {code: _REFUSALS[code] for code in codes} | dict(own or {})
    return {code: {"model": Refusal, "description": text} for code, text in descriptions.items()}


def refuse(status_code: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse(Refusal(detail=shortened(detail)).model_dump(), status_code, headers)


def report_refusals(app: FastAPI) -> None:
    @app.exception_handler(ProblemError)
    @app.exception_handler(PredictorError)
    async def explained(_: Request, error: ValueError) -> JSONResponse:
        return refuse(BAD_INPUT, str(error))

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        return refuse(error.status_code, str(error.detail), error.headers)

    # FastAPI's own reply echoes the input, which may be huge, or a NaN that JSON cannot hold.
    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        return refuse(BAD_INPUT, f"{quoted('.'.join(map(str, first['loc'])), longest=200)}: {first['msg']}.")

    @app.exception_handler(DatabaseUnavailableError)
    async def unavailable(_: Request, error: DatabaseUnavailableError) -> JSONResponse:
        _log.warning("%s", error)
        detail = "The database cannot be used just now. The service's log has the cause. Try again shortly."
        return refuse(status.HTTP_503_SERVICE_UNAVAILABLE, detail, RETRY_SOON)

    @app.exception_handler(DatabaseDamagedError)
    async def damaged(_: Request, error: DatabaseDamagedError) -> JSONResponse:
        _log.error("%s", error)
        detail = "The database is damaged. The service's log has the cause. Restore it from a backup."
        return refuse(status.HTTP_503_SERVICE_UNAVAILABLE, detail, RETRY_SOON)

    @app.exception_handler(StorageError)
    async def unreadable(_: Request, error: StorageError) -> JSONResponse:
        _log.error("%s", error)
        return refuse(status.HTTP_500_INTERNAL_SERVER_ERROR, str(error))

    @app.exception_handler(BrokenWorkerProcess)
    async def interrupted(_: Request, __: BrokenWorkerProcess) -> JSONResponse:
        detail = "The process that worked on this request ended, perhaps for lack of memory. Try again shortly."
        _log.error("%s", detail)
        return refuse(status.HTTP_503_SERVICE_UNAVAILABLE, detail, RETRY_SOON)

    @app.exception_handler(ClientDisconnect)
    async def abandoned(_: Request, __: ClientDisconnect) -> JSONResponse:
        return refuse(CLIENT_LEFT, "The client left before its request was complete.")
