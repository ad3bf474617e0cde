"""Spear as a solver: every task keeps its current option, and the tree search orders them."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from agora_service.learned.network import Network
from agora_service.learned.spear.game import WIDTHS, Game, new_player
from agora_service.learned.spear.search import Budget, TreeSearch
from agora_service.learned.spear.urgency import due_times_to_try
from agora_service.learned.trained import TrainedModel
from agora_service.solve.kernels.scoring import is_better
from agora_service.solve.kernels.tables import Ints
from agora_service.solve.solver import Outcome, Search, schedule_in_order


@dataclass(frozen=True, slots=True)
class Spear:
    network: Network
    budget: Budget = field(default_factory=Budget)

    @classmethod
    def read(cls, model: TrainedModel) -> Self:
        return cls(Network.read(model, "policy", WIDTHS))

    def to_trained(self) -> TrainedModel:
        return TrainedModel("spear", self.network.arrays("policy"))

    def __call__(self, search: Search) -> Outcome:
        """Return the best order found, or the baseline if that is better."""
        instance, best = search.instance, search.baseline
        option = best.schedule.option
        search.report(Outcome(best))
        if not search.allowance.effort_left:
            return Outcome(best)
        for order in self._most_promising(search, option).better_orders():
            found = schedule_in_order(instance, search.goal, option, order)
            if is_better(found.score, best.score):
                best = found
                search.report(Outcome(best))
        return Outcome(best)

    def _most_promising(self, search: Search, option: Ints) -> TreeSearch:
        """Judged by its first game."""
        player = new_player(self.network, search.seed)
        games = (Game.of(search.instance, option, due) for due in due_times_to_try(search.instance, option))
        searches = (TreeSearch(game, player, self.budget, search.allowance) for game in games)
        return min(searches, key=lambda tree_search: tree_search.least_cost)


def rehearse(search: Search) -> Outcome:
    """Run each of the search's kernels once, for `warm_up`."""
    return Spear(Network.random(WIDTHS, np.random.default_rng(0)), Budget(1, 1))(search)
