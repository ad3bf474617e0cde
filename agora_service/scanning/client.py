"""Logs in to Airflow's REST API, retries what may pass, and reads every page of its lists."""

import os
import re
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import sleep
from typing import Any, Self, TypeVar

import httpx
from pydantic import ValidationError

from agora_predictor import mask_url
from agora_service.model import ProblemError
from agora_service.scanning.replies import Reply
from agora_service.text.errors import shortened

TOKEN, USERNAME, PASSWORD = "AGORA_AIRFLOW_TOKEN", "AGORA_AIRFLOW_USERNAME", "AGORA_AIRFLOW_PASSWORD"
HOW_TO_LOG_IN = f"Set {USERNAME} and {PASSWORD}, or {TOKEN}."

# People paste the address of the page that they have open.
_PAGE = re.compile(r"/(api/v[12]|home|dags|login|auth/login)(/.*)?$")

_WAITS_S = (0.5, 1, 2, 4)
_LONGEST_WAIT_S = 60
_PASSING_TROUBLE = frozenset({429, 500, 502, 503, 504})
_CHECK_LOGIN = (
    "Check them, and that the user has the Viewer role. "
    "On Airflow 2, [api] auth_backends must include airflow.api.auth.backend.basic_auth."
)

Query = Mapping[str, str | int | list[str]]

_TIMEOUT = httpx.Timeout(60, connect=10)
# Airflow silently gives fewer: 100, unless its operator has said otherwise.
_PAGE_SIZE = 500
_PASSES = 3

_ApiReply = TypeVar("_ApiReply", bound=Reply)


class AirflowError(Exception):
    """Airflow cannot be used. The message names the cause and the fix, and never holds a credential."""


class RefusedError(AirflowError):
    """One request failed, while others may still succeed."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class Login:
    """A token wins over a user name. With neither, requests are anonymous."""

    token: str = field(default="", repr=False)
    username: str = ""
    password: str = field(default="", repr=False)

    @classmethod
    def of(cls, token: str | None = None, username: str | None = None, password: str | None = None) -> Self:
        """What is not given comes from the environment, but its token never wins over a given user name."""
        if token is None:
            token = "" if username else os.environ.get(TOKEN, "")
        token = token.strip().removeprefix("Bearer ")
        if not re.fullmatch(r"[!-~]*", token):
            raise ProblemError(f"{TOKEN} has a space, a line break or an accent in it. Set it to the token alone.")
        username = username or os.environ.get(USERNAME, "").strip()
        return cls(token, username, password or os.environ.get(PASSWORD, "").strip("\r\n"))


def base_url(written: str) -> str:
    """The address under which Airflow's API lies. It is safe to show, and what is refused is never echoed."""
    if "@" in written.partition("?")[0]:
        raise ProblemError(f"The address holds a login, which others could read in your shell. {HOW_TO_LOG_IN}")
    try:
        url = httpx.URL(written.strip())
        if url.scheme in ("http", "https") and url.host:
            return str(url.copy_with(path=_PAGE.sub("", url.path), query=None, fragment=None)).rstrip("/")
    except httpx.InvalidURL:
        pass
    raise ProblemError("Give Airflow's address with http:// or https://, as in https://airflow.example.com.")


