"""A trace or a problem file as a workload."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from operator import attrgetter
from os import PathLike
from pathlib import Path

from agora_predictor import parse_duration
from agora_service.dispatch.ledger import Amounts
from agora_service.model import Budgets, Dag, GoalScope, Problem, ProblemError
from agora_service.model.errors import suggestion
from agora_service.problems.building import ProblemSource, load_problem
from agora_service.simulation.alibaba import Trace, open_trace
from agora_service.simulation.alibaba_rows import is_trace
from agora_service.simulation.autoscaling import Nodes, whole_nodes
from agora_service.simulation.clock import replay_arrivals
from agora_service.simulation.noise import Noise
from agora_service.simulation.policies import NODE_VCPUS
from agora_service.simulation.simple_policies import AirflowOrder
from agora_service.simulation.traced_options import COST_UNIT
from agora_service.text.errors import quoted
from agora_service.text.wording import Clock

MOST_NODES = 10_000_000

_MEMORY = ("memory", "memory_gb")

_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
_OF_A_TRACE = (
    "A task was traced at one size. At others it follows the curve of an unrelated job, which the policy knows.",
    "The cluster is one pool of cores and memory (100 is one machine's). All of a task's instances run at once.",
)
_OF_A_PROBLEM = "Each DAG arrives at its release, and nothing is known of it before then."
_OF_RECURRING = (
    "Each run is sized by itself. It is slowed only if its DAG's goal or deadline allows, and never into its next run."
)


@dataclass(frozen=True, kw_only=True)
class Workload:
    """Its goal is the service's default unless its source states one. Flags may replace that, and the capacity."""

    source: str
    dags: Callable[[], Iterable[Dag]]
    """Reads them anew, in the order of their arrival."""
    dag_count: int
    """At most this many."""
    capacity: Mapping[str, float]
    resources: frozenset[str]
    """Those that its tasks demand."""
    cost_unit: str
    weight: float | None = None
    goal_scope: GoalScope = "run"
    runtimes: Noise | None = None
    """How long tasks take, where that was measured."""
    skipped: Callable[[], Mapping[str, int]] = dict
    """DAGs by reason, once all have been read."""
    warnings: Callable[[], Iterable[str]] = tuple
    """Likewise."""
    assumptions: tuple[str, ...] = ()
    clock: Clock = field(default_factory=Clock)
    node_vcpus: float = NODE_VCPUS
    """What a node has, unless a flag says otherwise."""


def resources_of(dags: Iterable[Dag]) -> frozenset[str]:
    return frozenset(name for dag in dags for task in dag.tasks for option in task.options for name in option.demand)


def in_nodes(workload: Workload, size: Amounts, startup_s: float, noise: Noise) -> tuple[Workload, Nodes]:
    """Without a `size`, a node has the usual one. Where a node's resource is unlimited, it is given a limit."""
    for name, amount in size.items():
        if name not in workload.resources:
            raise ProblemError(
                f"--node names {name!r}, which no task demands.{suggestion(name, workload.resources)} "
                f"Use any of: {', '.join(sorted(workload.resources))}."
            )
        if not amount:
            raise ProblemError(f"--node gives a node no {name}. Give it some, or leave that out.")
    nodes = Nodes(size or _usual_size(workload), startup_s)
    workload = _limited_to_peak(workload, nodes, noise)
    if any(workload.capacity[name] > MOST_NODES * amount for name, amount in nodes.size.items()):
        raise ProblemError(f"The cluster has over {MOST_NODES:,} nodes. Give a larger --node, or less --capacity.")
    if size:
        return workload, nodes
    count = nodes.count_in(workload.capacity)
    memory = {name: limit / count for name in _MEMORY if (limit := workload.capacity.get(name))}
    return workload, replace(nodes, size={**nodes.size, **memory})


def _usual_size(workload: Workload) -> Amounts:
    if "vcpus" in workload.resources:
        return {"vcpus": min(workload.node_vcpus, workload.capacity.get("vcpus") or workload.node_vcpus)}
    if len(workload.resources) == 1:
        return dict.fromkeys(workload.resources, 1.0)
    if not workload.resources:
        raise ProblemError("No task demands anything, so none needs a node. Give the options a 'demand' of vcpus.")
    raise ProblemError(
        f"No task demands vcpus, so say what a node has, as in --node {min(workload.resources)}=1. "
        f"Tasks demand: {', '.join(sorted(workload.resources))}."
    )


