from datetime import timedelta

import pytest
from airflow.providers.databricks.operators.databricks import DatabricksSubmitRunOperator

from agora_airflow import compat
from tests.airflow_plugin.support import (
    GO,
    SUBMIT,
    WRITTEN,
    BashOperator,
    BashSensor,
    EmptyOperator,
    Job,
    new_dag,
    new_job,
    run_job,
    size_of,
    task,
    task_group,
)
from tests.airflow_plugin.workers import Worker


@pytest.fixture(autouse=True)
def unknown_run(cluster):
    cluster.answers = [SUBMIT, GO]


def submitted_tasks(service):
    (run,) = service.bodies("runs")
    return {each["id"]: each for each in run["tasks"]}


def test_a_run_is_described_from_the_dag_and_never_from_its_conf(service):
    dag = new_dag(params={"agora": {"goal": "cost"}}, dagrun_timeout=timedelta(hours=9), max_active_tasks=7)
    limits = {"pool": "narrow", "max_active_tis_per_dag": 4, "max_active_tis_per_dagrun": 3}
    job = new_job(dag, params={"agora": {"duration_s": 5}}, execution_timeout=timedelta(minutes=1), **limits)
    job >> BashSensor(task_id="end", dag=dag, bash_command="true", trigger_rule="all_done")
    EmptyOperator(task_id="join", dag=dag)
    Worker(job, conf={"agora": {"goal": "runtime"}}, run_age_s=1000).start()

    (run,), tasks = service.bodies("runs"), submitted_tasks(service)
    assert run["age_s"] >= 1000
    about_run = {"dag_id": "dag", "run_id": "run", "mode": "apply", "params": {"goal": "cost"}, "timeout_s": 32400}
    assert run.items() >= (about_run | {"run_type": "manual", "max_active_tasks": 7}).items()
    about_job = {"params": {"duration_s": 5}, "gated": True, "resizable": True, "timeout_s": 60, "written": WRITTEN}
    assert tasks["job"].items() >= (about_job | {"pool": "narrow", "max_active": 3}).items()
    about_end = {"upstream": ["job"], "params": {}, "gated": False, "resizable": False, "trigger_rule": "all_done"}
    assert tasks["end"].items() >= about_end.items()
    assert [name for name, each in tasks.items() if each["empty"]] == ["join"]
    assert service.bodies("admissions")[1]["states"] == service.bodies("admissions")[0]["states"]


def test_mapped_tasks_are_counted_when_the_dag_says_how_many(service):
    with new_dag() as dag:
        job = new_job(dag)
        Job.partial(task_id="product").expand(application=["a", "b"], name=["x", "y", "z"])
        Job.partial(task_id="rows").expand_kwargs([{"application": "a"}, {"application": "b"}])
        Job.partial(task_id="later").expand(application=task(lambda: ["a"], task_id="list")())
        group = task_group(group_id="group")(lambda name: BashOperator(task_id="inner", bash_command=name))
        job >> group.expand(name=["a", "b", "c", "d"])
    Worker(job).start()
    tasks = submitted_tasks(service)
    counts = {name: each["map_count"] for name, each in tasks.items() if each["mapped"]}
    assert counts == {"product": 6, "rows": 2, "later": None, "group.inner": 4}
    assert tasks["group.inner"]["upstream"] == ["job"]


def test_an_operators_own_limit_on_its_job_counts_as_a_timeout(service):
    job = new_job()
    limits = {"timeout_seconds": 60, "execution_timeout": timedelta(hours=1)}
    DatabricksSubmitRunOperator(task_id="run", dag=job.dag, new_cluster={"num_workers": 2}, **limits)
    Worker(job).start()
    assert submitted_tasks(service)["run"]["timeout_s"] == 60


def test_a_sensors_timeout_and_one_in_the_dags_params_are_sent(service):
    job = new_job(new_dag(params={"agora": {"timeout_s": 900}}, dagrun_timeout=timedelta(hours=1)))
    BashSensor(task_id="sensor", dag=job.dag, bash_command="true", timeout=300)
    Worker(job).start()
    assert (service.bodies("runs")[0]["timeout_s"], submitted_tasks(service)["sensor"]["timeout_s"]) == (900, 300)


@pytest.mark.parametrize("written", ["1h", 0, -5, True, float("nan")])
def test_a_timeout_that_is_no_time_is_named_and_the_task_runs_as_written(said, written):
    assert size_of(run_job(new_dag(params={"agora": {"timeout_s": written}}))) == WRITTEN
    assert f"The timeout_s of DAG 'dag' is {written!r}" in said()


def test_params_that_are_not_a_dict_are_named_and_the_task_runs_as_written(said):
    assert size_of(run_job(params={"agora": "cost"})) == WRITTEN
    assert "params['agora'] of task 'job' is 'cost'" in said()


@pytest.mark.parametrize("counts_deferred", [False, True])
def test_each_task_says_which_of_airflows_slots_it_keeps(service, monkeypatch, counts_deferred):
    monkeypatch.setattr(compat.airflow(), "pools", lambda names: {"narrow": compat.Pool(3, counts_deferred)})
    limits = {"pool": "narrow", "pool_slots": 2, "max_active_tis_per_dag": 4}
    with new_dag(max_active_runs=2) as dag:
        job = new_job(dag, **limits)
        BashSensor(task_id="pokes", bash_command="true", **limits)
        BashSensor(task_id="leaves", bash_command="true", mode="reschedule", **limits)
        DatabricksSubmitRunOperator(task_id="defers", deferrable=True, **limits)
        DatabricksSubmitRunOperator.partial(task_id="mapped", **limits).expand(run_name=["a"])
    Worker(job).start()

    (run,), is_2 = service.bodies("runs"), compat.version() < (3, 0)
    assert (run["pools"], run["max_active_runs"], run["runs_share_active_tasks"]) == ({"narrow": 3}, 2, is_2)
    kept = {its["id"]: (its["pool_slots"], its["keeps_worker"], its["max_active_per_dag"]) for its in run["tasks"]}
    assert kept == dict.fromkeys(["job", "pokes", "mapped"], (2, True, 4)) | {
        "leaves": (0, False, None),
        "defers": (2 * counts_deferred, False, None if is_2 else 4),
    }


def test_a_run_is_submitted_though_its_pools_cannot_be_read(service, monkeypatch):
    monkeypatch.setattr(compat.airflow(), "pools", lambda names: 1 / 0)
    Worker(new_job(new_dag())).start()
    assert service.bodies("runs")[0]["pools"] == {}


@pytest.mark.skipif(compat.version() >= (3, 0), reason="Its tasks cannot read pools.")
def test_airflow_2_reads_the_sizes_of_the_pools_in_use(service):
    from airflow.models.pool import Pool

    for name in ("read", "unused"):
        Pool.create_or_update_pool(name, slots=5, description="", include_deferred=False)
    Worker(new_job(new_dag(), pool="read")).start()
    assert service.bodies("runs")[0]["pools"] == {"read": 5}
