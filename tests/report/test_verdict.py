"""A simulation says which policy won on what."""

import json

import pytest

from agora_service import simulate
from agora_service.report.simulation import simulation_page
from tests.report.samples import sized_task


def replay(tmp_path, policy):
    dag = {"id": "nightly", "goal": "cost", "deadline_s": 1000, "tasks": [sized_task("load")]}
    file = tmp_path / "problem.json"
    file.write_text(json.dumps({"capacity": {"vcpus": 32}, "dags": [dag]}))
    return simulate(file, policy=policy, noise=0)


@pytest.mark.parametrize(
    ("policy", "verdict"),
    [
        ("agora", "agora won on cost. airflow won on mean completion and longest completion. It was a tie on missed"),
        ("fcfs", "It was a tie on cost, mean completion, longest completion and missed deadlines."),
        ("threshold", "threshold won on node-hours."),
    ],
)
def test_the_terminal_and_the_report_have_the_same_verdict(tmp_path, policy, verdict):
    simulation = replay(tmp_path, policy)
    assert verdict in " ".join(str(simulation).split())
    assert verdict in simulation_page(simulation, "a test")
    assert simulation.model_dump()["winners"]["cost"] == (["agora"] if policy == "agora" else [])


def test_the_baseline_alone_wins_nothing(tmp_path):
    assert replay(tmp_path, "airflow").winners == {}
