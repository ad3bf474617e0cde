"""Finds the API's version, logs in, and retries. Apart from the login, it only ever sends GET."""

from collections.abc import Mapping
from time import sleep
from typing import Any

import httpx

from agora_predictor.eventlog.masking import mask_url
from agora_service.formats.airflow_api.errors import AirflowError, RefusedError
from agora_service.formats.airflow_api.login import HOW_TO_LOG_IN, PASSWORD, TOKEN, USERNAME, Login

_WAITS_S = (0.5, 1, 2, 4)
_LONGEST_WAIT_S = 60
_PASSING_TROUBLE = frozenset({429, 500, 502, 503, 504})
_CHECK_LOGIN = (
    "Check them, and that the user has the Viewer role. "
    "On Airflow 2, [api] auth_backends must include airflow.api.auth.backend.basic_auth."
)

Query = Mapping[str, str | int | list[str]]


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
