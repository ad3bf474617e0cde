"""The policies that a replay may name, and AGORA's own.

That is the service's dispatcher and planner, with the replay in Airflow's place. Planning takes no simulated time.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import entry_points

from agora_service.dispatch import (
    LOSSLESS,
    Admission,
    Attempt,
    Backlog,
    Dispatcher,
    Planner,
    PreparedRun,
    Report,
    RunKey,
    TaskTraits,
    plan_together,
)
from agora_service.dispatch.dag_run import option_of
from agora_service.dispatch.ledger import Amounts
from agora_service.dispatch.state import when_quiet
from agora_service.model import DEFAULT_CONFIDENCE, Dag, GoalScope, ProblemError, SolverSettings, TaskRef
from agora_service.model.errors import suggestion
from agora_service.simulation.autoscaling import Autoscaled, Nodes, Threshold
from agora_service.simulation.clock import PolicyMaker, Start
from agora_service.simulation.simple_policies import (
    AirflowOrder,
    Fair,
    FirstComeFirstServed,
    ShortestJobFirst,
    SmallestTaskFirst,
    Tetris,
)
from agora_service.solve.registry import plan_problem

_RUN_ID = "replay"
_SUCCESS = Report("success")

NODE_VCPUS = 16.0
_NEVER_REACHED_S = 86_400.0


@dataclass(frozen=True, slots=True)
class Trigger:
    """The paper's rule: plan at each multiple of `period_s`, or once the unplanned tasks demand too much."""

    period_s: float = 900.0
    overload: float = 3.0
    """As a multiple of the capacity of `resource`."""
    resource: str = "vcpus"


