"""A small sample of `make bench-prediction`, with a prior that has not seen the jobs."""

from dataclasses import replace
from statistics import median

import pytest

from agora_predictor import Prior
from benchmarks.prior import prior_without
from benchmarks.replayed_logs import own_size_errors, public_logs
from benchmarks.scaling_curves import named, non_negative_usl, other_sizes, other_types, read_curves, score


def test_replay_at_the_logged_size_is_close_before_calibration(data_dir):
    assert median(own_size_errors(log)[0] for log in public_logs(data_dir)) < 0.02


def held_out(trials_of, data_dir):
    """Trials of every other job, under the prior fitted to the rest."""
    curves = read_curves(data_dir)
    jobs = sorted({(key.source, key.job) for key in curves})[1::2]
    prior = prior_without(*(job for _, job in jobs))
    trials = trials_of({key: curve for key, curve in curves.items() if (key.source, key.job) in jobs})
    return [replace(trial, history=replace(trial.history, prior=prior)) for trial in trials]


@pytest.mark.parametrize("known", [1, 2, 3, 5])
def test_error_and_coverage_at_unseen_sizes(data_dir, known):
    trials = held_out(lambda curves: other_sizes(curves, known, draws=3), data_dir)
    ours, ernest, usl = (score(trials, each) for each in (named("agora"), named("ernest"), non_negative_usl))
    assert ours.mean_error < min(ernest.mean_error, usl.mean_error + 0.005)
    assert ours.median_error < usl.median_error + 0.005
    assert 0.7 <= ours.coverage <= 0.9
    assert ours.within_98 > 0.95


def test_other_instance_types_are_predicted_better_than_by_their_cores(data_dir):
    trials = held_out(lambda curves: other_types(curves, draws=10), data_dir)
    ours, linear = (score(trials, named(name)) for name in ("agora", "linear"))
    assert ours.median_error < linear.median_error
    assert ours.mean_error < linear.mean_error
    assert ours.pinball < linear.pinball


@pytest.mark.usefixtures("data_dir")
def test_the_shipped_prior_is_what_make_prior_writes():
    fitted, shipped = prior_without(), Prior.shipped()
    assert shipped.coremarks == fitted.coremarks
    assert shipped.departures == pytest.approx(fitted.departures, abs=0.002)
    for name, trait in fitted.traits.items():
        assert (shipped.traits[name].mean, shipped.traits[name].spread) == pytest.approx(
            (trait.mean, trait.spread), abs=0.02
        )
