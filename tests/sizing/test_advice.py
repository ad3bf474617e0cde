import random
from dataclasses import replace
from itertools import pairwise

import pytest

from agora_service.sizing import SizingSettings
from agora_service.sizing.advice import (
    LoggedUse,
    advise_allocation,
    advise_cores,
    advise_driver,
    advise_executor,
    advise_partitions,
)
from agora_service.sizing.size import (
    ADVISORY_SIZE,
    ALLOCATION_RATIO,
    DRIVER_HEAP,
    DYNAMIC,
    EXECUTOR_CORES,
    HEAP,
    INITIAL_EXECUTORS,
    MIN_EXECUTORS,
    OVERHEAD,
    PARTITIONS,
)
from tests.support.logged_jobs import GB, MB, logged_run, ran_out, stage_of

ADAPTIVE = {"spark.sql.adaptive.enabled": "true"}


def changes(*logs, cores=16, input_gb=None, written=None, **settings):
    """Every rule's changes, against the first log's settings."""
    written = written or logs[0]
    use = LoggedUse(logs, written.properties, written.executor, SizingSettings(**settings), input_gb)
    executor = advise_cores(use) or advise_executor(use)
    made = (*executor.changes, *advise_driver(use), *advise_partitions(use, cores), *advise_allocation(use))
    assert all(change.today != change.advised and change.reason for change in made)
    return {change.setting: change for change in made}


def advised(*logs, **keywords):
    return {setting: change.advised for setting, change in changes(*logs, **keywords).items()}


def reading(gigabytes, **fields):
    return logged_run([stage_of(64, 50, input_bytes=gigabytes * GB)], **fields)


def join(partitions=600, shuffled=13 * MB, task_s=0.05, stage=None, conf=None, tasks=None, **fields):
    stages = [stage_of(16, 5, input_bytes=GB), stage_of(tasks or partitions, task_s, shuffled=shuffled, **stage or {})]
    return logged_run(stages, conf={PARTITIONS: str(partitions)} | (conf or {}), **fields)


def test_a_well_tuned_job_gets_no_change():
    tuned = join(64, 4 * GB, 20, peak_mb=5500, peak_driver_heap_mb=600, peak_outside_heap_mb=500)
    assert advised(tuned) == {}


def test_a_heap_that_peaked_at_a_tenth_is_halved_with_its_evidence():
    (change,) = changes(logged_run(heap="20g", peak_mb=2048)).values()
    assert (change.setting, change.today, change.advised) == (HEAP, "20g", "10g")
    assert "peaked at 2 GB of 20 GB" in change.reason


@pytest.mark.parametrize(
    "log",
    [
        logged_run(),
        logged_run(peak_mb=8100),
        logged_run(peak_mb=800, failed=True),
        logged_run(peak_mb=800, duration_s=None),
        logged_run(peak_mb=800, peak_managed_mb=4000),
        logged_run([stage_of(64, 50, input_bytes=GB, disk_spilled_bytes=MB)], peak_mb=800),
        logged_run(heap="512m", peak_mb=40, cores=1),
        logged_run(peak_mb=800, cluster_manager="local"),
    ],
    ids=["no peak", "full of garbage", "failed", "cut short", "cache", "spill", "least", "local"],
)
def test_a_heap_stays_without_evidence_for_less(log):
    assert advised(log) == {}


def test_sparse_samples_double_the_headroom():
    log = logged_run(peak_mb=2000)
    assert advised(log) == {HEAP: "4g"}
    assert advised(replace(log, stages=(replace(log.stages[0], peak_heap_mb=None),))) == {HEAP: "6g"}


def test_a_heavy_day_keeps_its_heap_however_many_light_days_follow():
    light = [reading(1, heap="4g", peak_mb=500)] * 6
    assert advised(reading(10, peak_mb=4000), *light) == {HEAP: "6g"}


def test_a_growing_input_leaves_more_room():
    log = reading(10, heap="16g", peak_mb=4000)
    assert advised(log) == {HEAP: "8g"}
    assert advised(log, input_gb=20) == {HEAP: "12g"}
    assert advised(log, reading(20, heap="16g")) == {HEAP: "12g"}


