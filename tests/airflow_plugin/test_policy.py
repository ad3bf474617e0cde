import copy
import pickle
import subprocess
import sys
from importlib.metadata import requires

import airflow
import pytest
from airflow.providers.databricks.operators.databricks import DatabricksSubmitRunOperator

from agora_airflow import compat, policy
from agora_airflow.compat import RESUME_METHOD
from agora_airflow.gate import Gate
from agora_airflow.settings import PATTERN_SETTINGS
from tests.airflow_plugin.support import (
    WAIT,
    BaseOperator,
    BashOperator,
    BashSensor,
    EmptyOperator,
    Job,
    new_dag,
    run_job,
    task,
    task_group,
)
from tests.airflow_plugin.workers import AIRFLOW_2, Worker, apply_policies

GATED = ["plain", "teardown", "mapped", "taskflow", "group.in_mapped_group"]


def notify(context):
    pass


class StartsFromTrigger(BaseOperator):
    start_from_trigger = True


def parsed(tags):
    """A DAG with one task of every kind, after the policies that Airflow itself has found."""
    with new_dag(tags, default_args={"on_failure_callback": [notify]}) as dag:
        BashOperator(task_id="plain", bash_command="true", pre_execute=notify)
        BashOperator(task_id="teardown", bash_command="true").as_teardown()
        BashOperator.partial(task_id="mapped").expand(bash_command=["true"])
        task(notify, task_id="taskflow").expand(context=[1])
        BashSensor(task_id="sensor", bash_command="true")
        BashSensor.partial(task_id="mapped_sensor").expand(bash_command=["true"])
        EmptyOperator(task_id="empty")
        StartsFromTrigger(task_id="from_trigger")

        @task_group
        def group(command):
            BashOperator(task_id="in_mapped_group", bash_command=command)

        group.expand(command=["true"])
    return apply_policies(dag)


def changed_tasks(dag):
    return [
        each.task_id
        for each in dag.tasks
        if isinstance(compat.argument(each, "pre_execute"), Gate)
        or compat.callbacks(each, "on_failure_callback") != [notify]
    ]


@pytest.fixture
def restarted():
    policy._prepare_airflow.cache_clear()
    yield
    policy._prepare_airflow.cache_clear()


@pytest.mark.parametrize(("tags", "changed"), [(["agora"], GATED), (["agora:observe"], GATED), (["agoraphobia"], [])])
def test_only_working_tasks_of_tagged_dags_are_gated(tags, changed):
    assert changed_tasks(parsed(tags)) == changed


def test_parsing_reads_no_setting_but_the_patterns_and_opens_nothing(monkeypatch):
    parsed(["agora"])  # Imports are behind us.
    dag, opened, watching = parsed([]), [], [True]
    dag.tags = ["agora"]
    read = compat.config_value
    monkeypatch.setattr(
        compat, "config_value", lambda *name: read(*name) if name[1] in PATTERN_SETTINGS else opened.append(name)
    )
    sys.addaudithook(lambda event, _: watching and event.startswith(("open", "socket.")) and opened.append(event))
    apply_policies(dag)
    watching.clear()
    assert (changed_tasks(dag), opened) == (GATED, [])


@pytest.mark.parametrize("task_id", ["plain", "mapped"])
def test_a_tasks_own_callbacks_are_kept_however_often_the_policy_runs(task_id):
    dag = apply_policies(parsed(["agora"]))
    assert dag.get_task(task_id).on_failure_callback[1:-1] == [notify]
    assert dag.default_args["on_failure_callback"] == [notify]


def test_parsing_again_makes_no_new_version_of_the_dag_and_the_scheduler_can_read_it():
    from airflow.serialization import serialized_objects

    serializer = getattr(serialized_objects, "DagSerialization", None) or serialized_objects.SerializedDAG
    first, second = parsed(["agora"]), parsed(["agora"])
    for dag in (first, second):
        dag.get_task("from_trigger").start_from_trigger = False
    assert serializer.to_dict(first) == serializer.to_dict(second)
    assert serializer.from_dict(serializer.to_dict(first)).task_ids == first.task_ids


def test_a_copied_task_keeps_its_gate_and_a_pickled_one_needs_no_plugin():
    plain = BaseOperator(task_id="plain", dag=new_dag(), pre_execute=print)
    policy.task_policy(plain)
    assert isinstance(copy.deepcopy(plain)._pre_execute_hook, Gate)
    pickled = pickle.dumps(plain)
    assert b"agora_airflow" not in pickled
    assert pickle.loads(pickled)._pre_execute_hook is print


def test_a_held_task_resumes_after_its_dag_loses_the_tag(cluster):
    cluster.answers = [WAIT]
    worker = run_job()
    worker.definition = Job(task_id="job", dag=new_dag([]))
    assert (worker.next_method, worker.resume().state) == (RESUME_METHOD, "success")


