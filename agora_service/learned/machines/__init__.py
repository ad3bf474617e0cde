"""Unequal machines: each is a resource of capacity 1, and a task has one option for each that it can run on.

A scheduler for them is a `Place` function. `Layout` makes a solver's plan with it, and `MachinePolicy` a replay.
"""

from agora_service.learned.machines.layout import Layout
from agora_service.learned.machines.policy import MachinePolicy
from agora_service.learned.machines.queues import Batch, Place, Placement, Queues
from agora_service.learned.machines.shape import Machines, check_shape

__all__ = ["Batch", "Layout", "MachinePolicy", "Machines", "Place", "Placement", "Queues", "check_shape"]
