import numpy as np
import pytest

from agora_service.model import ProblemError
from agora_service.problems.building import build_problem, load_problem
from agora_service.sizing import Profile, SizingSettings
from agora_service.sizing.spark_job import job_of
from tests.predictor.event_logs import four_waves, write
from tests.sizing.sizes import size

RUN = {"instance_type": "m5.xlarge", "nodes": 4, "runtime_s": 900}
HISTORY = "dag,task,instance_type,nodes,runtime_s,status\n" + "".join(
    f"nightly,{task},m5.xlarge,{nodes},{runtime_s},{status}\n"
    for task, nodes, runtime_s, status in [("a", 4, 900, "success"), ("b", 2, 50, "success"), ("a", 8, 3, "failed")]
)


def job_from(profile, **settings):
    return job_of(Profile(**profile).read(open_log=None), SizingSettings(**settings))


def runtimes_s_of(job, *clusters):
    return job.runtimes_s(job.predict(*clusters))


def todays_option(folder, profile, task="a"):
    path = folder / "problem.yaml"
    path.write_text(f"dags: [{{id: nightly, tasks: [{{id: {task}, profile: {profile}}}]}}]")
    (task,) = load_problem(path).dags[0].tasks
    return next(option for option in task.options if option.name == task.current)


def test_types_and_counts_broadcast():
    job = job_from({"runs": [RUN]})
    runtimes_s = runtimes_s_of(job, [[2, 4, 8]], [[4], [8]], [[16], [32]], [["m5.xlarge"], ["m5.2xlarge"]]).reshape(
        2, 3
    )
    assert runtimes_s[0, 1] == 900
    assert 850 < runtimes_s[1, 0] < 900  # The same cores, on fewer and larger nodes.
    assert (np.diff(runtimes_s) < 0).all()


def test_a_confidence_plans_longer_and_most_so_far_from_what_was_seen():
    usual, careful = (runtimes_s_of(job_from({"runs": [RUN]}, confidence=share), [4, 16], 4) for share in (0.5, 0.9))
    assert 1 < careful[0] / usual[0] < careful[1] / usual[1]


def test_the_predictor_and_the_next_input_can_be_named():
    assert runtimes_s_of(job_from({"runs": [RUN | {"input_gb": 10}], "input_gb": 30}, predictor="linear"), 8, 4) == 1350


def test_logs_and_runs_combine_and_the_latest_is_today(tmp_path):
    write(tmp_path / "two", four_waves())
    write(tmp_path / "broken", four_waves(executors=9))
    run = "{executors: 4, executor_cores: 2, runtime_s: 62}"
    option = todays_option(tmp_path, f"{{event_logs: [two, {{path: broken, failed: true}}], runs: [{run}]}}")
    assert (option.config["spark.executor.instances"], option.config["spark.executor.memory"]) == ("4", "4g")
    assert option.duration_s == pytest.approx(62, rel=0.02)


def test_a_task_takes_its_own_successful_rows_from_a_csv_file(tmp_path):
    (tmp_path / "runs.csv").write_text(HISTORY)
    option = todays_option(tmp_path, "{runs_csv: runs.csv}")
    assert (option.name, option.duration_s) == ("4 x m5.xlarge", 210 + 900)
    assert todays_option(tmp_path, "{runs_csv: {path: runs.csv, job: nightly.b}}").duration_s == 210 + 50
    with pytest.raises(ProblemError, match=r"no runs of 'nightly\.c'"):
        todays_option(tmp_path, "{runs_csv: runs.csv}", task="c")


def test_a_csv_file_may_be_newest_first_in_any_letter_case_with_an_undated_failure(tmp_path):
    rows = ["Nightly.A,8,500,ok,2026-01-02", "Nightly.A,4,900,ok,2026-01-01", "Nightly.A,2,,failed,"]
    (tmp_path / "runs.csv").write_text("\n".join(["job,nodes,runtime_s,state,date", *rows]))
    assert todays_option(tmp_path, "{runs_csv: runs.csv}").name == "8 x node"


def test_a_resized_job_keeps_its_cores_per_task_and_its_cluster_manager(tmp_path):
    log = write(tmp_path / "log", four_waves(cores=4, properties={"spark.task.cpus": "4"}))
    profile = {"event_log": str(log), "runs": [{"executors": 4, "executor_cores": 4, "runtime_s": 200}]}
    sized, options = size(profile, platform="fixed", executor_cores=[2, 4])
    assert {option.config["spark.executor.cores"] for option in options.values()} == {"4"}
    assert options[sized.current].demand["vcpus"] == 4 * 4 + 1  # With YARN's application master.


def test_a_type_is_one_type_however_runs_name_it():
    def runtime_s(*names):
        runs = [{"instance_type": name, "executors": 4, "executor_cores": 4} for name in names]
        runs = [run | {"runtime_s": seconds} for run, seconds in zip(runs, (600, 700), strict=True)]
        return runtimes_s_of(job_from({"instance_type": "m5.4xlarge", "runs": runs}), 4, 4)

    assert runtime_s("M5.4XLARGE", None) == runtime_s("m5.4xlarge", "m5.4xlarge")


def test_options_bring_back_no_setting_of_an_old_run_but_its_executors(tmp_path):
    others = {"spark.driver.memory": "1g", "spark.sql.shuffle.partitions": "8", "spark.submit.deployMode": "client"}
    _, options = size({"event_log": str(write(tmp_path / "log", four_waves(properties=others)))})
    assert not any(others.keys() & option.config.keys() for option in options.values())


def test_a_request_cannot_have_a_csv_file_opened(tmp_path):
    (tmp_path / "runs.csv").write_text(HISTORY)
    task = {"id": "a", "profile": {"runs_csv": str(tmp_path / "runs.csv")}}
    with pytest.raises(ProblemError, match="does not open a 'runs_csv'"):
        build_problem({"dags": [{"id": "nightly", "tasks": [task]}]})
