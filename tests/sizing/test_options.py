import pytest
from pydantic import ValidationError

from agora_service.model import ProblemError
from agora_service.sizing import SizingSettings
from tests.predictor.event_logs import four_waves, write
from tests.sizing.sizes import size

NODE_RUNS = [{"instance_type": "m5.4xlarge", "nodes": n, "runtime_s": 60 + 7200 / n} for n in (8, 4)]
EXECUTOR_RUNS = [{"executors": n, "executor_cores": 2, "executor_memory_gb": 4, "runtime_s": 3600 / n} for n in (1, 2)]


@pytest.fixture
def logged(tmp_path):
    """The profile of a 100 s run on 4 executors of 4 cores and 4 GB."""

    def logged(properties=None, **keys):
        return {"event_log": str(write(tmp_path / "log", four_waves(4, 4, properties))), **keys}

    return logged


def test_a_log_becomes_priced_options_with_spark_properties(logged):
    sized, options = size(logged(instance_type="m5.xlarge"), platform="simple", instance_types=["m5.*"])
    assert (sized.current, options[sized.current].duration_s, sized.warnings) == ("4 x m5.xlarge", 100, ())
    doubled = options["8 x m5.xlarge"]
    assert (doubled.duration_s, doubled.demand) == (60, {"vcpus": 32, "memory_gb": 128})
    assert doubled.cost == pytest.approx(8 * 0.192 / 60)
    assert doubled.config == {
        "spark.executor.instances": "8",
        "spark.executor.cores": "4",
        "spark.executor.memory": "4g",
    }


@pytest.mark.parametrize(("heap", "moves"), [("4g", True), ("10g", False)])
def test_a_leaner_sibling_is_offered_if_it_holds_the_logged_executors_whole(logged, heap, moves):
    profile = logged({"spark.executor.memory": heap}, instance_type="m5.xlarge")
    _, options = size(profile, platform="simple", pinned=["executor_cores"])
    assert ("4 x c5.xlarge" in options) == moves
    assert {option.config["spark.executor.memory"] for option in options.values()} == {heap}


def test_only_nodes_that_hold_the_executors_are_offered(logged):
    # With overhead an executor takes 22 GB: none fits an xlarge's 12, and two, not four, a 4xlarge's 56.
    profile = logged({"spark.executor.memory": "20g"}, instance_type="m5.4xlarge")
    sized, options = size(
        profile, platform="simple", instance_types=["m5.xlarge", "m5.4xlarge"], pinned=["executor_cores"]
    )
    assert sized.current == "2 x m5.4xlarge"
    # The 64 tasks take two waves on 4 to 7 nodes alike, so only the smallest of those is worth having.
    assert {name: option.config["spark.executor.instances"] for name, option in options.items()} == {
        f"{nodes} x m5.4xlarge": str(2 * nodes) for nodes in (1, 2, 3, 4, 8)
    }


def test_dynamic_allocation_is_kept_as_logged_today_and_capped_elsewhere(logged):
    dynamic = {"enabled": "true", "minExecutors": "1", "maxExecutors": "900"}
    properties = {f"spark.dynamicAllocation.{key}": value for key, value in dynamic.items()}
    sized, options = size(logged(properties), platform="fixed")
    assert options[sized.current].config == properties | {"spark.executor.cores": "4", "spark.executor.memory": "4g"}
    assert [options["2 executors"].config[key] for key in properties] == ["true", "1", "2"]


@pytest.mark.parametrize("platform", ["vms", "databricks"])
def test_no_executor_is_too_small_for_one_task(logged, platform):
    profile = logged({"spark.task.cpus": "4"}, instance_type="m5.xlarge")
    sized, _ = size(profile, platform=platform, fee_per_vcpu_hour=0, instance_types=["*"])
    assert min(layout.executor.cores for layout in sized.layouts.values()) == 4


def test_a_standalone_cluster_is_limited_by_cores(logged):
    _, options = size(logged({"spark.master": "spark://master:7077", "spark.cores.max": "16"}), platform="fixed")
    assert options["2 executors"].config["spark.cores.max"] == "8"


def test_memory_that_the_log_does_not_state_is_never_set(logged):
    sized, options = size(logged({"spark.executor.memory": None}), platform="fixed")
    assert not any("spark.executor.memory" in option.config for option in options.values())
    assert "no spark.executor.memory" in sized.warnings[0]


def test_node_runs_start_from_the_latest_and_stay_near_what_was_seen():
    sized, options = size({"runs": NODE_RUNS}, platform="simple", instance_types=["m5.4xlarge"], max_scale=2)
    assert sized.current == "4 x m5.4xlarge"
    assert list(options) == [f"{nodes} x m5.4xlarge" for nodes in range(2, 17)]
    six = options["6 x m5.4xlarge"]
    assert six.duration_s == pytest.approx(1260, rel=0.02)
    assert six.cost == pytest.approx(6 * 0.768 * six.duration_s / 3600)


