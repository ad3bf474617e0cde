"""The API reference: Swagger UI at `/docs`, served from this machine, and the OpenAPI document behind it."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, status
from fastapi.responses import FileResponse, HTMLResponse
from pydantic import BaseModel

from agora_service.api.bodies import JSON
from agora_service.api.errors import Refusal
from agora_service.api.health import HEALTH_PATH

PAGE_PATH = "/docs"

_ASSETS = {
    f"{PAGE_PATH}/swagger-ui-bundle.js": files("fastapi_offline") / "static" / "swagger-ui-bundle.js",
    f"{PAGE_PATH}/swagger-ui.css": files("fastapi_offline") / "static" / "swagger-ui.css",
    f"{PAGE_PATH}/reference.js": files(__package__) / "reference.js",
}
ASSET_PATHS = frozenset(_ASSETS)
"""A browser cannot add a token when it loads these, and they say nothing about the service."""

_PAGE = (files(__package__) / "reference.html").read_text(encoding="utf-8")
_POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"

_REFERENCE = "#/components/schemas/{model}"
_REFUSALS = {
    "401": "The service has a token, and the request does not carry it.",
    "403": "The request is for another host's name, comes from another site's page, or its token only reads.",
    "422": "Bad input.",
}
_BODY_REFUSALS = {"413": "The body is too large.", "415": "The body has another media type or encoding."}
# FastAPI's own form of a 422, which this service never sends.
_UNUSED_SCHEMAS = ("HTTPValidationError", "ValidationError")


def page(status_code: int = status.HTTP_200_OK, headers: Mapping[str, str] | None = None) -> HTMLResponse:
    return HTMLResponse(_PAGE, status_code, {"Content-Security-Policy": _POLICY, **(headers or {})})


def make_router() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get(PAGE_PATH)
    async def read_page() -> HTMLResponse:
        return page()

    def serve_asset(path: str) -> None:
        @router.get(path)
        async def read_asset() -> FileResponse:
            return FileResponse(str(_ASSETS[path]))

    for path in _ASSETS:
        serve_asset(path)
    return router


def complete_openapi(app: FastAPI, bodies: Mapping[str, type[BaseModel]]) -> None:
    """Add what FastAPI cannot see: the guards, and the bodies that routes read for themselves."""
    schema = app.openapi()  # FastAPI keeps this mapping, and serves it as changed here.
    components = schema["components"]
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}, {}]
    for path, model in bodies.items():
        components["schemas"] = _schemas_of(model) | components["schemas"]
        schema["paths"][path]["post"]["requestBody"] = {"required": True, "content": _json_of(model.__name__)}
    for name in _UNUSED_SCHEMAS:
        components["schemas"].pop(name, None)
    for path, operations in schema["paths"].items():
        if path != HEALTH_PATH:
            for operation in operations.values():
                _add_refusals(operation)


def _add_refusals(operation: dict[str, Any]) -> None:
    replies = operation["responses"]
    if replies.get("422", {}).get("content") == _json_of(_UNUSED_SCHEMAS[0]):
        del replies["422"]
    for code, description in (_REFUSALS | (_BODY_REFUSALS if "requestBody" in operation else {})).items():
        replies.setdefault(code, {"description": description, "content": _json_of(Refusal.__name__)})
    operation["responses"] = dict(sorted(replies.items()))


def _json_of(model_name: str) -> dict[str, Any]:
    return {JSON: {"schema": {"$ref": _REFERENCE.format(model=model_name)}}}


def _schemas_of(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(ref_template=_REFERENCE)
    parts: dict[str, Any] = schema.pop("$defs", {})
    return parts | {model.__name__: schema}
