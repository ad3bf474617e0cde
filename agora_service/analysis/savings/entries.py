"""What each resized run cost, beside what it would have cost as written."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from agora_service.analysis.savings.accounts import Gap
from agora_service.analysis.savings.references import RunComparison, comparisons_in, input_share, is_logged
from agora_service.history.records import HeldRates
from agora_service.history.resized_runs import RunRow, stretches_of
from agora_service.model.problem import RESCUE
from agora_service.model.quantities import HOUR_S
from agora_service.sizing.size import MAX_NODES

_CORE_HOURS = "core-hours"
_FIXED_CLUSTER = HeldRates(floor_cores=0, floor_per_hour=0, core_per_hour=1)


class RunCost(NamedTuple):
    amount: float | None
    unit: str


class _Pair(NamedTuple):
    """One figure of a run, as written and as resized."""

    as_written: float
    resized: float


class _Figures(NamedTuple):
    """Of one resized run. It has a measured `cost` and `runtime_s`, or a `failure_cost`, or a `gap`."""

    unit: str
    predicted_cost: _Pair | None = None
    cost: _Pair | None = None
    runtime_s: _Pair | None = None
    failure_cost: float | None = None
    gap: Gap | None = None
    is_unpriced_failure: bool = False
    gb_hours: _Pair | None = None
    failure_gb_hours: float | None = None


class Entry(NamedTuple):
    run: RunRow
    figures: _Figures
    follows_trial: bool
    """Whether it is the retry of one."""


class _Rates(NamedTuple):
    """All are of the day of the resized run, so that a change of prices is no saving."""

    unit: str
    as_written: float | None
    """By the second."""
    resized: float | None
    held: HeldRates | None
    """For what a log shows was held. None where that is not what is paid for."""


def entries_of(history: Sequence[RunRow], since_s: float) -> Iterator[Entry]:
    """`history` is one task's runs, oldest first. Those that were resized since a Unix time have entries.

    That time only spares work: it changes no entry.
    """
    comparisons: dict[int, RunComparison | Gap] = {}
    for stretch in stretches_of(history):
        if stretch.resized[-1].ended_at >= since_s:
            comparisons |= comparisons_in(stretch)
    last_tries = {(run.dag_run_id, run.map_index): run for run in history}
    failed_trials = {(run.dag_run_id, run.map_index) for run in history if run.trial and run.failed}
    for run in history:
        instance = run.dag_run_id, run.map_index
        if run.ended_at >= since_s and (run.resized or (run.is_calibration and cost_of(run).amount)):
            figures = _figures_of(run, last_tries[instance], comparisons.get(run.number, "no_runtime"))
            yield Entry(run, figures, follows_trial=instance in failed_trials)


def _figures_of(run: RunRow, last_try: RunRow, comparison: RunComparison | Gap) -> _Figures:
    rates = _rates_of(run)
    if run.is_calibration:
        return _extra(run)
    if run.option == RESCUE:
        return _rescue(run, _success(run, rates, comparison))
    if not run.failed:
        return _success(run, rates, comparison)
    if last_try.failed and not last_try.resized and last_try.ended_at >= run.ended_at:
        return _Figures(rates.unit, gap="failed_as_written")
    return _extra(run)


def _extra(run: RunRow) -> _Figures:
    """A try that the bill would not have had as written: one that failed, or one in a calibration run."""
    cost, unit = cost_of(run)
    if cost is None:
        gap: Gap = "no_rate" if _charged_s(run) else "no_runtime"
        return _Figures(unit, gap=gap, is_unpriced_failure=bool(run.failed) and run.option != RESCUE)
    gb_hours = _gb_hours(run, _charged_s(run), by_log=is_logged(run))
    if run.failed and run.option != RESCUE:
        return _Figures(unit, failure_cost=cost, failure_gb_hours=gb_hours)
    return _Figures(unit, cost=_Pair(0.0, cost), gb_hours=None if gb_hours is None else _Pair(0.0, gb_hours))


def _rescue(run: RunRow, compared: _Figures) -> _Figures:
    """It is charged what it took beyond a good run as written, or all of it if there is none. It saves nothing."""
    if compared.cost is None:
        return _extra(run)
    cost, gb_hours = (pair and _Pair(min(pair), pair.resized) for pair in (compared.cost, compared.gb_hours))
    return compared._replace(cost=cost, gb_hours=gb_hours)


def _gb_hours(run: RunRow, seconds: float | None, *, by_log: bool) -> float | None:
    """What its log shows was held, or else what it asked for over these seconds."""
    if run.nodes or _rents_autoscaling(run):
        return None
    if by_log:
        return None if run.gb_seconds is None else run.gb_seconds / HOUR_S
    return _over(run.demand, seconds)


def _over(demand: Mapping[str, float] | None, seconds: float | None) -> float | None:
    return demand["memory_gb"] * seconds / HOUR_S if demand and seconds and "memory_gb" in demand else None


def _memory_of(run: RunRow, comparison: RunComparison, as_written_s: float) -> _Pair | None:
    """A reference that read more is cut in proportion."""
    as_written = [_over((run.baseline or {}).get("demand"), as_written_s)]
    if comparison.by_logs:
        held = ((_gb_hours(each, None, by_log=True), input_share(run, each)) for each in comparison.references)
        as_written = [gb_hours and gb_hours * min(share, 1) for gb_hours, share in held]
    known = [each for each in as_written if each is not None]
    resized = _gb_hours(run, run.runtime_s, by_log=comparison.by_logs)
    return _Pair(median(known), resized) if known and resized is not None else None


def cost_of(run: RunRow) -> RunCost:
    """What a whole log shows was held, where that is what is paid for. Otherwise it is charged its size."""
    rates, runtime_s = _rates_of(run), _charged_s(run)
    held_cost = _held_cost(run, rates.held) if rates.held and run.core_seconds is not None else None
    timed_cost = runtime_s * rates.resized if runtime_s and rates.resized is not None else None
    costs = [held_cost] if held_cost is not None and is_logged(run) else [held_cost, timed_cost]
    return RunCost(max((each for each in costs if each is not None), default=None), rates.unit)


def _charged_s(run: RunRow) -> float | None:
    """One that died unmeasured is charged up to its predicted end."""
    return run.work_s if run.complete else max(run.work_s or 0.0, run.predicted_s or 0.0)


def _success(run: RunRow, rates: _Rates, comparison: RunComparison | Gap) -> _Figures:
    predicted_cost = _predicted_cost(run, rates)
    if isinstance(comparison, str):
        return _Figures(rates.unit, predicted_cost, gap=comparison)
    references = comparison.references
    # A run that read more is cut in proportion, or less data would pass for a saving.
    as_written_s = median((each.work_s or 0.0) * min(input_share(run, each), 1) for each in references)
    if comparison.by_logs and rates.held:
        cost = _Pair(
            median(_held_cost_beside(each, run, rates.held) for each in references), _held_cost(run, rates.held)
        )
    elif rates.as_written is None or rates.resized is None or _rents_autoscaling(run):
        return _Figures(rates.unit, predicted_cost, gap="no_rate")
    else:
        # The queueing of a run without a log cannot be taken out of it, so it is not taken out of this one either.
        paid_s = run.work_s if comparison.by_logs else run.runtime_s
        cost = _Pair(as_written_s * rates.as_written, (paid_s or 0.0) * rates.resized)
    gb_hours = _memory_of(run, comparison, as_written_s)
    return _Figures(rates.unit, predicted_cost, cost, _Pair(as_written_s, run.work_s or 0.0), gb_hours=gb_hours)


def _predicted_cost(run: RunRow, rates: _Rates) -> _Pair | None:
    as_written_s = (run.baseline or {}).get("predicted_s")
    if not (run.predicted_s and as_written_s) or rates.as_written is None or rates.resized is None:
        return None
    return _Pair(as_written_s * rates.as_written, run.predicted_s * rates.resized)


def _held_cost(run: RunRow, rates: HeldRates) -> float:
    """The floor is paid for over a cluster's whole life, whether or not Spark has executors on it."""
    above_floor = max((run.core_seconds or 0.0) - rates.floor_cores * (run.logged_s or 0.0), 0)
    return ((run.runtime_s or 0.0) * rates.floor_per_hour + above_floor * rates.core_per_hour) / HOUR_S


