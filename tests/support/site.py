"""The service and an Airflow whose plugin calls it, as a user would set them up."""

import secrets
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.airflow import Airflow, running_airflow
from tests.support.airflow_runs import RUN
from tests.support.postgres import Postgres
from tests.support.processes import LOOPBACK, Process, free_port
from tests.support.service import service_process


class Service:
    """Its address, token and database last through `stop` and `start`."""

    def __init__(self, folder: Path, capacity: str) -> None:
        self.token = secrets.token_hex(16)
        self.url = f"http://{LOOPBACK}:{free_port()}"
        self.process: Process | None = None
        self._env = {
            "AGORA_API_TOKEN": self.token,
            "AGORA_CAPACITY": capacity,
            "AGORA_DATABASE_URL": f"sqlite:///{folder}/agora.db",
            "AGORA_SOLVER_SLOTS": "1",
        }
        self._running = ExitStack()

    def start(self) -> None:
        if self.process is None:
            _, self.process = self._running.enter_context(service_process(self._env, httpx.URL(self.url).port))

    def stop(self) -> None:
        self._running.close()
        self.process = None

    def get(self, path: str, **params: str) -> httpx.Response:
        headers = {"Authorization": f"Bearer {self.token}"}
        return httpx.get(f"{self.url}{path}", params=params, headers=headers, timeout=60, trust_env=False)

    def run(self, dag_id: str, run_id: str = RUN) -> dict:
        return self.get(f"/v1/runs/{dag_id}/{run_id}").raise_for_status().json()

    def history(self, dag_id: str, task_id: str) -> list[dict]:
        return self.get("/history", dag=dag_id, task=task_id).json().get("runs", [])


@dataclass(frozen=True)
class Site:
    service: Service
    airflow: Airflow


@contextmanager
def running_site(
    version: int, folder: Path, dags_folder: Path, postgres: Postgres, capacity: str, env: Mapping[str, str]
) -> Iterator[Site]:
    """`env` is added to the environment of Airflow's processes."""
    service = Service(folder, capacity)
    plugin = {"AIRFLOW__AGORA__URL": service.url, "AIRFLOW__AGORA__API_TOKEN": service.token}
    with ExitStack() as stack:
        stack.callback(service.stop)
        with ThreadPoolExecutor() as pool:
            service_started = pool.submit(service.start)
            database_url = stack.enter_context(postgres.temporary_database())
            airflow = running_airflow(version, folder / "airflow", dags_folder, database_url, plugin | dict(env))
            site = Site(service, stack.enter_context(airflow))
            service_started.result()
        yield site
