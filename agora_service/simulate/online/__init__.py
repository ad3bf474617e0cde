"""Replays DAGs as they arrive, on limited capacity, under a policy that knows only the past and the predictions."""

from agora_service.simulate.online.events import replay_arrivals
from agora_service.simulate.online.policy import Policy, PolicyMaker, Start
from agora_service.simulate.online.results import ReplayedDag, ReplayedTask, ReplayProgress, ReplayResult
from agora_service.simulate.online.runtimes import Noise

__all__ = [
    "Noise",
    "Policy",
    "PolicyMaker",
    "ReplayProgress",
    "ReplayResult",
    "ReplayedDag",
    "ReplayedTask",
    "Start",
    "replay_arrivals",
]
