"""Trades the token for a cookie, and takes it back."""

import re
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response, status
from fastapi.responses import RedirectResponse

from agora_service.api.pages.addresses import HOME, LOGIN, LOGOUT
from agora_service.api.pages.sessions import COOKIE, LIFETIME_S, Sessions
from agora_service.api.pages.visits import Visit, page_reply

CHALLENGE = {"WWW-Authenticate": "Bearer"}

# Only one of our own pages, so that a link to the login cannot lead anywhere else.
_OWN_PAGE = re.compile(rf"(?!{LOGIN}|{LOGOUT}){HOME}(/[\w-]+)+(\.csv)?(\?[!-~]*)?", re.ASCII)


def login_page(request: Request) -> Response:
    """In place of the page that was asked for, to which it leads on."""
    if request.scope["path"] == "/":  # The cookie is not sent here, so the visitor may well be logged in.
        return _onwards(request, "")
    query = request.scope["query_string"].decode("latin-1")
    return _form(request, request.scope["path"] + (f"?{query}" if query else ""), was_refused=False)


def make_router(sessions: Sessions | None) -> APIRouter:
    """Without `sessions` there is no token, and nothing to log in to."""
    router = APIRouter(include_in_schema=False)

    @router.get(LOGIN)
    async def read_login(request: Request) -> Response:
        return _onwards(request, "")

    @router.post(LOGIN)
    async def log_in(request: Request) -> Response:
        # Latin-1 keeps each byte as it was sent.
        form = dict(parse_qsl((await request.body()).decode("latin-1"), encoding="latin-1"))
        if sessions and not sessions.is_token(form.get("token", "").encode("latin-1")):
            return _form(request, form.get("next", ""), was_refused=True)
        reply = _onwards(request, form.get("next", ""))
        if sessions:
            _set_cookie(reply, request, sessions.open(), LIFETIME_S)
        return reply

    @router.post(LOGOUT)
    async def log_out(request: Request) -> Response:
        if sessions:
            sessions.close(request.cookies.get(COOKIE, ""))
        reply = _onwards(request, "")
        _set_cookie(reply, request, "", 0)
        return reply

    return router


def _form(request: Request, wanted: str, *, was_refused: bool) -> Response:
    html = Visit.of(request).render("login.html", wanted=wanted, was_refused=was_refused)
    return page_reply(html, status.HTTP_401_UNAUTHORIZED, CHALLENGE)


def _onwards(request: Request, wanted: str) -> Response:
    page = wanted if _OWN_PAGE.fullmatch(wanted) else f"{HOME}/runs"
    return RedirectResponse(request.scope.get("root_path", "") + page, status.HTTP_303_SEE_OTHER)


def _set_cookie(reply: Response, request: Request, value: str, lifetime_s: int) -> None:
    # The browser's own word on the scheme holds behind a proxy too.
    is_secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")
    path = request.scope.get("root_path", "") + HOME
    reply.set_cookie(COOKIE, value, lifetime_s, path=path, secure=is_secure, httponly=True, samesite="lax")
