"""The login, which trades the token for a cookie that opens the pages and nothing else."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response, status
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from sqlalchemy import delete, select

from agora_service.api.pages.visits import COOKIE, HOME, Visit, page_reply
from agora_service.settings import Settings
from agora_service.storage.database import Database, DatabaseUnavailableError
from agora_service.storage.tables import key_of, logouts

LOGIN = f"{HOME}/login"
LOGOUT = f"{HOME}/logout"
LIFETIME_S = 12 * 3600
CHALLENGE = {"WWW-Authenticate": "Bearer"}

# Only one of our own pages, so that a link to the login cannot lead anywhere else.
_OWN_PAGE = re.compile(rf"(?!{LOGIN}|{LOGOUT}){HOME}(/[\w-]+)+(\.csv)?(\?[!-~]*)?", re.ASCII)


class Sessions:
    """A cookie is signed, so any replica knows it and a new token voids it. Only a logout is stored."""

    def __init__(
        self, token: str, database: Database, clock: Callable[[], float] = time.time, *, reads_only: bool = False
    ) -> None:
        self.reads_only = reads_only
        secret = token.encode(errors="surrogateescape")
        self._digest = _digest(secret)
        # Slow on purpose: a stolen cookie should not help to guess a weak token.
        self._key = hashlib.scrypt(secret, salt=b"agora session", n=2**14, r=8, p=1)
        self._database, self._clock = database, clock
        self._closed: set[str] = set()

    def is_token(self, given: bytes) -> bool:
        return bool(given.strip()) and hmac.compare_digest(_digest(given), self._digest)

    def open(self) -> str:
        claim = f"{int(self._clock()) + LIFETIME_S}.{secrets.token_hex(16)}"
        return f"{claim}.{self._signature(claim)}"

    def is_open(self, cookie: str) -> bool:
        """It blocks. While the database is away, only the logouts that this process has seen count."""
        if not self._is_signed(cookie) or cookie in self._closed:
            return False
        with suppress(DatabaseUnavailableError), self._database.reading() as connection:
            if connection.execute(select(logouts).filter_by(session_key=key_of(cookie))).first():
                self._remember(cookie)
        return cookie not in self._closed

    def close(self, cookie: str) -> None:
        """Refuse any copy of it too, on every replica. It blocks, and raises `DatabaseUnavailableError`."""
        if self._is_signed(cookie):
            self._remember(cookie)
            row = {"session_key": key_of(cookie), "expires_at": _expiry_of(cookie)}
            with self._database.transaction() as connection:
                connection.execute(delete(logouts).where(logouts.c.expires_at < self._clock()))
                connection.execute(self._database.insert(logouts).on_conflict_do_nothing(), row)

    def _is_signed(self, cookie: str) -> bool:
        claim, _, signature = cookie.rpartition(".")
        is_ours = cookie.isascii() and hmac.compare_digest(signature, self._signature(claim))
        return is_ours and self._clock() < _expiry_of(cookie)

    def _remember(self, cookie: str) -> None:
        self._closed = {cookie, *(each for each in self._closed if self._clock() < _expiry_of(each))}

    def _signature(self, claim: str) -> str:
        return hmac.new(self._key, claim.encode(), "sha256").hexdigest()


def logins_of(settings: Settings, database: Database) -> list[Sessions]:
    """One for each token. Neither knows the other's cookies."""
    tokens = ((settings.api_token, False), (settings.read_token, True))
    return [
        Sessions(token.get_secret_value(), database, reads_only=reads) for token, reads in tokens if token is not None
    ]


def login_page(request: Request) -> Response:
    """In place of the page that was asked for, to which it leads on."""
    if request.scope["path"] == "/":  # The cookie is not sent here, so the visitor may well be logged in.
        return onwards(request, "")
    query = request.scope["query_string"].decode("latin-1")
    return _form(request, request.scope["path"] + (f"?{query}" if query else ""), was_refused=False)


def add_routes(router: APIRouter, logins: Sequence[Sessions]) -> None:
    """Without `logins` there is no token, and nothing to log in to."""

    @router.get(LOGIN)
    async def read_login(request: Request) -> Response:
        return onwards(request, "")

    @router.post(LOGIN)
    async def log_in(request: Request) -> Response:
        # Latin-1 keeps each byte as it was sent.
        form = dict(parse_qsl((await request.body()).decode("latin-1"), encoding="latin-1"))
        sessions = next((each for each in logins if each.is_token(form.get("token", "").encode("latin-1"))), None)
        if logins and not sessions:
            return _form(request, form.get("next", ""), was_refused=True)
        reply = onwards(request, form.get("next", ""))
        if sessions:
            set_cookie(reply, request, COOKIE, sessions.open(), LIFETIME_S)
        return reply

    @router.post(LOGOUT)
    async def log_out(request: Request) -> Response:
        for sessions in logins:
            await run_in_threadpool(sessions.close, request.cookies.get(COOKIE, ""))
        reply = onwards(request, "")
        set_cookie(reply, request, COOKIE, "", 0)
        return reply


def _form(request: Request, wanted: str, *, was_refused: bool) -> Response:
    html = Visit.of(request).render("login.html", wanted=wanted, was_refused=was_refused)
    return page_reply(html, status.HTTP_401_UNAUTHORIZED, CHALLENGE)


def onwards(request: Request, wanted: str) -> Response:
    page = wanted if _OWN_PAGE.fullmatch(wanted) else f"{HOME}/waste"
    return RedirectResponse(request.scope.get("root_path", "") + page, status.HTTP_303_SEE_OTHER)


def set_cookie(reply: Response, request: Request, name: str, value: str, lifetime_s: int | None) -> None:
    # The browser's own word on the scheme holds behind a proxy too.
    is_secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")
    path = request.scope.get("root_path", "") + HOME
    reply.set_cookie(name, value, lifetime_s, path=path, secure=is_secure, httponly=True, samesite="lax")


def _expiry_of(cookie: str) -> int:
    return int(cookie.partition(".")[0])


def _digest(token: bytes) -> bytes:
    """Digests are all of one length, so the time that comparing takes does not give away even the token's."""
    return hashlib.sha256(token.strip()).digest()
