"""Who may send a request. These checks come before any route, so that a refused request's body is never read."""

from collections.abc import Collection, Sequence
from ipaddress import ip_address

from fastapi import Request, Response, status
from fastapi.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from agora_service.api import docs
from agora_service.api.bodies import READING_METHODS
from agora_service.api.errors import refuse
from agora_service.api.health import HEALTH_PATH
from agora_service.api.pages import visits
from agora_service.api.pages.controls import CHANGE
from agora_service.api.pages.login import CHALLENGE, LOGIN, LOGOUT, Sessions, login_page
from agora_service.api.pages.visits import COOKIE, READS_ONLY
from agora_service.settings import name_in
from agora_service.text.errors import quoted

_OPEN_PATHS = frozenset({HEALTH_PATH, LOGIN, LOGOUT, *docs.ASSET_PATHS})


class _Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    async def _refusal(self, request: Request) -> Response | None:
        raise NotImplementedError


class TokenGuard(_Guard):
    """Answers 401 unless the request carries a token, or is for a page and carries the login's cookie.

    Whoever has only the read-only token, or its cookie, gets 403 for anything but reading.
    """

    def __init__(self, app: ASGIApp, logins: Sequence[Sessions]) -> None:
        super().__init__(app)
        self._logins = logins

    async def _refusal(self, request: Request) -> Response | None:
        path = request.scope["path"]
        if path in _OPEN_PATHS:
            return None
        if sessions := self._by_token(request) or await self._by_cookie(request):
            request.scope[READS_ONLY] = sessions.reads_only
            if sessions.reads_only and request.method not in READING_METHODS:
                return refuse(status.HTTP_403_FORBIDDEN, "This token only reads. A change needs AGORA_API_TOKEN.")
            return None
        if "text/html" in request.headers.get("accept", ""):  # Both of these ask for the token.
            if path == docs.PAGE_PATH:
                return docs.page(status.HTTP_401_UNAUTHORIZED, CHALLENGE)
            if visits.is_page(path):
                return login_page(request)
        detail = "The token is missing or wrong. Send the service's token as 'Authorization: Bearer <token>'."
        return refuse(status.HTTP_401_UNAUTHORIZED, detail, CHALLENGE)

    def _by_token(self, request: Request) -> Sessions | None:
        scheme, _, token = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
        return next((each for each in self._logins if scheme.lower() == b"bearer" and each.is_token(token)), None)

    async def _by_cookie(self, request: Request) -> Sessions | None:
        """The one route that it changes anything through asks for a form's proof besides."""
        path = request.scope["path"]
        if path == CHANGE or (request.method in READING_METHODS and visits.is_page(path)):
            for sessions in self._logins:
                if await run_in_threadpool(sessions.is_open, request.cookies.get(COOKIE, "")):
                    return sessions
        return None


class HostGuard(_Guard):
    """Answers 403 to a name that is not the service's: a site can point its own at 127.0.0.1, and then read replies."""

    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str]) -> None:
        super().__init__(app)
        self._allowed = {"localhost", *allowed_hosts}

    async def _refusal(self, request: Request) -> Response | None:
        # Only HTTP/1.0 may leave the header out, and no browser speaks that.
        host = request.headers.get("host", "localhost")
        name = name_in(host)
        if request.scope["path"] == HEALTH_PATH or name in self._allowed or _is_this_machine(name):
            return None
        detail = f"The service does not answer to {quoted(host)}. Use 127.0.0.1, or add it to AGORA_ALLOWED_HOSTS."
        return refuse(status.HTTP_403_FORBIDDEN, detail)


def _is_this_machine(name: str) -> bool:
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return False


class OriginGuard(_Guard):
    """Answers 403 when a browser says that another site's page is trying to change something."""

    async def _refusal(self, request: Request) -> Response | None:
        if request.method in READING_METHODS or not _is_from_another_site(request):
            return None
        detail = "A web page of another origin cannot send this request. Send it from a program, or from /docs."
        return refuse(status.HTTP_403_FORBIDDEN, detail)


def _is_from_another_site(request: Request) -> bool:
    # The browser's own verdict comes first, because it stays right behind a proxy that rewrites `Host`.
    if (site := request.headers.get("sec-fetch-site")) is not None:
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != request.headers.get("host", "").lower()
