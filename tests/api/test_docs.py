import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.api.known import OPENAPI_FILE, TOKEN

pytestmark = pytest.mark.slow


def test_the_committed_schema_is_the_one_that_is_served(client):
    committed = json.loads(OPENAPI_FILE.read_text(encoding="utf-8"))
    assert client.get("/openapi.json").json() == committed, "If this is meant, run: python -m tests.api.write_openapi"


def test_the_schema_is_whole(client):
    reply = client.get("/openapi.json")
    schemas = reply.json()["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', reply.text)) <= set(schemas)
    assert schemas["Option"]["required"] == ["name", "duration_s"]
    posts = {path: item["post"] for path, item in reply.json()["paths"].items() if "post" in item}
    without_a_body = {path for path, post in posts.items() if "requestBody" not in post}
    assert without_a_body == {
        "/saved-plans/{number}/use",
        "/saved-plans/{number}/withdraw",
        "/controls/undo",
        "/approvals/approve",
        "/approvals/reject",
    }


@pytest.mark.parametrize(("path", "model"), [("/optimize", "ProblemDocument"), ("/predict", "PredictRequest")])
def test_the_examples_work(client, path, model):
    [example] = client.get("/openapi.json").json()["components"]["schemas"][model]["examples"]
    assert client.post(path, json=example).status_code == 200


def test_schemathesis_gets_only_replies_that_the_schema_describes_and_no_5xx(guarded, client, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", OPENAPI_FILE, "--url", guarded[0]]
    command += ["--header", f"Authorization: Bearer {TOKEN}", "--checks", checks, "--phases", "examples,fuzzing"]
    command += ["--seed", "5", "--max-examples", "20", "--generation-database", "none", "--no-shrink", "--no-color"]
    command += ["--suppress-health-check", "all", "--request-timeout", "60"]
    env = os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    try:
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300)
    finally:
        client.delete("/controls").raise_for_status()  # One for everything would hold for the other tests' DAGs.
    assert result.returncode == 0, result.stdout + result.stderr
    operations = sum(map(len, json.loads(OPENAPI_FILE.read_text(encoding="utf-8"))["paths"].values()))
    assert f"Tested: {operations}" in result.stdout


def test_the_reference_asks_for_the_token_loads_nothing_from_elsewhere_and_can_call_the_service(page, guarded):
    url, addresses = guarded[0], []
    page.on("request", lambda request: addresses.append(request.url))
    assert page.goto(f"{url}/docs").status == 401
    for token, shown in [("wrong", "The token is missing or wrong"), (TOKEN, "/optimize")]:
        page.get_by_label("The service's token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shown).first).to_be_visible(timeout=30_000)

    page.get_by_text("/predict", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    with page.expect_response(f"{url}/predict") as reply:
        page.get_by_role("button", name="Execute").click()
    assert reply.value.status == 200
    assert all(address.startswith((f"{url}/", "data:")) and "a-token" not in address for address in addresses)


def test_without_a_token_it_opens_at_once(page, unguarded):
    assert page.goto(f"{unguarded[0]}/docs").status == 200
    expect(page.get_by_text("/optimize").first).to_be_visible(timeout=30_000)
    expect(page.get_by_label("The service's token")).to_be_hidden()
