"""A month of a small data team's nights, in a real service. One DAG has names that would do harm as markup."""

import random
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

from agora_service.dispatch import Attempt, Observation
from agora_service.history.store import StoredHistory
from agora_service.live.learning import learn
from agora_service.live.saved_plans import SavedPlans
from agora_service.model import Option, Plan
from agora_service.settings import Settings
from agora_service.storage.database import open_database
from tests.api.known import TOKEN
from tests.support.live_site import executors, nodes
from tests.support.samples import DAY_S, run
from tests.support.service import running_service

HOSTILE_DAG = "=cmd|<b>café</b>"
HOSTILE_TASK = "<img src=x onerror=\"document.title='hit'\"> & 'é' #?"
RUN_ID = "scheduled__2026-07-01T02:00:00+00:00"

# A task's serial seconds, its seconds of work for one worker, its workers as written, and as resized.
_JOBS = {
    ("sales", "ingest"): (240, 7_000, 12, 6),
    ("sales", "join_orders"): (420, 16_000, 16, 8),
    ("sales", "publish"): (200, 1_500, 8, 3),
    ("churn", "features"): (500, 9_000, 10, 4),
    ("churn", "train"): (300, 14_000, 4, 8),
    (HOSTILE_DAG, HOSTILE_TASK): (100, 2_000, 8, 4),
}


@contextmanager
def running_world(folder: Path) -> Iterator[httpx.Client]:
    """Yield a client that has the token."""
    url = f"sqlite:///{folder}/agora.db"
    env = {"AGORA_API_TOKEN": TOKEN, "AGORA_DATABASE_URL": url, "AGORA_CAPACITY": "vcpus=64", "AGORA_SOLVER_SLOTS": "1"}
    with closing(open_database(url)) as database:
        _remember(database)
        with (
            running_service(env) as base,
            httpx.Client(
                base_url=base, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120, trust_env=False
            ) as it,
        ):
            plan = it.post("/optimize", json=_problem()).raise_for_status()
            SavedPlans(database).save(Plan.model_validate_json(plan.content), "Before the <i>quarter's</i> end")
            yield it


def submit(client, dag, tasks, run_id=RUN_ID, **fields):
    client.post("/v1/runs", json={"dag_id": dag, "run_id": run_id, "tasks": tasks, **fields}).raise_for_status()
    while (status := _status(client, dag, run_id))["state"] == "planning":
        time.sleep(0.05)
    return status


def ask(client, dag, task, run_id=RUN_ID):
    return client.post("/v1/admissions", json={"attempt": _attempt(dag, task, run_id)}).raise_for_status().json()


def finish(client, dag, task, outcome="success", run_id=RUN_ID):
    client.post("/v1/outcomes", json={"attempt": _attempt(dag, task, run_id), "outcome": outcome}).raise_for_status()


def whole_cluster(task, duration_s, upstream=()):
    options = [
        {"name": "today", "duration_s": 2 * duration_s, "cost": 20, "demand": {"vcpus": 64}},
        {"name": "better", "duration_s": duration_s, "cost": 12, "demand": {"vcpus": 64}, "config": executors(32)},
    ]
    return {"id": task, "upstream": list(upstream), "params": {"options": options, "current": "today"}}


def _status(client, dag, run_id):
    return next(run for run in client.get("/v1/runs", params={"dag_id": dag}).json()["runs"] if run["run_id"] == run_id)


def _attempt(dag, task, run_id):
    return {"dag_id": dag, "run_id": run_id, "task_id": task}


def _remember(database):
    rng, settings, now_s = random.Random(1), Settings(), time.time()
    for night in range(24):
        for (dag, task), (serial_s, work_s, written, resized) in _JOBS.items():
            workers = written if night < 8 and dag != HOSTILE_DAG else resized
            today, planned = (_option(dag, count, serial_s + work_s / count) for count in (written, workers))
            failed = (task, night) == ("join_orders", 12)
            seen = Observation(
                attempt=Attempt(dag, f"night {night}", task),
                outcome="failed" if failed else "success",
                ended_s=now_s - (24 - night) * DAY_S,
                runtime_s=planned.duration_s * (0.4 if failed else rng.uniform(0.93, 1.1)),
                config=planned.config,
                option=None if workers == written else planned.name,
                trial=night == 8,
                out_of_memory=failed,
                predicted_s=planned.duration_s,
                low_s=0.85 * planned.duration_s,
                high_s=1.2 * planned.duration_s,
                written=today.config,
                planned=planned,
                baseline=today,
                cost_unit="USD",
            )
            learn(seen, settings, database)
    for number in range(60):
        StoredHistory(database).add_runs(f"warehouse_{number:02}/load", [run(600 + number)])


def _option(dag, workers, duration_s):
    """`churn` rents its nodes, and the others share a fixed cluster."""
    config, cores = (nodes(workers), 8 * workers) if dag == "churn" else (executors(workers), 2 * workers)
    return Option(f"{workers} workers", duration_s, duration_s / 3600 * cores * 0.05, {"vcpus": cores}, config=config)


def _problem():
    dags = {}
    for (dag, task), (serial_s, work_s, written, resized) in _JOBS.items():
        options = [_option(dag, count, serial_s + work_s / count) for count in (written, resized)]
        listed = [{"name": o.name, "duration_s": o.duration_s, "cost": o.cost, "demand": o.demand} for o in options]
        earlier = dags.setdefault(dag, [])
        earlier.append({"id": task, "upstream": [each["id"] for each in earlier[-1:]], "options": listed})
    listed = [{"id": dag, "tasks": tasks, "deadline_s": 12_000} for dag, tasks in dags.items()]
    return {"capacity": {"vcpus": 96}, "solver": {"time_limit_s": 1}, "dags": listed}
