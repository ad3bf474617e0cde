"""The one writer of a size: the Spark properties that make a job run on a layout. `size` reads them."""

from collections.abc import Mapping

from agora_service.sizing.deployment import Deployment, autoscaling_of, executor_ceiling, settings_in_effect
from agora_service.sizing.size import (
    DYNAMIC,
    EXECUTOR_CORES,
    HEAP,
    IGNORED_COUNT,
    INSTANCES,
    MAX_EXECUTORS,
    MAX_NODES,
    OVERHEAD,
    STARTS,
    TOTAL_CORES,
    ClusterLayout,
    is_dynamic_in,
    lower_ceiling,
    spark_size,
)

_COUNTS = (INSTANCES, TOTAL_CORES)
# Options are set over what the job's author wrote, so one must not bring back, say, the driver of an old run.
_OF_EXECUTORS = (
    TOTAL_CORES,
    "spark.executor.",
    "spark.yarn.executor.",
    "spark.kubernetes.memoryOverheadFactor",
    "spark.memory.offHeap.",
    "spark.task.cpus",
    DYNAMIC,
    MAX_EXECUTORS,
    *STARTS,
)


def spark_properties(deployment: Deployment, layout: ClusterLayout, is_current: bool) -> dict[str, str]:
    """Properties for `layout`. Today's layout keeps those in the log, so that choosing it changes nothing."""
    return _of_its_size(deployment, layout, is_current) | dict(layout.tuning)


def _of_its_size(deployment: Deployment, layout: ClusterLayout, is_current: bool) -> dict[str, str]:
    if (scaling := autoscaling_of(deployment)) and (layout.node or scaling.is_by_databricks):
        return {} if is_current else {MAX_NODES: str(layout.nodes if layout.node else layout.executors)}
    if (written := deployment.job.written) is not None:
        return {} if is_current else _changes(deployment, layout, written)
    if layout.node and not layout.node.is_listed:
        return {}  # Its executors are only a way to count the node's cores.
    if deployment.settings.rules.sizes_executors:
        # The platform sets the memory, and refuses a cluster that asks for more than it would give.
        return {INSTANCES: str(layout.executors), EXECUTOR_CORES: str(layout.executor.cores)}
    known = settings_in_effect(deployment.job)
    logged = {key: value for key, value in known.items() if key.startswith(_OF_EXECUTORS)}
    is_dynamic = is_dynamic_in(logged)
    shape, count = _shape(deployment, layout), _count(deployment, layout)
    if is_current and deployment.job.log:
        return shape | logged if is_dynamic or not known else count | shape | logged
    if is_dynamic:
        count = lower_ceiling(logged, layout.executors) | count
    elif not known:
        # Nothing says what the job's own limits are, and Spark refuses to start on limits that contradict each other.
        count[DYNAMIC] = "false"
    return logged | shape | count


def _changes(deployment: Deployment, layout: ClusterLayout, written: Mapping[str, str]) -> dict[str, str]:
    """The least that turns the job, as its author wrote it, into this layout."""
    if layout.node:
        return {"instance_type": layout.node.name, "nodes": str(layout.nodes), **_scaled(deployment, layout, written)}
    shape = _shape(deployment, layout) if layout.is_reshaped else {}
    if autoscaling_of(deployment):
        return shape | lower_ceiling(settings_in_effect(deployment.job), layout.executors)
    count = _count(deployment, layout)
    # Where the manager is not known, the count that the author wrote is the one that it obeys.
    needed = {*written, TOTAL_CORES} if deployment.manager == "standalone" else written
    return shape | ({key: value for key, value in count.items() if key in needed} or count)


def _scaled(deployment: Deployment, layout: ClusterLayout, written: Mapping[str, str]) -> dict[str, str]:
    """A count that is written on a rented cluster grows and shrinks with it. A floor or a ceiling does not."""
    nodes, today = deployment.job.written_nodes, deployment.node
    factor = layout.nodes * layout.node.vcpus / (nodes * today.vcpus) if layout.node and nodes and today else 1
    counts = {key: max(int(count * factor), 1) for key in _COUNTS if (count := int(written.get(key, 0)))}
    if INSTANCES in counts and (ceiling := executor_ceiling(deployment.job)):
        counts[INSTANCES] = min(counts[INSTANCES], ceiling)
    return {key: str(count) for key, count in counts.items()}


def _shape(deployment: Deployment, layout: ClusterLayout) -> dict[str, str]:
    executor = layout.executor
    properties = {EXECUTOR_CORES: str(executor.cores)}
    if deployment.job.heap_is_known:
        properties[HEAP] = spark_size(executor.heap_mb)
    if executor.overhead_mb is not None:
        properties[OVERHEAD] = spark_size(executor.overhead_mb)
    return properties


def _count(deployment: Deployment, layout: ClusterLayout) -> dict[str, str]:
    properties = {INSTANCES: str(layout.executors)}
    if IGNORED_COUNT.get(deployment.manager) != TOTAL_CORES:
        properties[TOTAL_CORES] = str(layout.executors * layout.executor.cores)
    return properties
