"""How long tasks really take in a replay."""

import math
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from agora_service.model import Option, ProblemError, TaskRef
from agora_service.simulate.noise import Durations
from agora_service.simulate.risk import ASSUMED_SPREAD

_LUCK_BYTES = 4


@dataclass(frozen=True, slots=True)
class Noise:
    """A task's luck follows from the seed and its name alone, so it is the same under every policy and option.

    One run in ten takes over `1 + spread` times its prediction, and one in ten under the inverse, unless its option has
    an interval of its own. At a spread of 0, every task takes just what was predicted.
    """

    spread: float = ASSUMED_SPREAD
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.spread < math.inf:
            raise ProblemError(f"The noise is {self.spread}. Give 0 for none, or a share such as {ASSUMED_SPREAD}.")

    def runtime_s(self, task: TaskRef, option: Option) -> float:
        if not self.spread or not option.duration_s:
            return option.duration_s
        return float(Durations([option], self.spread).at(np.array([self._luck(task)]))[0])

    def _luck(self, task: TaskRef) -> float:
        digest = blake2b(ascii((self.seed, task.dag, task.task)).encode(), digest_size=_LUCK_BYTES).digest()
        return (int.from_bytes(digest) + 0.5) / (1 << 8 * _LUCK_BYTES)
