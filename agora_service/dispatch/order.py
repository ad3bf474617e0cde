"""Whom a task waits for, and whether it would delay anyone by going first."""

import math
from collections.abc import Iterator

from agora_service.dispatch.board import Board
from agora_service.dispatch.ledger import demand_within
from agora_service.dispatch.messages import TaskKey
from agora_service.dispatch.run import Run, Step
from agora_service.model import Option
from agora_service.model.quantities import TOLERANCE

_FORESIGHT = 64
"""How many starts and ends are looked at. A task that would pass more than this keeps its place."""


def awaited_by(board: Board, run: Run, task_id: str) -> list[TaskKey]:
    """Its `after` tasks that are still to end. One that will not run passes on those that it was to wait for."""
    step = run.step(task_id)
    if step is None or not step.after or run.has_begun(task_id):
        return []
    awaited, reached, seen = [], list(step.after), set(step.after)
    for key in reached:
        if (other := board.runs.get(key.run)) is None:
            continue
        if other.is_dispatched(key.task_id) and other.is_expected(key.task_id):
            awaited.append(key)
        elif len(reached) < _FORESIGHT and not other.has_begun(key.task_id):
            inherited = [earlier for earlier in _predecessors(other, key.task_id) if earlier not in seen]
            seen.update(inherited)
            reached += (earlier for earlier in inherited if is_planned_before(board, earlier, step))
    return awaited


def is_planned_before(board: Board, key: TaskKey, step: Step) -> bool:
    """An edge that is added to a plan must point back in time, or it could close a circle."""
    earlier = run.step(key.task_id) if (run := board.runs.get(key.run)) else None
    return earlier is not None and earlier.start_s < step.start_s


def delays_those_ahead(board: Board, run: Run, task_id: str, option: Option) -> bool:
    """Whether starting now would take capacity from a task that is planned to start no later."""
    step = run.step(task_id)
    return _delays(board, option, step.start_s if step else math.inf, TaskKey(run.key, task_id), whole_run=False)


def delays_other_runs(board: Board, run: Run, task_id: str, option: Option) -> bool:
    return _delays(board, option, math.inf, TaskKey(run.key, task_id), whole_run=True)


def _delays(board: Board, option: Option, planned_by_s: float, own: TaskKey, *, whole_run: bool) -> bool:
    """Play the predicted starts and ends forward for as long as the option would run."""
    spare, end_s = board.ledger.spare_after(option), board.now_s + option.duration_s
    if not spare:
        return False
    if board.agenda.count_until(min(planned_by_s, end_s)) > _FORESIGHT:
        return True
    # A task that has overrun is not counted on to end.
    ends = board.ledger.ends.between(board.now_s, end_s, _FORESIGHT)
    changes = [(time_s, -1, board.ledger.grants[key]) for time_s, key in ends]
    for _, key in board.agenda.between(-math.inf, planned_by_s, _FORESIGHT):
        other = board.runs[key.run]
        if key == own or (whole_run and key.run == own.run) or (step := other.step(key.task_id)) is None:
            continue
        if (start_s := _earliest_start_s(board, other, key.task_id, step)) < end_s:
            each = demand_within(board.ledger.capacity, other.shape.option(key.task_id, step.option))
            demand = {name: amount * step.width for name, amount in each.items()}
            changes += [(start_s, 1, demand), (start_s + step.end_s - step.start_s, -1, demand)]
    for _, sign, amounts in sorted(changes, key=lambda change: change[:2]):
        for name in spare.keys() & amounts.keys():
            spare[name] -= sign * amounts[name]
            if spare[name] < -TOLERANCE:
                return True
    return False


def _earliest_start_s(board: Board, run: Run, task_id: str, step: Step) -> float:
    """As planned, or sooner if all that it waits for has ended, or is running and should end sooner."""
    ready_s = board.now_s
    for key in _predecessors(run, task_id):
        other = board.runs.get(key.run)
        if other is None or key.task_id in other.ended or not other.is_dispatched(key.task_id):
            continue
        record = other.attempts.get(key.task_id, {}).get(-1)
        if record is None or record.start_s is None:
            return max(step.start_s, board.now_s)
        ready_s = max(ready_s, record.start_s + other.shape.option(key.task_id, record.booked).duration_s)
    return max(min(step.start_s, ready_s), board.now_s)


def _predecessors(run: Run, task_id: str) -> Iterator[TaskKey]:
    if step := run.step(task_id):
        yield from step.after
    yield from (TaskKey(run.key, upstream) for upstream in run.shape.upstream.get(task_id, ()))