class AgoraPolicy:
    """Without a `weight`, DAGs have no goal: each is made cheaper, and ends within a tenth of its usual time.

    Without a `trigger`, it plans when the service would.
    """

    def __init__(
        self,
        capacity: Amounts,
        planner: Planner,
        weight: float | None = None,
        goal_scope: GoalScope = "run",
        trigger: Trigger | None = None,
    ) -> None:
        self._capacity, self._planner, self._weight, self._trigger = capacity, planner, weight, trigger
        self._dispatcher = Dispatcher(capacity, LOSSLESS, self._plan_at_s, goal_scope)
        self._runs: dict[str, _Arrival] = {}
        self._unplanned: list[_Arrival] = []
        self._unplanned_demand: Counter[str] = Counter()
        self._asking: list[Attempt] = []

    def arrive(self, dag: Dag, now_s: float) -> None:
        key = RunKey(dag.id, _RUN_ID)
        self._dispatcher.submit(key, "apply", now_s)
        self._dispatcher.set_prepared(key, self._prepared(dag, now_s), now_s)
        self._runs[dag.id] = _Arrival(now_s, {task.id: option_of(task).name for task in dag.tasks})
        self._unplanned.append(self._runs[dag.id])
        for task in dag.tasks if self._trigger else ():
            self._unplanned_demand.update(option_of(task).demand)

    def ready(self, task: TaskRef, now_s: float) -> None:
        self._asking.append(Attempt(task.dag, _RUN_ID, task.task))

    def end(self, task: TaskRef, now_s: float) -> None:
        self._dispatcher.finish(Attempt(task.dag, _RUN_ID, task.task), _SUCCESS, now_s)
        del self._runs[task.dag].current[task.task]
        if not self._runs[task.dag].current:
            del self._runs[task.dag]
            self._dispatcher.forget(RunKey(task.dag, _RUN_ID), now_s)

    def starts(self, free: Mapping[str, float], now_s: float) -> Iterator[Start]:
        asking, self._asking = self._asking, []
        for attempt in asking:
            if (admission := self._dispatcher.admit(attempt, now_s)).decision == "go":
                yield self._start(attempt, admission)
        while True:
            yield from (self._start(*admitted) for admitted in self._dispatcher.start_held(now_s))
            if self._dispatcher.next_plan_s <= now_s:
                self._plan(now_s)
            elif self._dispatcher.next_alarm_s > now_s:
                return

    @property
    def wake_s(self) -> float:
        return min(self._dispatcher.next_plan_s, self._dispatcher.next_alarm_s)

    def _prepared(self, dag: Dag, now_s: float) -> PreparedRun:
        """A recurring DAG's latest end is 0 if it states no goal."""
        weight = self._weight if self._weight is None or dag.weight is None else dag.weight
        predicted = (task.id for task in dag.tasks if any(option.high_s for option in task.options))
        prepared = PreparedRun(
            dag,
            dict.fromkeys(predicted, TaskTraits(is_predicted=True)),
            has_goal=weight is not None and (dag.latest_end_s is None or dag.latest_end_s > now_s),
            deadline_s=dag.deadline_s,
            confidence=dag.confidence or DEFAULT_CONFIDENCE,
            correlation=dag.correlation,
            latest_end_s=dag.latest_end_s or None,
        )
        return prepared if weight is None else replace(prepared, weight=weight)

    def _start(self, attempt: Attempt, admission: Admission) -> Start:
        run, ref = self._runs[attempt.dag_id], TaskRef(attempt.dag_id, attempt.task_id)
        return Start(ref, admission.option or run.current[ref.task], run.plan_wait_s)

    def _plan(self, now_s: float) -> None:
        self._dispatcher.adopt(plan_together(self._dispatcher.snapshot(now_s), self._planner), now_s)
        for run in self._unplanned:
            run.plan_wait_s = now_s - run.arrival_s
        self._unplanned.clear()
        self._unplanned_demand.clear()

    def _plan_at_s(self, backlog: Backlog) -> float:
        if (trigger := self._trigger) is None:
            return when_quiet(backlog)
        if self._unplanned_demand[trigger.resource] > trigger.overload * self._capacity.get(trigger.resource, math.inf):
            return backlog.last_s
        return (backlog.first_s // trigger.period_s + 1) * trigger.period_s


@dataclass(frozen=True, slots=True)
class PolicySettings:
    """The goal and its scope default to the service's. The simple policies need none of these."""

    seed: int = 0
    weight: float | None = None
    """Every DAG's goal, 0 for cheapest and 1 for fastest. Without one, each saves what a tenth more time allows."""
    goal_scope: GoalScope = "run"
    trigger: Trigger | None = None
    work_limit: float = 0.005
    """For each solve. It is counted and not timed, so that a replay is repeatable."""
    nodes: Nodes = field(default_factory=lambda: Nodes({"vcpus": NODE_VCPUS}))
    """For the policies that scale the cluster. The capacity must limit each of a node's resources."""


@dataclass(frozen=True, slots=True)
class PolicyEntry:
    """What an entry point in the group `agora.policies` names. It is loaded only when its name is asked for."""

    maker: Callable[[PolicySettings], PolicyMaker]
    scales: bool = False
    """Whether it switches nodes on and off."""


def _agora(settings: PolicySettings) -> PolicyMaker:
    limits = SolverSettings("agora", _NEVER_REACHED_S, settings.seed, workers=1, work_limit=settings.work_limit)
    planner = Planner(plan_problem, limits)
    return partial(
        AgoraPolicy, planner=planner, weight=settings.weight, goal_scope=settings.goal_scope, trigger=settings.trigger
    )


def _threshold(settings: PolicySettings) -> PolicyMaker:
    return lambda capacity: Autoscaled(capacity, settings.nodes, SmallestTaskFirst(capacity), Threshold())


POLICIES: Mapping[str, PolicyEntry] = {
    "agora": PolicyEntry(_agora),
    "airflow": PolicyEntry(lambda _: AirflowOrder),
    "fcfs": PolicyEntry(lambda _: FirstComeFirstServed),
    "sjf": PolicyEntry(lambda _: ShortestJobFirst),
    "fair": PolicyEntry(lambda _: Fair),
    "tetris": PolicyEntry(lambda _: Tetris),
}
"""Those for a cluster of fixed size."""

_BUILT_IN = {**POLICIES, "threshold": PolicyEntry(_threshold, scales=True)}


def find_policy(name: str, settings: PolicySettings | None = None) -> PolicyMaker:
    """Return what makes the policy of this name, or raise `ProblemError`."""
    return _find(name).maker(settings or PolicySettings())


def scales(name: str) -> bool:
    """Tell whether the policy of this name switches nodes on and off."""
    return _find(name).scales


@dataclass(slots=True)
class _Arrival:
    arrival_s: float
    current: dict[str, str]
    """For each task that is yet to end."""
    plan_wait_s: float = 0.0


def _find(name: str) -> PolicyEntry:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    installed = entry_points(group="agora.policies")
    if name not in installed.names:
        names = [*_BUILT_IN, *sorted(installed.names)]
        raise ProblemError(f"Unknown policy {name!r}.{suggestion(name, names)} Use one of: {', '.join(names)}.")
    entry: PolicyEntry = installed[name].load()
    return entry
