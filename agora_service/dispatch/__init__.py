"""Plans live runs together and admits their tasks: a state machine that does no I/O and is told the time.

`Dispatcher` takes the `messages`. `progress` and `admission` apply them to the `DagRun`s in the dispatch `state`.
`replanning` copies the runs in contention, `planning` solves their residual DAGs together, and the plan is adopted.
"""

from agora_service.dispatch.control import AUTO, Aim, ControlMode, TaskControl
from agora_service.dispatch.dag_run import DagRun, MemoryLimits, PreparedRun, SizeSearch, TaskTraits, Timeout, Trial
from agora_service.dispatch.dispatcher import ClusterLoad, Dispatcher
from agora_service.dispatch.messages import (
    Admission,
    Ask,
    Attempt,
    InstanceKey,
    Mode,
    Observation,
    Outcome,
    Report,
    RunKey,
    RunOutcome,
    TaskKey,
    TaskState,
)
from agora_service.dispatch.planning import JointPlan, Planner, Snapshot, length_alone_s, plan_alone, plan_together
from agora_service.dispatch.state import LIVE, LOSSLESS, Backlog, DispatchTiming
from agora_service.dispatch.status import RunStatus, RunSummary
from agora_service.model.problem import RESCUE

__all__ = [
    "AUTO",
    "LIVE",
    "LOSSLESS",
    "RESCUE",
    "Admission",
    "Aim",
    "Ask",
    "Attempt",
    "Backlog",
    "ClusterLoad",
    "ControlMode",
    "DagRun",
    "DispatchTiming",
    "Dispatcher",
    "InstanceKey",
    "JointPlan",
    "MemoryLimits",
    "Mode",
    "Observation",
    "Outcome",
    "Planner",
    "PreparedRun",
    "Report",
    "RunKey",
    "RunOutcome",
    "RunStatus",
    "RunSummary",
    "SizeSearch",
    "Snapshot",
    "TaskControl",
    "TaskKey",
    "TaskState",
    "TaskTraits",
    "Timeout",
    "Trial",
    "length_alone_s",
    "plan_alone",
    "plan_together",
]
