"""`agora calibrate` with a real service, and a stub of Airflow whose runs call it as the plugin does."""

import json
from datetime import UTC, datetime, timedelta
from importlib import import_module

import httpx
import pytest
from typer.testing import CliRunner

from agora_service.cli import app
from tests.support.airflow_stub import PASSWORD, USER, running_stub
from tests.support.jobs import eventually
from tests.support.live_site import nodes
from tests.support.processes import LOOPBACK, free_port
from tests.support.service import running_service

pytestmark = pytest.mark.xdist_group("calibrate")

TOKEN = "the-token-of-the-service"
TIERS = {f"n{count}": nodes(count) for count in (2, 4, 8, 16)}
NIGHT = {
    "dag_run_id": "scheduled__1",
    "run_type": "scheduled",
    "state": "success",
    "logical_date": "2026-03-01T00:00:00+00:00",
    "data_interval_start": "2026-03-01T00:00:00Z",
    "data_interval_end": "2026-03-02T00:00:00Z",
    "conf": {"region": "north"},
}
on_both = pytest.mark.parametrize("dag", [3, 2], indirect=True)


class Dag:
    """One job, written for 16 nodes, that gains little from most of them."""

    def __init__(self, dag_id, airflow, service):
        self.id, self.airflow, self.service = dag_id, airflow, service
        self.stub = airflow.dag(dag_id, tags=["agora"]).task("job")
        self.stub.dag_runs.append(dict(NIGHT))
        self.mode, self.outcome, self.tier, self.extra_s = "apply", "success", "n16", 0
        self.admissions = {}
        airflow.may_trigger, airflow.on_read_run = True, self._play

    @property
    def triggered(self):
        return [run for run in self.stub.dag_runs if "note" in run]

    def run(self, run_id):
        written = {"tier": "n16"}
        task = {"id": "job", "platform": "vms", "written": written, "tiers": TIERS}
        self._post("runs", dag_id=self.id, run_id=run_id, mode=self.mode, params={"goal": "cost"}, tasks=[task])
        attempt = {"dag_id": self.id, "run_id": run_id, "task_id": "job"}

        def admitted():
            answer = self._post("admissions", attempt=attempt, written={"tier": self.tier}).json()
            return answer["decision"] == "go" and answer

        answer = self.admissions[run_id] = eventually(admitted)
        tier = answer["config"].get("tier", self.tier)
        ran = {"config": TIERS[tier] | {"tier": tier}, "platform": "vms", "option": answer["option"]}
        runtime_s = self.extra_s + 1500 + 6000 / int(TIERS[tier]["nodes"])
        self._post("outcomes", attempt=attempt, outcome=self.outcome, runtime_s=runtime_s, **ran)
        return tier

    def calibrate(self, *flags, answer=None, **env):
        usual = {
            "AGORA_URL": str(self.service.base_url),
            "AGORA_API_TOKEN": TOKEN,
            "AGORA_AIRFLOW_URL": self.airflow.url,
            "AGORA_AIRFLOW_USERNAME": USER,
            "AGORA_AIRFLOW_PASSWORD": PASSWORD,
            "AGORA_AIRFLOW_TOKEN": None,
            "no_proxy": "*",
        }
        arguments = ["calibrate", self.id, *map(str, flags)]
        return CliRunner().invoke(app, arguments, input=answer, env=usual | env, catch_exceptions=False)

    def calibrated(self, *flags, exit_code=0):
        result = self.calibrate("--yes", "--json", *flags)
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout)

    def _play(self, dag_id, run):
        self.run(run["dag_run_id"])
        run["state"] = self.outcome

    def _post(self, route, **body):
        return self.service.post(f"/v1/{route}", json=body).raise_for_status()


@pytest.fixture(scope="module")
def service():
    with running_service({"AGORA_API_TOKEN": TOKEN, "AGORA_SOLVER_SLOTS": "1"}) as url:
        headers = {"Authorization": f"Bearer {TOKEN}"}
        with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as client:
            yield client


@pytest.fixture
def dag(request, service):
    with running_stub(getattr(request, "param", 3)) as airflow:
        yield Dag(request.node.name.replace("/", "")[:200], airflow, service)


@pytest.fixture
def measured(dag):
    dag.run("scheduled__1")
    return dag


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    for module in ("scanning.client", "cli.calibrator"):
        monkeypatch.setattr(f"agora_service.{module}.sleep", lambda _: None)


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr(import_module("agora_service.cli.calibrate"), "_has_terminal", lambda: True)


