"""The size in a config: Spark properties, with `instance_type` and `nodes` for a cluster that a task rents."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from pydantic import ValidationError

from agora_predictor.eventlog.properties import Environment
from agora_service.sizing.catalogue import Catalogue
from agora_service.sizing.profile import Size
from agora_service.sizing.spark_properties import MAX_EXECUTORS, is_dynamic_in

Config = Mapping[str, object]


class Sized(Protocol):
    """The fields of a `Size`, any of which may be unknown."""

    @property
    def instance_type(self) -> str | None: ...
    @property
    def nodes(self) -> int | None: ...
    @property
    def executors(self) -> int | None: ...
    @property
    def executor_cores(self) -> int | None: ...
    @property
    def executor_memory_gb(self) -> float | None: ...


class Footprint(NamedTuple):
    """What sizes of any kind can be compared by. The memory is the heap's, or a whole node's."""

    cores: int | None = None
    gb_per_core: float | None = None


def properties_in(config: Config) -> Mapping[str, str]:
    """The Spark properties that bear on size, without any value that Spark itself would refuse."""
    return Environment.from_properties(config).properties


def size_in(
    config: Config, platform: str | None, seen: Sized | None = None, *, is_resized: bool = False
) -> Size | None:
    """None if it cannot be told.

    `seen` is what a run really got, which fills in what is not written. Of a resized config it tells only the shape.
    """
    try:
        if "nodes" in config or "instance_type" in config:
            return Size.model_validate({key: config.get(key) for key in ("instance_type", "nodes")})
        return _in_executors(Environment.from_properties(config), platform, seen, is_resized)
    except ValidationError:
        return None


def footprint_of(size: Sized | None, types: Catalogue) -> Footprint:
    if size and size.nodes and (node := types.find(size.instance_type or "")):
        return Footprint(size.nodes * node.vcpus, node.memory_gb / node.vcpus)
    if size and size.executors and (cores := size.executor_cores):
        return Footprint(size.executors * cores, size.executor_memory_gb and size.executor_memory_gb / cores)
    return Footprint()


def _in_executors(written: Environment, platform: str | None, seen: Sized | None, is_resized: bool) -> Size:
    cores = written.count("spark.executor.cores") or (seen.executor_cores if seen else None) or 1
    has_heap = "spark.executor.memory" in written.properties
    heap_gb = written.executor(cores).heap_mb / 1024 if has_heap else seen and seen.executor_memory_gb
    by_cores = 0 if platform in ("yarn", "kubernetes") else math.ceil(written.count("spark.cores.max") / cores)
    seen_count = (seen.executors or 0) if seen and not is_resized else 0
    if is_dynamic_in(written.properties):
        # A cap of 900 says little about a job that takes 12.
        count = min(filter(None, (written.count(MAX_EXECUTORS), by_cores, seen_count)), default=0)
    else:
        # A standalone master takes no notice of the number of executors.
        count = by_cores or (0 if platform == "standalone" else written.count("spark.executor.instances")) or seen_count
    return Size.model_validate({"executors": count, "executor_cores": cores, "executor_memory_gb": heap_gb})
