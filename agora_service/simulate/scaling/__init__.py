"""Replays on a cluster whose nodes are switched on and off as the load changes."""

from agora_service.simulate.scaling.load import Load
from agora_service.simulate.scaling.nodes import Nodes
from agora_service.simulate.scaling.policy import Autoscaled
from agora_service.simulate.scaling.pool import Pool, Scaler
from agora_service.simulate.scaling.threshold import Threshold

__all__ = ["Autoscaled", "Load", "Nodes", "Pool", "Scaler", "Threshold"]
