"""Games that the network has played, and the gradients that they give."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from agora_service.learned.network import Network
from agora_service.learned.spear.game import Game
from agora_service.learned.spear.kernels.game import MOST_CHOICES
from agora_service.learned.spear.kernels.policy import FEATURES, Player, Record, record_game
from agora_service.solve.kernels.tables import Floats, Ints

_ENTROPY_BONUS = 0.02  # Without it the network grows so sure that the search's rollouts are all alike.


@dataclass(frozen=True, slots=True)
class Episodes:
    """Several plays of one game, with their decisions end to end."""

    # By play, in ticks.
    makespans: Ints
    # By decision.
    play: Ints
    choice_counts: Ints
    taken: Ints
    # By choice.
    features: Floats

    @classmethod
    def played(cls, game: Game, player: Player, plays: int) -> Self:
        most = len(game.opening.moves)
        makespans, records = [], []
        for _ in range(plays):
            position, features = game.new_position(), np.empty(most * MOST_CHOICES * FEATURES, np.float32)
            record = Record(np.empty(most, np.int64), np.empty(most, np.int64), features)
            decisions = record_game(game.board, position, player, record)
            choice_counts = record.choice_counts[:decisions]
            makespans.append(position.dag_end.max())
            records.append(Record(choice_counts, record.taken[:decisions], features[: choice_counts.sum() * FEATURES]))
        return cls(
            makespans=np.array(makespans),
            play=np.repeat(np.arange(plays), [len(record.taken) for record in records]),
            choice_counts=np.concatenate([record.choice_counts for record in records]),
            taken=np.concatenate([record.taken for record in records]),
            features=np.concatenate([record.features for record in records], dtype=float).reshape(-1, FEATURES),
        )

    def imitation_gradient(self, network: Network) -> Network:
        """Towards the critical-path rule, whose choice is always the first on the list."""
        return self._gradient(network, np.zeros_like(self.taken), np.ones(len(self.taken)))

    def policy_gradient(self, network: Network) -> Network:
        """Towards the plays that ended sooner than the mean of them all."""
        advantage = (self.makespans.mean() - self.makespans) / (self.makespans.std() or 1.0)
        return self._gradient(network, self.taken, advantage[self.play])

    def _gradient(self, network: Network, favoured: Ints, weight: Floats) -> Network:
        """Of the weighted cross-entropy between each decision's softmax and its favoured choice, less its entropy."""
        counts, first = self.choice_counts, np.cumsum(self.choice_counts) - self.choice_counts

        def over_decision(reduction: np.ufunc, by_choice: Floats) -> Floats:
            return reduction.reduceat(by_choice, first).repeat(counts)

        activations = network.activations(self.features)
        scores = activations[-1][:, 0]
        odds = np.exp(scores - over_decision(np.maximum, scores))
        chance = odds / over_decision(np.add, odds)
        slope = chance * weight.repeat(counts)
        slope[first + favoured] -= weight
        slope += _ENTROPY_BONUS * chance * (scores - over_decision(np.add, chance * scores))
        return network.gradient(activations, slope[:, None] / len(counts))
