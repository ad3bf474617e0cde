"""Tries start and end, and with them their tasks."""

from agora_service.dispatch.board import Board
from agora_service.dispatch.ledger import InstanceKey
from agora_service.dispatch.messages import Outcome
from agora_service.dispatch.run import AttemptRecord, Run


def record_of(board: Board, run: Run, key: InstanceKey, try_number: int) -> AttemptRecord | None:
    """The record of this try, or None if there has been a later one. News of a later try ends the one before."""
    records = run.attempts.setdefault(key.task_id, {})
    record = records.get(key.map_index)
    if record is None or record.try_number < try_number:
        record = records[key.map_index] = AttemptRecord(try_number, board.now_s, board.now_s)
    run.last_event_s = board.now_s
    return record if record.try_number == try_number else None


def start(
    board: Board, run: Run, key: InstanceKey, record: AttemptRecord, start_s: float, *, is_overdraft: bool = False
) -> None:
    record.held, record.start_s, record.end_s = False, start_s, None
    if is_overdraft:
        record.overdraft = True
        board.overdrafts += 1
        board.want_plan(run, "surprise")
    run.ended.discard(key.task_id)
    note_alive(board, key, record)
    board.sync_instance(run, key)


def note_alive(board: Board, key: InstanceKey, record: AttemptRecord) -> None:
    record.heard_s, record.unanswered_checks = board.now_s, 0
    board.doubted.pop(key, None)
    board.alarms.set(key, board.now_s + board.timing.doubt_s)


def stop(board: Board, run: Run, key: InstanceKey, record: AttemptRecord, outcome: Outcome | None) -> None:
    """Free what a try holds. Without an outcome it has vanished, and may yet come back."""
    record.held, record.outcome = False, outcome
    if record.end_s is None:
        record.end_s = board.now_s
    is_mapped = run.traits_of(key.task_id).mapped and key.map_index >= 0
    if _all_instances_are_final(run, key.task_id) if is_mapped else record.is_final:
        end_task(board, run, key.task_id, outcome)
    elif not is_mapped:
        run.ended.discard(key.task_id)
        run.missing.add(key.task_id)
        if outcome == "failed":
            board.want_plan(run, "failure")
    board.sync_instance(run, key)


def end_task(board: Board, run: Run, task_id: str, outcome: Outcome | None) -> None:
    if task_id in run.ended:
        return
    run.ended.add(task_id)
    if outcome != "success" and task_id in run.shape.tasks:
        # Airflow ends these without a word to us, unless their trigger rule says otherwise.
        doomed = (other for other in run.shape.downstream[task_id] if _needs_success(run, other))
        run.missing.update(other for other in doomed if other not in run.ended)
        board.want_plan(run, "skip" if outcome == "skipped" else "failure")
    board.sync_task(run, task_id)


def reopen(board: Board, run: Run, task_id: str) -> None:
    """A task that has ended is back, because it was cleared."""
    if task_id in run.ended:
        run.ended.remove(task_id)
        if run.is_dispatched(task_id):
            board.unsettle(run, "surprise")


def count_instances(board: Board, run: Run, key: InstanceKey, count: int | None) -> None:
    if key.map_index < 0 or count is None or run.map_counts.get(key.task_id) == count:
        return
    planned_count = run.map_count(key.task_id) or 1
    run.map_counts[key.task_id] = count
    if count != planned_count and run.is_dispatched(key.task_id):
        board.unsettle(run, "surprise")


def _all_instances_are_final(run: Run, task_id: str) -> bool:
    count, records = run.map_count(task_id), run.attempts[task_id]
    return count is not None and len(records) >= count and all(record.is_final for record in records.values())


def _needs_success(run: Run, task_id: str) -> bool:
    return run.traits_of(task_id).trigger_rule == "all_success"
