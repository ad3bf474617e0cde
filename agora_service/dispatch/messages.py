"""What tasks tell the dispatcher, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from agora_service.dispatch.prepared import Interval
from agora_service.model import Option

Mode = Literal["apply", "observe"]
Outcome = Literal["success", "failed", "skipped"]
Config = Mapping[str, object]


class RunKey(NamedTuple):
    dag_id: str
    run_id: str


@dataclass(frozen=True, slots=True)
class Attempt:
    """Names one try of one task of one run."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1
    try_number: int = 1

    @property
    def run(self) -> RunKey:
        return RunKey(self.dag_id, self.run_id)


@dataclass(frozen=True, slots=True)
class Observation:
    """What one try did, to be learnt from. For a collapsed cluster it is the create task's, over the cluster's life."""

    attempt: Attempt
    outcome: Outcome
    ended_s: float
    runtime_s: float | None = None
    config: Config = field(default_factory=dict)
    platform: str | None = None
    option: str | None = None
    out_of_memory: bool = False
    key: str | None = None
    predicted_s: float | None = None
    interval: Interval | None = None
    written: Config = field(default_factory=dict)
    planned: Option | None = None
    """The option that it really ran on, which is the current one if it ran as written."""
    cost_unit: str | None = None
    run_is_known: bool = True
    """If not, this may be a task that only created a cluster."""
