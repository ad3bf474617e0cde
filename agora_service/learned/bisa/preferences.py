"""What BISA has learned: how much it likes each rule in each state, and the reward that it has come to expect."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from agora_service.learned.bisa.rules import RULES
from agora_service.learned.bisa.sensing import STATES
from agora_service.learned.trained import TrainedModel
from agora_service.solve.kernels.tables import Floats

NAME = "bisa"

_ALPHA, _BETA = 0.01, 0.8
"""The steps of the reference reward and of a preference. With a quicker reference it settles on second-best rules."""

_FIRST_REFERENCE = 0.1
_EVERY_STATE = STATES
_SHARES = np.array([0.25, 0.75])
"""Of a lesson, for its own state and for every state."""

_LARGEST_VALUE = 1e9


class Lesson(NamedTuple):
    """The reward that followed a rule, by its number, in a state."""

    state: int
    rule: int
    reward: float


@dataclass(frozen=True, slots=True)
class Preferences:
    """A state's value is its own row plus the last, which all share. So a rare state need not try bad rules again."""

    by_rule: Floats
    reference: Floats

    @classmethod
    def fresh(cls) -> Self:
        return cls(np.zeros((STATES + 1, len(RULES))), np.append(np.zeros(STATES), _FIRST_REFERENCE))

    @classmethod
    def read(cls, model: TrainedModel) -> Self:
        arrays = model.array("preferences", STATES + 1, len(RULES)), model.array("reference_rewards", STATES + 1)
        if max(np.abs(values).max() for values in arrays) > _LARGEST_VALUE:
            raise model.unusable("its numbers are too large to have been learned")
        return cls(*(values.copy() for values in arrays))

    def to_trained(self) -> TrainedModel:
        return TrainedModel(NAME, {"preferences": self.by_rule, "reference_rewards": self.reference})

    def copy(self) -> "Preferences":
        return Preferences(self.by_rule.copy(), self.reference.copy())

    def chances(self, state: int) -> Floats:
        """Return the probability of each rule."""
        liking = self._liking(state)
        weights = np.exp(liking - liking.max())
        return np.asarray(weights / weights.sum())

    def learn(self, lesson: Lesson) -> None:
        rows = [lesson.state, _EVERY_STATE]
        surprise = lesson.reward - self.reference[rows].sum()
        self.by_rule[rows, lesson.rule] += _BETA * surprise * _SHARES
        self.reference[rows] += _ALPHA * surprise * _SHARES

    def forgive(self, state: int, rule: int) -> None:
        """Make a rule as likely as the favourite, since what counted against it is out of date."""
        liking = self._liking(state)
        self.by_rule[_EVERY_STATE, rule] += liking.max() - liking[rule]

    def _liking(self, state: int) -> Floats:
        return np.asarray(self.by_rule[state] + self.by_rule[_EVERY_STATE])
