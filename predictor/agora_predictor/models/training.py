"""Learning across jobs: what one task's runs show, and the prior that is fitted to many jobs' (empirical Bayes)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from agora_predictor.history.history import History
from agora_predictor.history.prior import Estimate, Lesson, Normal, Prior
from agora_predictor.models.agora import Posterior
from agora_predictor.models.curves import UslCurves, log_length
from agora_predictor.models.departures import FITTED_SLOPES, correlations
from agora_predictor.models.interface import Floats

_Traits = Mapping[str, Estimate]

_LEAST_WEIGHT = 0.02
_FEWEST_FOR_CLASSES = 8
_ROUNDS = 3
_NEARLY_MEDIAN = 1.05
# Sizes of one job make the serial term look steeper in runtime than it is from job to job.
_SERIAL_SLOPE_PENALTY = 10.0
# What is assumed before any run is seen counts as so many jobs. It decides what the public runs leave open.
_ASSUMED_WORTH_JOBS = 2.0
_ASSUMED = Prior(
    traits={
        "serial": Normal(-2.0, 1.5),
        "cache_cliffs": Normal(0.05, 0),
        "spill_cliffs": Normal(0.05, 0),
        "slow_cores": Normal(0.7, 0.3),
        "little_memory": Normal(0.05, 0.12),
        "small_nodes": Normal(0.2, 0.3),
        "memory_bound": Normal(0.3, 0),
        "scatter": Normal(0.035, 0),
    },
    serial_per_runtime=-1.0,
    memory_bound_slope=0.4,
    departures={"waves": 0.04, "type": 0.03},
    coremarks={},
)


def lesson_of(history: History, task: str = "") -> Lesson | None:
    """What a task's runs show that may hold for others. None if they show nothing.

    It is worked out from the shipped prior, or tasks would hand each other's lessons back as their own.
    """
    lesson = _lesson(Posterior(replace(history, prior=None)))
    return replace(lesson, task=task) if lesson.traits or lesson.families else None


def _lesson(posterior: Posterior) -> Lesson:
    slopes, families = _hardware(posterior)
    traits = {
        **_serial(posterior),
        **slopes,
        **posterior.cliffs.estimates(posterior.weights.sum(axis=(0, 2))),
        "memory_bound": _memory_bound(posterior),
        "scatter": posterior.points.measured_scatter,
    }
    return Lesson("", _telling(traits), _telling(families), posterior.workload)


def _telling(estimates: Mapping[str, Estimate]) -> dict[str, Estimate]:
    return {name: estimate for name, estimate in estimates.items() if estimate.weight >= _LEAST_WEIGHT}


def _estimate(before: float, shift: float, explained: float) -> Estimate:
    """What the runs alone say, given how far they moved a normal belief and the share of its variance they removed."""
    return Estimate(float(before + shift / max(explained, _LEAST_WEIGHT)), float(explained))


def _serial(posterior: Posterior) -> dict[str, Estimate]:
    usl = posterior.curves[-1][0]
    if not isinstance(usl, UslCurves):
        return {}
    weights = posterior.weights.sum(axis=(0, 1))[-len(usl.belief) :]
    if not weights.sum():
        return {}
    (before, doubt_before), (after, doubt_after) = (_moments(usl.serial, each) for each in (usl.belief, weights))
    # With heavy tails, a surprise can widen the belief that it moves.
    explained = min(max(1 - doubt_after / doubt_before, abs(after - before) / math.sqrt(doubt_before) / 2), 1)
    return {"serial": _estimate(posterior.prior.traits["serial"].mean, after - before, explained)}


def _memory_bound(posterior: Posterior) -> Estimate:
    """It counts as far as the two classes would have differed on the sizes seen."""
    gap = posterior.seen.if_memory_bound
    distance = float(gap @ posterior.precision @ gap) / posterior.roughness
    return Estimate(float(posterior.weights[1].sum()), distance / (1 + distance))


def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    mean = float(np.average(values, weights=weights))
    return mean, float(np.average((values - mean) ** 2, weights=weights))


def _residuals(posterior: Posterior) -> Floats:
    """What the expected curve and cliff leave of each point."""
    weights = posterior.weights
    residuals = posterior.residuals(weights[1].sum(), weights.sum(axis=(0, 2)), weights.sum(axis=(0, 1)))
    return residuals - float(residuals.mean())


def _hardware(posterior: Posterior) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
    """The slopes on the features of hardware, and the slowness of each family.

    One change of type moves several of these at once. They share what it showed, or together they would overshoot.
    """
    seen, departures, slopes = posterior.seen, posterior.departures, len(FITTED_SLOPES)
    on_family = seen.family == np.arange(len(departures.families))[:, None]
    spreads = np.sqrt(np.append(departures.slope_variances[:slopes], (on_family * seen.family_variance).max(axis=1)))
    features = spreads[:, None] * np.vstack([seen.slopes[:slopes], on_family])
    shifts = spreads * (features @ posterior.precision @ _residuals(posterior))
    explained = features @ posterior.precision @ features.T
    alone = np.diag(explained)
    together = np.where(alone >= _LEAST_WEIGHT, (explained**2).sum(axis=1) / np.maximum(alone, _LEAST_WEIGHT), 0)
    means = np.append(departures.slope_means[:slopes], np.zeros(len(on_family)))
    estimates = list(map(_estimate, means, shifts, together))
    families = {name: each for name, each in zip(departures.families, estimates[slopes:], strict=True) if name}
    return dict(zip(FITTED_SLOPES, estimates, strict=False)), families


def fit_prior(jobs: Sequence[Sequence[History]], coremarks: Mapping[str, float]) -> Prior:
    """Fit to some histories of each job, as on several inputs. Every job weighs the same.

    Each round explains every history under the prior so far, and then regresses the prior on those explanations.
    """
    prior = replace(_ASSUMED, coremarks=coremarks)
    shares = np.array([1 / len(histories) for histories in jobs for _ in histories])
    for _ in range(_ROUNDS):
        posteriors = [Posterior(replace(history, prior=prior)) for histories in jobs for history in histories]
        shown = [{**_lesson(posterior).traits, **_slopes_alone(posterior)} for posterior in posteriors]
        traits = {name: _fitted_trait(name, shown, shares) for name in prior.traits}
        traits["serial"], serial_per_runtime = _fitted_serial(posteriors, shown, shares)
        classes, memory_bound_slope = _fitted_classes(posteriors, shown)
        departures = _fitted_departures(posteriors, shares)
        prior = Prior(traits | classes, serial_per_runtime, memory_bound_slope, departures, coremarks)
    return prior


def _slopes_alone(posterior: Posterior) -> _Traits:
    """Each as if the others were known. Shared estimates are too near their mean to tell how much jobs differ."""
    features, departures = posterior.seen.slopes, posterior.departures
    explained = departures.slope_variances * ((features @ posterior.precision) * features).sum(axis=1)
    estimates = map(_estimate, departures.slope_means, posterior.slope_shifts(_residuals(posterior)), explained)
    return _telling(dict(zip(FITTED_SLOPES, estimates, strict=False)))


def _fitted_trait(name: str, shown: Sequence[_Traits], shares: Floats) -> Normal:
    assumed = _ASSUMED.traits[name]
    estimates = [traits.get(name, Estimate(0, 0)) for traits in shown]
    values, explained = np.array([(each.value, each.weight) for each in estimates]).T
    weights = np.append(shares * explained, _ASSUMED_WORTH_JOBS)
    mean = float(np.average(np.append(values, assumed.mean), weights=weights))
    # An estimate's own error is no difference between jobs, so its square is discounted by its weight.
    variance = np.average(np.append(explained * (values - mean) ** 2, assumed.spread**2), weights=weights)
    return Normal(mean, math.sqrt(variance) if assumed.spread else 0.0)


def _fitted_serial(posteriors: Sequence[Posterior], shown: Sequence[_Traits], shares: Floats) -> tuple[Normal, float]:
    """The serial term that a run of each length turned out to have, by a regression that odd jobs do not sway."""
    from sklearn.linear_model import HuberRegressor  # Slow to import, and needed only to fit a prior.

    rows = []
    for posterior, traits, share in zip(posteriors, shown, shares, strict=True):
        usl, points = posterior.curves[-1][0], posterior.points
        if isinstance(usl, UslCurves) and (serial := traits.get("serial")):
            length = log_length(math.exp(points.log_runtime.mean()))
            at_middle = serial.value + posterior.prior.serial_per_runtime * length
            for cores, log_runtime in zip(points.clusters.cores, points.log_runtime, strict=True):
                at_point = at_middle + math.log(cores / usl.middle_cores)
                rows.append((log_length(math.exp(log_runtime)), at_point, share / len(points.variance)))
    lengths, serials, weights = np.array(rows).T
    # A term that takes the same seconds in every job has the assumed slope, so the penalty draws towards that.
    assumed = _ASSUMED.serial_per_runtime
    line = HuberRegressor(epsilon=_NEARLY_MEDIAN, alpha=_SERIAL_SLOPE_PENALTY)
    line.fit(lengths[:, None], serials - assumed * lengths, sample_weight=weights)
    intercept, slope = float(line.intercept_), assumed + float(line.coef_[0])
    # The odd jobs count in full here: a belief that is too narrow would overrule a job's own second size.
    variance = np.average((serials - intercept - slope * lengths) ** 2, weights=weights)
    return Normal(intercept, math.sqrt(variance)), slope


def _fitted_classes(posteriors: Sequence[Posterior], shown: Sequence[_Traits]) -> tuple[dict[str, Normal], float]:
    """Jobs' slopes on memory for each core fall into two groups: the CPU-bound, and the memory-bound."""
    from sklearn.mixture import GaussianMixture

    slopes = [
        traits["little_memory"].value + posterior.weights[1].sum() * posterior.prior.memory_bound_slope
        for posterior, traits in zip(posteriors, shown, strict=True)
        if "little_memory" in traits
    ]
    if len(slopes) < _FEWEST_FOR_CLASSES:
        return {}, _ASSUMED.memory_bound_slope
    mixture = GaussianMixture(2, covariance_type="tied", random_state=0)
    mixture.fit(np.array(slopes)[:, None])
    (cpu_bound, memory_bound), spread = np.sort(mixture.means_.ravel()), math.sqrt(mixture.covariances_.item())
    share = float(mixture.weights_[mixture.means_.argmax()])
    classes = {"little_memory": Normal(max(float(cpu_bound), 0), spread), "memory_bound": Normal(share, 0)}
    return classes, float(memory_bound - cpu_bound)