def _limited_to_peak(workload: Workload, nodes: Nodes, noise: Noise) -> Workload:
    """The always-on cluster then has just the nodes with which no task waits for one under Airflow."""
    ample = {name: amount for name, amount in nodes.size.items() if name not in workload.capacity}
    if not ample:
        return workload
    for task in (task for dag in workload.dags() for task in dag.tasks):
        for name in ample:
            ample[name] += max(option.holds(name) for option in task.options)
    peaks = replay_arrivals(workload.dags(), {**workload.capacity, **ample}, AirflowOrder, noise).peak_demand
    limits = {name: max(whole_nodes(peaks[name] / nodes.size[name]), 1) * nodes.size[name] for name in ample}
    assumption = f"No limit was given for {' and '.join(limits)}, so the cluster is as large as the peak under airflow."
    return replace(workload, capacity={**workload.capacity, **limits}, assumptions=(*workload.assumptions, assumption))


@contextmanager
def open_workload(
    source: ProblemSource, window: Mapping[str, str], on_rows: Callable[[int], None] | None = None
) -> Iterator[Workload]:
    """`window` may have a `start` and an `end`: on a trace's own clock, or as a problem file writes them."""
    if not isinstance(source, str | PathLike):
        yield _of_problem(load_problem(source, window), "the problem")
        return
    if not is_trace(path := Path(source)):
        yield _of_problem(load_problem(path, window), path.name)
        return
    from_s = _trace_second("--from", window.get("start"), -math.inf)
    until_s = _trace_second("--until", window.get("end"), math.inf)
    if until_s <= from_s:
        raise ProblemError("--until is not after --from. Both count from the trace's second 0.")
    with open_trace(path, from_s, until_s, on_rows) as trace:
        yield _of_trace(trace, path.name)


def _trace_second(flag: str, written: str | None, default_s: float) -> float:
    if written is None:
        return default_s
    if (seconds := float(written) if _SECONDS.fullmatch(written) else parse_duration(written)) is None:
        raise ProblemError(f"{flag} is {quoted(written)}, but a trace has no dates. Give its time, as in 90000 or 25h.")
    return seconds


def _of_trace(trace: Trace, name: str) -> Workload:
    def warnings() -> Iterator[str]:
        if trace.dags_with_cut_names:
            yield (
                f"DAGs with a task name that may be cut off at 50 characters: {trace.dags_with_cut_names:,}. "
                "They are replayed as written, and may lack a dependency or have a wrong one."
            )

    return Workload(
        source=f"{name} ({trace.layout.name})",
        dags=trace.dags,
        dag_count=trace.dag_count,
        capacity=trace.layout.capacity,
        resources=frozenset(trace.layout.capacity),
        cost_unit=COST_UNIT,
        skipped=lambda: trace.skipped,
        warnings=warnings,
        assumptions=(*_OF_A_TRACE, *trace.layout.assumptions),
        node_vcpus=trace.layout.cores_per_machine,
    )


def _of_problem(problem: Problem, name: str) -> Workload:
    dags = [replace(dag, confidence=problem.confidence_of(dag)) for dag in problem.dags]
    dags.sort(key=attrgetter("release_s"))
    return Workload(
        source=name,
        dags=lambda: dags,
        dag_count=len(dags),
        capacity=problem.capacity,
        resources=resources_of(dags),
        cost_unit=problem.cost_unit,
        weight=problem.weight,
        goal_scope="cluster",
        warnings=lambda: (*problem.warnings, *_not_replayed(problem)),
        assumptions=(_OF_A_PROBLEM, *([_OF_RECURRING] if problem.window else [])),
        clock=Clock.of(problem.window),
    )


def _not_replayed(problem: Problem) -> Iterator[str]:
    tasks = problem.tasks.values()
    # All runs of a recurring task are in a group that nobody wrote. They count as one member.
    members = {(task.option_group, task.history_id or ref) for ref, task in problem.tasks.items() if task.option_group}
    is_used = {
        "budgets": problem.budgets != Budgets(),
        "warm_start": bool(problem.warm_start),
        "option_group": len(members) > len({group for group, _ in members}),
        "started": any(task.started for task in tasks),
    }
    if keys := [repr(key) for key, used in is_used.items() if used]:
        yield f"A replay does not keep to the file's {' and '.join(keys)}."
