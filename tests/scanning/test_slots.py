"""Pools and `max_active_tasks`, from Airflow through the file to the plan."""

import pytest

from agora_service import optimize
from agora_service.model import ProblemError
from agora_service.problems.building import load_problem


def two_tasks(airflow, second_start_s, pool="default_pool", **fields):
    dag = airflow.dag("etl", **fields).task("a", pool=pool, pool_slots=2.0).task("b", pool=pool)
    dag.ran("a", 0, 100).ran("b", second_start_s, second_start_s + 100)


@pytest.mark.parametrize("airflow", [2, 3], indirect=True)
@pytest.mark.parametrize(
    ("limit", "pools", "end_s"),
    [
        ({"pool": "narrow"}, {"narrow": 2}, 200),
        ({"pool": "narrow"}, {"narrow": 3}, 100),
        ({"pool": "narrow"}, {"narrow": -1}, 100),
        ({}, {"default_pool": 2}, 200),
        ({"max_active_tasks": 1}, {}, 200),
        ({"max_active_tasks": 16}, {"default_pool": 128}, 100),
    ],
)
def test_tasks_that_airflow_runs_one_by_one_are_planned_so(airflow, scan, file, limit, pools, end_s):
    airflow.pools = pools
    two_tasks(airflow, 100, **limit)
    scan()
    plan = optimize(file)
    assert plan.makespan_s == plan.baseline.makespan_s == end_s
    assert len(plan.capacity) == (end_s == 200)


@pytest.mark.parametrize("limit", [{"pool": "narrow"}, {"max_active_tasks": 1}])
def test_a_limit_that_history_has_exceeded_is_left_to_a_person(airflow, scan, file, limit):
    airflow.pools = {"narrow": 2}
    two_tasks(airflow, 50, **limit)
    assert "More has run at once" in scan().report["todos"]["etl"][0]
    assert optimize(file).makespan_s == 100


@pytest.mark.parametrize(("runs_share", "resources"), [(False, 2), (True, 1)])
def test_active_tasks_are_counted_by_run_or_by_dag(runs_share, resources):
    tasks = [{"id": name, "duration_s": 60} for name in "ab"]
    dag = {"id": "d", "schedule": "12h", "max_active_tasks": 1, "runs_share_active_tasks": runs_share, "tasks": tasks}
    assert len(load_problem({"dags": [dag]}).capacity) == resources


@pytest.mark.parametrize(
    ("fields", "message"), [({"pool": "gpus"}, "no pool 'gpus'.*gpu"), ({"pool": "gpu", "pool_slots": 2}, "has 1")]
)
def test_a_pool_that_cannot_be_meant_is_refused(fields, message):
    with pytest.raises(ProblemError, match=message):
        load_problem({"pools": {"gpu": 1}, "dags": [{"id": "d", "tasks": [{"id": "t", "duration_s": 1, **fields}]}]})
