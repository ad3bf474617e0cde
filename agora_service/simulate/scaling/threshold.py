"""The simple alternative to a learned scaler."""

from dataclasses import dataclass, field

from agora_service.simulate.scaling.load import Load
from agora_service.simulate.scaling.pool import Pool


@dataclass(slots=True)
class Threshold:
    """Resizes so that the demand is `high` of the nodes: at once if it is more, and after `calm_s` below `low`.

    The defaults, which just follow the demand, had the least loss on the load that A2C's own model was trained on.
    """

    high: float = 1.0
    low: float = 1.0
    calm_s: float = 0.0
    _needed_s: float | None = field(default=None, init=False, repr=False)

    def target(self, load: Load, pool: Pool) -> float:
        if self._needed_s is None or load.demand >= self.low * pool.on:
            self._needed_s = load.now_s
        is_over = load.demand > self.high * pool.on
        is_under = load.demand < self.low * pool.on and load.now_s - self._needed_s >= self.calm_s
        return load.demand / self.high if is_over or is_under else pool.on