class Alerting(Job):
    def __init__(self, **arguments):
        super().__init__(pre_execute=notify, **arguments)


def test_a_mapped_operator_whose_constructor_sets_the_hook_is_left_alone(cluster):
    mapped = Alerting.partial(task_id="job", dag=new_dag()).expand(application=["a.py"])
    assert (Worker(mapped, map_index=0).start().state, cluster.requests) == ("success", [])


def test_an_operators_own_pre_execute_method_runs_once(cluster):
    calls = []

    class Preparing(Job):
        def pre_execute(self, context):
            calls.append("prepared")
            super().pre_execute(context)

    cluster.answers = [WAIT]
    worker = Worker(Preparing(task_id="job", dag=new_dag())).start()
    assert ((worker if AIRFLOW_2 else worker.resume()).state, calls) == ("success", ["prepared"])


def test_this_airflow_has_every_private_name():
    assert compat.unsupported_reason() is None


@pytest.mark.parametrize("version", ["2.10.5", "3.0.6"])
def test_an_unsupported_version_turns_the_plugin_off(monkeypatch, restarted, version):
    monkeypatch.setattr(airflow, "__version__", version)
    assert changed_tasks(parsed(["agora"])) == []


def removals():
    """For each private name, a way to take it from this Airflow."""
    mapped = compat.airflow().MappedOperator

    def without_hook(patch):
        patch.setattr(compat.airflow(), "BaseOperator", type("BaseOperator", (), {"__init__": lambda self: None}))

    def without_member(name):
        members = {"__init__": mapped.__init__, "_get_specified_expand_input": None}
        del members[name]
        return lambda patch: patch.setattr(compat.airflow(), "MappedOperator", type("MappedOperator", (), members))

    yield "_pre_execute_hook", without_hook
    yield "partial_kwargs", without_member("__init__")
    yield "_get_specified_expand_input", without_member("_get_specified_expand_input")
    if AIRFLOW_2:
        for name in ("next_method", "next_kwargs"):
            yield name, lambda patch: patch.setattr(compat.airflow(), "TaskInstance", object)
    else:
        private, fields = compat.airflow().RuntimeTaskInstance.__private_attributes__, compat.airflow().TIRunContext
        yield "_ti_context_from_server", lambda patch: patch.delitem(private, "_ti_context_from_server")
        for name in ("next_method", "task_reschedule_count"):
            yield name, lambda patch, name=name: patch.delitem(fields.model_fields, name)


@pytest.mark.parametrize(("name", "remove"), list(removals()), ids=lambda each: each if isinstance(each, str) else "")
def test_a_missing_private_name_turns_the_plugin_off_with_a_warning(monkeypatch, restarted, name, remove):
    warnings = []
    monkeypatch.setattr(policy._log, "warning", lambda text, *values: warnings.append(text % values))
    with monkeypatch.context() as patch:
        remove(patch)
        policy._prepare_airflow()
    assert changed_tasks(parsed(["agora"])) == []
    (warning,) = warnings
    assert warning.startswith("AGORA is off")
    assert name in warning


class SubmitRun(DatabricksSubmitRunOperator):
    def execute(self, context):
        self.forwarded = dict(self.params)


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("path", ["applied", "off", "error", "bad setting", "untagged", "unsupported"])
def test_databricks_never_sees_the_agora_params(cluster, monkeypatch, restarted, path, mapped):
    cluster.status = 500 if path == "error" else 200
    monkeypatch.setenv("AIRFLOW__AGORA__MODE", {"off": "off", "bad setting": "of"}.get(path, "apply"))
    if path == "unsupported":
        monkeypatch.setattr(compat, "unsupported_reason", lambda: "it is too new")
    dag = new_dag([] if path == "untagged" else ["agora"], params={"agora": {"goal": "cost"}, "day": "monday"})
    arguments = {"task_id": "job", "dag": dag}
    job = SubmitRun.partial(**arguments).expand(run_name=["a"]) if mapped else SubmitRun(**arguments)
    assert Worker(job, map_index=0 if mapped else -1).start().task.forwarded == {"day": "monday"}
    assert dag.params["agora"] == {"goal": "cost"}


def test_the_plugin_brings_no_solver_to_a_worker():
    assert requires("agora-airflow") == ["apache-airflow>=2.11", "h11>=0.14", "zstandard>=0.18"]


def test_the_plugin_loads_when_it_is_imported_before_airflow():
    check = "from agora_airflow import trigger, compat; assert compat.policy_manager().get_plugins()"
    subprocess.run([sys.executable, "-c", check], check=True)
