import pytest
from airflow.providers.amazon.aws.operators.emr import EmrAddStepsOperator
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.cncf.kubernetes.operators.custom_object_launcher import SparkJobSpec
from airflow.providers.cncf.kubernetes.operators.spark_kubernetes import SparkKubernetesOperator

from agora_airflow.adapters import cuts_memory
from tests.airflow_plugin.adapters.support import CORES, INSTANCES, MAX, MEMORY, SCALES
from tests.airflow_plugin.support import GO, SUBMIT, WRITTEN, leave_worker, new_dag, run_job, size_of
from tests.airflow_plugin.workers import Worker

pytestmark = pytest.mark.usefixtures("cluster")

NO_WAIT = {"spark.submit.deployMode": "cluster", "spark.yarn.submit.waitAppCompletion": "false", INSTANCES: "6"}


"""What the plugin does with an option on the worker, whatever the service has said."""


def go(config):
    return [GO | {"config": config}]


@pytest.mark.parametrize(
    ("conf", "config", "reason"),
    [(SCALES | {MAX: "6"}, {MAX: 9}, "pass the author's ceiling"), (NO_WAIT, {INSTANCES: 9}, "does not wait")],
)
def test_an_option_that_only_the_author_may_choose(service, said, conf, config, reason):
    service.answers = go(config)
    assert (size_of(run_job(conf=conf)), reason in said()) == (conf, True)
    stated = {"agora": {"options": [{"name": "lean", "duration_s": 60, "config": config}]}}
    assert size_of(run_job(conf=conf, params=stated)) == conf | dict.fromkeys(config, "9")


@pytest.mark.parametrize("tag", ["agora", "agora:observe"])
def test_the_service_and_the_log_are_told_why_a_task_is_never_resized(service, said, tag):
    service.answers = [SUBMIT, {"decision": "go", "reason": "its params have a wrong key"}]
    run_job(new_dag([tag]), conf=NO_WAIT)
    reason = service.bodies("runs")[0]["tasks"][0]["as_written"]
    assert reason.endswith("Set spark.yarn.submit.waitAppCompletion to true.")
    assert (reason in said(), "its params have a wrong key" in said()) == (True, True)


class Sizing(SparkSubmitOperator):
    """Calls `work`, and then makes the hook that would submit."""

    def __init__(self, work, **arguments):
        super().__init__(num_executors=4, executor_memory="8g", conf=SCALES, **arguments)
        self.work = work

    def execute(self, context):
        self.work(self)
        self.command = " ".join(self._get_hook()._build_spark_submit_command("job.py"))


def take(count):
    return lambda operator: setattr(operator, "_num_executors", count)


@pytest.mark.parametrize("count", [20, 4])
@pytest.mark.parametrize("place", ["execute", "hook"])
def test_an_operator_that_sizes_itself_gets_nothing_of_the_option(service, place, count):
    service.answers = go({INSTANCES: 2, MEMORY: "4g"})
    method = SparkSubmitOperator._get_hook
    if place == "execute":
        job = Sizing(task_id="job", dag=new_dag(), work=take(count))
    else:
        job = Sizing(task_id="job", dag=new_dag(), work=id, pre_execute=lambda context: take(count)(context["ti"].task))
    command = Worker(job).start().task.command
    assert (f"--num-executors {count} --executor-memory 8g" in command, "Executors" in command) == (True, False)
    (outcome,) = service.bodies("outcomes")
    assert (outcome["option"], outcome["sized_itself"]) == (None, True)
    assert outcome["config"] == SCALES | {INSTANCES: str(count), MEMORY: "8g"}
    assert SparkSubmitOperator._get_hook is method


def test_one_that_changes_other_settings_keeps_its_option(service):
    service.answers = go({INSTANCES: 2})
    job = Sizing(
        task_id="job",
        dag=new_dag(),
        work=lambda operator: operator.conf.update({"spark.x": "y", "spark.driver.memory": "2g"}),
    )
    assert f"{MAX}=2" in Worker(job).start().task.command
    assert service.bodies("outcomes")[0].items() >= {"option": "lean", "sized_itself": False}.items()


def test_one_that_submits_in_its_own_way_is_read_at_its_end(service):
    service.answers = go({INSTANCES: 2})
    run_job(work=take(20), conf={}, num_executors=4)
    assert service.bodies("outcomes")[0].items() >= {"option": None, "sized_itself": True}.items()
    assert service.bodies("outcomes")[0]["config"] == {INSTANCES: "20"}


