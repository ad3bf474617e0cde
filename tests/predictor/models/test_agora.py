import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agora_predictor import Cluster, Clusters, History, Predictions, PredictorError, Run, fit_predictor, read_event_log
from agora_predictor.models.curves import StatedUsl
from tests.predictor.event_logs import application, four_waves, stage, write
from tests.predictor.predicting import from_runs, spread


@pytest.mark.parametrize("law", [lambda n: 7200 / n + 60, lambda n: 1000 / n + 60 + 2 * (n - 1), lambda n: 500])
def test_a_known_law_is_recovered(law):
    runs = [(n, law(n)) for n in (1, 2, 4, 8, 16)]
    for n in (3, 12, 20):
        assert from_runs(runs, n).runtime_s == pytest.approx(law(n), rel=0.04)


def test_the_interval_widens_with_distance_and_narrows_with_a_run():
    runs = [(8, 960), (16, 510)]
    for sizes in ((16, 24, 64, 256), (8, 4, 2, 1)):
        spreads = [spread(from_runs(runs, n)) for n in sizes]
        assert spreads == sorted(set(spreads))
    assert spread(from_runs([*runs, (60, 180)], 64)) < spread(from_runs(runs, 64))


def test_an_erratic_job_gets_a_wider_interval():
    steady, erratic = ([(4, 600 * (1 + noise * (-1) ** n)) for n in range(12)] for noise in (0.01, 0.2))
    assert spread(from_runs(steady, 4)) < 1.1
    assert from_runs(erratic, 4).low_s < 480 < 720 < from_runs(erratic, 4).high_s


def test_each_instance_type_keeps_its_own_runs_and_a_new_one_is_less_sure():
    runs = [Run(Cluster(4, 4, "slow"), 900), Run(Cluster(4, 4, "fast"), 600)]
    slow, fast, new = (from_runs(runs, Cluster(4, 4, name)) for name in ("slow", "fast", "new"))
    assert (slow.runtime_s, fast.runtime_s) == pytest.approx((900, 600), rel=0.03)
    assert new.low_s < 600 < new.runtime_s < 900 < new.high_s


def test_recent_runs_count_more_by_date_or_else_by_order():
    assert from_runs([(4, 600), (4, 660)], 4).runtime_s > from_runs([(4, 660), (4, 600)], 4).runtime_s
    now = datetime(2026, 1, 1, tzinfo=UTC)
    assert from_runs([(4, 660, None, now), (4, 600, None, now - timedelta(days=365))], 4).runtime_s > 659


def test_a_run_without_a_date_does_not_silently_undo_the_order():
    newest_first = [Run(Cluster(day), 100, ended_at=datetime(2026, 1, day, tzinfo=UTC)) for day in (2, 1)]
    assert History.of([*newest_first, Run(Cluster(9), 0, failed=True)]).runs[-1].cluster.workers == 2
    assert "no 'ended_at'" in History.of([*newest_first, Run(Cluster(9), 50)]).warnings[0]


def test_one_freak_run_is_no_change():
    runs = [Run(Cluster(4), runtime_s) for runtime_s in [600] * 10 + [3000]]
    assert History.of(runs).change is None
    assert from_runs(runs, 4).runtime_s == pytest.approx(600, rel=0.02)


@pytest.mark.parametrize("factor", [0.5, 1.5])
def test_a_changed_job_is_noticed_and_its_other_sizes_follow(factor):
    runs = [Run(Cluster(8), 350), *[Run(Cluster(4), 600)] * 10, *[Run(Cluster(4), 600 * factor)] * 2]
    assert f"last 2 runs took {factor:.2f} times" in History.of(runs).warnings[0]
    assert [from_runs(runs, n).runtime_s for n in (4, 8)] == pytest.approx([600 * factor, 350 * factor], rel=0.05)


@pytest.mark.parametrize("factor", [0.5, 1.8])
def test_a_change_among_trials_shows_in_one_repeat_and_the_new_sizes(factor):
    before = [Run(Cluster(n), 12_000 / n) for n in (16, 12, 10, 10)]
    repeat, trials = Run(Cluster(10), 1200 * factor), [Run(Cluster(n), 12_000 / n) for n in (9, 8)]
    changed = [*before, repeat, *(Run(run.cluster, run.runtime_s * factor) for run in trials)]
    assert History.of(changed).change.index == 4
    assert from_runs(changed, 16).runtime_s == pytest.approx(750 * factor, rel=0.1)
    assert History.of([*before, repeat, *trials]).change is None


