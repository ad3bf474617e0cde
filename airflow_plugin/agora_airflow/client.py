"""Speaks to the service's `/v1` routes. Every call ends within its time limit, whatever the other side does."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from http import HTTPStatus
from http.client import HTTPException
from typing import IO, Any
from urllib.parse import urlencode, urlsplit

from agora_airflow.settings import Settings
from agora_airflow.transport import exchange, within

GO, WAIT, SUBMIT = "go", "wait", "submit"

_SHORTEST_HEARTBEAT_S, _LONGEST_HEARTBEAT_S = 0.1, 600.0
_MOST_RUNS_TO_CHECK = 20
_PAGE_TIMEOUT_S = 30.0  # The service starts a process for its first page.


class ServiceError(Exception):
    """The service gave no usable answer."""


class NotFoundError(ServiceError):
    """The service knows either not the call, or not what it names."""


@dataclass(frozen=True)
class Attempt:
    """Names one try of one task of one run."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    try_number: int

    @classmethod
    def of(cls, ti: Any) -> "Attempt":
        return cls(ti.dag_id, ti.run_id, ti.task_id, -1 if ti.map_index is None else ti.map_index, ti.try_number)


@dataclass(frozen=True)
class Admission:
    """Whether a task may start. `go` without an `option` means as written; `submit` means that its run is unknown."""

    decision: str
    reason: str
    option: str | None = None
    config: Mapping[str, object] = field(default_factory=dict)
    heartbeat_s: float = 15.0
    check: tuple[tuple[str, str], ...] = ()
    """The DAG and run ids of the runs whose task states the service would like to hear of."""
    for_retry: bool = False
    """Whether the service means the option for a retry."""
    proven: bool = False
    """Whether the task has already succeeded on it."""
    rescue: bool = False
    """Whether it is more memory than is written, given because the task has run out."""
    fits: bool = False
    """Whether that cannot be too large for the cluster's nodes."""


@dataclass(frozen=True)
class Checked:
    """What the service says of a DAG. Each sentence comes after its task's id, which is None for the DAG itself."""

    mistakes: Sequence[tuple[str | None, str]] = ()
    as_written: Sequence[tuple[str | None, str]] = ()


@dataclass(frozen=True)
class Client:
    settings: Settings

    def submit(self, submission: Mapping[str, object]) -> None:
        self._post("runs", submission)

    def check(self, submission: Mapping[str, object]) -> Checked:
        """Nothing is stored. An older service raises `NotFoundError`."""
        answer = self._post("checks", submission)
        return Checked(_remarks(answer, "mistakes"), _remarks(answer, "as_written"))

    def ask(self, question: Mapping[str, object]) -> Admission:
        return _read_admission(self._post("admissions", question))

    def beat(self, attempt: Attempt, **facts: object) -> None:
        self._post("heartbeats", {"attempt": asdict(attempt), **facts})

    def report(self, attempt: Attempt, **facts: object) -> None:
        self._post("outcomes", {"attempt": asdict(attempt), **facts})

    def report_run_end(self, dag_id: str, run_id: str, outcome: str, age_s: float) -> None:
        self._post("run-outcomes", {"dag_id": dag_id, "run_id": run_id, "outcome": outcome, "age_s": age_s})

    def upload_log(self, attempt: Attempt, key: str, log: IO[bytes]) -> None:
        query = urlencode({"dag_id": attempt.dag_id, "task_id": attempt.task_id, "key": key})
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(os.fstat(log.fileno()).st_size)}
        _read_json(self._call("POST", f"logs?{query}", log, headers, self.settings.upload_timeout_s))

    def info(self) -> Mapping[str, object]:
        info = _read_json(self._call("GET", "info", None, {}, self.settings.request_timeout_s))
        if not isinstance(info, dict):
            raise _unknown_answer()
        return info

    def run_page(self, dag_id: str, run_id: str) -> bytes:
        """One run's plan and course, as HTML."""
        query = urlencode({"dag_id": dag_id, "run_id": run_id})
        return self._call("GET", f"run-page?{query}", None, {}, _PAGE_TIMEOUT_S)

    def _post(self, route: str, document: Mapping[str, object]) -> object:
        body, headers = json.dumps(document, default=str).encode(), {"Content-Type": "application/json"}
        return _read_json(self._call("POST", route, body, headers, self.settings.request_timeout_s))

    def _call(
        self, method: str, route: str, body: bytes | IO[bytes] | None, headers: dict[str, str], timeout_s: float
    ) -> bytes:
        parts = urlsplit(self.settings.url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ServiceError("Set [agora] url to the service's address, such as http://127.0.0.1:8700.")
        if self.settings.api_token:
            headers["Authorization"] = f"Bearer {self.settings.api_token}"
        url = f"{self.settings.url.rstrip('/')}/v1/{route}"
        try:
            return _read_answer(*within(timeout_s, lambda: exchange(method, url, body, headers, timeout_s=timeout_s)))
        except TimeoutError:
            raise ServiceError(f"The service did not answer in {timeout_s:g} s.") from None
        except (OSError, HTTPException) as error:
            raise ServiceError(f"The service cannot be reached ({error}). Check [agora] url.") from None


def _read_answer(status: int, body: bytes) -> bytes:
    if status == HTTPStatus.UNAUTHORIZED:
        raise ServiceError("The service refused the token. Give the plugin the service's AGORA_API_TOKEN.")
    if status == HTTPStatus.NOT_FOUND:
        raise NotFoundError("The service does not know this call. Check [agora] url, and the service's version.")
    if status >= HTTPStatus.MULTIPLE_CHOICES:
        raise ServiceError(f"The service answered {status}: {body[:300].decode(errors='replace')}")
    return body


def _read_json(body: bytes) -> object:
    try:
        return json.loads(body or "null")
    except (ValueError, RecursionError):
        raise ServiceError("The service's answer is not JSON. Check [agora] url.") from None


def _read_admission(answer: object) -> Admission:
    if not isinstance(answer, dict) or answer.get("decision") not in (GO, WAIT, SUBMIT):
        raise _unknown_answer()
    option, config, heartbeat_s = answer.get("option"), answer.get("config") or {}, answer.get("heartbeat_s")
    if answer["decision"] != GO or not isinstance(option, str) or not isinstance(config, dict):
        option, config = None, {}
    if not isinstance(heartbeat_s, int | float) or not _SHORTEST_HEARTBEAT_S <= heartbeat_s <= _LONGEST_HEARTBEAT_S:
        heartbeat_s = Admission.heartbeat_s
    reason = str(answer.get("reason") or "the service gave no reason").rstrip(".")
    check = _runs_to_check(answer.get("check"))
    flags = {name: answer.get(name) is True for name in ("for_retry", "proven", "rescue", "fits")}
    return Admission(answer["decision"], reason, option, config, heartbeat_s, check, **flags)


def _runs_to_check(check: object) -> tuple[tuple[str, str], ...]:
    runs = []
    for run in check[:_MOST_RUNS_TO_CHECK] if isinstance(check, list) else []:
        match run:
            case {"dag_id": str(dag_id), "run_id": str(run_id)}:
                runs.append((dag_id, run_id))
    return tuple(runs)


def _remarks(answer: object, name: str) -> list[tuple[str | None, str]]:
    remarks = answer.get(name) if isinstance(answer, dict) else None
    listed = [each for each in remarks if isinstance(each, dict)] if isinstance(remarks, list) else []
    return [(each.get("task_id"), str(each.get("message"))) for each in listed]


def _unknown_answer() -> ServiceError:
    return ServiceError("The service's answer is not one that this plugin knows. Check [agora] url.")
