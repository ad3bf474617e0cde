"""What BISA notices about a batch before it chooses a rule: its state, and the makespan to measure against."""

import numpy as np

from agora_service.learned.bisa.rules import sizes_s
from agora_service.learned.machines import Batch, Queues
from agora_service.solve.kernels.tables import Floats

_LEVELS = 3
STATES = _LEVELS**4
"""The size ratio has three levels, and so has the use of each of the three classes of machine."""

_SIZE_RATIOS = (0.8, 1.25)
_SHARES_OF_TOP_SPEED = (0.5, 0.8)
_SHARES_BUSY = (0.4, 0.8)
_ROUNDING = 1e-9


def state_of(batch: Batch, queues: Queues) -> int:
    """Its digits in base 3 are the size ratio's level, and the use of large, standard and small machines."""
    speed = _speeds(batch)
    machine_class = np.searchsorted(_SHARES_OF_TOP_SPEED, speed / speed.max(), side="right")
    machines = np.bincount(machine_class, minlength=_LEVELS)
    busy = np.bincount(machine_class, queues.wait_s > 0, _LEVELS) / np.maximum(machines, 1)
    state = _size_level(sizes_s(batch))
    for share in busy[::-1].tolist():
        state = state * _LEVELS + (share >= _SHARES_BUSY[0]) + (share > _SHARES_BUSY[1])
    return state


def ideal_makespan_s(batch: Batch, queues: Queues) -> float:
    """The later of when the hardest task could end alone, and when all could if work were split at will."""
    alone_s = queues.finish_s(batch.duration_s).min(axis=1).max()
    speed = _speeds(batch)
    usable = np.flatnonzero(speed)
    by_wait = usable[np.argsort(queues.wait_s[usable])]
    # Shared among the machines that are free first, for each number of them. More help only if they are free in time.
    shared_s = (sizes_s(batch).sum() + np.cumsum((speed * queues.wait_s)[by_wait])) / np.cumsum(speed[by_wait])
    return float(max(alone_s, shared_s.min()))


def _speeds(batch: Batch) -> Floats:
    """A problem has no ratings of its machines, so they are read from the durations. 1 is best for every task."""
    return np.asarray((sizes_s(batch)[:, None] / batch.duration_s).mean(axis=0))


def _size_level(size_s: Floats) -> int:
    """0 if clearly fewer tasks are below the geometric mean than above, 2 if clearly more, and else 1."""
    logs = np.log(size_s)
    logs -= logs.mean()
    small, large = np.count_nonzero(logs < -_ROUNDING), np.count_nonzero(logs > _ROUNDING)
    return int(small >= _SIZE_RATIOS[0] * large) + int(small > _SIZE_RATIOS[1] * large)
