"""A problem that is ready to solve: every task has its options.

These are plain dataclasses, so that a million options stay small and quick to make. Their annotations carry the
ranges, which pydantic enforces wherever a document is read into them.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from functools import cached_property
from graphlib import TopologicalSorter
from hashlib import sha256
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime, Field

from agora_service.model.quantities import Amount, Effort, Name, Seconds, Seed, Weight

TimeMeasure = Literal["makespan", "mean_completion"]
GoalScope = Literal["run", "cluster"]
"""Whether a live run's goal weighs time and cost against its own baseline, or against the mean run's."""


DEFAULT_CONFIDENCE = 0.98
"""The chance with which a DAG is planned to end in time."""

RESCUE = "rescue"
"""The name of the option that a rescued try runs on."""

FIXED_OPTION = "fixed"
"""The name of the only option of a task that gives `duration_s`."""


@dataclass(frozen=True, slots=True)
class Window:
    """The runs that are due from `start` until just before `end` are planned. Second 0 is `start`."""

    start: AwareDatetime
    end: AwareDatetime
    timezone: str = "UTC"

    @property
    def zone(self) -> tzinfo | None:
        """A fixed offset has no entry in the zone database, and `start` carries it."""
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(self.timezone)
        return self.start.tzinfo

    def timestamp(self, seconds: float) -> datetime:
        """What the window's clocks show at this second of the plan."""
        return datetime.fromtimestamp(self.start.timestamp() + seconds, self.zone)

    def seconds(self, moment: datetime) -> float:
        # Subtracting two times of one zone would ignore a clock change between them.
        return moment.timestamp() - self.start.timestamp()


@dataclass(frozen=True, slots=True)
class TaskRef:
    """Names one task of one DAG."""

    dag: Name
    task: Name

    def __str__(self) -> str:
        return f"task {self.task!r} of DAG {self.dag!r}"


WarmStart = Mapping[TaskRef, str]
"""The option that an earlier plan chose for each task, in its start order."""


@dataclass(frozen=True, slots=True)
class Option:
    """One way to run a task. `demand` is held while it runs; `consumes` is used up.

    Planned times use `duration_s`. Chances use its 10th and 90th percentiles, and its median if that is another.
    """

    name: Name
    duration_s: Seconds
    cost: Amount | None = None
    demand: Mapping[Name, Amount] = field(default_factory=dict)
    consumes: Mapping[Name, Amount] = field(default_factory=dict)
    config: Mapping[str, object] = field(default_factory=dict)
    low_s: Seconds | None = None
    high_s: Seconds | None = None
    median_s: Seconds | None = None

    @property
    def longest_s(self) -> float:
        """The top of its interval, if it has one."""
        return max(self.duration_s, self.high_s or 0.0)

    def holds(self, resource: str) -> float:
        """What takes no time holds nothing."""
        return self.demand.get(resource, 0.0) if self.duration_s > 0 else 0.0


@dataclass(frozen=True, slots=True)
class Started:
    """Pins a task that is already running, or has ended."""

    option: Name
    start_s: Seconds


@dataclass(frozen=True, slots=True)
class Task:
    """One step of a DAG. `current` names the option that it runs on today."""

    id: str
    options: tuple[Option, ...]
    upstream: tuple[TaskRef, ...] = ()
    current: str | None = None
    option_group: str | None = None
    history_id: str | None = None
    started: Started | None = None
    scatter: float | None = None
    """The standard deviation of log runtime between repeats. The rest of an interval is doubt about its curve."""

    def option(self, name: str) -> Option | None:
        return next((option for option in self.options if option.name == name), None)


@dataclass(frozen=True, slots=True)
class Dag:
    """Tasks that are released together and share a deadline."""

    id: str
    tasks: tuple[Task, ...]
    release_s: float = 0.0
    deadline_s: float | None = None
    latest_end_s: float | None = None
    """It is not planned to end after both this and its end in the baseline.

    It ends by this with its `confidence`, or with the baseline's chance if that is lower.
    """
    run_of: str | None = None
    """For one run of a recurring DAG, that DAG's id."""
    structure: str | None = None
    """The fingerprint of the DAG in Airflow, if its tasks here do not give it."""
    weight: float | None = None
    """That of its own goal, which holds for it in place of the objective's."""
    confidence: float | None = None
    """The chance with which it is to end in time, in place of the problem's."""
    correlation: float | None = None
    """Between its tasks' scatter in one run. If it is not known, they stray independently."""


