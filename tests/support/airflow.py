"""A real Airflow 3 or 2, on PostgreSQL with the local executor, that listens on loopback only."""

import json
import os
import secrets
import subprocess
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import httpx
import psycopg

from tests.support.airflow_commands import running_launcher
from tests.support.airflow_runs import RUN, TIMEOUT_S, Runs
from tests.support.processes import LOOPBACK, Process, answers, free_port
from tests.support.programs import ROOT, require_program

USER = "admin"

_SERVERS = {2: ("scheduler", "triggerer"), 3: ("api-server", "dag-processor", "scheduler", "triggerer")}
# Without these, a server would listen on every interface.
_LOOPBACK_FLAGS = {"scheduler": ["--skip-serve-logs"], "triggerer": ["--skip-serve-logs"]}


class Airflow:
    """`env` is the whole environment of its processes. `USER` logs in at `url` with `password`, once `api` is open."""

    runs: Runs

    def __init__(self, version: int, home: Path, database_url: str, env: Mapping[str, str], stack: ExitStack) -> None:
        self.version = version
        self.home = home
        self.url = f"http://{LOOPBACK}:{free_port()}"
        self.password = secrets.token_hex(8)
        self.python = require_program(ROOT / ".venvs" / f"airflow{version}" / "bin" / "python")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        self.env = inherited | self._settings(database_url) | dict(env)
        self.env["PATH"] = f"{self.env['PATH']}{os.pathsep}{self.python.parent}"
        self.processes: dict[str, Process] = {}
        self._stack = stack
        self._launch = stack.enter_context(running_launcher(self.python, home, self.env))
        self._started: list[Process] = []
        stack.callback(self._stop_all)

    def command(self, *arguments: str) -> str:
        """Run an `airflow` command to its end, and return its output."""
        log = self.home / "command.log"
        log.unlink(missing_ok=True)
        process = self._launch(arguments, log)
        try:
            assert process.popen.wait(TIMEOUT_S) == 0, f"airflow {' '.join(arguments)}:\n{process.log_tail()}"
        finally:
            process.stop()
        return log.read_text()

    def start(self, *arguments: str) -> Process:
        """Leave an `airflow` command running, such as `triggerer`. It is kept in `processes` by its first word."""
        name = arguments[0]
        process = self._launch([*arguments, *_LOOPBACK_FLAGS.get(name, ())], self.home / f"{name}.log")
        self._started.append(process)
        self.processes[name] = process
        return process

    def start_triggerer(self) -> None:
        """Start it again, and wait until Airflow knows."""
        jobs = "SELECT count(*) FROM job WHERE job_type = 'TriggererJob'"
        before = self.runs.query(jobs)
        self.start("triggerer").wait_until(lambda: self.runs.query(jobs) > before, TIMEOUT_S)

    def run_module(self, *arguments: str, **env: str) -> subprocess.CompletedProcess[str]:
        """Run `python -m` in a new process of this Airflow."""
        command = [self.python, "-m", *arguments]
        return subprocess.run(command, env=self.env | env, cwd=self.home, capture_output=True, text=True)

    def trigger(self, dag_id: str, run_id: str = RUN, conf: Mapping | None = None) -> None:
        options = ["--run-id", run_id, "--conf", json.dumps(conf or {}), "--no-replace-microseconds"]
        self.command("dags", "trigger", dag_id, *options)

    @cached_property
    def api(self) -> httpx.Client:
        """A client of the REST API: v2 with a token, or v1 with basic auth. Airflow 2's web server starts for it."""
        client = httpx.Client(headers={"Connection": "close"}, timeout=60, trust_env=False)
        self._stack.enter_context(client)
        if self.version == 2:
            self._start_web_server()
            client.base_url, client.auth = f"{self.url}/api/v1", (USER, self.password)
        else:
            login = client.post(f"{self.url}/auth/token", json={"username": USER, "password": self.password})
            client.base_url = f"{self.url}/api/v2"
            client.headers["Authorization"] = f"Bearer {login.raise_for_status().json()['access_token']}"
        return client

    def _stop_all(self) -> None:
        with ThreadPoolExecutor(len(self._started) or 1) as pool:
            list(pool.map(Process.stop, self._started))

    def _start_web_server(self) -> None:
        names = ["--username", USER, "--firstname", USER, "--lastname", USER, "--email", f"{USER}@example.com"]
        self.command("users", "create", *names, "--role", "Admin", "--password", self.password)
        self.start("webserver").wait_until(lambda: answers(f"{self.url}/health"), TIMEOUT_S)

    def _settings(self, database_url: str) -> dict[str, str]:
        port = httpx.URL(self.url).port
        options = {
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
            "CORE__DAGBAG_IMPORT_TIMEOUT": TIMEOUT_S,
            "CORE__EXECUTOR": "LocalExecutor",
            "CORE__FERNET_KEY": "",
            "CORE__LOAD_EXAMPLES": False,
            "CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": 0,
            "CORE__PARALLELISM": 12,
            "DATABASE__CHECK_MIGRATIONS": False,
            "DATABASE__SQL_ALCHEMY_CONN": database_url.replace("postgresql:", "postgresql+psycopg2:"),
            "SCHEDULER__TRIGGER_TIMEOUT_CHECK_INTERVAL": 2,
            # On a loaded machine, a server that is slow to beat is still alive.
            "SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": TIMEOUT_S,
            "TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": TIMEOUT_S,
        }
        if self.version == 2:
            options |= {
                "API__AUTH_BACKENDS": "airflow.api.auth.backend.basic_auth,airflow.api.auth.backend.session",
                "SCHEDULER__MIN_FILE_PROCESS_INTERVAL": 600,
                "WEBSERVER__BASE_URL": self.url,
                "WEBSERVER__SECRET_KEY": secrets.token_hex(16),
                "WEBSERVER__WEB_SERVER_HOST": LOOPBACK,
                "WEBSERVER__WEB_SERVER_PORT": port,
                "WEBSERVER__WORKERS": 1,
            }
        else:
            options |= {
                "API__BASE_URL": self.url,
                "API__HOST": LOOPBACK,
                "API__PORT": port,
                "API_AUTH__JWT_SECRET": secrets.token_hex(64),
                "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
                "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": self.home / "passwords.json",
                "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
                "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 600,
                "TRIGGERER__RUNNER_HEALTH_CHECK_THRESHOLD": TIMEOUT_S,
                "WORKERS__EXECUTION_API_TIMEOUT": 60,
            }
        environment = {"AIRFLOW_HOME": str(self.home), "NO_PROXY": LOOPBACK, "no_proxy": LOOPBACK}
        return environment | {f"AIRFLOW__{name}": str(value) for name, value in options.items()}


