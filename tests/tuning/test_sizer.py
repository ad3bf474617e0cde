"""Which sizes a live task's search is offered, and which of them only as trials."""

import pytest

from agora_predictor import Prior
from agora_service.history.store import StoredHistory
from agora_service.live.tasks import LiveTask
from agora_service.sizing.spark_job import SparkJob
from agora_service.tuning.options import without_banned
from agora_service.tuning.sizer import LiveSizing
from tests.support.live_site import executors, keyed_events, nodes, submission

FAMILIES = {f"{count} {family}": nodes(count, f"{family}.2xlarge") for family in ("c4", "m4", "r4") for count in (4, 8)}
HEAPS = {f"{gb}g": executors(4, memory=f"{gb}g") for gb in (2, 3, 4, 8)}
EMR = {"written": nodes(4), "platform": "emr"}
DATABRICKS = {"written": nodes(4), "platform": "databricks", "params": {"sizing": {"fee_per_vcpu_hour": 0.02}}}


def offered(site, fields, **sizing):
    fields = {"id": "job", **fields, **({"params": {"sizing": sizing}} if sizing else {})}
    runs, live_sizing = site.history.evidence("nightly/job"), LiveSizing(site.settings, site.history)
    live = LiveTask("nightly", submission(fields).tasks[0], runs, live_sizing, None, {})
    options = live.options()
    sizes = {option.name: live.size_of(option) for option in options.options}
    return without_banned(options, site.history.bans.of("nightly/job"), sizes, live_sizing.known_types)


def names(options):
    return {option.name for option in options.options}


def types(option_names):
    return {name.split()[2] for name in option_names}


def tiered(tiers, current):
    return {"written": {"tier": current}, "tiers": tiers, "platform": "yarn" if tiers is HEAPS else "emr"}


def ran_on(site, task, tier, runtime_s=1000, **fields):
    resized = {} if tier == task["written"]["tier"] else {"option": tier}
    site.ran({"tier": tier, **task["tiers"][tier]}, runtime_s, platform=task["platform"], **resized, **fields)


def logged(site, heap="4g", **metrics):
    events = keyed_events(None, properties={"spark.executor.memory": heap})
    next(each for each in events if "Task Info" in each).update(metrics)
    site.logged(events)


def test_tiers_are_predicted_together_and_priced_as_each_would_be_alone(site, monkeypatch):
    task = tiered(FAMILIES, "8 c4")
    ran_on(site, task, "8 c4")
    asked, predict = [], SparkJob.predict
    monkeypatch.setattr(SparkJob, "predict", lambda job, *each: asked.append(len(each[0])) or predict(job, *each))
    options = offered(site, task).options
    assert asked == [len(FAMILIES)]
    for option in options:
        alone = offered(site, {"written": FAMILIES[option.name], "platform": "emr"}).today
        assert (option.demand, option.cost) == (alone.demand, pytest.approx(alone.cost, rel=0.001))


def test_a_tier_that_cannot_be_billed_is_left_out(site):
    task = tiered(FAMILIES | {"new": nodes(4, "m9.2xlarge"), "odd": executors(4)}, "8 c4")
    ran_on(site, task, "8 c4")
    options = offered(site, task)
    assert names(options) == FAMILIES.keys()
    assert [warning.split(" is not offered")[0] for warning in options.warnings] == ["Tier 'new'", "Tier 'odd'"]


def test_leaner_tiers_are_reached_one_halving_at_a_time(site):
    task = tiered(FAMILIES, "8 r4")
    ran_on(site, task, "8 r4")
    first = offered(site, task)
    assert (names(first) - first.risky, first.risky) == ({"4 r4", "8 r4"}, {"4 m4", "8 m4"})
    ran_on(site, task, "8 m4")
    ran_on(site, task, "8 m4")
    later = offered(site, task)
    assert (names(later), later.risky, later.tried) == (FAMILIES.keys(), {"4 c4", "8 c4"}, {"8 r4": 1, "8 m4": 2})
    assert (later.is_learnt, later.changed_at, 0 < later.scatter < 0.1) == (True, None, True)
    ran_on(site, task, "8 m4", outcome="failed")
    assert not names(offered(site, task)) & {"4 c4", "8 c4"}


def test_the_owners_limit_on_memory_needs_no_trial_and_allows_none_below_it(site):
    task = tiered(HEAPS, "8g")
    ran_on(site, task, "8g")
    ran_on(site, task, "4g")
    assert offered(site, task).risky == {"2g", "3g"}
    for ratio, allowed in ((1, {"8g"}), (0.375, {"3g", "4g", "8g"})):
        options = offered(site, task, min_memory_ratio=ratio)
        assert (names(options), options.risky) == (allowed, frozenset())


@pytest.mark.parametrize(
    ("metrics", "safe", "risky"),
    [
        ({}, {"4g"}, {"2g", "3g"}),
        ({"Task Executor Metrics": {"JVMHeapMemory": 2**30}}, {"2g", "3g", "4g"}, set()),
        ({"Task Executor Metrics": {"JVMHeapMemory": 2500 * 2**20}}, {"4g"}, {"3g"}),
        ({"Task Metrics": {"Disk Bytes Spilled": 2**30}}, {"4g"}, set()),
        ({"Task Metrics": {"JVM GC Time": 10**7}}, {"4g"}, set()),
    ],
    ids=["no evidence", "a low peak", "a high peak", "spill", "heavy collection"],
)
def test_no_trial_goes_against_a_log(site, metrics, safe, risky):
    logged(site, **metrics)
    options = offered(site, tiered(HEAPS, "4g"))
    assert (names(options) - options.risky - {"8g"}, options.risky) == (safe, risky)


