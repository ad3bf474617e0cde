"""What each resized run adds to the accounts."""

from collections.abc import Iterable, Iterator
from statistics import median
from typing import NamedTuple

from agora_service.app.savings.references import References, runtime_beside
from agora_service.report.savings import Gap
from agora_service.storage.resized_runs import RunRow

_HOUR_S = 3600
_CORE_HOURS = "core-hours"


class Pair(NamedTuple):
    """One figure of a run, as written and as resized."""

    as_written: float
    resized: float


class Entry(NamedTuple):
    """One resized run. It has a measured `cost` and `runtime_s`, or a `failure_cost`, or a `gap`."""

    unit: str
    predicted_cost: Pair | None = None
    cost: Pair | None = None
    runtime_s: Pair | None = None
    failure_cost: float | None = None
    gap: Gap | None = None


class _Rates(NamedTuple):
    """By the second. Both are of the day of the resized run, so that a change of prices is no saving."""

    unit: str
    as_written: float | None
    resized: float | None


def entries_of(history: Iterable[RunRow]) -> Iterator[Entry]:
    """`history` is one task's runs, oldest first."""
    references = References()
    for run in history:
        if not run.resized:
            references.add(run)
        elif run.failed:
            yield _failure(run, _rates_of(run))
        else:
            yield _success(run, _rates_of(run), references)


def _failure(run: RunRow, rates: _Rates) -> Entry:
    """A try that died unmeasured is charged as if it had run to its predicted end."""
    runtime_s = run.runtime_s if run.complete else max(run.runtime_s or 0.0, run.predicted_s or 0.0)
    if rates.resized is None or not runtime_s:
        return Entry(rates.unit, gap="no_rate" if runtime_s else "no_runtime")
    return Entry(rates.unit, failure_cost=runtime_s * max(rates.resized, _logged_rate(run, rates) or 0.0))


def _success(run: RunRow, rates: _Rates, references: References) -> Entry:
    if rates.as_written is None or rates.resized is None:
        return Entry(rates.unit, gap="no_rate")
    entry = Entry(rates.unit)
    if run.predicted_s and (as_written_s := (run.baseline or {}).get("predicted_s")):
        entry = Entry(rates.unit, Pair(as_written_s * rates.as_written, run.predicted_s * rates.resized))
    if not (run.complete and run.runtime_s):
        return entry._replace(gap="no_runtime")
    if isinstance(earlier := references.of(run), str):
        return entry._replace(gap=earlier)
    # Logs show the cores that really ran, which a job may have set in its own code.
    logged_rate = _logged_rate(run, rates)
    logged = [(each, rate) for each in earlier if logged_rate and (rate := _logged_rate(each, rates))]
    rated = logged or [(each, rates.as_written) for each in earlier]
    own_rate = logged_rate if logged and logged_rate else max(rates.resized, logged_rate or 0.0)
    return entry._replace(
        cost=Pair(median(runtime_beside(each, run) * rate for each, rate in rated), run.runtime_s * own_rate),
        runtime_s=Pair(median(runtime_beside(each, run) for each, _ in rated), run.runtime_s),
    )


def _rates_of(run: RunRow) -> _Rates:
    """A fixed cluster is paid for either way, so what it is spared is core-hours, even where those have a price."""
    baseline = run.baseline or {}
    if not run.nodes and (cores := (run.demand or {}).get("vcpus")):
        return _Rates(_CORE_HOURS, _by_the_second(baseline.get("demand", {}).get("vcpus")), cores / _HOUR_S)
    unit = run.cost_unit or ("USD" if run.nodes else _CORE_HOURS)
    return _Rates(unit, _by_the_second(baseline.get("cost_per_hour")), _by_the_second(run.cost_per_hour))


def _logged_rate(run: RunRow, rates: _Rates) -> float | None:
    if rates.unit == _CORE_HOURS and run.log_id and run.executors and run.executor_cores:
        return run.executors * run.executor_cores / _HOUR_S
    return None


def _by_the_second(hourly: float | None) -> float | None:
    return None if hourly is None else hourly / _HOUR_S
