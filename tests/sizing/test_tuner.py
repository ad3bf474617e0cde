from dataclasses import replace

import pytest

from agora_predictor import Run
from agora_service.sizing import Measurements, SizingSettings, size_task
from agora_service.sizing.fit import usable_memory_mb
from agora_service.sizing.size import DRIVER_HEAP, HEAP, OVERHEAD, PARTITIONS
from tests.support.logged_jobs import GB, MB, logged_run, ran_out, stage_of

JOIN = [stage_of(64, 50, input_bytes=8 * GB), stage_of(600, 0.05, shuffled=13 * MB)]


def sized(*logs, instance_type=None, keep=(), **settings):
    measured = Measurements([Run.from_log(log) for log in logs], instance_type=instance_type)
    return size_task(measured, SizingSettings(**settings), keep=keep)


def heaps_mb(*logs, **settings):
    return {layout.executor.heap_mb for layout in sized(*logs, **settings).layouts.values()}


def test_memory_is_lowered_only_on_evidence_of_peak_use():
    assert heaps_mb(logged_run(heap="12g")) == {12_288}
    log = logged_run(heap="12g", peak_mb=2048)
    assert heaps_mb(log) == {12_288, 6144}
    assert heaps_mb(log, memory_headroom=4) == {12_288, 8192}
    assert heaps_mb(log, pinned=["executor_memory"]) == {12_288}


def test_a_rented_node_takes_no_more_heap_away_than_it_must():
    log = logged_run(heap="12g", peak_mb=2048, executors=6)
    layouts = sized(log, instance_type="m5.4xlarge", platform="emr", pinned=["instance_type"]).layouts.values()
    # A quarter of 57,344 MB, less an overhead of 18.75%.
    assert {(each.executor.heap_mb, each.per_worker) for each in layouts if each.is_tuned} == {(12_032, 4)}


def test_freed_memory_buys_a_leaner_family_that_holds_its_executors():
    def cheapest(log):
        task = sized(log, instance_type="r5.4xlarge", platform="emr")
        option = min(task.options, key=lambda option: option.cost)
        return option.cost, task.layouts[option.name]

    log = logged_run([stage_of(640, 50, input_bytes=8 * GB)], heap="20g", executors=16)
    (before, _), (after, layout) = cheapest(log), cheapest(replace(log, peak_heap_mb=1500))
    assert (layout.node.family, after < 0.9 * before) == ("m5", True)
    assert layout.per_worker * layout.executor.memory_mb <= usable_memory_mb(layout.node)


def test_tuned_options_stand_beside_the_plain_ones_with_partitions_in_step_with_their_cores():
    log = logged_run(JOIN, conf={PARTITIONS: "600", DRIVER_HEAP: "8g"}, peak_driver_heap_mb=400)
    task = sized(log, keep=["2 executors"])
    tuned = {option.name: option.config for option in task.options if task.layouts[option.name].is_tuned}
    assert (task.current, task.changes[task.current], task.changes["2 executors"]) == ("4 executors", (), ())
    assert "4 executors, driver of 4g, 16 partitions" in tuned
    for name, config in tuned.items():
        assert int(config[PARTITIONS]) % (task.layouts[name].executors * 4) == 0
        assert {each.setting: each.advised for each in task.changes[name]} == {
            DRIVER_HEAP: "4g",
            PARTITIONS: config[PARTITIONS],
        }
    assert not any(sized(log, pinned=["partitions", "driver_memory"]).changes.values())


@pytest.mark.parametrize(("node_gb", "advised"), [(64, {"12g"}), (10, set())])
def test_more_memory_is_offered_only_where_it_fits(node_gb, advised):
    task = sized(logged_run(), ran_out("heap", day=1), node={"vcpus": 16, "memory_gb": node_gb})
    assert {each.advised for changes in task.changes.values() for each in changes if each.setting == HEAP} == advised


def test_a_log_that_states_no_memory_at_all_is_sized_on_its_nodes():
    task = sized(logged_run(heap="0", conf={OVERHEAD: "0"}), instance_type="m5.4xlarge", platform="emr")
    assert task.layouts[task.current].per_worker == 4