class Session:
    """Everything raises `AirflowError`."""

    def __init__(self, http: httpx.Client, url: str, login: Login) -> None:
        self.url = url
        self._http = http
        self._login = login
        if login.token:
            http.headers["Authorization"] = f"Bearer {login.token}"
        self.api_version, self.airflow_version = self._find_version()
        if login.username and not login.token:
            self._log_in()

    def _find_version(self) -> tuple[int, str]:
        guarded = None
        for version in (2, 1):
            reply = self._send("GET", f"/api/v{version}/version")
            if reply.is_success and isinstance(name := _body(reply).get("version"), str):
                return version, name
            if reply.status_code in (401, 403):
                guarded = version
            elif reply.status_code in _PASSING_TROUBLE or (reply.is_redirect and version == 1):
                raise self._error(reply, f"/api/v{version}/version")
        if guarded == 1 and self._login.username and not self._login.token and not self._http.auth:
            # Airflow tells anyone its version, but a proxy in front of it may not.
            self._http.auth = (self._login.username, self._login.password)
            return self._find_version()
        if guarded:
            raise self._not_let_in()
        raise AirflowError(
            f"There is no Airflow API at {self.url}: neither /api/v2/version nor /api/v1/version gives a version. "
            "Give the address of Airflow's web pages, with any prefix that they are served under."
        )

    def _log_in(self) -> None:
        if self.api_version == 1:
            self._http.auth = (self._login.username, self._login.password)
            return
        reply = self._send(
            "POST", "/auth/token", json={"username": self._login.username, "password": self._login.password}
        )
        if reply.status_code in (400, 401, 403, 422):
            raise self._not_let_in()
        if not isinstance(token := _body(reply).get("access_token"), str):
            raise AirflowError(
                f"{self.url}/auth/token gave no token (HTTP {reply.status_code}). Its auth manager may take no "
                f"passwords: get a token as it describes, and set {TOKEN}."
            )
        self._http.auth = httpx.Auth()  # Basic auth would replace the token.
        self._http.headers["Authorization"] = f"Bearer {token}"

    def get(self, path: str, query: Query) -> dict[str, Any]:
        reply = self._send("GET", f"/api/v{self.api_version}{path}", params=query)
        if not reply.is_success:
            raise self._error(reply, path)
        return _body(reply)

    def post(self, path: str, body: Mapping[str, object]) -> None:
        """It may be sent twice, so it must name what it creates."""
        reply = self._send("POST", f"/api/v{self.api_version}{path}", json=body)
        if reply.status_code in (400, 404, 422) and (detail := _body(reply).get("detail")):
            raise RefusedError(f"Airflow refused {path}: {shortened(str(detail)).rstrip('.')}.", reply.status_code)
        if not reply.is_success:
            raise self._error(reply, path)

    def _send(self, method: str, path: str, **content: Any) -> httpx.Response:
        """Try again after trouble that may pass."""
        waits_s = iter(_WAITS_S)
        while True:
            wait_s = next(waits_s, None)
            try:
                reply = self._http.request(method, self.url + path, **content)
            except httpx.RequestError as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    fix = "Set SSL_CERT_FILE to the certificate of the authority that signed it."
                    raise AirflowError(f"The certificate of {self.url} is not trusted: {error}. {fix}") from None
                if wait_s is None:
                    cause = str(error).rstrip(".") or type(error).__name__
                    raise AirflowError(f"{self.url} cannot be reached: {cause}. Check the address.") from None
            else:
                if wait_s is None or reply.status_code not in _PASSING_TROUBLE:
                    return reply
                if (asked := reply.headers.get("Retry-After", "")).isdecimal():
                    wait_s = min(int(asked), _LONGEST_WAIT_S)
            sleep(wait_s)

    def _error(self, reply: httpx.Response, path: str) -> AirflowError:
        status = reply.status_code
        # Both versions may answer 403 to a login that they do not know.
        if status == 401 or (status == 403 and path == "/dags"):
            return self._not_let_in()
        if reply.is_redirect:
            return AirflowError(
                f"{self.url} redirects to {mask_url(reply.headers.get('Location', ''))}. If that is Airflow, give its "
                f"address. If it is a sign-in page, set {TOKEN} to a token that it accepts."
            )
        if status == 403:
            return RefusedError(f"This login may not read {path}. Give it the Viewer role.", status)
        fix = " Try again later, and see the log of its web server." if status in _PASSING_TROUBLE else ""
        return RefusedError(f"Airflow answered {path} with HTTP {status}.{fix}", status)

    def _not_let_in(self) -> AirflowError:
        if self._login.token:
            return AirflowError(f"{self.url} does not accept {TOKEN}. It may have expired, or lack the Viewer role.")
        if self._login.username:
            return AirflowError(f"{self.url} does not accept {USERNAME} and {PASSWORD}. {_CHECK_LOGIN}")
        return AirflowError(f"{self.url} needs a login. {HOW_TO_LOG_IN}")


def _body(reply: httpx.Response) -> dict[str, Any]:
    try:
        body = reply.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


class AirflowApi:
    """One Airflow, which several threads may ask at once. Everything raises `AirflowError`."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.warnings: list[str] = []

    def get(self, path: str, kind: type[_ApiReply]) -> _ApiReply:
        return _parsed(kind, self.session.get(path, {}), path)

    def page(self, path: str, key: str, kind: type[_ApiReply], query: Query) -> tuple[list[_ApiReply], int | None]:
        """The rows under `key`, and how many there are on all pages."""
        reply = self.session.get(path, query)
        if not isinstance(rows := reply.get(key), list):
            raise RefusedError(f"The reply to {path} has no {key!r}. Is something else answering for Airflow?")
        total = reply.get("total_entries")
        return [_parsed(kind, row, path) for row in rows], total if isinstance(total, int) else None

    def rows(
        self, path: str, key: str, kind: type[_ApiReply], query: Query, most: int | None = None
    ) -> list[_ApiReply]:
        """The rows of every page, or the first `most`.

        Airflow 2 lists task instances in no fixed order, so a page can repeat a row in place of another. The list is
        then read again.
        """
        found: dict[Hashable, _ApiReply] = {}
        for _ in range(_PASSES):
            listed = list(self._pages(path, key, kind, query, most))
            found |= {row.identity: row for row in listed}
            if len(found) >= len(listed):
                break
        else:
            self.warnings.append(f"{path} changed while it was read, so {len(listed) - len(found)} rows are missing.")
        return list(found.values())[:most]

    def _pages(self, path: str, key: str, kind: type[_ApiReply], query: Query, most: int | None) -> Iterator[_ApiReply]:
        offset = 0
        seen: set[Hashable] = set()
        while most is None or offset < most:
            limit = min(_PAGE_SIZE, most - offset) if most else _PAGE_SIZE
            rows, total = self.page(path, key, kind, {**query, "limit": limit, "offset": offset})
            yield from rows
            offset += len(rows)
            identities = {row.identity for row in rows}
            if not rows or (identities <= seen if total is None else offset >= total):
                return
            seen |= identities


@contextmanager
def connect(url: str, login: Login) -> Iterator[AirflowApi]:
    """Raises `ProblemError` for an address that cannot be one. Redirects are not followed, so a login stays there."""
    url = base_url(url)
    try:
        http = httpx.Client(timeout=_TIMEOUT, headers={"Accept": "application/json"})
    except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
        raise AirflowError(f"SSL_CERT_FILE or a proxy variable cannot be used: {type(error).__name__}.") from None
    with http:
        yield AirflowApi(Session(http, url, login))


def _parsed(kind: type[_ApiReply], content: object, path: str) -> _ApiReply:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        cause = error.errors()[0]
        field = ".".join(map(str, cause["loc"]))
        raise RefusedError(f"The reply to {path} is not what Airflow sends: {field}: {cause['msg']}.") from None