@pytest.mark.parametrize("kept_logs", [5, 35])
@pytest.mark.parametrize(("live_mb", "garbage"), [(300, 0.1), (600, 0.3), (1500, 0.25), (3000, 0.35)])
def test_the_heap_settles_although_its_peak_follows_it(live_mb, garbage, kept_logs):
    rng, written = random.Random(0), logged_run(heap="32g")
    logs, heaps_mb = [], [32 * 1024]
    for night in range(45):
        heap_mb = heaps_mb[0] if night % 7 == 6 else heaps_mb[-1]
        peak_mb = live_mb + (heap_mb - live_mb) * garbage * rng.uniform(0.9, 1.1)
        logs.append(logged_run(heap=f"{heap_mb}m", peak_mb=round(peak_mb)))
        use = LoggedUse(logs[-kept_logs:], written.properties, written.executor, SizingSettings())
        heaps_mb.append(advise_executor(use).executor.heap_mb)

    assert all(before / 2 <= after <= before for before, after in pairwise(heaps_mb))
    assert len(set(heaps_mb[-20:])) == 1
    assert 1.5 * live_mb <= heaps_mb[-1] < 32 * 1024


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (ran_out("heap"), {HEAP: "12g"}),
        (ran_out("container", peak_mb=800), {OVERHEAD: "2g"}),
        (ran_out("driver", conf={DRIVER_HEAP: "2g"}), {DRIVER_HEAP: "3g"}),
        (ran_out("heap", cluster_manager="local"), {DRIVER_HEAP: "1536m"}),
        (ran_out(None, peak_mb=800), {}),
        (logged_run([stage_of(64, 50, gc_ms=900_000)], peak_mb=7900), {HEAP: "12g"}),
        (logged_run([stage_of(64, 50, input_bytes=8 * GB, disk_spilled_bytes=4 * GB)]), {HEAP: "12g"}),
    ],
    ids=["heap", "container", "driver", "local", "metaspace", "garbage collection", "spill"],
)
def test_the_memory_that_was_short_is_raised(log, expected):
    assert advised(log) == expected


def test_what_worked_after_a_failure_stays():
    worked = [logged_run(heap="12g", peak_mb=9000)] * 8
    assert advised(ran_out("heap"), *worked) == {HEAP: "12g"}
    assert advised(ran_out("container"), *[logged_run(conf={OVERHEAD: "1843m"})] * 8) == {OVERHEAD: "1843m"}


def test_a_cut_that_failed_is_taken_back():
    logs = logged_run(heap="16g", peak_mb=1000), logged_run(peak_mb=900), ran_out("heap", heap="4g")
    assert advised(*logs) == {HEAP: "6g"}


def test_a_failure_is_outlived_by_good_runs_on_the_same_heap():
    good = logged_run(peak_mb=6000)
    assert advised(ran_out("heap"), *[good] * 4) == {HEAP: "12g"}
    assert advised(ran_out("heap"), *[good] * 5) == {}


def test_a_spill_that_no_heap_cures_stops_at_twice_the_written_heap():
    spill = [stage_of(64, 50, input_bytes=8 * GB, disk_spilled_bytes=4 * GB)]
    assert advised(*(logged_run(spill, heap=heap) for heap in ("8g", "12g", "16g"))) == {HEAP: "16g"}


def test_python_keeps_its_overhead_when_the_heap_is_cut():
    log = logged_run(heap="20g", peak_mb=2000, is_python=True)
    assert advised(log) == {HEAP: "10g", OVERHEAD: "2g"}
    assert advised(log, pinned=["executor_overhead"]) == {}


def test_the_overhead_follows_the_peak_outside_the_heap():
    roomy = logged_run(peak_mb=6000, conf={OVERHEAD: "8g"})
    assert advised(roomy) == {}
    assert advised(replace(roomy, peak_outside_heap_mb=500)) == {OVERHEAD: "4g"}
    # It lived on the heap that is now taken away.
    assert advised(logged_run(heap="16g", peak_mb=1000, peak_outside_heap_mb=2000)) == {HEAP: "8g", OVERHEAD: "3g"}


def test_the_driver_is_cut_no_further_than_sparks_default():
    assert advised(logged_run(conf={DRIVER_HEAP: "8g"}, peak_driver_heap_mb=300)) == {DRIVER_HEAP: "4g"}
    assert advised(logged_run(conf={DRIVER_HEAP: "1500m"}, peak_driver_heap_mb=100)) == {DRIVER_HEAP: "1g"}
    assert advised(logged_run(peak_driver_heap_mb=100)) == {}


@pytest.mark.parametrize(
    ("manager", "mode", "is_cut"),
    [("yarn", "cluster", False), ("kubernetes", "client", False), ("yarn", "client", True)],
)
def test_a_driver_is_not_cut_where_python_shares_its_container(manager, mode, is_cut):
    conf = {DRIVER_HEAP: "8g", "spark.submit.deployMode": mode}
    job = {"conf": conf, "cluster_manager": manager, "is_python": True}
    assert advised(logged_run(peak_driver_heap_mb=300, **job)) == ({DRIVER_HEAP: "4g"} if is_cut else {})
    assert advised(ran_out("driver", **job)) == {DRIVER_HEAP: "12g"}


def test_every_setting_can_be_pinned():
    conf = {DRIVER_HEAP: "8g", OVERHEAD: "8g", DYNAMIC: "true", MIN_EXECUTORS: "4"}
    log = join(conf=conf, peak_mb=800, peak_driver_heap_mb=300, peak_outside_heap_mb=300, driver_s=600)
    pins = {
        "executor_memory": HEAP,
        "executor_overhead": OVERHEAD,
        "driver_memory": DRIVER_HEAP,
        "partitions": PARTITIONS,
        "dynamic_allocation": MIN_EXECUTORS,
    }
    for pin, setting in pins.items():
        assert setting in advised(log)
        assert setting not in advised(log, pinned=[pin])
    assert advised(log, pinned=list(pins)) == {}


