"""The whole Compose stack, as plain processes. It takes long to start, so all the tests share one."""

import json
import re
import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path

import httpx
import psycopg
import pytest
import redis

from agora_predictor import read_event_log
from tests.dags.pipeline import DAGS, JOBS
from tests.deployment.stack import new_stack
from tests.support.airflow_runs import RUN, Runs
from tests.support.jobs import eventually
from tests.support.programs import ROOT

pytestmark = pytest.mark.slow

DAG = "analytics_pipeline"
# A second executor gained next to nothing. The runs are long, so that a busy machine cannot outlast a planned hold.
EARLIER_RUNS = [
    {"executors": executors, "executor_cores": 1, "executor_memory_gb": 2, "runtime_s": runtime_s}
    for executors, runtime_s in ((2, 600), (1, 620))
]
CORES = 2  # So one of the last three jobs has to be held.
OPTIONS = [{"name": "slow", "duration_s": 60, "cost": 1}, {"name": "quick", "duration_s": 10, "cost": 1}]
PROBLEM = {"dags": [{"id": "nightly", "tasks": [{"id": "index", "options": OPTIONS}]}]}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with new_stack(tmp_path_factory.mktemp("stack"), {"SPARK_CORES": str(CORES)}) as stack:
        shutil.copytree(DAGS, stack.folder / "dags")
        stack.start()
        yield stack


def secret(stack, service, name):
    return stack.containers[service].run(["cat", f"/run/secrets/{name}"]).stdout.decode()


