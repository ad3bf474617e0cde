"""Reaches a service that may be on another machine."""

import gzip
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from agora_service.live.calibration import Measurement, Proposal, Registration
from agora_service.live.controls.records import Approvals, Changes, ControlRequest, ControlState, Scope, StepBack
from agora_service.live.decisions import TaskExplanation
from agora_service.live.saved_plans import SavedPlan, SavedPlanList
from agora_service.model import Plan, ProblemError
from agora_service.text.errors import quoted, shortened

_TIMEOUT = httpx.Timeout(120, connect=10)
_BAD_INPUT = (404, 413, 422)
_PLANS, _CALIBRATIONS = "/saved-plans", "/calibrations"

_Reply = TypeVar("_Reply", bound=BaseModel)


class ServiceError(Exception):
    """The service cannot be reached, or will not serve us. The message names the cause and the fix."""


class ServiceClient:
    """Raises `ProblemError` for what the service refuses as bad input, and otherwise `ServiceError`."""

    def __init__(self, url: str, token: str | None) -> None:
        try:
            self._url = httpx.URL(url.strip().rstrip("/"))
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host or self._url.userinfo:
            raise ProblemError("The service's address cannot be used. Give one such as https://agora.example.com:8700.")
        if token and not (token.isascii() and token.isprintable()):
            raise ProblemError("AGORA_API_TOKEN has a character that no token has. Copy it again.")
        self._headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}

    def save(self, plan: Plan, note: str | None) -> SavedPlan:
        headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        content, params = gzip.compress(plan.model_dump_json().encode(), 3), {"note": note} if note else {}
        return self.ask(SavedPlan, "POST", _PLANS, headers=headers, content=content, params=params)

    def versions(self) -> list[SavedPlan]:
        return self.ask(SavedPlanList, "GET", _PLANS).plans

    def plan(self, number: int) -> Plan:
        return self.ask(Plan, "GET", f"{_PLANS}/{number}")

    def use(self, number: int) -> SavedPlan:
        return self.ask(SavedPlan, "POST", f"{_PLANS}/{number}/use")

    def withdraw(self, number: int) -> SavedPlan:
        return self.ask(SavedPlan, "POST", f"{_PLANS}/{number}/withdraw")

    def propose_calibration(self, dag_id: str, max_cost: float | None) -> Proposal:
        params = {} if max_cost is None else {"max_cost": max_cost}
        return self.ask(Proposal, "GET", _calibration_path(dag_id), params=params)

    def register_calibration(self, registration: Registration) -> None:
        self._send("POST", _CALIBRATIONS, json=registration.model_dump())

    def withdraw_calibration(self, dag_id: str, run_id: str) -> None:
        self._send("DELETE", _calibration_path(dag_id, run_id))

    def measurement(self, dag_id: str, run_id: str) -> Measurement | None:
        """None if no task of the run has called the service."""
        try:
            return self.ask(Measurement, "GET", _calibration_path(dag_id, run_id))
        except ProblemError:
            return None

    def ask(self, reply: type[_Reply], method: str, path: str, **parts: Any) -> _Reply:
        try:
            return reply.model_validate_json(self._send(method, path, **parts).content)
        except ValidationError:
            raise ServiceError(f"{self._url} does not answer as AGORA does. Check the address.") from None

    def _send(self, method: str, path: str, **parts: Any) -> httpx.Response:
        # A proxy cannot reach this machine's own service, and should not see its token.
        is_local = self._url.host in ("localhost", "127.0.0.1", "::1")
        try:
            with httpx.Client(headers=self._headers, timeout=_TIMEOUT, trust_env=not is_local) as client:
                response = client.request(method, f"{self._url}{path}", **parts)
        except httpx.HTTPError as error:
            fix = "Start it with 'agora serve', or give its address in --url or AGORA_URL."
            raise ServiceError(f"The service at {self._url} gave no answer ({error}). {fix}") from None
        if not response.is_success:
            raise self._refusal(response)
        return response

    def _refusal(self, response: httpx.Response) -> Exception:
        if response.status_code == httpx.codes.UNAUTHORIZED:
            cause = "refused the token" if self._headers else "needs a token"
            return ServiceError(f"The service at {self._url} {cause}. Set AGORA_API_TOKEN or AGORA_API_TOKEN_FILE.")
        if response.is_redirect:
            target = quoted(response.headers.get("location"), 200)
            return ServiceError(f"{self._url} redirects to {target}, where the token is not sent. Give that address.")
        try:
            detail = shortened(str(response.json()["detail"]))
        except (ValueError, KeyError, TypeError):
            detail = response.reason_phrase
        if response.status_code in _BAD_INPUT and detail != response.reason_phrase:
            return ProblemError(detail)
        is_missing = response.status_code == httpx.codes.NOT_FOUND
        fix = " Check the address, and that the service is no older than this command." if is_missing else ""
        return ServiceError(f"{self._url} answered {response.status_code}: {detail.rstrip('.')}.{fix}")


class RemoteDesk:
    """A service's `ControlDesk`, for the person of this name."""

    def __init__(self, client: ServiceClient, name: str) -> None:
        self._client, self._name = client, name

    def state(self, scope: Scope) -> ControlState:
        return self._client.ask(ControlState, "GET", "/controls", params=_query(scope))

    def changes(self, scope: Scope, limit: int) -> Changes:
        return self._client.ask(Changes, "GET", "/controls/changes", params=_query(scope, limit=limit))

    def approvals(self, scope: Scope) -> Approvals:
        return self._client.ask(Approvals, "GET", "/approvals", params=_query(scope))

    def explanation(self, scope: Scope) -> TaskExplanation:
        return self._client.ask(TaskExplanation, "GET", "/explanations", params=_query(scope))

    def set(self, scope: Scope, asked: ControlRequest) -> ControlState:
        query, body = _query(scope, by=self._name), asked.model_dump(exclude_none=True)
        return self._client.ask(ControlState, "PUT", "/controls", params=query, json=body)

    def clear(self, scope: Scope) -> ControlState:
        return self._change("DELETE", "/controls", scope)

    def approve(self, scope: Scope, size: str | None) -> ControlState:
        return self._change("POST", "/approvals/approve", scope, size=size)

    def reject(self, scope: Scope, size: str | None) -> ControlState:
        return self._change("POST", "/approvals/reject", scope, size=size)

    def undo(self, scope: Scope, to: StepBack) -> ControlState:
        return self._change("POST", "/controls/undo", scope, to=to)

    def ban(self, scope: Scope, size: str) -> ControlState:
        return self._change("PUT", "/controls/bans", scope, size=size)

    def unban(self, scope: Scope, size: str) -> ControlState:
        return self._change("DELETE", "/controls/bans", scope, size=size)

    def _change(self, method: str, path: str, scope: Scope, **fields: str | None) -> ControlState:
        return self._client.ask(ControlState, method, path, params=_query(scope, by=self._name, **fields))


def _query(scope: Scope, **fields: object) -> dict[str, object]:
    return {name: value for name, value in (scope._asdict() | fields).items() if value is not None}


def _calibration_path(*ids: str) -> str:
    return "/".join((_CALIBRATIONS, *(quote(each, safe="") for each in ids)))
