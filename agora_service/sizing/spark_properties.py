"""The Spark properties that make a job run on a layout."""

from collections.abc import Mapping

from agora_service.sizing.deployment import Deployment
from agora_service.sizing.layouts import Layout, spark_size

_DYNAMIC = "spark.dynamicAllocation."
MAX_EXECUTORS = f"{_DYNAMIC}maxExecutors"
_COUNTS = ("spark.executor.instances", "spark.cores.max", MAX_EXECUTORS)
_FLOORS = (f"{_DYNAMIC}minExecutors", f"{_DYNAMIC}initialExecutors")
_OVERHEAD = "spark.executor.memoryOverhead"
# Options are set over what the job's author wrote, so one must not bring back, say, the driver of an old run.
_OF_EXECUTORS = (
    "spark.cores.max",
    "spark.executor.",
    "spark.yarn.executor.",
    "spark.kubernetes.memoryOverheadFactor",
    "spark.memory.offHeap.",
    "spark.task.cpus",
    *(_DYNAMIC + name for name in ("enabled", "minExecutors", "initialExecutors", "maxExecutors")),
)


def spark_properties(deployment: Deployment, layout: Layout, *, is_current: bool) -> dict[str, str]:
    """Properties for `layout`. Today's layout keeps those in the log, so that choosing it changes nothing."""
    if (written := deployment.job.written) is not None:
        return {} if is_current else _changes(deployment, layout, written)
    if deployment.settings.rules.sizes_executors:
        # The platform sets the memory, and refuses a cluster that asks for more than it would give.
        return {"spark.executor.instances": str(layout.executors), "spark.executor.cores": str(layout.executor.cores)}
    log = deployment.job.log
    known = log.properties if log else {}
    logged = {key: value for key, value in known.items() if key.startswith(_OF_EXECUTORS)}
    is_dynamic = logged.get(f"{_DYNAMIC}enabled", "").lower() == "true"
    shape, count = _shape(deployment, layout), _count(deployment, layout)
    if is_current and log:
        return shape | logged if is_dynamic or not known else count | shape | logged
    if is_dynamic:
        count |= _dynamic_limits(logged, layout.executors)
    elif not known:
        # Nothing says what the job's own limits are, and Spark refuses to start on limits that contradict each other.
        count[f"{_DYNAMIC}enabled"] = "false"
    return logged | shape | count


def is_dynamic_in(properties: Mapping[str, str]) -> bool:
    """Whoever writes a cap and nothing else is on a platform that has dynamic allocation on by default."""
    return properties.get(f"{_DYNAMIC}enabled", str(MAX_EXECUTORS in properties)).lower() == "true"


def _changes(deployment: Deployment, layout: Layout, written: Mapping[str, str]) -> dict[str, str]:
    """The least that turns the job, as its author wrote it, into this layout."""
    if layout.node:
        return {"instance_type": layout.node.name, "nodes": str(layout.nodes), **_scaled(deployment, layout, written)}
    log = deployment.job.latest_log
    in_effect = {**(log.properties if log else {}), **written}
    count = _count(deployment, layout)
    if not log:
        # A limit that the author did not write may be one that the job has never had.
        count = {key: value for key, value in count.items() if key in written or not written.keys() & _COUNTS}
    if is_dynamic_in(in_effect):
        count |= _dynamic_limits(in_effect, layout.executors)
    return (_shape(deployment, layout) if layout.is_reshaped else {}) | count


def _scaled(deployment: Deployment, layout: Layout, written: Mapping[str, str]) -> dict[str, str]:
    """Counts that are written on a rented cluster grow and shrink with it."""
    nodes, today = deployment.job.written_nodes, deployment.node
    factor = layout.nodes * layout.node.vcpus / (nodes * today.vcpus) if layout.node and nodes and today else 1
    counts = {key: int(written[key]) for key in (*_COUNTS, *_FLOORS) if key in written}
    return {key: str(max(int(count * factor), 1)) for key, count in counts.items() if count}


def _shape(deployment: Deployment, layout: Layout) -> dict[str, str]:
    executor = layout.executor
    properties = {"spark.executor.cores": str(executor.cores)}
    if deployment.job.heap_is_known:
        properties["spark.executor.memory"] = spark_size(executor.heap_mb)
    if executor.overhead_mb is not None:
        properties[_OVERHEAD] = spark_size(executor.overhead_mb)
    return properties


def _count(deployment: Deployment, layout: Layout) -> dict[str, str]:
    properties = {"spark.executor.instances": str(layout.executors)}
    if deployment.manager not in ("yarn", "kubernetes"):
        # A standalone master takes no notice of the number of executors, only of the cores.
        properties["spark.cores.max"] = str(layout.executors * layout.executor.cores)
    return properties


def _dynamic_limits(logged: dict[str, str], executors: int) -> dict[str, str]:
    limits = {key: str(min(int(logged[key]), executors)) for key in _FLOORS if key in logged}
    return limits | {MAX_EXECUTORS: str(executors)}
