"""All that is known of one job: the one way into every predictor."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Protocol, Self, TypeVar

from agora_predictor.errors import PredictorError
from agora_predictor.history.kinds import gigabytes, like_the_next
from agora_predictor.history.run import Run
from agora_predictor.history.trends import ChangePoint, latest_change, outlook
from agora_predictor.prediction import require_positive

if TYPE_CHECKING:
    from agora_predictor.history.prior import Prior

_NOTABLE_INPUT_FACTOR = 1.25
_OUT_OF_ORDER = (
    "Some runs have no 'ended_at', so all are taken as listed, oldest first, though the dates of others say otherwise. "
    "Give every run its date."
)


class _Dated(Protocol):
    @property
    def ended_at(self) -> datetime | None: ...


_Run = TypeVar("_Run", bound=_Dated)


@dataclass(frozen=True, slots=True)
class History:
    """What one job's runs say of its next. Make one with `of`."""

    runs: tuple[Run, ...]
    """The successful runs of the kind that is due, oldest first. Where runtimes grow, each is as it would be then."""
    input_gb: float | None = None
    """The next run's input size. Where this is known, so is that of each of `runs`."""
    failed: tuple[Run, ...] = ()
    change: ChangePoint | None = None
    warnings: tuple[str, ...] = ()
    all_runs: tuple[Run, ...] = ()
    """The successful runs of every kind, as they were. The latest is what the job runs on today."""
    varies: bool = False
    """Whether it has light and heavy runs or a trend, so that what holds for one day may not for the next."""
    prior: "Prior | None" = None
    """What other jobs lead one to expect of it. None for the shipped prior."""

    @classmethod
    def of(
        cls,
        runs: Iterable[Run],
        input_gb: float | None = None,
        *,
        due_at: Sequence[datetime] | None = None,
        prior: "Prior | None" = None,
    ) -> Self:
        """Take runs of any outcome, oldest first unless all good ones are dated.

        `due_at` is when the runs that are planned for start. Without it, predictions are for the next heavy run.
        """
        if input_gb is not None:
            require_positive("The next run's input_gb", input_gb)
        listed = list(runs)
        failed = tuple(run for run in listed if run.failed)
        succeeded = oldest_first([run for run in listed if not run.failed])
        if not succeeded:
            cause = "Every run failed, and a failed run's time is no runtime" if failed else "There are no runs"
            raise PredictorError(f"{cause}. Give at least one successful run to predict from.")
        usable = [run for run in succeeded if not run.partial] or succeeded
        like = like_the_next(_with_partitions(usable), input_gb, due_at or ())
        ahead = outlook(like.runs, input_gb, due_at or ())
        chosen = _with_inputs(ahead.runs)
        change = latest_change(chosen)
        warnings = (
            _left_out(len(failed), "failed"),
            _left_out(len(succeeded) - len(usable), "incompletely logged"),
            _order_warning(usable),
            *like.reasons,
            change.description if change else None,
            ahead.trend or _input_warning(chosen, input_gb, ahead.input_gb),
        )
        varies = bool(like.reasons or ahead.trend)
        given = tuple(filter(None, warnings))
        return cls(tuple(chosen), ahead.input_gb, failed, change, given, tuple(usable), varies, prior)

    @property
    def current_runs(self) -> tuple[Run, ...]:
        """The runs since the job last changed."""
        return self.runs[self.change.index :] if self.change else self.runs


def oldest_first(runs: Sequence[_Run]) -> list[_Run]:
    """By date if every run has one, and otherwise as listed."""
    if all(run.ended_at for run in runs):
        return sorted(runs, key=lambda run: run.ended_at.timestamp() if run.ended_at else 0)
    return list(runs)


def _order_warning(runs: list[Run]) -> str | None:
    ends_s = [run.ended_at.timestamp() for run in runs if run.ended_at]
    return _OUT_OF_ORDER if ends_s != sorted(ends_s) else None


def _with_inputs(runs: Sequence[Run]) -> list[Run]:
    """A run that does not state its input is taken to have read as much as the last that did, or else the first."""
    known_gb = next((run.input_gb for run in runs if run.input_gb), None)
    filled = []
    for run in runs:
        known_gb = run.input_gb or known_gb
        filled.append(run if run.input_gb == known_gb else replace(run, input_gb=known_gb))
    return filled


def _with_partitions(runs: Sequence[Run]) -> Sequence[Run]:
    """A run that does not state its partitions had those of its log, or else of the first run that does."""
    if not (first := next((run.cluster.partitions for run in runs if run.cluster.partitions), None)):
        return runs
    return [
        run
        if run.cluster.partitions
        else replace(run, cluster=replace(run.cluster, partitions=run.log.partitions if run.log else first))
        for run in runs
    ]


def _left_out(count: int, kind: str) -> str | None:
    return f"{count} {kind} {'run is' if count == 1 else 'runs are'} left out." if count else None


def _input_warning(runs: list[Run], stated_gb: float | None, next_gb: float | None) -> str | None:
    seen_gb = [run.input_gb for run in runs if run.input_gb]
    if not next_gb:
        return (
            "No run states its input size, so the next run's is ignored. Give runs 'input_gb'." if stated_gb else None
        )
    earlier_gb = seen_gb if stated_gb else seen_gb[:-1]
    nearest_gb = min(earlier_gb, key=lambda size_gb: abs(math.log(size_gb / next_gb)), default=next_gb)
    if abs(math.log(next_gb / nearest_gb)) <= math.log(_NOTABLE_INPUT_FACTOR):
        return None
    now, before = gigabytes(next_gb), gigabytes(nearest_gb)
    return f"The input is now {now} and the nearest before was {before}, so runtimes are scaled."
