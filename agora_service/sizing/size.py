"""A size, and the one parser that reads it from a config. `spark_properties` writes one.

A config is Spark properties, with `instance_type` and its nodes for a cluster that a task rents.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, Self

from pydantic import Field, ValidationError, model_validator

from agora_predictor import Cluster, Environment, ExecutorShape
from agora_service.model import ProblemError
from agora_service.model.quantities import Name
from agora_service.sizing.catalogue import Catalogue, InstanceType, catalogue
from agora_service.sizing.fields import Count, Document, Positive
from agora_service.sizing.platforms import platform_named

Config = Mapping[str, object]
Tuning = tuple[tuple[str, str], ...]
"""The Spark properties that an option changes besides its count and the shape of its executors."""

TOTAL_CORES = "spark.cores.max"
EXECUTOR_CORES = "spark.executor.cores"
HEAP = "spark.executor.memory"
OVERHEAD = "spark.executor.memoryOverhead"
INSTANCES = "spark.executor.instances"
DYNAMIC = "spark.dynamicAllocation.enabled"
MIN_EXECUTORS = "spark.dynamicAllocation.minExecutors"
INITIAL_EXECUTORS = "spark.dynamicAllocation.initialExecutors"
MAX_EXECUTORS = "spark.dynamicAllocation.maxExecutors"
ALLOCATION_RATIO = "spark.dynamicAllocation.executorAllocationRatio"
DRIVER_HEAP = "spark.driver.memory"
PARTITIONS = "spark.sql.shuffle.partitions"
ADVISORY_SIZE = "spark.sql.adaptive.advisoryPartitionSizeInBytes"
MIN_NODES = "min_nodes"
MAX_NODES = "max_nodes"

STARTS = (MIN_EXECUTORS, INITIAL_EXECUTORS, INSTANCES)
"""Dynamic allocation starts on the largest of these."""

IGNORED_COUNT: Mapping[str | None, str] = {"standalone": INSTANCES, "yarn": TOTAL_CORES, "kubernetes": TOTAL_CORES}
"""By cluster manager. Only a standalone master takes notice of the total cores, and it takes none of the instances."""

_OTHER_SIZE_KEYS = ("instance_type", "nodes", "tier")
_COUNT = re.compile(r"[0-9]{1,6}")
_LONGEST_SETTING = 100


class Size(Document):
    """A cluster: whole nodes of one instance type, or executors on a fixed cluster."""

    instance_type: Name | None = None
    nodes: Count | None = None
    executors: Count | None = None
    executor_cores: Count | None = None
    executor_memory_gb: Positive | None = Field(default=None, description="The heap: spark.executor.memory.")

    @model_validator(mode="after")
    def _is_counted_one_way(self) -> Self:
        if (self.nodes is None) == (self.executors is None):
            raise ValueError("give either 'nodes' or 'executors'")
        if self.executors and not self.executor_cores:
            raise ValueError("give 'executor_cores' with 'executors'")
        if self.nodes and (self.executor_cores or self.executor_memory_gb):
            raise ValueError("'executor_cores' and 'executor_memory_gb' go with 'executors', not with 'nodes'")
        return self

    @staticmethod
    def of(run: object) -> "Size | None":
        """The size of a run or a row that has these fields. None if it has no count."""
        fields = {name: getattr(run, name) for name in Size.model_fields}
        return Size.model_construct(**fields) if fields["nodes"] or fields["executors"] else None

    @property
    def cluster(self) -> Cluster:
        """In the predictor's terms, with a node as one core. `cluster_of` looks nodes up."""
        workers = self.nodes or self.executors or 1
        return Cluster(workers, self.executor_cores or 1, self.instance_type, self.executor_memory_gb)


class ClusterLayout(NamedTuple):
    """Equal executors on workers of type `node`. On a shared cluster there is no node, and a worker is one executor.

    The guard rails offer layouts without counts, but for one that is offered at a single count. Each option has its
    own, with the counts and the tuning filled in.
    """

    executor: ExecutorShape
    node: InstanceType | None = None
    per_worker: int = 1
    displaced: int = 0
    """The executors that the driver's container leaves no room for, in the whole cluster."""
    is_reshaped: bool = False
    """Whether its executors are of another shape than the job would get unasked."""
    executors: int = 0
    nodes: int = 0
    driver_node: InstanceType | None = None
    """The node that is rented for the driver or master, besides `nodes`."""
    is_tuned: bool = False
    """Whether it follows the advice of the job's logs, and not today's settings."""
    tuning: Tuning = ()


def size_in(config: Config, platform: str | None, seen: Size | None = None, *, is_resized: bool = False) -> Size | None:
    """None if it cannot be told.

    `seen` is what a run as written really got. It fills in what is not written, and is the only sign of how far a job
    scales. Of a resized config it does not tell a fixed count.
    """
    settings = size_keys_of(config)
    try:
        if settings.keys() & {"nodes", "instance_type", MAX_NODES}:
            return Size.model_validate(
                {"instance_type": settings.get("instance_type"), "nodes": _nodes(settings, seen)}
            )
        return _in_executors(Environment(properties_in(config)), platform_named(platform).manager, seen, is_resized)
    except ValidationError:
        return None


def properties_in(config: Config) -> Mapping[str, str]:
    """The Spark properties that bear on size, without any value that Spark itself would refuse."""
    values = ((key, str(value).strip()) for key, value in config.items() if key.startswith("spark."))
    return _checked(tuple((key, value) for key, value in values if len(key + value) <= _LONGEST_SETTING))


