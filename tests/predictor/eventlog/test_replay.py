import random
from dataclasses import replace

import pytest

from agora_predictor import Cluster, Clusters, History, PredictorError, Run, fit_predictor, read_event_log
from agora_predictor.eventlog.replay import Replay
from tests.predictor.event_logs import application, event, four_waves, stage, task_end, write
from tests.predictor.predicting import from_log, from_runs, spread


@pytest.fixture
def replay(tmp_path):
    return lambda events: read_event_log(write(tmp_path / "log", events))


def runtimes(log, *sizes):
    return pytest.approx([from_log(log, Cluster(*size)).runtime_s for size in sizes])


def test_tasks_run_in_waves_and_driver_time_stays(replay):
    # 20 s of driver time, and 16 tasks of 20 s in 8, 4, 3, 2, 1 and 1 waves.
    sizes = [(1, 2), (2, 2), (3, 2), (2, 4), (8, 2), (1000, 2)]
    assert runtimes(replay(four_waves()), *sizes) == [180, 100, 80, 60, 40, 40]


def test_one_long_task_sets_a_floor(replay):
    skewed = application(stage(0, [(0, 50), (0, 10), (10, 20), (20, 30)]), 50, executors=2, cores=1)
    assert runtimes(replay(skewed), (1,), (64,)) == [80, 50]


def test_a_slow_first_wave_is_mostly_taken_for_warm_up_which_every_slot_pays(replay):
    # Four tasks of 10 s, after 30 s of warm-up on each slot. As plain work, they would take 100 s on one slot.
    log = replay(application(stage(0, [(0, 40), (0, 40), (40, 50), (40, 50)]), 50, executors=2, cores=1))
    assert [Replay(log.allocation, log.runtime_s, [30_000]).runtime_s(slots) for slots in (1, 2, 3, 4)] == [
        70,
        50,
        50,
        40,
    ]
    assert runtimes(log, (1,), (2,)) == [70**0.8 * 100**0.2, 50]


def test_overlapping_stages_share_cores_and_the_next_waits_for_both(replay):
    # Two stages side by side, 5 s on the driver, then a third. On one core: 30 + 20 + 5 + 10.
    body = [*stage(0, [(0, 30)]), *stage(1, [(0, 10), (10, 20)]), *stage(2, [(35, 45)])]
    assert runtimes(replay(application(body, 45, executors=2, cores=1)), (1,), (2,), (8,)) == [65, 45, 45]


def test_stages_side_by_side_compete_only_when_slots_are_short(replay):
    body = [*stage(0, [(0, 30), (0, 10)]), *stage(1, [(0, 20), (0, 20)]), *stage(2, [(30, 35)] * 4)]
    assert runtimes(replay(application(body, 35, executors=4, cores=1)), (2,), (3,), (4,), (9,)) == [60, 40, 35, 35]


def test_a_task_may_take_several_cores(replay):
    body = stage(0, [(0, 10), (10, 20)])
    log = replay(application(body, 20, executors=1, cores=4, properties={"spark.task.cpus": "4"}))
    assert runtimes(log, (1, 7), (2, 4)) == [20, 10]
    with pytest.raises(PredictorError, match=r"spark\.task\.cpus"):
        from_log(log, Cluster(4, 2))


def test_the_interval_widens_with_distance_and_most_when_shrinking(replay):
    log = replay(four_waves(executors=4))
    logged, double, half, far = (from_log(log, Cluster(workers, 2)) for workers in (4, 8, 2, 64))
    spreads = [spread(each) for each in (logged, double, half, far)]
    assert 1 < spreads[0] < spreads[1] < spreads[2] < spreads[3]


def test_a_runtime_is_not_invented_for_a_log_without_one(replay):
    with pytest.raises(PredictorError, match="no runtime"):
        from_log(replay([event("LogStart", Spark_Version="4.0.1")]), Cluster(1))


def test_a_retry_waits_for_the_attempt_that_failed(replay):
    log = replay(application(stage(0, [(0, 10), (10, 30)]), 30, executors=1, cores=1))
    retried = replace(log.stages[0], task_indexes=[0, 0], failed_positions=[0])
    assert runtimes(log, (8,)) == [20]
    assert runtimes(replace(log, stages=(retried,)), (8,)) == [30]