def test_runs_in_params_get_no_trials(site):
    runs = [{"instance_type": "m5.2xlarge", "nodes": 4, "runtime_s": 1000}]
    options = offered(site, EMR | {"params": {"runs": runs}})
    assert (options.is_learnt, options.risky) == (False, frozenset())
    assert all(name.startswith("m5.") for name in types(names(options)))


def test_unseen_executors_get_no_smaller_or_leaner_node(site):
    site.ran(nodes(4), 3000, platform="emr")
    options = offered(site, EMR)
    assert "r5.2xlarge" in types(options.risky)
    assert not {name for name in types(names(options)) if name.startswith("c5") or name.endswith(".xlarge")}
    assert {name[:2] for name in types(options.risky)} == {"r5"}
    assert not offered(site, EMR, instance_types=["m5.*", "r5.*"]).risky
    assert types(names(offered(site, EMR | {"pinned": ["instance_type"]}))) == {"m5.2xlarge"}


@pytest.mark.parametrize(
    ("heap", "task", "is_offered"),
    [("4g", EMR, True), ("10g", EMR, False), ("4g", EMR | {"cluster_end": "delete"}, False)],
    ids=["they fit", "they would wait for ever", "a step's retry is on the same cluster"],
)
def test_logged_executors_may_try_a_smaller_or_leaner_node(site, heap, task, is_offered):
    logged(site, heap)
    site.ran(nodes(4), 3000, platform="emr")
    options = offered(site, task)
    assert ("c5.2xlarge" in types(names(options))) == is_offered
    assert not types(names(options) - options.risky) & {"c5.2xlarge", "m5.xlarge"}


def test_a_platform_that_sizes_executors_may_try_half_the_heap(site):
    site.ran(nodes(4), 3000, platform="databricks")
    options = offered(site, DATABRICKS)
    assert {"c5.4xlarge", "m5.xlarge"} <= types(options.risky)
    # What Databricks keeps of a node leaves these well under half of today's heap for each core.
    assert not types(names(options)) & {"c5.xlarge", "c5.2xlarge"}


def test_the_steps_next_to_a_tried_size_stay_on_offer(site):
    site.ran(nodes(20), 3000, platform="emr")
    site.ran(nodes(3, "m5.8xlarge"), 1000, platform="emr", option="3 x m5.8xlarge")
    options = offered(site, EMR | {"written": nodes(20)})
    assert options.tried == {"20 x m5.2xlarge": 1, "3 x m5.8xlarge": 1}
    assert names(options) >= {"16 x m5.2xlarge", "19 x m5.2xlarge", "20 x r5.2xlarge", "2 x m5.8xlarge"}


def test_runs_before_a_change_count_as_no_try(site):
    for count, runtime_s in [(2, 1900), *[(4, 1000)] * 8, *[(4, 1600)] * 4]:
        site.ran(executors(count), runtime_s)
    options = offered(site, {"written": executors(4)})
    assert (options.tried, options.changed_at) == ({"4 executors": 4}, site.runs()[-4].ended_at)


@pytest.mark.parametrize(("runtime_s", "most_vcpus"), [(2950, 128), (900, 512)])
def test_a_cluster_grows_further_only_if_growing_paid(site, runtime_s, most_vcpus):
    site.ran(nodes(8, "m5.xlarge"), 3000, platform="emr")
    site.ran(nodes(32, "m5.xlarge"), runtime_s, platform="emr", option="32 x m5.xlarge")
    options = offered(site, EMR | {"written": nodes(8, "m5.xlarge"), "pinned": ["instance_type"]})
    largest = max(4 * int(name.split()[0]) for name in names(options))
    assert most_vcpus / 2 < largest <= most_vcpus


def test_a_large_size_that_overran_does_not_rule_out_the_smaller(site):
    task = tiered(FAMILIES, "4 m4")
    ran_on(site, task, "4 m4")
    ran_on(site, task, "8 m4", 4000, low_s=500, high_s=900)
    assert names(offered(site, task)) == FAMILIES.keys() - {"8 m4"}


def test_running_out_of_memory_spares_only_larger_sizes_that_ran_well(site):
    task = tiered(FAMILIES, "8 r4")
    for tier in ("8 r4", "8 m4"):
        ran_on(site, task, tier)
    ran_on(site, task, "4 m4", outcome="failed", out_of_memory=True)
    assert names(offered(site, task)) == {"8 m4", "4 r4", "8 r4"}


def test_a_task_starts_from_the_lessons_of_all_but_itself(site, monkeypatch):
    left_out = []
    monkeypatch.setattr(StoredHistory, "prior", lambda _, *own: left_out.extend(own) or Prior.shipped())
    site.ran(nodes(4), 3000, platform="emr")
    assert offered(site, EMR | {"params": {"history_id": "nightly/older"}}).is_learnt
    assert left_out == ["nightly/job", "nightly/older"]
