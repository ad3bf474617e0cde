import asyncio
import time

import pytest

from agora_airflow import compat, trigger
from tests.airflow_plugin.support import ATTEMPT, GO, SUBMIT, WAIT, WRITTEN, run_job


@pytest.fixture
def fire(cluster):
    """Holds a task, and runs the trigger that Airflow has saved for it."""
    cluster.answers = [WAIT]
    saved = run_job().trigger_arguments
    cluster.requests.clear()

    async def events(**changes):
        (event,) = [fired.payload async for fired in trigger.AdmissionTrigger(**saved | changes).run()]
        return event

    return lambda **changes: asyncio.run(events(**changes))


def test_it_outlasts_a_bad_answer_and_a_restart_and_fires_when_the_service_says_go(service, fire):
    service.answers = [WAIT, b"rubbish", SUBMIT, GO]
    assert fire() == "the service has answered"
    assert [(each["attempt"], each["written"]) for each in service.bodies("admissions")] == [(ATTEMPT, WRITTEN)] * 4


def test_with_no_renewal_to_come_it_fires_when_the_service_has_lost_the_run(service, fire):
    service.answers = [SUBMIT]
    assert fire(renew_at_s=None) == "the service has answered"


def test_it_fires_when_the_service_stays_away(service, fire, monkeypatch):
    monkeypatch.setenv("AIRFLOW__AGORA__MAX_OUTAGE_S", "0.05")
    service.answers = [b"rubbish"]
    assert "not JSON" in fire()


def test_it_ignores_the_arguments_of_a_newer_plugin(service, fire):
    service.answers = [GO]
    assert fire(added_later=1) == "the service has answered"


def test_it_fires_at_the_end_of_the_longest_hold(fire):
    assert fire(hold_until_s=time.time() + 0.05) == "the longest hold is over"


def test_it_fires_to_be_renewed_without_giving_up_the_hold(service, fire):
    assert fire(renew_at_s=time.time() + 0.05) == "the deferral is to be renewed"
    assert all(question["hold_s"] > 3000 for question in service.bodies("admissions"))


@pytest.mark.parametrize("mode", ["off", "observe", "of"])
def test_it_fires_without_asking_once_the_mode_is_no_longer_apply(service, fire, monkeypatch, mode):
    monkeypatch.setenv("AIRFLOW__AGORA__MODE", mode)
    assert "[agora] mode is" in fire()
    assert service.requests == []


def test_it_never_fires_before_the_shortest_deferral(service, fire, monkeypatch):
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(trigger, "SHORTEST_DEFERRAL_S", 10)
    monkeypatch.setattr(asyncio, "sleep", sleep)
    service.answers = [GO]
    fire()
    assert slept == [10]


def test_it_passes_on_the_states_that_the_service_asks_for(service, fire):
    runs = [{"dag_id": "dag", "run_id": "run"}, {"dag_id": "dag", "run_id": "deleted"}]
    service.answers = [WAIT | {"check": runs}, GO]
    fire()
    held = {"task_id": "job", "map_index": -1, "state": "deferred"}
    assert service.bodies("admissions")[1]["states"] == [runs[0] | {"tasks": [held]}, runs[1] | {"tasks": []}]


def test_a_run_whose_states_cannot_be_read_is_not_called_gone(service, fire, monkeypatch):
    monkeypatch.setattr(compat.airflow(), "task_states", lambda *run: 1 / 0)
    service.answers = [WAIT | {"check": [{"dag_id": "dag", "run_id": "run"}]}, GO]
    fire()
    assert service.bodies("admissions")[1]["states"] == []


def test_what_airflow_stores_of_a_held_task_outlasts_an_upgrade():
    arguments = {"facts": {}, "hold_until_s": 2.0, "renew_at_s": 1.0}
    assert trigger.AdmissionTrigger(**arguments).serialize() == ("agora_airflow.trigger.AdmissionTrigger", arguments)
    assert compat.RESUME_METHOD == "agora_resume"
