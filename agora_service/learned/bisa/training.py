"""`agora train bisa`: learns from no preferences at all, and is then tested beside every fixed rule."""

from collections.abc import Sequence

import numpy as np

from agora_service.learned.bisa.agent import Agent
from agora_service.learned.bisa.fan_outs import arriving_batches
from agora_service.learned.bisa.preferences import Preferences
from agora_service.learned.bisa.rules import RULES
from agora_service.learned.bisa.sensing import state_of
from agora_service.learned.bisa.situations import Situation, on_idle_machines, one_after_another
from agora_service.learned.trained import OnProgress, Training
from agora_service.solve.kernels.tables import Floats

_ONE_HELD_OUT_IN = 5
_MOST_TESTED = 300
_BATCHES_PER_CLUSTER = 10


def train_bisa(own: Sequence[Situation], episodes: int, seed: int, on_progress: OnProgress) -> Training:
    """Learn on the user's `own` batches, or without any on generated ones. An episode is one batch."""
    rng = np.random.default_rng(seed)
    shuffled = [own[number] for number in rng.permutation(len(own))]
    held_out = min(len(own) // _ONE_HELD_OUT_IN, _MOST_TESTED)
    studied = shuffled[held_out:] or _generated(episodes, rng)
    agent = Agent(Preferences.fresh(), rng)
    for episode in range(episodes):
        on_progress(episode / episodes, f"episode {episode + 1:,} of {episodes:,}")
        studied[episode % len(studied)].ends_s(agent.place)
    on_progress(1.0, "testing")
    unseen = shuffled[:held_out] or _generated(_MOST_TESTED, rng)
    return _tested(agent.preferences, episodes, unseen, "held-out" if held_out else "generated", rng)


def makespans_s(situations: Sequence[Situation], rng: np.random.Generator) -> Floats:
    """By situation and rule. It serves to judge the learner, which never sees it."""
    return np.array([[its.ends_s(rule.drawing_from(rng)).max() for rule in RULES] for its in situations])


def _generated(count: int, rng: np.random.Generator) -> list[Situation]:
    """On clusters of 3 to 16 machines, up to five times apart in speed. Half of the batches find them idle."""
    situations: list[Situation] = []
    while len(situations) < count:
        speeds = 20_000 * 5 ** rng.random(rng.integers(3, 17))
        batches = arriving_batches(speeds.tolist(), _BATCHES_PER_CLUSTER, rng.uniform(0.3, 0.9), rng)
        situations += map(on_idle_machines, batches) if rng.random() < 0.5 else one_after_another(batches, rng)
    return situations[:count]


def _tested(
    preferences: Preferences, episodes: int, unseen: Sequence[Situation], kind: str, rng: np.random.Generator
) -> Training:
    by_rule_s = makespans_s(unseen, rng)
    chances = np.array([preferences.chances(state_of(its.batch, its.queues())) for its in unseen])
    best, favourite = int(by_rule_s.sum(axis=0).argmin()), int(chances.sum(axis=0).argmax())
    above_best = float((chances * by_rule_s).sum() / by_rule_s[:, best].sum() - 1)
    chance = float(chances[:, favourite].mean())
    figures = {
        "episodes": episodes,
        "tested_on": kind,
        "tested_batches": len(unseen),
        "favourite_rule": str(RULES[favourite]),
        "favourite_chance": chance,
        "best_fixed_rule": str(RULES[best]),
        "above_best_fixed_rule": above_best,
    }
    summary = (
        f"After episode {episodes:,}, BISA draws {RULES[favourite]} {chance:.0%} of the time.\n"
        f"On {kind} batches that it has not seen ({len(unseen):,}), its expected makespan is {above_best:+.1%} "
        f"against the best fixed rule, {RULES[best]}."
    )
    return Training(preferences.to_trained(), figures, summary)