def test_its_own_size_is_kept_across_its_deferral(service):
    service.answers = go({INSTANCES: 2})
    worker = run_job(work=lambda job: (take(20)(job), job._get_hook(), leave_worker(job)), conf={}, num_executors=4)
    worker.resume()
    (outcome,) = service.bodies("outcomes")
    assert (outcome["option"], outcome["config"]) == (None, {INSTANCES: "20"})


def test_our_ceiling_is_taken_off_a_step_that_its_operator_has_widened(service, monkeypatch):
    class Widening(EmrAddStepsOperator):
        def execute(self, context):
            self.steps[0]["HadoopJarStep"]["Args"][1:1] = ["--num-executors", "20"]
            super().execute(context)

    submitted = []
    monkeypatch.setattr(EmrAddStepsOperator, "execute", lambda operator, context: submitted.extend(operator.steps))
    monkeypatch.setenv("AIRFLOW__AGORA__MEMORY_METRICS", "False")
    service.answers = go({MAX: 3})
    steps = [{"HadoopJarStep": {"Args": ["spark-submit", "job.py"]}}]
    Worker(Widening(task_id="job", dag=new_dag(), job_flow_id="flow", steps=steps, wait_for_completion=True)).start()
    words = [word for word in submitted[0]["HadoopJarStep"]["Args"] if not word.startswith("spark.agora.key")]
    assert words == ["spark-submit", "--num-executors", "20", "--conf", "job.py"]


def test_a_provider_that_rewrites_its_own_arguments_has_not_sized_itself(service, monkeypatch):
    def submit(operator, context):
        SparkJobSpec(**operator.template_body["spark"])

    monkeypatch.setattr(SparkKubernetesOperator, "execute", submit)
    resources = {"cpu": {"request": "2", "limit": "2"}, "memory": {"limit": "7Gi"}}
    spec = {role: {"container_resources": resources} for role in ("driver", "executor")}
    body = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "spec": spec}
    service.answers = go({INSTANCES: 3})
    worker = Worker(SparkKubernetesOperator(task_id="job", dag=new_dag(), template_spec=body)).start()
    assert "container_resources" not in worker.task.template_spec["spec"]["executor"]
    (outcome,) = service.bodies("outcomes")
    assert (outcome["option"], outcome["config"][CORES]) == ("lean", "2")


def size(memory=None, cores=None, **more):
    config = {"spark.executor.memory": memory, "spark.executor.cores": cores, **more}
    return {name: value for name, value in config.items() if value}


@pytest.mark.parametrize(
    ("written", "planned", "cuts"),
    [
        (size("8g", "4"), size("4096m", 2), False),
        (size("8G", "4"), size("16gb", 8.0), False),
        (size("8g", "4"), size("8191m"), True),
        (size("8g", "4"), size(cores=5), True),
        (size(cores="4"), size(cores=5), True),
        (size("8g"), size("4g", 2), True),
        (size("8g", "4"), {"spark.executor.instances": 1}, False),
        ({}, size("1g", 8), False),
        ({"spark.executor.memoryOverhead": "1024"}, {"spark.executor.memoryOverhead": "512m"}, True),
        ({"spark.driver.memory": "4g"}, {"spark.driver.memory": "2g"}, True),
        ({"instance_type": "r5.xlarge"}, {"instance_type": "m6i.4xlarge"}, True),
        ({"instance_type": "m5.4xlarge"}, {"instance_type": "m5.xlarge"}, False),
        ({"instance_type": "n2-standard-8"}, {"instance_type": "n2-highcpu-8"}, True),
        ({"instance_type": "Standard_D8s_v5"}, {"instance_type": "Standard_E8s_v5"}, False),
    ],
)
def test_a_cut_is_judged_per_core(written, planned, cuts):
    assert cuts_memory(written, planned) is cuts


def test_a_task_that_opts_out_is_neither_held_nor_resized_whatever_the_service_says(service, said):
    service.answers = [GO]
    assert size_of(run_job(params={"agora": {"mode": "off"}})) == WRITTEN
    assert (service.bodies("admissions")[0]["may_wait"], "its params opt out" in said()) == (False, True)