def test_a_new_dag_runs_as_written_and_then_on_other_sizes_until_nothing_is_left_to_learn(dag):
    result = dag.calibrated("--runs", 10)

    first, *later = result["runs"]
    sizes = [run["sizes"]["job"] for run in later]
    assert (first["sizes"], result["stopped"]) == ({}, "settled")
    assert 0 < len(sizes) == len(set(sizes))
    assert [dag.admissions[run["run_id"]]["option"] for run in later] == sizes
    assert all("agora calibrate" in dag.admissions[run["run_id"]]["reason"] for run in later)
    stored = dag.service.get("/history", params={"dag": dag.id, "task": "job"}).json()["runs"]
    assert [run["attempt"]["trial"] for run in stored] == [False] + [True] * len(sizes)
    billed = sum(run["runtime_s"] * run["attempt"]["cost_per_hour"] / 3600 for run in stored)
    assert result["cost"] == pytest.approx(billed)
    assert result["cost"] <= result["max_cost"]


def test_a_yes_triggers_what_was_shown_and_it_ends_with_what_was_learnt(measured, terminal):
    size = json.loads(measured.calibrate("--dry-run", "--json").stdout)["proposal"]["tasks"][0]["telling"]["option"]
    assert not measured.triggered

    result = measured.calibrate("--runs", 1, answer="y\n")

    (run,) = measured.triggered
    assert (result.exit_code, measured.admissions[run["dag_run_id"]]["option"]) == (0, size)
    shown = result.stderr.partition("Go ahead?")[0]
    assert all(words in shown for words in (size, "predicted to cost", "real run of the whole DAG"))
    assert all(words in result.stdout for words in (size, "Took", "Best known"))
    measured.run("scheduled__2")
    assert "calibrate" not in measured.admissions["scheduled__2"]["reason"]


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_nothing_is_triggered_without_a_yes(dag, terminal, answer):
    assert (dag.calibrate(answer=answer).exit_code, dag.triggered) == (1, [])


def test_a_piped_yes_is_no_confirmation(dag):
    result = dag.calibrate(answer="y\n")

    assert (result.exit_code, dag.airflow.requests) == (2, [])
    assert "--yes" in result.stderr


@on_both
def test_runs_work_on_the_data_of_the_latest_scheduled_run(dag):
    by_hand = {"dag_run_id": "manual__1", "state": "success", "logical_date": "2026-03-01T00:00:01+00:00"}
    dag.stub.dag_runs.append(by_hand)

    dag.calibrated("--runs", 1)

    (run,) = dag.triggered
    assert run["logical_date"] == "2026-03-01T00:00:02+00:00"
    assert all(run[key] == NIGHT[key] for key in ("data_interval_start", "data_interval_end", "conf"))


def test_a_chosen_date_is_not_taken_from_the_scheduler(dag):
    dag.airflow.on_read_run = lambda _, run: run.update(state="failed")

    dag.calibrated("--logical-date", "2026-03-02", exit_code=1)

    assert (dag.triggered[0]["logical_date"], dag.triggered[0].get("conf")) == ("2026-03-02T00:00:01+00:00", None)


def test_no_run_starts_that_could_pass_the_cost_limit(measured):
    first = json.loads(measured.calibrate("--dry-run", "--json").stdout)["proposal"]
    assert measured.calibrated("--max-cost", first["baseline_cost"] / 2)["stopped"] == "cost"
    assert not measured.triggered
    measured.tier, measured.extra_s = "n8", 36_000  # It uses up the limit, and its size is still to be tried.

    result = measured.calibrated("--max-cost", first["high_cost"] * 1.01)

    assert (len(measured.triggered), result["stopped"]) == (1, "cost")


def test_a_failed_run_is_the_last(measured):
    measured.outcome = "failed"

    result = measured.calibrated(exit_code=1)

    assert (len(measured.triggered), result["stopped"]) == (1, "failed")
    assert result["cost"] > 0


def test_a_size_that_is_not_taken_is_not_paid_for_again(measured):
    measured.tier = "n8"

    result = measured.calibrate("--yes")

    assert len(measured.triggered) == 1
    assert "did not try" in result.stderr
    assert "its tier is written as n8" in result.stderr


