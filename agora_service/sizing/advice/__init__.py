"""The rules that turn a job's event logs into changes of its Spark settings, each with its evidence.

A rule says where a setting should be now, and not how to move from the last run. Each log counts with the settings
that it ran on, so the same advice comes back once it has been followed, and runs as written in between do not undo it.
"""

from agora_service.sizing.advice.allocation import advise_allocation
from agora_service.sizing.advice.memory import Reshaped, advise_cores, advise_driver, advise_executor
from agora_service.sizing.advice.partitions import advise_partitions
from agora_service.sizing.advice.use import LoggedUse, SettingChange, is_whole

__all__ = [
    "LoggedUse",
    "Reshaped",
    "SettingChange",
    "advise_allocation",
    "advise_cores",
    "advise_driver",
    "advise_executor",
    "advise_partitions",
    "is_whole",
]
