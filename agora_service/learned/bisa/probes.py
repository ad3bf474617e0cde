"""Finds out whether machines that were slower than predicted still are.

An agent that has learned to avoid them gets steady rewards, so nothing else would make it use them again.
"""

from typing import NamedTuple

import numpy as np

from agora_service.learned.bisa.rules import RULES
from agora_service.learned.bisa.situations import Situation
from agora_service.learned.machines import Batch

_SHARE_OF_WORK = 1 / 200
_CLEARLY_SOONER = 0.9
_MOST_NARROW_PASSED_OVER = 50


class Probe(NamedTuple):
    """The rule that predictions favour, and the predicted makespan of the one that it stands in for."""

    rule: int
    to_beat_s: float


class Prober:
    """Its budget is a share of the work and not of the batches. So it probes small ones, where failing costs little."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._saved_s, self._narrow_in_a_row = rng, 0.0, 0

    def probe(self, situation: Situation, drawn: int, ideal_s: float) -> Probe | None:
        """There is none while predictions find little wrong with the rule that was drawn."""
        if not self._is_due(situation.batch, ideal_s):
            return None
        self._saved_s = 0.0
        predicted_s = [float(situation.ends_s(rule.drawing_from(self._rng)).max()) for rule in RULES]
        best = int(np.argmin(predicted_s))
        return Probe(best, predicted_s[drawn]) if predicted_s[best] < _CLEARLY_SOONER * predicted_s[drawn] else None

    def _is_due(self, batch: Batch, ideal_s: float) -> bool:
        """A narrow batch, with fewer tasks than machines, may miss the slow ones. It serves if no wider one comes."""
        tasks, machines = batch.duration_s.shape
        self._narrow_in_a_row = self._narrow_in_a_row + 1 if tasks < machines else 0
        self._saved_s += _SHARE_OF_WORK * ideal_s
        return self._saved_s >= ideal_s and not 0 < self._narrow_in_a_row <= _MOST_NARROW_PASSED_OVER
