"""Which live task may start now: a state machine that does no I/O and is told the time."""

from agora_service.dispatch.dispatcher import Dispatcher
from agora_service.dispatch.messages import Attempt, Mode, Observation, Outcome, RunKey
from agora_service.dispatch.prepared import Interval, PreparedRun, TaskTraits
from agora_service.dispatch.run import Admission, AttemptRecord, Run, Step, steps_of

__all__ = [
    "Admission",
    "Attempt",
    "AttemptRecord",
    "Dispatcher",
    "Interval",
    "Mode",
    "Observation",
    "Outcome",
    "PreparedRun",
    "Run",
    "RunKey",
    "Step",
    "TaskTraits",
    "steps_of",
]
