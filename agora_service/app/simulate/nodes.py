"""Divides a workload's cluster into nodes."""

from dataclasses import replace

from agora_service.app.simulate.workload import Workload
from agora_service.dispatch.ledger import Amounts
from agora_service.model import ProblemError
from agora_service.model.errors import suggestion
from agora_service.simulate.online import Noise, replay_arrivals
from agora_service.simulate.policies import Airflow
from agora_service.simulate.scaling import Nodes
from agora_service.simulate.scaling.nodes import whole_nodes

MOST_NODES = 10_000_000

_MEMORY = ("memory", "memory_gb")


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
    peaks = replay_arrivals(workload.dags(), {**workload.capacity, **ample}, Airflow, noise).peak_demand
    limits = {name: max(whole_nodes(peaks[name] / nodes.size[name]), 1) * nodes.size[name] for name in ample}
    assumption = f"No limit was given for {' and '.join(limits)}, so the cluster is as large as the peak under airflow."
    return replace(workload, capacity={**workload.capacity, **limits}, assumptions=(*workload.assumptions, assumption))