def _fitted_departures(posteriors: Sequence[Posterior], shares: Floats) -> dict[str, float]:
    """A variogram: the squared difference of two points' residuals, regressed on what the points do not share."""
    from sklearn.linear_model import LinearRegression

    assumed = np.array(list(_ASSUMED.departures.values())) ** 2
    blocks = [(np.eye(len(assumed)), assumed, 1 / assumed**2)]
    for posterior, share in zip(posteriors, shares, strict=True):
        seen, variance = posterior.seen, posterior.points.variance
        residuals, pairs = _residuals(posterior), np.triu_indices(len(variance), 1)
        residuals -= posterior.slope_shifts(residuals) @ seen.slopes
        unshared = np.array([2 - 2 * each[pairs] for each in correlations(seen, seen).values()]).T
        noise = 2 * posterior.points.scatter**2
        squares = np.subtract.outer(residuals, residuals)[pairs] ** 2
        expected = unshared @ np.array(list(posterior.prior.departures.values())) ** 2 + noise
        weights = share / max(len(squares), 1) / expected**2 / posterior.roughness
        blocks.append((unshared, squares - noise, weights))
    unshared, squares, weights = (np.concatenate(column) for column in zip(*blocks, strict=True))
    variances = LinearRegression(fit_intercept=False, positive=True).fit(unshared, squares, sample_weight=weights).coef_
    return dict(zip(_ASSUMED.departures, np.sqrt(variances).tolist(), strict=True))