@dataclass(frozen=True, slots=True)
class Reference:
    """What the objective measures against. A missing figure is taken from the baseline."""

    makespan_s: Seconds | None = None
    mean_completion_s: Seconds | None = None
    cost: Amount | None = None


@dataclass(frozen=True, slots=True)
class Objective:
    """How much time counts against cost: weight 1 is the fastest plan, 0 the cheapest."""

    weight: Weight = 0.5
    time: TimeMeasure = "makespan"
    reference: Reference = Reference()


@dataclass(frozen=True, slots=True)
class Budgets:
    """Hard limits on the whole plan."""

    makespan_s: Seconds | None = None
    cost: Amount | None = None
    consumes: Mapping[Name, Amount] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class SolverSettings:
    """Which solver runs, and for how long. A run that ends by `work_limit`, before its time limit, is repeatable.

    Many recurring tasks get a longer `time_limit_s` if a file or mapping leaves it out. With this type, state it.
    """

    name: Name = "agora"
    time_limit_s: Effort = 5.0
    seed: Seed = 0
    workers: Annotated[int, Field(ge=1, le=64)] | None = None
    work_limit: Effort | None = None


@dataclass(frozen=True)
class Problem:
    """DAGs to plan on shared capacity. `warnings` came up while it was read and sized, and go on to its plan."""

    dags: tuple[Dag, ...]
    capacity: Mapping[str, float] = field(default_factory=dict)
    objective: Objective = field(default_factory=Objective)
    budgets: Budgets = field(default_factory=Budgets)
    solver: SolverSettings = field(default_factory=SolverSettings)
    now_s: float = 0.0
    warm_start: WarmStart | None = None
    cost_unit: str = "USD"
    warnings: tuple[str, ...] = ()
    window: Window | None = None
    confidence: float = DEFAULT_CONFIDENCE

    @cached_property
    def tasks(self) -> Mapping[TaskRef, Task]:
        """Every task, in file order."""
        return {TaskRef(dag.id, task.id): task for dag in self.dags for task in dag.tasks}

    @cached_property
    def weights(self) -> Mapping[str, float]:
        """The weight that holds for each DAG."""
        return {dag.id: self.objective.weight if dag.weight is None else dag.weight for dag in self.dags}

    @property
    def weight(self) -> float:
        """The weight that all DAGs share, or else that of those with no goal of their own."""
        distinct = set(self.weights.values())
        return distinct.pop() if len(distinct) == 1 else self.objective.weight

    def option_of(self, ref: TaskRef, name: str) -> Option:
        """An option that the task is known to have, such as the one in a checked plan."""
        return next(option for option in self.tasks[ref].options if option.name == name)

    def confidence_of(self, dag: Dag) -> float:
        return self.confidence if dag.confidence is None else dag.confidence

    def due_s(self, dag: Dag) -> float | None:
        """When a DAG must end: by its deadline, and within the budget for the makespan."""
        return min((limit for limit in (dag.deadline_s, self.budgets.makespan_s) if limit is not None), default=None)


def longest_chains_s(edges: Mapping[str, Iterable[str]], duration_s: Mapping[str, float]) -> dict[str, float]:
    """By task, the longest chain that these edges lead along, without the task itself."""
    chains_s: dict[str, float] = {}
    for task in TopologicalSorter(edges).static_order():
        chains_s[task] = max((chains_s[other] + duration_s[other] for other in edges[task]), default=0.0)
    return chains_s


def structure_of(upstreams: Mapping[str, Iterable[str]]) -> str:
    """A fingerprint of task ids and edges alone, in any order. It is stored, so it must never change."""
    edges = sorted((task, sorted(set(others))) for task, others in upstreams.items())
    return sha256(json.dumps(edges).encode()).hexdigest()[:32]
