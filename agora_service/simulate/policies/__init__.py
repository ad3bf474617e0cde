"""The policies that a replay can run under: AGORA's own, and those that keep sizes and choose only the order."""

from agora_service.simulate.policies.agora import AgoraPolicy, Trigger
from agora_service.simulate.policies.orders import (
    Airflow,
    Fair,
    FirstComeFirstServed,
    ShortestJobFirst,
    SmallestTaskFirst,
    Tetris,
)

__all__ = [
    "AgoraPolicy",
    "Airflow",
    "Fair",
    "FirstComeFirstServed",
    "ShortestJobFirst",
    "SmallestTaskFirst",
    "Tetris",
    "Trigger",
]