def test_after_ctrl_c_the_waiting_run_goes_as_written(measured, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("agora_service.cli.calibrator.sleep", interrupt)

    result = measured.calibrated(exit_code=1)

    (run_id,) = (run["dag_run_id"] for run in measured.triggered)
    assert (result["stopped"], measured.run(run_id)) == ("interrupted", "n16")
    assert f"{run_id} goes on in Airflow" in result["message"]


def test_a_lost_reply_or_an_outage_of_airflow_triggers_no_second_run(dag, monkeypatch):
    trigger = dag.stub.trigger

    def trigger_silently(run):
        if (reply := trigger(run))[0] == 409:
            dag.airflow.replies[run["dag_run_id"]] = [(200, run, {})] + [(503, {}, {})] * 12
            return reply
        return None, None, None

    monkeypatch.setattr(dag.stub, "trigger", trigger_silently)

    assert [run["state"] for run in dag.calibrated("--runs", 1)["runs"]] == ["success"]
    assert len(dag.triggered) == 1


def test_it_waits_for_a_run_under_way(dag, monkeypatch):
    (night,) = dag.stub.dag_runs
    night["state"], triggered_meanwhile = "running", []

    def end_the_night(_):
        triggered_meanwhile.append(len(dag.triggered))
        night["state"] = "success"

    monkeypatch.setattr("agora_service.cli.calibrator.sleep", end_the_night)

    assert "Waiting for run scheduled__1" in dag.calibrate("--yes", "--runs", 1).stderr
    assert triggered_meanwhile[:2] == [0, 1]


def test_no_run_is_put_in_the_way_of_a_scheduled_one(measured, monkeypatch):
    def schedule(_=None):
        measured.stub.fields["next_dagrun_run_after"] = (datetime.now(UTC) + timedelta(minutes=10)).isoformat()

    schedule()
    monkeypatch.setattr("agora_service.cli.calibrator.sleep", schedule)

    assert "does not fit between" in measured.calibrated(exit_code=1)["message"]
    assert not measured.triggered


def test_a_run_that_never_calls_the_service_is_the_last(dag):
    dag.airflow.on_read_run = lambda _, run: run.update(state="success")

    assert "agora-airflow doctor" in dag.calibrated(exit_code=1)["message"]
    assert len(dag.triggered) == 1


def test_what_else_a_run_would_touch_is_said_first(dag):
    dag.stub.task("next", "TriggerDagRunOperator").task("wait", "ExternalTaskSensor", depends_on_past=True)

    warnings = dag.calibrate("--dry-run").stderr

    assert all(words in warnings for words in ("triggers another DAG", "wait in vain", "depends on its past"))


@pytest.mark.parametrize(
    ("fields", "fix"),
    [({"is_paused": True}, "Unpause it"), ({"tags": ["agora:observe"]}, "'agora' alone"), ({"tags": []}, "Tag it")],
)
def test_a_dag_that_would_try_nothing_is_refused(dag, fields, fix):
    dag.stub.fields |= fields

    result = dag.calibrate("--yes")

    assert (result.exit_code, dag.triggered, fix in result.stderr) == (2, [], True)


def test_an_installation_that_only_observes_is_found_out_once(dag):
    dag.mode = "observe"

    first, second = dag.calibrate("--yes"), dag.calibrate("--yes")

    assert (first.exit_code, second.exit_code, len(dag.triggered)) == (1, 2, 1)
    assert all("Set [agora] mode to apply" in result.stderr for result in (first, second))


@pytest.mark.parametrize(
    ("flags", "env", "exit_code", "fix"),
    [
        ((), {"AGORA_API_TOKEN": "wrong"}, 1, "Set AGORA_API_TOKEN"),
        ((), {"AGORA_AIRFLOW_TOKEN": "wrong"}, 1, "does not accept AGORA_AIRFLOW_TOKEN"),
        ((), {"AGORA_AIRFLOW_URL": None}, 2, "--airflow"),
        (("--max-cost", "5"), {}, 2, "never measured"),
        (("--max-cost", "nan"), {}, 2, "--max-cost"),
        (("--logical-date", "2999-01-01"), {}, 2, "in the future"),
    ],
)
def test_a_mistake_is_named_with_its_fix(dag, flags, env, exit_code, fix):
    result = dag.calibrate("--yes", *flags, **env)

    assert (result.exit_code, dag.triggered, fix in result.stderr) == (exit_code, [], True)


@pytest.mark.parametrize(("flag", "fix"), [("--url", "agora serve"), ("--airflow", "Check the address")])
def test_a_server_that_is_away_is_named(dag, flag, fix):
    result = dag.calibrate("--yes", flag, f"http://{LOOPBACK}:{free_port()}")

    assert (result.exit_code, dag.triggered, fix in result.stderr) == (1, [], True)


def test_an_unknown_dag_is_named(dag):
    dag.airflow.dags.clear()

    result = dag.calibrate("--yes")

    assert (result.exit_code, "has no DAG" in result.stderr) == (2, True)


@on_both
def test_a_login_that_may_only_read_is_told_what_it_needs(dag):
    dag.airflow.may_trigger = False

    result = dag.calibrated(exit_code=1)

    assert (result["runs"], "User role" in result["message"]) == ([], True)


def test_a_scheduled_run_cannot_be_registered(service):
    reply = service.post("/calibrations", json={"dag_id": "any", "run_id": "scheduled__1", "sizes": {}})

    assert (reply.status_code, "agora_calibrate__" in reply.json()["detail"]) == (422, True)
