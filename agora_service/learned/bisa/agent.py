"""The agent: it draws one rule for a batch, and learns from that rule's makespan alone."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from agora_service.learned.bisa.preferences import Lesson, Preferences
from agora_service.learned.bisa.probes import Prober
from agora_service.learned.bisa.rules import RULES
from agora_service.learned.bisa.sensing import ideal_makespan_s, state_of
from agora_service.learned.bisa.situations import Situation
from agora_service.learned.machines import Batch, Placement, Queues

_WORST_RATIO = 10.0
_MOST_LESSONS = 5_000


class Play(NamedTuple):
    """A rule that was drawn for a batch, whose reward is still to come."""

    state: int
    rule: int
    ideal_s: float
    to_beat_s: float = 0.0
    """Only a probe has one."""


class Agent:
    """It learns on a copy of the preferences, and lists its latest `lessons` for whoever keeps them."""

    def __init__(self, preferences: Preferences, rng: np.random.Generator) -> None:
        self.preferences, self._rng, self._prober = preferences.copy(), rng, Prober(rng)
        self.lessons: deque[Lesson] = deque(maxlen=_MOST_LESSONS)

    def draw(self, batch: Batch, queues: Queues) -> Play:
        state = state_of(batch, queues)
        wheel = np.cumsum(self.preferences.chances(state))
        rule = int(np.searchsorted(wheel[:-1], self._rng.random(), side="right"))
        return Play(state, rule, ideal_makespan_s(batch, queues))

    def draw_or_probe(self, batch: Batch, queues: Queues) -> Play:
        """For a batch that will really run, and so can show whether predictions hold."""
        play = self.draw(batch, queues)
        probe = self._prober.probe(Situation(batch, queues.wait_s), play.rule, play.ideal_s)
        return play._replace(rule=probe.rule, to_beat_s=probe.to_beat_s) if probe else play

    def follow(self, play: Play, batch: Batch, queues: Queues) -> Iterator[Placement]:
        return RULES[play.rule].place(batch, queues, self._rng)

    def assess(self, play: Play, makespan_s: float) -> None:
        """The reward is 0 for the ideal makespan, and -1 for twice that."""
        if makespan_s < play.to_beat_s:
            self.preferences.forgive(play.state, play.rule)
        ratio = makespan_s / play.ideal_s if makespan_s < _WORST_RATIO * play.ideal_s else _WORST_RATIO
        self.lessons.append(lesson := Lesson(play.state, play.rule, 1 - ratio))
        self.preferences.learn(lesson)

    def place(self, batch: Batch, queues: Queues) -> Iterator[Placement]:
        """Place a batch, and learn from its predicted makespan."""
        play, used = self.draw(batch, queues), set()
        for row, machine in self.follow(play, batch, queues):
            used.add(machine)
            yield row, machine
        self.assess(play, float(queues.wait_s[list(used)].max()))
