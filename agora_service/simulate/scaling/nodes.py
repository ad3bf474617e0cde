"""What a node is."""

import math
from dataclasses import dataclass

from agora_service.dispatch.ledger import Amounts
from agora_service.model import Option

STARTUP_S = 120.0


def whole_nodes(nodes: float) -> int:
    """Round up, though not for what sums of fractions leave behind."""
    return math.ceil(nodes * (1 - 1e-12) - 1e-9)


@dataclass(frozen=True, slots=True)
class Nodes:
    """Each brings `size`. A resource that is not named there, such as a licence, is at hand with any number of them."""

    size: Amounts
    startup_s: float = STARTUP_S
    """From ordering a node, which is paid for from then on, until it can take tasks."""

    def count_in(self, capacity: Amounts) -> int:
        return max(1, *(whole_nodes(capacity[name] / amount) for name, amount in self.size.items()))

    def held_by(self, option: Option) -> list[float]:
        """How many nodes' worth it holds of each of their resources."""
        return [option.holds(name) / amount for name, amount in self.size.items()]