def size_keys_of(config: Config) -> dict[str, str]:
    """All the settings that bear on size. Any other may hold a secret, and is never stored."""
    others = {key: str(config[key]) for key in _OTHER_SIZE_KEYS if config.get(key) is not None}
    bounds = {key: str(config[key]) for key in (MIN_NODES, MAX_NODES) if _COUNT.fullmatch(str(config.get(key)))}
    return {**properties_in(config), **others, **bounds}


def autoscales(config: Config) -> bool:
    """Whether what it runs on is decided while it runs."""
    settings = size_keys_of(config)
    return MAX_NODES in settings or ("nodes" not in settings and is_dynamic_in(settings))


def is_same_setting(key: str, one: object, other: object) -> bool:
    """4g is 4096m."""
    if key in (HEAP, OVERHEAD):
        first, second = (Environment.from_properties({key: value}).executor(1) for value in (one, other))
        return first == second
    if key == DRIVER_HEAP:
        return driver_heap_mb({key: one}) == driver_heap_mb({key: other})
    return str(one).strip().lower() == str(other).strip().lower()


def spark_size(megabytes: int) -> str:
    return f"{megabytes}m" if megabytes % 1024 else f"{megabytes // 1024}g"


def driver_heap_mb(config: Config) -> int:
    return Environment(properties_in(config)).driver_heap_mb


def overhead_mb(executor: ExecutorShape) -> int:
    """Whether it is stated, or follows from the heap."""
    return executor.memory_mb - executor.heap_mb - executor.extra_mb


def memory_mb_in(config: Config) -> dict[str, int]:
    """By property, whether it is stated or left to Spark."""
    environment = Environment(properties_in(config))
    executor = environment.executor(1)
    return {HEAP: executor.heap_mb, OVERHEAD: overhead_mb(executor), DRIVER_HEAP: environment.driver_heap_mb}


def lower_ceiling(settings: Mapping[str, str], executors: int) -> dict[str, str]:
    """Spark refuses to start above its ceiling."""
    starts = (key for key in STARTS if int(settings.get(key, 0)) > executors)
    return dict.fromkeys((*starts, MAX_EXECUTORS), str(executors))


def cores_of(size: Size | None, types: Catalogue) -> int | None:
    """Of all its workers."""
    cluster = _known_cluster(size, types)
    return cluster.cores if cluster else None


def gb_per_core_of(size: Size | None, types: Catalogue) -> float | None:
    """The memory is the heap's, or a whole node's."""
    cluster = _known_cluster(size, types)
    return cluster.memory_gb / cluster.cores_per_worker if cluster and cluster.memory_gb else None


def cluster_of(size: Size, types: Catalogue | None = None) -> Cluster:
    """In the predictor's terms, with its type as the catalogue has it."""
    types = types or catalogue()
    if size.nodes:
        return cluster_on(node_of(size.cluster, types), size.nodes)
    return replace(size.cluster, instance_type=types.spelling_of(size.instance_type))


def cluster_on(node: InstanceType, nodes: int) -> Cluster:
    return Cluster(nodes, node.vcpus, node.name, node.memory_gb or None)


def node_of(nodes: Cluster, types: Catalogue) -> InstanceType:
    """The type of a cluster that is compared with others, and so must name one."""
    if nodes.instance_type is None:
        raise ProblemError(f"The size of {nodes.workers} nodes has no 'instance_type', but others do. Give it one.")
    return types.described(nodes.instance_type)


def is_dynamic_in(properties: Mapping[str, str]) -> bool:
    """Whoever writes a ceiling above the count is on a platform that has dynamic allocation on by default."""
    ceiling = properties.get(MAX_EXECUTORS)
    is_implied = ceiling is not None and ceiling != properties.get(INSTANCES)
    return properties.get(DYNAMIC, str(is_implied)).lower() == "true"


@lru_cache(maxsize=1024)
def _checked(properties: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    """Cached, since each of a task's tiers and runs is read several times for one plan."""
    return Environment.from_properties(dict(properties)).properties


def _known_cluster(size: Size | None, types: Catalogue) -> Cluster | None:
    if size and size.nodes and (node := types.find(size.instance_type or "")):
        return cluster_on(node, size.nodes)
    return size.cluster if size and size.executors and size.executor_cores else None


def _nodes(settings: Mapping[str, str], seen: Size | None) -> str | int | None:
    if MAX_NODES not in settings:
        return settings.get("nodes")
    return _within(seen.nodes if seen else None, int(settings.get(MIN_NODES, 0)), int(settings[MAX_NODES]))


def _in_executors(written: Environment, manager: str | None, seen: Size | None, is_resized: bool) -> Size:
    cores = written.count(EXECUTOR_CORES) or (seen.executor_cores if seen else None) or 1
    heap_gb = written.executor(cores).heap_mb / 1024 if HEAP in written.properties else seen and seen.executor_memory_gb
    ignored = IGNORED_COUNT.get(manager)
    by_cores = 0 if ignored == TOTAL_CORES else math.ceil(written.count(TOTAL_CORES) / cores)
    by_number = 0 if ignored == INSTANCES else written.count(INSTANCES)
    seen_count = seen.executors if seen else None
    if is_dynamic_in(written.properties):
        ceiling = min(filter(None, (written.count(MAX_EXECUTORS), by_cores)), default=None)
        count = _within(seen_count, written.count(MIN_EXECUTORS), ceiling)
    elif len(counts := {by_cores, by_number} - {0}) == 1:
        (count,) = counts
    else:
        count = None if is_resized else seen_count
    return Size.model_validate({"executors": count, "executor_cores": cores, "executor_memory_gb": heap_gb})


def _within(seen: int | None, floor: int, ceiling: int | None) -> int | None:
    """A ceiling of 900 says nothing of a job that takes 12."""
    if ceiling and floor >= ceiling:
        return ceiling
    return seen and max(min(seen, ceiling or seen), floor)
