"""The predicted effect of partitions and of the heap, and of a JVM that is still warming up."""

from dataclasses import replace

import pytest

from agora_predictor import Cluster, Clusters, History, Run, fit_predictor, read_event_log
from tests.predictor.event_logs import application, exchange, four_waves, query, shuffle_stage, write
from tests.predictor.predicting import from_log, from_runs, spread


@pytest.fixture
def shuffled(tmp_path):
    """5 s on the driver, then a shuffle's tasks on four cores."""

    def shuffled(partitions, task_s, read_bytes=100):
        tasks = [(5 + task // 4 * task_s, 5 + (task // 4 + 1) * task_s) for task in range(partitions)]
        metrics = {"Shuffle Read Metrics": {"Local Bytes Read": read_bytes}}
        events = [*query(exchange(partitions)), *shuffle_stage(tasks, metrics=metrics)]
        properties = {"spark.sql.shuffle.partitions": partitions}
        return read_event_log(write(tmp_path / "log", application(events, tasks[-1][1], properties=properties)))

    return shuffled


def with_stage(log, **changes):
    return replace(log, stages=(replace(log.stages[0], **changes),))


def on(partitions, workers=2):
    return Cluster(workers, 2, partitions=partitions)


def test_merging_tiny_tasks_saves_their_overhead(shuffled):
    log = shuffled(2000, 0.02)
    assert from_log(log, on(None)) == from_log(log, on(2000))
    assert from_log(log, on(8)).runtime_s < 7 < from_log(log, on(8)).high_s < 15


def test_too_few_partitions_idle_cores_and_more_use_them(shuffled):
    log = shuffled(8, 50)
    assert from_log(log, on(2)).runtime_s == pytest.approx(205, rel=0.02)
    assert from_log(log, on(8, workers=16)).runtime_s == pytest.approx(55)
    assert from_log(log, on(32, workers=16)).runtime_s == pytest.approx(17.5, rel=0.02)


def test_more_partitions_do_not_cure_skew(shuffled):
    log = with_stage(shuffled(4, 100), tasks_ms=[100_000, 1000, 1000, 1000])
    assert from_log(log, on(400)).runtime_s > 100


def test_partitions_that_outgrow_memory_spill(shuffled):
    small, large = (from_log(shuffled(400, 2, size), on(4)) for size in (2**20, 2**27))
    assert large.runtime_s > 1.2 * small.runtime_s


def test_tasks_that_adaptive_execution_merged_stay_as_they_are(shuffled):
    log = replace(shuffled(4, 50), properties={"spark.sql.shuffle.partitions": "600"})
    assert [from_log(log, on(count)).runtime_s for count in (8, 2000)] == pytest.approx([55, 55])


@pytest.mark.parametrize("nights", ["WT", "WWWTT", "WWWWTTTTTTTT", "WTWTWTWTWTWTWT"])
def test_runs_with_fewer_partitions_are_no_other_job_and_leave_the_written_one_alone(shuffled, nights):
    logs = {"W": shuffled(400, 1), "T": shuffled(8, 3)}  # Far faster than replay expects.
    runs = [Run.from_log(logs[night]) for night in nights]
    assert History.of(runs).warnings == ()
    for workers in (1, 2):
        alone = from_runs(runs[:1], on(400, workers))
        assert from_runs(runs, on(400, workers)).runtime_s == pytest.approx(alone.runtime_s, rel=0.02)
    assert from_runs(runs, on(8)).runtime_s == pytest.approx(11, rel=0.03)


def test_a_run_that_states_no_partitions_had_the_first_runs(shuffled):
    runs = [Run(Cluster(2, 2, memory_gb=4), 105), *(Run.from_log(shuffled(count, 1)) for count in (400, 8))]
    assert [run.cluster.partitions for run in History.of(runs).runs] == [400, 400, 8]


def test_without_a_log_other_partitions_are_only_doubted():
    same, other = (from_runs([Run(on(200), 100)], on(count)) for count in (200, 8))
    assert other.runtime_s == pytest.approx(100)
    assert spread(other) > 2 * spread(same)


@pytest.mark.parametrize(("peak_mb", "task_mb", "is_free"), [(400, 10, True), (1500, 10, True), (1500, 400, False)])
def test_a_smaller_heap_is_safe_to_try_only_where_the_log_shows_room(tmp_path, peak_mb, task_mb, is_free):
    log = replace(read_event_log(write(tmp_path / "log", four_waves())), peak_heap_mb=peak_mb)
    log = with_stage(log, peak_heap_mb=peak_mb, peak_task_memory_bytes=task_mb * 2**20)
    predictions = fit_predictor(History.of([Run.from_log(log)])).predict(Clusters.of([Cluster(2, 2, memory_gb=1)]))
    assert (predictions.quantile_s(0.8)[0] < 110) == is_free


def test_a_job_that_ends_while_its_jvms_warm_up_may_not_scale(shuffled):
    warm = shuffled(8, 8)
    cold = from_log(with_stage(warm, deserialize_ms=10_000), on(8, workers=4))
    assert from_log(warm, on(8, workers=4)).high_s < warm.runtime_s < cold.high_s
    long = shuffled(8, 80)
    assert from_log(with_stage(long, deserialize_ms=100_000), on(8, 4)) == from_log(long, on(8, 4))
