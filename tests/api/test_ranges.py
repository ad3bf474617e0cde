"""What the database or a float cannot hold is refused, before anything is acknowledged."""

import json

import pytest

pytestmark = pytest.mark.slow

ATTEMPT = {"dag_id": "ranges", "run_id": "r", "task_id": "t"}
RUN = {"dag_id": "ranges", "run_id": "r"}
MEASURED = {"instance_type": "m5.xlarge", "nodes": 4, "runtime_s": 900}
X = "<number>"
HUGE = ["9" * 19, "-" + "9" * 19, "9" * 5000, "1e300", "1e999", "NaN"]


def plan(**task):
    run = {"id": "d", "release_s": 0, "end_s": 1, "baseline_end_s": 1}
    planned = {"dag": "d", "task": "t", "option": "o", "start_s": 0, "end_s": 1, "cost": 1} | task
    return {"status": "optimal", "dags": [{"id": "d", "structure": "s", "runs": [run]}], "tasks": [planned]}


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/v1/outcomes", {"attempt": ATTEMPT | {"map_index": X}, "outcome": "success"}, "map_index"),
        ("/v1/outcomes", {"attempt": ATTEMPT | {"try_number": X}, "outcome": "success"}, "try_number"),
        ("/v1/outcomes", {"attempt": ATTEMPT, "outcome": "success", "runtime_s": X}, "runtime_s"),
        ("/v1/heartbeats", {"attempt": ATTEMPT, "running_s": X}, "running_s"),
        ("/v1/run-outcomes", RUN | {"outcome": "success", "age_s": X}, "age_s"),
        *(("/v1/admissions", {"attempt": ATTEMPT, key: X}, key) for key in ("hold_s", "map_count", "spare_workers")),
        (
            "/v1/admissions",
            {"attempt": ATTEMPT, "states": [RUN | {"tasks": [{"task_id": "t", "map_index": X}]}]},
            "map_index",
        ),
        ("/v1/runs", RUN | {"tasks": [{"id": "t", "map_count": X}]}, "map_count"),
        ("/v1/checks", RUN | {"tasks": [{"id": "t"}], "age_s": X}, "age_s"),
        ("/history?history_id=ranges", {"runs": [MEASURED | {"nodes": X}]}, "nodes"),
        ("/predict", {"runs": [MEASURED], "targets": [{"nodes": X}]}, "nodes"),
        ("/saved-plans", plan(end_s=X), "not finite"),
        ("/optimize", {"solver": {"seed": X}, "dags": [{"id": "d", "tasks": [{"id": "t", "duration_s": 1}]}]}, "seed"),
    ],
)
def test_a_huge_number_in_a_body_is_refused(client, path, body, named):
    for number in HUGE:
        reply = client.post(path, content=json.dumps(body).replace(f'"{X}"', number))
        assert (reply.status_code, named in reply.text) == (422, True), number[:20]


@pytest.mark.parametrize("path", ["/saved-plans/", "/v1/runs?limit=", "/history?history_id=h&limit=", "/savings?days="])
def test_a_huge_number_in_an_address_is_refused(client, path):
    assert {client.get(path + number).status_code for number in [str(2**31), *HUGE]} == {422}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"attempt": ATTEMPT | {"try_number": 2**31}}, "more than 2147483647"),
        ({"attempt": ATTEMPT | {"run_id": "r" * 2001}}, "limit is 2,000 characters"),
        ({"config": {"nodes": [float("inf")]}}, "not finite"),
        ({"config": {"key": "x" * 2**18}}, "limit of 262,144 characters"),
    ],
    ids=["try", "id", "infinity", "config"],
)
def test_an_outcome_past_a_limit_is_refused(client, fields, message):
    reply = client.post("/v1/outcomes", content=json.dumps({"attempt": ATTEMPT, "outcome": "success"} | fields))
    assert (reply.status_code, message in reply.text) == (422, True)