@pytest.fixture(scope="module")
def service(stack):
    # With the Host that Airflow sends inside the stack.
    headers = {"Authorization": f"Bearer {secret(stack, 'agora', 'api-token')}", "Host": "balancer:8000"}
    with httpx.Client(base_url=stack.url("balancer"), headers=headers, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def airflow(stack, service):
    """Airflow's runs, after a user has logged in and run the example DAG, of which the service knew two runs."""
    for job in JOBS:
        service.post("/history", params={"dag": DAG, "task": job}, json={"runs": EARLIER_RUNS}).raise_for_status()
    database_url = re.sub(r"\+\w+://", "://", secret(stack, "airflow-api", "database-url"))
    with psycopg.connect(database_url, autocommit=True) as connection:
        runs = Runs(connection, stack.folder / "airflow-home", stack.processes["airflow-scheduler"])
        runs.wait_until(lambda: runs.query("SELECT 1 FROM dag") or runs.query("SELECT 1 FROM import_error"))
        trigger_the_example(stack)
        for job in JOBS:
            runs.wait_for_task(DAG, job, "success")
        yield runs


@contextmanager
def logged_in(stack):
    login = {"username": "admin", "password": json.loads(secret(stack, "airflow-api", "passwords.json"))["admin"]}
    with httpx.Client(base_url=stack.url("airflow-api"), timeout=60, trust_env=False) as api:
        api.headers["Authorization"] = f"Bearer {api.post('/auth/token', json=login).json()['access_token']}"
        yield api


def trigger_the_example(stack):
    run = {"dag_run_id": RUN, "logical_date": None, "conf": {"scale": 1, "partitions": 2}}
    with logged_in(stack) as api:
        api.post(f"/api/v2/dags/{DAG}/dagRuns", json=run).raise_for_status()


def test_the_example_dag_succeeds(airflow):
    assert airflow.wait_for_run(DAG) == "success"


def test_the_other_jobs_follow_indexing(stack, airflow):
    with logged_in(stack) as api:
        tasks = api.get(f"/api/v2/dags/{DAG}/tasks").raise_for_status().json()["tasks"]

    edges = {task["task_id"]: sorted(task["downstream_task_ids"]) for task in tasks}
    assert edges == {job: sorted(JOBS[1:]) if job == "index" else [] for job in JOBS}


def test_spark_ran_each_job_at_its_planned_size(stack, service, airflow):
    tasks = service.get(f"/v1/runs/{DAG}/{RUN}").json()["tasks"]
    planned = {task["task_id"]: int(task["option"].split()[0]) for task in tasks}
    logs = [read_event_log(path) for path in (stack.folder / "event-logs").iterdir()]

    assert {log.app_name: log.peak_executors for log in logs} == planned
    assert set(planned.values()) != {2}, "The DAG asks for two executors itself, so this plan would show nothing."
    assert [attempt["outcome"] for task in tasks for attempt in task["attempts"]] == ["success"] * len(JOBS)


def test_each_model_learns_the_pattern_in_the_indexed_data(airflow):
    def figures_of(job):
        (report,) = (line for line in airflow.task_log(DAG, job).splitlines() if line.startswith('{"job"'))
        return json.loads(report)

    assert figures_of("index")["rows"] == 150_000
    # Three in five reviews are negative, so always saying so would score 0.6.
    assert figures_of("sentiment")["accuracy"] > 0.8
    # About two in five flights are late.
    assert figures_of("airline_delay")["accuracy"] > 0.7
    # Always guessing the mean rating would miss by 1.07.
    assert figures_of("recommendation")["rmse"] < 0.8


def test_the_event_logs_become_stored_history(stack, service, airflow):
    stack.containers["agora"].run(["agora", "ingest"]).check_returncode()

    # The earlier runs and this one, whose outcome, uploaded log and ingested log count once.
    for job in JOBS:
        assert len(service.get("/history", params={"dag": DAG, "task": job}).json()["runs"]) == len(EARLIER_RUNS) + 1


def test_no_server_lets_in_a_client_without_its_secret(stack):
    database_url = secret(stack, "agora", "database-url").replace("+psycopg", "")

    assert httpx.post(f"{stack.url('balancer')}/optimize", json=PROBLEM, trust_env=False).status_code == 401
    assert httpx.get(f"{stack.url('airflow-api')}/api/v2/dags", trust_env=False).status_code == 401
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(database_url, password="wrong")
    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        psycopg.connect(database_url, dbname="airflow")
    with (
        redis.from_url(stack.url("redis").replace("http", "redis")) as broker,
        pytest.raises(redis.AuthenticationError),
    ):
        broker.ping()


def submit(service):
    accepted = service.post("/optimize", json=PROBLEM, headers={"Prefer": "respond-async"})
    assert accepted.status_code == 202, accepted.text
    return accepted.headers["Location"]


def plan_of(stack, service, job):
    return stack.processes["worker"].wait_until(lambda: service.get(job).json().get("plan"))


def test_a_job_waits_for_the_worker_and_is_solved_there(stack, service):
    stack.stop("worker")
    job = submit(service)
    assert not stack.is_healthy("worker")
    assert service.get(job).json()["state"] == "queued"

    stack.start("worker")

    assert [task["option"] for task in plan_of(stack, service, job)["tasks"]] == ["quick"]


def test_the_worker_runs_celery_tasks(stack, service):
    """It finds a job without Redis too, so a finished one alone would not show it."""
    plan_of(stack, service, submit(service))
    command = ["celery", "-A", "agora_service.workers.app", "inspect", "stats", "--json", "--timeout=3"]
    nodes = json.loads(stack.containers["worker"].run(command).stdout)

    assert any("agora.solve" in node["total"] for node in nodes.values())


def test_the_other_replica_takes_over_behind_the_balancer(stack, service):
    leads = httpx.get(f"{stack.url('agora')}/health?only=live", trust_env=False).json()["leader"]
    stack.processes["agora" if leads else "agora-2"].stop()

    eventually(lambda: service.get("/health").json().get("leader"))
    assert [service.get("/v1/runs/no/such").status_code for _ in range(4)] == [404] * 4


def test_the_documented_backup_can_be_restored(stack, service, tmp_path):
    kept = submit(service)
    plan = plan_of(stack, service, kept)
    follow_the_docs("To back up", stack, tmp_path)
    later = submit(service)

    follow_the_docs("To restore", stack, tmp_path)

    eventually(lambda: stack.is_healthy("balancer"))
    assert service.get(kept).json()["plan"] == plan
    assert service.get(later).status_code == 404
    assert plan_of(stack, service, submit(service))["tasks"] == plan["tasks"]


def follow_the_docs(lead, stack, folder):
    """Run the block of commands after these words in docs/guides/operations.md."""
    block = re.search(rf"{lead}.*?```sh\n(.*?)```", (ROOT / "docs/guides/operations.md").read_text(), re.DOTALL)[1]
    for line in block.splitlines():
        match shlex.split(line.removeprefix("docker compose ")):
            case ["stop" | "start" as verb, *names]:
                getattr(stack, verb)(*names)
            case ["exec", "-T", name, *command, ">" | "<" as direction, file]:
                path = Path(folder, file)
                result = stack.containers[name].run(command, path.read_bytes() if direction == "<" else b"")
                assert result.returncode == 0, result.stderr
                if direction == ">":
                    path.write_bytes(result.stdout)
            case _:
                pytest.fail(f"This test cannot follow {line!r}.")


def test_no_secret_is_logged(stack, airflow):
    files = [path for path in stack.folder.glob("*-secrets/*") if re.search("password$|token|secret|key", path.name)]
    logs = [process.log for process in stack.processes.values()] + list(airflow.home.glob("logs/**/*.log"))
    logged = "".join(log.read_text(errors="replace") for log in logs)

    assert len(files) == 9
    assert [path.name for path in files if path.read_text() in logged] == []