def _held_cost_beside(reference: RunRow, run: RunRow, rates: HeldRates) -> float:
    """As if it had read `run`'s input. More input adds only the task time that it is seen to have taken."""
    share, task_seconds = input_share(run, reference), reference.task_seconds or 0.0
    more_s = max(min(task_seconds * share, run.task_seconds or 0.0) - task_seconds, 0)
    return _held_cost(reference, rates) * min(share, 1) + more_s * rates.core_per_hour / HOUR_S


def _rates_of(run: RunRow) -> _Rates:
    """A fixed cluster is paid for either way, so what it is spared is core-hours, even where those have a price."""
    baseline, is_rented = run.baseline or {}, bool(run.nodes or _rents_autoscaling(run))
    if not is_rented and (cores := (run.demand or {}).get("vcpus")):
        as_written = _by_the_second(baseline.get("demand", {}).get("vcpus"))
        return _Rates(_CORE_HOURS, as_written, cores / HOUR_S, _FIXED_CLUSTER)
    unit = run.cost_unit or ("USD" if is_rented else _CORE_HOURS)
    held = _FIXED_CLUSTER if unit == _CORE_HOURS and not is_rented else None
    if autoscaling := baseline.get("autoscaling"):
        held = HeldRates(**autoscaling)
    return _Rates(unit, _by_the_second(baseline.get("cost_per_hour")), _by_the_second(run.cost_per_hour), held)


def _rents_autoscaling(run: RunRow) -> bool:
    return MAX_NODES in (run.written or {})


def _by_the_second(hourly: float | None) -> float | None:
    return None if hourly is None else hourly / HOUR_S
