import time
from urllib.parse import quote

import httpx
import psutil
import pytest

pytestmark = pytest.mark.slow

WHOLE_CLUSTER = {"name": "all", "duration_s": 60, "demand": {"vcpus": 4}, "config": {"spark.cores.max": "4"}}
LATER = {"from_a_later_version": True}


@pytest.fixture
def client(unguarded):
    with httpx.Client(base_url=f"{unguarded[0]}/v1", trust_env=False) as client:
        yield client


def attempt(run_id, task_id):
    return {"dag_id": "dag", "run_id": run_id, "task_id": task_id, "map_index": -1, "try_number": 1} | LATER


def ask(client, run_id, task_id):
    return client.post("/admissions", json={"attempt": attempt(run_id, task_id)} | LATER).raise_for_status().json()


def status(client, run_id):
    return client.get(f"/runs/dag/{quote(run_id)}").raise_for_status().json()


def metrics(client):
    return set(client.get(client.base_url.join("/metrics")).text.splitlines())


def submit(client, run_id, **params_by_task):
    tasks = [{"id": task_id, "params": params} | LATER for task_id, params in params_by_task.items()]
    assert client.post("/runs", json={"dag_id": "dag", "run_id": run_id, "tasks": tasks} | LATER).status_code == 202
    while (run := status(client, run_id))["state"] == "planning":
        time.sleep(0.05)
    return run


def test_a_run_from_submission_to_its_last_task_with_unknown_fields_throughout(client):
    run_id = "scheduled__2026-01-01T00:00:00+00:00/é"
    assert ask(client, run_id, "a")["decision"] == "submit"
    run = submit(client, run_id, a={"options": [WHOLE_CLUSTER]}, b={"options": [WHOLE_CLUSTER]})
    first, second = (task["task_id"] for task in run["tasks"])

    assert ask(client, run_id, second)["decision"] == "wait"
    assert ask(client, run_id, first)["config"] == {"spark.cores.max": "4"}
    assert [task["task_id"] for task in submit(client, run_id, other={})["tasks"]] == [first, second]
    beat = {"attempt": attempt(run_id, first), "running_s": 1, "config": None} | LATER
    assert client.post("/heartbeats", json=beat).status_code == 204
    assert {'agora_capacity_in_use{resource="vcpus"} 4.0', "agora_held_tasks 1.0"} <= metrics(client)
    report = {"attempt": attempt(run_id, first), "outcome": "success"} | LATER
    assert client.post("/outcomes", json=report).status_code == 204
    assert ask(client, run_id, second)["decision"] == "go"
    assert [task["attempts"][0]["outcome"] for task in status(client, run_id)["tasks"]] == ["success", None]
    assert client.get("/runs", params={"dag_id": "dag", "limit": 1}).json()["runs"][0]["run_id"] == run_id

    gone = {"dag_id": "dag", "run_id": run_id, "tasks": []} | LATER
    client.post("/admissions", json={"attempt": attempt("another", "a"), "states": [gone]}).raise_for_status()
    assert status(client, run_id)["finished"]
    assert 'agora_capacity_in_use{resource="vcpus"} 0.0' in metrics(client)


def test_a_retry_is_rescued_and_its_runs_page_says_why(client):
    written, run = {"spark.executor.memory": "2g"}, {"dag_id": "hungry", "run_id": "tonight"}
    first, second = (run | {"task_id": "job", "try_number": number} for number in (1, 2))
    task = {"id": "job", "platform": "yarn", "written": written}
    client.post("/runs", json=run | {"tasks": [task]}).raise_for_status()
    while client.post("/admissions", json={"attempt": first, "written": written}).json()["decision"] == "wait":
        time.sleep(0.05)
    failure = {"outcome": "failed", "config": written, "out_of_memory": True, "memory_failure": "of a later kind"}
    client.post("/outcomes", json={"attempt": first} | failure).raise_for_status()

    answer = client.post("/admissions", json={"attempt": second, "written": written}).json()

    assert (answer["config"], answer["for_retry"], answer["rescue"]) == ({"spark.executor.memory": "4g"}, True, True)
    assert (answer["fits"], client.get("/info").json()["running_tasks"]) == (True, 1)
    assert "try 1 ran out of heap" in client.get("/run-page", params=run, timeout=60).text
    client.post("/outcomes", json={"attempt": second, "outcome": "success"}).raise_for_status()


def test_the_doctor_can_read_the_capacity(client):
    assert client.get("/info").json()["capacity"] == {"vcpus": 4}


def test_a_mistake_in_params_is_named_and_the_task_runs_as_written(client):
    run = submit(client, "mistaken", a={"options": [WHOLE_CLUSTER], "curent": "all"})
    assert "'current'" in " ".join(run["warnings"])
    assert ask(client, "mistaken", "a").items() >= {"decision": "go", "option": None}.items()


def test_bad_requests_get_a_detail(client):
    for response, code in [(client.get("/runs/dag/never"), 404), (client.post("/runs", json={"dag_id": "dag"}), 422)]:
        assert response.status_code == code
        assert response.json()["detail"]


def test_a_frozen_planner_holds_up_no_request_and_a_dead_one_is_replaced(client, tokenless, unguarded):
    children = psutil.Process(unguarded[1].popen.pid).children()
    planner, learner = (child for child in children if "agora_service.live.process" in child.cmdline())
    planner.suspend()
    learner.suspend()
    try:
        tasks = [{"id": "a", "params": {"duration_s": 1}}]
        client.post("/runs", json={"dag_id": "dag", "run_id": "frozen", "tasks": tasks}).raise_for_status()
        time.sleep(0.5)
        assert tokenless.get("/health").status_code == 200
        assert ask(client, "frozen", "a")["reason"] == "its run is being planned"
    finally:
        planner.kill()
        learner.kill()
    assert submit(client, "frozen", a={})["state"] == "planned"
