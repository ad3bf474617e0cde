"""Controls through a real service: its routes, its pages in a browser, and the command line."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from agora_service.cli import app
from agora_service.live.controls.records import Scope
from agora_service.settings import Settings
from tests.api.known import TOKEN
from tests.api.pages.world import HOSTILE_DAG, HOSTILE_TASK, RUN_ID, ask, finish, submit, whole_cluster
from tests.support.service import running_service

READER = "only-reads"


@pytest.fixture(scope="module")
def database_url(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('controls')}/agora.db"


@pytest.fixture(scope="module")
def client(database_url):
    env = {"AGORA_API_TOKEN": TOKEN, "AGORA_READ_TOKEN": READER, "AGORA_DATABASE_URL": database_url}
    with (
        running_service(env | {"AGORA_CAPACITY": "vcpus=64", "AGORA_SOLVER_SLOTS": "1"}) as url,
        httpx.Client(base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120, trust_env=False) as it,
    ):
        yield it


@pytest.fixture
def agora(client, database_url):
    def run(*arguments, direct=False):
        place = {"AGORA_DATABASE_URL": database_url} if direct else {"AGORA_URL": str(client.base_url)}
        return CliRunner().invoke(app, arguments, env={"AGORA_URL": None, "AGORA_API_TOKEN": TOKEN} | place)

    return run


def log_in(page, client, token, path):
    page.goto(f"{client.base_url}{path}")
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Log in").click()


def test_a_control_written_straight_to_the_database_frees_a_task_that_is_listening(client, agora):
    for dag in ("first", "second"):
        submit(client, dag, [whole_cluster("job", 600)])
        answer = ask(client, dag, "job")
    assert answer["decision"] == "wait"
    asking = {"attempt": {"dag_id": "second", "run_id": RUN_ID, "task_id": "job"}, "wait_s": 40}
    with ThreadPoolExecutor() as pool:
        listening = pool.submit(client.post, "/v1/admissions", json=asking)
        assert agora("control", "second/job", "off", "--by", "ana", direct=True).exit_code == 0
        answer = listening.result(timeout=5).json()
    assert (answer["decision"], answer["option"]) == ("go", None)
    for direct in (True, False):
        assert answer["reason"] in agora("explain", "second/job", direct=direct).stdout
    for dag in ("first", "second"):
        finish(client, dag, "job")
    (change,) = json.loads(agora("control", "second", "--changes", "--json").stdout)["changes"]
    assert (change["by"], change["detail"], "command line" in change["origin"]) == ("ana", "mode off", True)


def test_a_control_holds_for_the_very_next_task_of_a_planned_run(client):
    where = {"dag": "planned"}
    submit(client, "planned", [whole_cluster("a", 600), whole_cluster("b", 600, ["a"])])
    assert client.put("/controls", params=where, json={"mode": "pin"}).json()["mode"] == "pin"
    assert ask(client, "planned", "a")["option"] is None
    finish(client, "planned", "a")
    assert client.get("/controls", params=where | {"task": "b"}).json()["source"] == "dag"
    assert client.delete("/controls", params=where).json()["mode"] == "auto"
    assert ask(client, "planned", "b")["option"] == "better"
    assert client.put("/controls", json={"mode": "pin"}).is_success
    assert client.get("/controls", params=where | {"task": "b"}).json()["size"] == "better"
    client.delete("/controls")
    finish(client, "planned", "b")


@pytest.mark.parametrize(
    ("query", "body", "complaint"),
    [
        ({"task": "job"}, {"mode": "off"}, "A name is missing"),
        ({"dag": ""}, {"mode": "off"}, "dag"),
        ({"dag_id": "x"}, {"mode": "off"}, "dag_id"),
        ({"dag": "x"}, {"mode": "of"}, "'observe' or 'off'"),
        ({"dag": "x"}, {}, "Give a 'mode'"),
        ({"dag": "x"}, {"mode": "pin", "size": "big"}, "name both its DAG and the task"),
        ({"dag": "x", "task": "y"}, {"mode": "pin", "size": "big"}, "No recent run"),
        ({"dag": "x", "task": "y"}, {"goal": "cost"}, "Leave the task out"),
        ({"dag": "x"}, {"deadline": "soon"}, "cannot be read"),
    ],
)
def test_bad_input_changes_nothing(client, query, body, complaint):
    before = client.get("/controls/changes").json()
    reply = client.put("/controls", params=query, json=body)
    assert (reply.status_code, complaint in reply.json()["detail"]) == (422, True), reply.text
    assert client.get("/controls/changes").json() == before


def test_the_command_keeps_what_it_is_not_given_and_refuses_what_is_unclear(agora):
    assert "No recent run" in agora("control", "kept", "--deadline", "2h").stderr
    assert "kept: observe, deadline 2h" in agora("control", "kept", "--mode", "observe").stdout
    assert "deadline" not in agora("control", "kept", "--deadline", "none").stdout
    for arguments in (
        ("kept", "off", "--clear"),
        ("kept/", "off"),
        ("", "off"),
        ("kept", "of"),
        ("kept/x", "--approve"),
    ):
        assert agora("control", *arguments).exit_code == 2
    assert agora("explain", "kept/nothing").exit_code == 2


def test_a_size_is_approved_and_undone_in_a_browser_which_a_reader_cannot_do(client, page, agora):
    where = {"dag": HOSTILE_DAG, "task": HOSTILE_TASK}
    log_in(page, client, TOKEN, "/pages/controls")
    page.get_by_label("DAG", exact=True).fill(HOSTILE_DAG)
    page.get_by_role("button", name="Open").click()
    page.get_by_label("Your name").fill("Zoë; <b>")
    page.get_by_label("Mode").select_option("approve")
    page.get_by_role("button", name="Set").click()
    expect(page.locator("#changes-made")).to_contain_text("Zoë; <b>")
    submit(client, HOSTILE_DAG, [whole_cluster(HOSTILE_TASK, 600)])
    assert "better waits for approval" in agora("control", "--waiting").stdout
    page.get_by_role("link", name="Approvals").click()
    expect(page.locator("main")).to_contain_text("Predicted saving: 8.00")
    page.get_by_label("Your name").press("Enter")
    assert client.get("/approvals").json()["approvals"]
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("main")).to_contain_text("No size waits")
    answer = ask(client, HOSTILE_DAG, HOSTILE_TASK)
    assert answer["option"] == "better"
    page.goto(task_page := str(client.base_url.join("/pages/task").copy_with(params={"id": Scope(**where).history_id})))
    expect(page.locator("#why")).to_contain_text(answer["reason"])
    page.get_by_role("button", name="Back to as written").click()
    expect(page.locator("#control")).to_contain_text("Its size is as written")
    finish(client, HOSTILE_DAG, HOSTILE_TASK)
    changes = client.get("/controls/changes", params=where).json()["changes"]
    assert [(each["action"], each["by"]) for each in changes[:2]] == [("undo", "Zoë; <b>"), ("approve", "Zoë; <b>")]
    assert page.title() != "hit"
    page.get_by_role("button", name="Log out").click()
    log_in(page, client, READER, task_page.removeprefix(str(client.base_url)))
    expect(page.locator("#control")).to_contain_text("This login only reads")
    expect(page.locator("main button")).to_have_count(0)
    assert page.request.post(f"{client.base_url}/pages/change", form={"do": "action=clear"}).status == 403


def test_the_read_only_token_reads_every_route_and_changes_none(client):
    headers = {"Authorization": f"Bearer {READER}"}
    for path, operations in client.get("/openapi.json", headers=headers).json()["paths"].items():
        for method in operations.keys() - {"get"}:
            assert client.request(method, path, headers=headers).status_code == 403, path
    assert [client.get(path, headers=headers).status_code for path in ("/controls", "/pages/approvals")] == [200] * 2


@pytest.mark.parametrize("tokens", [{"read_token": "same"}, {"read_token": "same", "api_token": "same"}])
def test_a_read_only_token_needs_another_for_changes(tokens):
    with pytest.raises(ValueError, match="Set AGORA_API_TOKEN to another"):
        Settings(**tokens)


@pytest.mark.parametrize("has_token", [True, False])
def test_a_form_needs_the_proof_of_its_own_browser(client, unguarded, has_token):
    url = client.base_url if has_token else unguarded[0]
    with (
        httpx.Client(base_url=url, timeout=60, trust_env=False) as own,
        httpx.Client(base_url=url, timeout=60, trust_env=False) as other,
    ):
        for browser in (own, other):
            browser.post("/pages/login", data={"token": TOKEN})
        proof, others = (
            re.search(r'name="proof" value="(\w+)"', each.get("/pages/controls").text)[1] for each in (own, other)
        )
        form = {"action": "set", "dag": f"forged {time.time()}", "mode": "off"}
        refused = [
            own.post("/pages/change", data=form),
            own.post("/pages/change", data=form | {"proof": others}),
            own.post("/pages/change", data=form | {"proof": proof}, headers={"Sec-Fetch-Site": "same-site"}),
        ]
        assert [reply.status_code for reply in refused] == [403] * 3
        assert form["dag"] not in own.get("/pages/controls").text
        assert own.post("/pages/change", data=form | {"proof": proof}).status_code == 303
        assert form["dag"] in own.get("/pages/controls").text
