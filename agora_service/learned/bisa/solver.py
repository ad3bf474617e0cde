"""`--solver bisa`: the agent plans the problem again and again, learning as it goes, and the best plan wins."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from agora_service.learned.bisa.agent import Agent
from agora_service.learned.bisa.preferences import NAME, Lesson, Preferences
from agora_service.learned.machines import Batch, Layout, Placement, Queues
from agora_service.solve.kernels.scoring import is_better
from agora_service.solve.solver import Outcome, Search

Remember = Callable[[Sequence[Lesson]], None]

_PASSES_WITHOUT_GAIN = 30
_WORK_PER_BATCH, _WORK_PER_TASK = 1e-4, 1e-5


def solve_with_bisa(search: Search, preferences: Preferences, remember: Remember) -> Outcome:
    """There is always one pass. A run with a work limit must be repeatable, so nothing of it is remembered."""
    layout, allowance = Layout(search, NAME), search.allowance
    agent = Agent(preferences, np.random.default_rng(search.seed))

    def place(batch: Batch, queues: Queues) -> Iterator[Placement]:
        allowance.spend(_WORK_PER_BATCH + _WORK_PER_TASK * len(batch.refs))
        return agent.place(batch, queues)

    # The other half is room for the last pass to overrun, and for saving.
    best, fruitless, half = search.baseline, 0, allowance.effort_left / 2
    while fruitless < _PASSES_WITHOUT_GAIN:
        candidate = layout.plan(place)
        if is_better(candidate.score, best.score):
            best, fruitless = candidate, 0
        else:
            fruitless += 1
        search.report(Outcome(best))
        if allowance.effort_left <= half:
            break
    if agent.lessons and not allowance.counts_work:
        remember(agent.lessons)
    return Outcome(best)
