"""The rewards as the paper has them, in its equations 5 and 7."""

from functools import partial

import numpy as np

from agora_service.learned.a2c.actor_critic import Steps
from agora_service.learned.a2c.clock import Played
from agora_service.learned.a2c.dispatching import ACTION, ACTIVE_SHARE, MEAN_PRIORITY, STATE
from agora_service.learned.a2c.rewards import Rewards
from agora_service.learned.a2c.scaling import mean_priority
from agora_service.solve.kernels.tables import Floats

_DISCOUNT = 0.9


def paper_rewards(active_weight: float = -1e5, idle_weight: float = 0.3) -> Rewards:
    """What each share costs, where the mean priority costs 1. The paper leaves them to be calibrated, as here.

    With its own 0.9 and 1, it pays to hold fresh tasks, which keep both the mean priority and the active share low.
    """
    return Rewards(partial(_dispatch_steps, active_weight), _DISCOUNT, partial(_scaling_rewards, idle_weight))


def _dispatch_steps(active_weight: float, played: Played) -> Steps:
    choices = played.choices
    rewards = _rewards(choices[:, MEAN_PRIORITY] + active_weight * choices[:, ACTIVE_SHARE])
    is_last = np.arange(len(choices)) == len(choices) - 1
    return Steps(choices[:, STATE:], choices[:, ACTION].astype(np.int64), rewards, is_last, np.ones(len(choices)))


def _scaling_rewards(idle_weight: float, played: Played) -> Floats:
    times_s, busy = np.array([(load.now_s, load.busy) for load in played.reviews]).T
    on = played.nodes_on(times_s[:-1])
    idle_shares = (on - (busy[:-1] + busy[1:]) / 2).clip(0) / np.maximum(on, 1)
    return _rewards(idle_weight * idle_shares + [mean_priority(load) for load in played.reviews[1:]])


def _rewards(costs: Floats) -> Floats:
    """A priority has no bound, so an episode's costs are brought to one scale. That keeps their order and ratios."""
    return (costs.mean() - costs) / (costs.std() + 1e-9) if len(costs) else costs
