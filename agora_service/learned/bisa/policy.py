"""`--policy bisa`: the agent places each batch as it becomes ready, and learns when its last task really ends."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from agora_service.learned.bisa.agent import Agent, Play
from agora_service.learned.bisa.preferences import NAME, Preferences
from agora_service.learned.machines import Batch, MachinePolicy, Machines, Placement, Queues
from agora_service.model import TaskRef


@dataclass(slots=True)
class _Underway:
    play: Play
    ready_s: float
    tasks_left: int


class BisaPolicy(MachinePolicy):
    """What it learns stays in its `agent`."""

    def __init__(self, capacity: Mapping[str, float], preferences: Preferences, seed: int) -> None:
        super().__init__(Machines(capacity, NAME), self._place_by_drawn_rule)
        self.agent = Agent(preferences, np.random.default_rng(seed))
        self._underway: dict[TaskRef, _Underway] = {}

    def end(self, task: TaskRef, now_s: float) -> None:
        super().end(task, now_s)
        if batch := self._underway.pop(task, None):
            batch.tasks_left -= 1
            if not batch.tasks_left:
                self.agent.assess(batch.play, now_s - batch.ready_s)

    def _place_by_drawn_rule(self, batch: Batch, queues: Queues) -> Iterator[Placement]:
        play = self.agent.draw_or_probe(batch, queues)
        self._underway |= dict.fromkeys(batch.refs, _Underway(play, batch.ready_s, len(batch.refs)))
        return self.agent.follow(play, batch, queues)