def test_a_speculative_copy_is_no_extra_work(replay):
    body = [*stage(0, [(0, 30)]), task_end(0, 20, 30, reason="TaskKilled", speculative=True)]
    assert runtimes(replay(application(body, 30, executors=2, cores=1)), (1,)) == [30]


def test_dynamic_allocation_climbs_at_the_logged_pace(replay):
    # The second executor arrives after 20 s, so six tasks of 10 s take 40 s. One executor waits for nothing.
    tasks = [(0, 10), (10, 20), (20, 30), (20, 30), (30, 40), (30, 40)]
    dynamic = {"spark.dynamicAllocation.enabled": "true"}
    log = replay(application(stage(0, tasks), 40, executors=2, cores=1, properties=dynamic))
    log = replace(log, executor_counts=((0, 1), (20, 2)))
    assert Replay(log.allocation, log.runtime_s).uncalibrated_s(2) == 40
    assert runtimes(log, (1,), (2,), (4,)) == [60, 40, 30]


def test_time_in_stages_grows_with_the_input(replay):
    run = replace(Run.from_log(replay(four_waves())), input_gb=10)
    assert from_runs([run], Cluster(2, 2), input_gb=20).runtime_s == pytest.approx(20 + 2 * 80)


def test_less_memory_slows_a_job_unless_its_peak_shows_room(replay):
    log, half = replay(four_waves()), Cluster(2, 2, memory_gb=2)
    assert 103 < from_log(log, half).runtime_s < 106
    sparse = replace(log, peak_heap_mb=1000)
    sampled = replace(sparse, stages=(replace(log.stages[0], peak_heap_mb=1000),))
    assert from_log(sampled, half).runtime_s == pytest.approx(100)
    assert 100 < from_log(sparse, half).runtime_s < 103


def test_more_memory_helps_only_a_job_that_spilled_much_and_shrinking_it_is_riskier(replay):
    log, double = replay(four_waves()), Cluster(2, 2, memory_gb=8)
    barely, spilled = (replace(log, stages=(replace(log.stages[0], disk_spilled_bytes=gb << 30),)) for gb in (1, 10))
    assert from_log(spilled, double).runtime_s < 95 < from_log(log, double).runtime_s
    assert from_log(barely, double).runtime_s > 95
    assert from_log(spilled, Cluster(1, 2)).high_s > from_log(log, Cluster(1, 2)).high_s


def test_a_plain_run_corrects_the_replay(replay):
    logged = Run.from_log(replay(four_waves()))
    runs = [logged, Run(replace(logged.cluster, workers=4), 78)]  # The replay says 60.
    assert from_runs(runs, Cluster(4, 2)).runtime_s == pytest.approx(78, rel=0.04)
    assert from_runs(runs, Cluster(2, 2)).runtime_s == pytest.approx(100, rel=0.04)
    assert spread(from_runs(runs, Cluster(4, 2))) < spread(from_runs([logged], Cluster(4, 2)))


@pytest.mark.parametrize("task_ms", [100, 20_000])
def test_a_large_stage_is_estimated_only_where_its_waves_do_not_matter(replay, task_ms):
    log = replay(four_waves())
    log = replace(log, stages=(replace(log.stages[0], tasks_ms=[task_ms] * 1200),))
    for slots in (1, 7, 100, 599, 600, 1199, 1200):
        waves = -(-1200 // slots)
        assert Replay(log.allocation, log.runtime_s).uncalibrated_s(slots) == pytest.approx(
            20 + waves * task_ms / 1000, rel=0.01
        )


def test_many_sizes_at_once_agree_with_one_at_a_time(replay):
    rng, log = random.Random(0), replay(four_waves(executors=16))
    tasks_ms = [round(rng.lognormvariate(7, 0.5)) for _ in range(2000)]
    log = replace(log, stages=(replace(log.stages[0], tasks_ms=tasks_ms),))
    clusters = [Cluster(workers, 2) for workers in range(1, 200)]
    together = fit_predictor(History.of([Run.from_log(log)])).predict(Clusters.of(clusters)).runtime_s
    assert together[::7] == pytest.approx([from_log(log, each).runtime_s for each in clusters[::7]], rel=0.03)
    assert together[15] == pytest.approx(100)