@pytest.mark.parametrize("other", ["c5.4xlarge", "m6g.4xlarge"])
def test_less_memory_per_core_or_another_architecture_is_not_offered(other):
    sized, options = size({"runs": NODE_RUNS}, platform="simple", instance_types=[other])
    assert list(options) == [sized.current]
    assert "stays as it is" in sized.warnings[0]


def test_a_processor_that_it_has_not_run_on_is_warned_of():
    def is_warned_of(*runs):
        settings = {"platform": "simple", "instance_types": ["r4.*"], "discount": {"r4.*": 0.9}}
        return any("processors" in warning for warning in size({"runs": [*runs, *NODE_RUNS]}, **settings)[0].warnings)

    assert is_warned_of()
    assert not is_warned_of({"instance_type": "m4.2xlarge", "nodes": 8, "runtime_s": 2000})


@pytest.mark.parametrize("runs", [EXECUTOR_RUNS, [{"nodes": 2, "runtime_s": 900}]], ids=["executors", "nodes"])
def test_types_that_are_asked_for_without_a_machine_are_not_ignored_in_silence(runs):
    def is_warned_of(profile, **settings):
        sized, _ = size({"runs": runs, **profile}, instance_types=["r5.*"], **settings)
        return any("'sizing.instance_types' is not used" in warning for warning in sized.warnings)

    assert is_warned_of({})
    assert not is_warned_of({"instance_type": "m5.4xlarge"})
    assert not is_warned_of({}, platform="fixed")


def test_a_fixed_cluster_counts_executors_and_core_hours():
    sized, options = size({"runs": EXECUTOR_RUNS}, platform="fixed", max_executors=3)
    assert (list(options), sized.current) == (["1 executor", "2 executors", "3 executors"], "2 executors")
    three = options["3 executors"]
    assert (three.cost, three.demand["vcpus"]) == (pytest.approx(6 * three.duration_s / 3600), 6)
    assert three.demand["memory_gb"] == pytest.approx(3 * 4.4, abs=0.01)
    assert SizingSettings(platform="fixed").cost_unit == "core-hours"


def test_executors_pay_for_their_share_of_a_node():
    _, options = size({"runs": EXECUTOR_RUNS, "instance_type": "m5.4xlarge"}, platform="simple")
    assert options["1 executor"].cost == pytest.approx(0.768 * 2 / 16 * options["1 executor"].duration_s / 3600)


def test_usl_coefficients():
    usl = {"one_node_s": 1000, "contention": 0.1, "nodes": 2}
    sized, options = size({"usl": usl, "instance_type": "m5.4xlarge"}, platform="simple", max_nodes=4)
    assert (sized.current, options[sized.current].duration_s) == ("2 x m5.4xlarge", 550)
    assert max(int(name.split()[0]) for name in options) == 4


@pytest.mark.parametrize(
    ("profile", "error", "message"),
    [
        ({}, ValidationError, "give either"),
        ({"usl": {"one_node_s": 9}, "runs": NODE_RUNS}, ValidationError, "give either"),
        ({"runs": [{"executors": 2, "runtime_s": 5}]}, ValidationError, "executor_cores"),
        ({"runs": [{"nodes": True, "runtime_s": 5}]}, ValidationError, "not true or false"),
        ({"runs": [{"nodes": 2, "runtime_s": float("nan")}]}, ValidationError, "finite"),
        ({"runs": NODE_RUNS + EXECUTOR_RUNS}, ProblemError, "one or the other"),
        ({"usl": {"one_node_s": 9}, "instance_type": "m5.4xlrge"}, ProblemError, "Did you mean 'm5.4xlarge'"),
    ],
)
def test_a_bad_profile_names_the_fix(profile, error, message):
    with pytest.raises(error, match=message):
        size(profile)


@pytest.mark.parametrize(
    ("name", "current", "duration_s"),
    [
        ("rapids/nds_q72_dataproc_2_2.zstd", "8 executors", 116.7),
        ("rapids/attempt_1_eventlog.zstd", "10 executors", 42.7),
        ("sparklint/application_1472176676028_407508_1", "50 executors", 2550.4),
    ],
)
def test_dataproc_emr_and_yarn_logs(data_dir, name, current, duration_s):
    sized, options = size({"event_log": str(data_dir / "spark" / "eventlogs" / name)})
    assert (sized.current, options[current].duration_s) == (current, duration_s)
    assert sized.options[0].duration_s > duration_s


@pytest.mark.parametrize("runs", [NODE_RUNS, EXECUTOR_RUNS], ids=["nodes", "executors"])
def test_scaling_that_was_never_measured_is_warned_of(runs):
    def is_warned_of(runs):
        sized, _ = size({"runs": runs})
        return any("assumed to scale" in warning for warning in sized.warnings)

    assert is_warned_of([runs[0], runs[0]])
    assert not is_warned_of(runs)
