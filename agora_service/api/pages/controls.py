"""`/pages/controls` and `/pages/approvals`, and the one route to which every form that changes something is sent."""

from collections.abc import Mapping
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, Request, Response, status
from fastapi.concurrency import run_in_threadpool

from agora_service.api.background import Background
from agora_service.api.controls import actor_of, carry_out
from agora_service.api.pages.login import onwards, set_cookie
from agora_service.api.pages.visits import HOME, NAME_COOKIE, Visit, matching, page_reply, paged
from agora_service.live.controls.desk import ControlDesk
from agora_service.live.controls.records import LONGEST_NAME, Actor, ControlRequest, Scope
from agora_service.model import ProblemError
from agora_service.settings import Settings
from agora_service.storage.database import Database
from agora_service.text.errors import quoted, shortened
from agora_service.text.validation import parse_as

CHANGE = f"{HOME}/change"
READER = Actor(None, "a page")

_MOST_CHANGES = 1000
_NAME_KEPT_S = 365 * 86400
_FORGED = "This form was not drawn for this browser, or is from before its login. Reload the page and send it again."


def add_routes(router: APIRouter, background: Background, settings: Settings, database: Database) -> None:
    @router.get(f"{HOME}/controls")
    async def list_controls(request: Request) -> Response:
        return page_reply(await background.read(_controls_page, Visit.of(request), settings))

    @router.get(f"{HOME}/approvals")
    async def list_approvals(request: Request) -> Response:
        return page_reply(await background.read(_approvals_page, Visit.of(request), settings))

    @router.post(CHANGE)
    async def change(request: Request) -> Response:
        visit, form = Visit.of(request), dict(parse_qsl((await request.body()).decode(errors="replace")))
        if not visit.drew(form.get("proof", "")):
            return _refusal(visit, _FORGED, status.HTTP_403_FORBIDDEN)
        name = form.get("by", "").strip()[:LONGEST_NAME]
        # One form has many buttons, and each carries its own fields.
        form |= parse_qsl(form.get("do", ""))
        try:
            await _carry_out(form, ControlDesk(database, settings, actor_of(request, name, "a page")))
        except ProblemError as error:
            return _refusal(visit, shortened(str(error)), 422)
        reply = onwards(request, form.get("next", "").removeprefix(visit.root))
        set_cookie(reply, request, NAME_COOKIE, quote(name), _NAME_KEPT_S)
        return reply


async def _carry_out(form: Mapping[str, str], desk: ControlDesk) -> None:
    scope, size = Scope.of(form.get("dag", "").strip() or None, form.get("task", "").strip() or None), form.get("size")
    match form.get("action"):
        case "set":
            fields = {name: form[name] for name in ("mode", "size", "goal", "deadline") if name in form}
            if (asked := parse_as(ControlRequest, fields)).is_empty and not asked.size:
                await run_in_threadpool(desk.clear, scope)
            else:
                await carry_out(ControlDesk.set, desk, scope, asked)
        case "clear":
            await run_in_threadpool(desk.clear, scope)
        case "undo":
            await run_in_threadpool(desk.undo, scope, "written" if form.get("to") == "written" else "previous")
        case "approve" | "reject" | "ban" | "unban" as action if size:
            await run_in_threadpool(getattr(desk, action), scope, size)
        case other:
            raise ProblemError(f"The form asks for {quoted(other)}, which no page offers. Reload the page.")


def _refusal(visit: Visit, advice: str, status_code: int) -> Response:
    return page_reply(visit.render("trouble.html", title="Nothing was changed", advice=advice), status_code)


def _controls_page(database: Database, visit: Visit, settings: Settings) -> str:
    desk, dag = ControlDesk(database, settings, READER), visit.query.get("dag") or None
    return visit.render(
        "controls.html",
        state=(state := desk.state(Scope(dag))),
        listing=paged(visit, state.controls),
        changes=paged(visit, desk.changes(Scope(dag), _MOST_CHANGES).changes, key="changes"),
    )


def _approvals_page(database: Database, visit: Visit, settings: Settings) -> str:
    waiting = ControlDesk(database, settings, READER).approvals(Scope()).approvals
    found = matching(visit, waiting, lambda each: each.history_id)
    return visit.render("approvals.html", listing=paged(visit, found))
