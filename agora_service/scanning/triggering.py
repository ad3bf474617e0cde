"""Triggers a DAG through Airflow's REST API, on the same data as its latest run."""

from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from pydantic import AwareDatetime

from agora_service.model import ProblemError
from agora_service.scanning.client import AirflowApi, AirflowError, RefusedError
from agora_service.scanning.replies import ApiDag, ApiRun, ApiTask, kind_of
from agora_service.sizing.fields import Timestamp

_RUNS_READ = 100
_MOST_SECONDS_LATER = 59
"""Any more could take the logical date of a scheduled run, which Airflow would then leave out."""

_MAY_NOT_TRIGGER = (
    "This login may read DAG {dag!r}, but not trigger it. Give it the User role, or the rights to create DAG runs and "
    "to edit this DAG."
)


class ApiDagRun(ApiRun):
    """A run with all that decides which data it works on."""

    state: str = "queued"
    run_type: str = "manual"
    logical_date: AwareDatetime | None = None
    data_interval_start: AwareDatetime | None = None
    data_interval_end: AwareDatetime | None = None
    partition_key: str | None = None
    conf: Any = None
    end_date: Timestamp | None = None

    @property
    def duration_s(self) -> float:
        return (self.end_date - self.start_date).total_seconds() if self.start_date and self.end_date else 0.0

    @property
    def has_ended(self) -> bool:
        return self.state in ("success", "failed")

    @property
    def is_under_way(self) -> bool:
        """One that is queued for a later date is not."""
        return not self.has_ended and not (self.logical_date and self.logical_date > datetime.now(UTC))


class DagTrigger:
    """One DAG of one Airflow. Its methods raise `AirflowError`."""

    def __init__(self, api: AirflowApi, dag_id: str) -> None:
        self._api, self._dag_id = api, dag_id
        self._path = f"/dags/{quote(dag_id, safe='')}"

    def dag(self) -> ApiDag:
        """Raises `ProblemError` if Airflow has no such DAG."""
        self._api.session.get("/dags", {"limit": 1, "offset": 0})  # Only here does a 403 mean an unknown login.
        try:
            return self._api.get(self._path, ApiDag)
        except RefusedError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        raise ProblemError(f"{self._api.session.url} has no DAG {self._dag_id!r}. Check its id.")

    def side_effects(self) -> list[str]:
        """What an extra run would do to other runs, or suffer from them."""
        tasks, _ = self._api.page(f"{self._path}/tasks", "tasks", ApiTask, {})
        found = {
            "triggers another DAG, whose cost is not counted here": (t for t in tasks if kind_of(t) == "trigger"),
            "waits for another DAG's run by its logical date, and so may wait in vain": (
                t for t in tasks if "ExternalTaskSensor" in t.operator
            ),
            "depends on its past, so a failure would hold up the next scheduled run": (
                t for t in tasks if t.depends_on_past
            ),
        }
        return [f"Task {task.task_id!r} {effect}." for effect, its in found.items() if (task := next(its, None))]

    def latest_runs(self) -> list[ApiDagRun]:
        """Newest first."""
        order = "-execution_date" if self._api.session.api_version == 1 else "-run_after"
        return self._api.rows(f"{self._path}/dagRuns", "dag_runs", ApiDagRun, {"order_by": order}, _RUNS_READ)

    def run(self, run_id: str) -> ApiDagRun | None:
        try:
            return self._api.get(f"{self._path}/dagRuns/{quote(run_id, safe='')}", ApiDagRun)
        except RefusedError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        return None

    def repeat(self, original: ApiDagRun, run_id: str, note: str) -> None:
        """No two runs may share a logical date, so the new one's is the first free second after the original's."""
        same = {"data_interval_start", "data_interval_end", "partition_key", "conf"}
        body = {"dag_run_id": run_id, "note": note, **original.model_dump(mode="json", include=same, exclude_none=True)}
        for seconds in range(1, _MOST_SECONDS_LATER + 1):
            date = original.logical_date and (original.logical_date + timedelta(seconds=seconds)).isoformat()
            # A conflict may be with this very run, if the reply to an earlier try was lost.
            if self._create(body | {"logical_date": date}) or self.run(run_id):
                return
        raise AirflowError(f"DAG {self._dag_id!r} has a run for every second after {original.logical_date}.")

    def _create(self, body: dict[str, Any]) -> bool:
        """Return False for a conflict."""
        try:
            self._api.session.post(f"{self._path}/dagRuns", body)
        except RefusedError as error:
            if error.status == HTTPStatus.FORBIDDEN:
                raise AirflowError(_MAY_NOT_TRIGGER.format(dag=self._dag_id)) from None
            if error.status != HTTPStatus.CONFLICT:
                raise
            return False
        return True
