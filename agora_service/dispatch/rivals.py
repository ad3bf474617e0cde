"""Which runs a change can affect. The rest keep their plans, so a cluster with room is quick to plan at any size."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from agora_service.dispatch.board import Board
from agora_service.dispatch.ledger import Amounts
from agora_service.dispatch.messages import RunKey
from agora_service.dispatch.run import Run
from agora_service.model import Option


def affected_by(board: Board, changed: Collection[RunKey], runs: Sequence[Run]) -> list[Run]:
    """The changed runs, and those that are linked to them by resources that could run short.

    None can if all tasks would fit at once: those of the changed runs on any option, and the others as planned.
    """
    peaks = {run.key: _peak(run, _possible) if run.key in changed else _planned_peak(board, run) for run in runs}
    limits = board.ledger.capacity.items()
    scarce = {name for name, limit in limits if sum(peak.get(name, 0) for peak in peaks.values()) > limit}
    needs = {key: scarce & peak.keys() for key, peak in peaks.items()} if scarce else {}
    linked = {name for key, names in needs.items() if key in changed for name in names}
    while more := {name for names in needs.values() if names & linked for name in names} - linked:
        linked |= more
    return [run for run in runs if run.key in changed or (linked and needs[run.key] & linked)]


def _planned_peak(board: Board, run: Run) -> Amounts:
    if (peak := board.planned_peaks.get(run.key)) is None:
        peak = board.planned_peaks[run.key] = _peak(run, _planned)
    return peak


def _peak(run: Run, options_of: Callable[[Run, str], Sequence[Option]]) -> Amounts:
    peak: defaultdict[str, float] = defaultdict(float)
    for task_id in run.shape.tasks:
        if run.is_expected(task_id) and run.is_dispatched(task_id):
            for name, amount in _most(options_of(run, task_id)).items():
                peak[name] += run.instances(task_id) * amount
    return peak


def _most(options: Iterable[Option]) -> Amounts:
    most: dict[str, float] = {}
    for option in options:
        for name, amount in option.demand.items():
            if amount > most.get(name, 0):
                most[name] = amount
    return most


def _possible(run: Run, task_id: str) -> Sequence[Option]:
    is_settled = run.has_begun(task_id) and not run.traits_of(task_id).mapped
    return _planned(run, task_id) if is_settled else run.shape.tasks[task_id].options


def _planned(run: Run, task_id: str) -> Sequence[Option]:
    step, booked = run.step(task_id), {record.booked for record in run.records(task_id) if record.running}
    return [run.shape.option(task_id, name) for name in (step.option if step else None, *booked)]
