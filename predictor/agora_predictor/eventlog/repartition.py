"""A stage's tasks as they would have been with another number of shuffle partitions."""

from statistics import median

from agora_predictor.eventlog.timeline import Stage

# What a task costs whatever it reads: launching it, fetching its blocks, opening its files. It is the part of the
# median task that its bytes do not explain, up to a limit, since few bytes may still take long in the job's own code.
_MOST_OVERHEAD_MS = 60
_MOST_OVERHEAD_IF_EMPTY_MS, _EMPTY_BYTES = 200, 4096
_LEAST_OVERHEAD_MS = 5
_BYTES_PER_MS = 5_000
# Rows in memory over the same rows in a shuffle file, and how much longer it takes to work on those that are spilled.
_EXPANSION = 5
_SPILL_SLOWDOWN = 0.5


def repartitioned_ms(stage: Stage, logged: int, partitions: int, task_memory_bytes: float) -> list[int] | None:
    """The times of its tasks with `partitions` in place of `logged`. None if they stay as they are.

    The usual work is shared evenly. What a task took beyond the median stays in one piece, as skew and warm-up do.
    """
    if not (stage.follows_partitions and stage.tasks):
        return None
    # With fewer tasks than partitions, adaptive execution merged them, and would again.
    count = min(stage.tasks, partitions) if stage.tasks < logged else max(round(stage.tasks * partitions / logged), 1)
    if count == stage.tasks:
        return None
    failed = set(stage.failed_positions)
    tasks_ms = [task_ms for position, task_ms in enumerate(stage.tasks_ms) if position not in failed]
    usual_ms = median(tasks_ms)
    usual_bytes = stage.median_task_read_bytes or 0
    most_ms = _MOST_OVERHEAD_IF_EMPTY_MS if usual_bytes < _EMPTY_BYTES else _MOST_OVERHEAD_MS
    overhead_ms = min(max(usual_ms - usual_bytes / _BYTES_PER_MS, _LEAST_OVERHEAD_MS), most_ms, usual_ms)
    work_ms = sum(max(min(task_ms, usual_ms) - overhead_ms, 0) for task_ms in tasks_ms)
    each_ms = overhead_ms + work_ms * _spill_factor(stage, count, task_memory_bytes) / count
    new_ms = [each_ms] * count
    for position, task_ms in enumerate(tasks_ms):
        new_ms[position % count] += max(task_ms - usual_ms, 0)
    return list(map(round, new_ms))


def _spill_factor(stage: Stage, count: int, task_memory_bytes: float) -> float:
    """How much longer the same work takes in `count` tasks. Only a stage that spilled can gain."""
    before, after = (
        max(1 - task_memory_bytes * tasks / max(stage.shuffle_read_bytes * _EXPANSION, 1), 0)
        for tasks in (stage.tasks, count)
    )
    if not stage.disk_spilled_bytes:
        before, after = 0, max(after - before, 0)
    return (1 + _SPILL_SLOWDOWN * after) / (1 + _SPILL_SLOWDOWN * before)