def test_other_stages_are_a_change_at_once(tmp_path):
    six_stages = application([each for n in range(6) for each in stage(n, [(50 * n, 50 * n + 50)])], 300)
    runs = [Run.from_log(read_event_log(write(tmp_path / "log", events))) for events in (four_waves(), six_stages)]
    assert "from 1 stages to 6" in History.of(runs).warnings[0]
    assert from_runs(runs, Cluster(8, 2)).runtime_s == pytest.approx(300)


def test_a_larger_input_is_noticed_and_is_no_change_of_job():
    runs = [Run(Cluster(4), 60 * size_gb, size_gb) for size_gb in (10, 10, 10, 20, 20)]
    assert History.of(runs).change is None
    assert "now 40 GB" in History.of(runs, 40).warnings[0]
    assert [from_runs(runs, 4, size).runtime_s for size in (None, 40)] == pytest.approx([1200, 2400], rel=0.05)


def test_failed_runs_are_never_runtimes():
    failed = Run(Cluster(8), 3, failed=True)
    assert from_runs([(4, 900), failed], 8) == from_runs([(4, 900)], 8)
    with pytest.raises(PredictorError, match="Every run failed"):
        History.of([failed])


def test_an_incomplete_log_gives_way_to_a_whole_run(tmp_path):
    cut = Run.from_log(read_event_log(write(tmp_path / "log", four_waves()[:-1])))
    assert History.of([cut]).runs == (cut,)
    assert from_runs([Run(cut.cluster, 500), cut], cut.cluster).runtime_s == pytest.approx(500)


def test_quantiles_pass_through_the_interval():
    predictions = fit_predictor(History.of([Run(Cluster(4), 900)])).predict(Clusters.of([Cluster(2)]))
    (prediction,) = predictions
    low, middle, high, higher = (predictions.quantile_s(share)[0] for share in (0.1, 0.5, 0.9, 0.99))
    assert (low, middle, high) == pytest.approx((prediction.low_s, prediction.runtime_s, prediction.high_s))
    assert higher > high


@pytest.mark.parametrize("chance", [0.001, 0.1, 0.3, 0.5, 0.9, 0.98])
def test_the_chance_within_a_quantile_is_its_own(chance):
    skewed = Predictions(np.array([100.0]), np.array([90.0]), np.array([160.0]))
    assert skewed.chance_within(skewed.quantile_s(chance).item()) == pytest.approx([chance])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("seconds", "chance"), [(-5, 0), (0, 0), (99, 0), (101, 1), (math.inf, 1)])
def test_a_runtime_without_doubt_is_within_a_time_or_not(seconds, chance):
    assert Predictions(*np.full((3, 1), 100.0)).chance_within(seconds).tolist() == [chance]


def test_stated_coefficients_follow_the_law():
    (prediction,) = StatedUsl(1000, 0.1, 0.01, Cluster(1, 16)).predict(Clusters.of([Cluster(5, 16)]))
    assert prediction.runtime_s == pytest.approx(1000 * (1 + 0.1 * 4 + 0.01 * 5 * 4) / 5)


COUNTS, INPUTS = st.integers(1, 100_000), st.none() | st.floats(1e-9, 1e9)


@pytest.mark.parametrize("name", ["agora", "linear", "ernest"])
@given(st.lists(st.tuples(COUNTS, st.floats(0.001, 1e9), INPUTS), min_size=1, max_size=8), COUNTS, INPUTS)
def test_any_runs_give_a_positive_runtime_inside_its_interval(name, runs, workers, input_gb):
    prediction = from_runs(runs, workers, input_gb, name)
    assert 0 < prediction.low_s < prediction.runtime_s < prediction.high_s < math.inf


@pytest.mark.parametrize("runs", [[], [(0, 10)], [(1, 0)], [(1, -1)], [(1, math.nan)], [(1, math.inf)], [(1, 5, 0)]])
def test_impossible_runs_are_refused(runs):
    with pytest.raises(PredictorError):
        from_runs(runs, 1)


def test_a_size_asked_for_among_thousands_is_predicted_as_it_is_alone():
    predictor = fit_predictor(History.of([Run(Cluster(4, 4), 900), Run(Cluster(16, 4), 340)]))
    clusters = [Cluster(workers, 4) for workers in range(1, 5000)]
    together = list(predictor.predict(Clusters.of(clusters)))
    for place in (0, 1, 2, 6, 15, 40, 333, 4998):
        (alone,) = predictor.predict(Clusters.of([clusters[place]]))
        for figure in ("runtime_s", "low_s", "high_s"):
            assert getattr(together[place], figure) == pytest.approx(getattr(alone, figure), rel=5e-4)