@contextmanager
def running_airflow(
    version: int, home: Path, dags_folder: Path, database_url: str, env: Mapping[str, str]
) -> Iterator[Airflow]:
    """Start Airflow on an empty PostgreSQL database, and yield once it has read its DAGs."""
    home.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        airflow = Airflow(version, home, database_url, {**env, "AIRFLOW__CORE__DAGS_FOLDER": str(dags_folder)}, stack)
        (home / "passwords.json").write_text(json.dumps({USER: airflow.password}))
        airflow.command("db", "migrate")
        for server in _SERVERS[version]:
            airflow.start(server)
        connection = stack.enter_context(psycopg.connect(database_url, autocommit=True))
        airflow.runs = Runs(connection, home, airflow.processes["scheduler"])
        if version == 3:
            airflow.processes["api-server"].wait_until(lambda: answers(f"{airflow.url}/api/v2/version"), TIMEOUT_S)
        airflow.runs.wait_until(lambda: _is_ready(airflow.runs))
        yield airflow


def _is_ready(runs: Runs) -> bool:
    if errors := runs.query("SELECT stacktrace FROM import_error"):
        raise RuntimeError(errors[0][0])
    jobs = {kind for (kind,) in runs.query("SELECT job_type FROM job WHERE state = 'running'")}
    stored, listed = (set(runs.query(f"SELECT dag_id FROM {table}")) for table in ("serialized_dag", "dag"))
    return {"SchedulerJob", "TriggererJob"} <= jobs and bool(stored) and stored == listed