def test_600_partitions_for_13_mb_become_one_for_each_core():
    change = changes(join())[PARTITIONS]
    assert (change.today, change.advised) == ("600", "16")
    assert "13 MB of shuffle in 600 tasks" in change.reason
    assert advised(join(), cores=8) == {PARTITIONS: "8"}
    assert advised(join(), join(16, task_s=0.3)) == {PARTITIONS: "16"}


@pytest.mark.parametrize(
    "log",
    [
        join(task_s=30),
        join(stage={"shuffle_write_bytes": 60 * GB}),
        join(stage={"follows_partitions": False}),
        join(partitions_decide_files=True),
        join(depends_on_partitioning=True),
        join(depends_on_partitioning=None),
        join(conf=ADAPTIVE, tasks=13),
        join(200, 40 * GB, 20, stage={"largest": 20 * GB, "disk_spilled_bytes": 15 * GB}),
    ],
    ids=["slow rows", "exploding", "set in code", "files", "result", "not known", "merged", "skew"],
)
def test_partitions_are_left_alone(log):
    assert advised(log) == {}


def test_the_owner_may_allow_another_number_of_files():
    assert advised(join(partitions_decide_files=True), change_file_count=True) == {PARTITIONS: "16"}
    assert advised(join(depends_on_partitioning=True), change_file_count=True) == {}


def test_a_spill_raises_the_partitions_and_they_stay_raised():
    spilling = join(200, 40 * GB, 20, stage={"disk_spilled_bytes": 30 * GB})
    cured = join(512, 40 * GB, 6)
    assert advised(spilling) == advised(spilling, cured) == advised(cured, written=spilling) == {PARTITIONS: "512"}
    assert advised(spilling, pinned=["partitions"]) == {HEAP: "12g"}


def test_too_few_partitions_are_raised_to_the_cores():
    assert advised(join(4, 200 * MB, 300)) == {PARTITIONS: "16"}


def test_under_adaptive_execution_the_advisory_size_changes():
    spilling = join(2000, 25 * GB, 20, {"disk_spilled_bytes": 9 * GB}, ADAPTIVE | {ADVISORY_SIZE: "256m"}, tasks=100)
    assert advised(spilling) == {ADVISORY_SIZE: "128m"}
    tiny = join(8000, 4 * GB, 0.05, conf=ADAPTIVE | {ADVISORY_SIZE: "1m"}, tasks=4000)
    assert advised(tiny) == {ADVISORY_SIZE: "64m"}


def test_an_advisory_size_of_zero_counts_as_sparks_default():
    conf = ADAPTIVE | {ADVISORY_SIZE: "0", "spark.sql.adaptive.coalescePartitions.parallelismFirst": "false"}
    assert advised(join(200, 128 * MB, 300, conf=conf, tasks=2))[ADVISORY_SIZE] == "8m"


def test_cores_per_executor_follow_the_evidence():
    collecting = logged_run([stage_of(64, 50, gc_ms=900_000)], heap="32g", cores=16, peak_mb=31_000)
    assert advised(collecting) == {EXECUTOR_CORES: "8", HEAP: "24g"}
    assert EXECUTOR_CORES not in advised(collecting, pinned=["executor_cores"])
    assert advised(logged_run([stage_of(3, 50)], executors=1, cores=16)) == {EXECUTOR_CORES: "3"}
    assert advised(logged_run(executors=16, cores=1, heap="512m")) == {EXECUTOR_CORES: "4", HEAP: "2g"}


def test_dynamic_allocation_holds_less_where_executors_idle():
    bounds = {DYNAMIC: "true", MIN_EXECUTORS: "20", INITIAL_EXECUTORS: "20", "spark.executor.instances": "0"}
    idle = logged_run([stage_of(16, 100)], executors=20, conf=bounds, driver_s=100)
    assert advised(idle) == {MIN_EXECUTORS: "2", INITIAL_EXECUTORS: "4"}
    assert advised(logged_run([stage_of(800, 100)], executors=20, conf=bounds)) == {}


def test_short_tasks_lower_the_allocation_ratio_for_good():
    conf = {DYNAMIC: "true", "spark.executor.instances": "0"}
    wasteful = logged_run([stage_of(4000, 0.5)], executors=50, conf=conf, driver_s=60)
    lowered = logged_run([stage_of(4000, 0.5)], executors=25, conf=conf | {ALLOCATION_RATIO: "0.5"})
    assert advised(wasteful) == advised(lowered, written=wasteful) == {ALLOCATION_RATIO: "0.5"}


@pytest.mark.parametrize(("peak_mb", "expected"), [(470, {HEAP: "2g"}), (2100, {})])
def test_collecting_garbage_keeps_only_a_heap_that_fills(peak_mb, expected):
    log = logged_run([stage_of(4, 2, gc_ms=2000)], heap="4g", cores=1, executors=3, peak_mb=peak_mb)
    assert log.gc_share == 0.25
    assert advised(log) == expected
