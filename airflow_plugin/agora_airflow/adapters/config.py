"""The keys and values of a config: one flat mapping that describes a size on any platform."""

import re
from collections.abc import Mapping

from agora_airflow.adapters.errors import NotKnownYetError, RefusedError
from agora_airflow.memory import mebibytes

Config = Mapping[str, object]

INSTANCE_TYPE = "instance_type"
NODES = "nodes"
TIER = "tier"

INSTANCES = "spark.executor.instances"
CORES = "spark.executor.cores"
MEMORY = "spark.executor.memory"
OVERHEAD = "spark.executor.memoryOverhead"
TOTAL_CORES = "spark.cores.max"
TASK_CORES = "spark.task.cpus"
DRIVER_CORES = "spark.driver.cores"
DRIVER_MEMORY = "spark.driver.memory"
DRIVER_OVERHEAD = "spark.driver.memoryOverhead"
DYNAMIC = "spark.dynamicAllocation.enabled"
DYNAMIC_MIN = "spark.dynamicAllocation.minExecutors"
DYNAMIC_INITIAL = "spark.dynamicAllocation.initialExecutors"
DYNAMIC_MAX = "spark.dynamicAllocation.maxExecutors"

COUNT_KEYS = frozenset({INSTANCES, TOTAL_CORES, DYNAMIC, DYNAMIC_MIN, DYNAMIC_INITIAL, DYNAMIC_MAX})
SHAPE_KEYS = frozenset(
    {CORES, MEMORY, OVERHEAD, TASK_CORES, DRIVER_CORES, DRIVER_MEMORY, DRIVER_OVERHEAD}
    | {"spark.executor.memoryOverheadFactor", "spark.executor.pyspark.memory", "spark.memory.offHeap.size"}
)
SIZE_KEYS = COUNT_KEYS | SHAPE_KEYS | {INSTANCE_TYPE, NODES, TIER}

# The service's name for keeping each of these as it is.
PINS = {
    INSTANCE_TYPE: "instance_type",
    NODES: "nodes",
    INSTANCES: "executors",
    CORES: "executor_cores",
    MEMORY: "executor_memory",
}

MASKED_TEMPLATE = "8070605040302010807"
"""Stands for a template in a document. Digits are valid in YAML, JSON and Python, in quotes or not."""


def is_known(value: object) -> bool:
    """Whether a value is a plain one, and not a template or an XCom that is still to be filled in."""
    is_plain = isinstance(value, str | int | float)
    return is_plain and not any(mark in str(value) for mark in ("{{", "{%", MASKED_TEMPLATE))


def text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def size_in(settings: Config) -> dict[str, str]:
    """Only the size: an operator's other settings may hold secrets."""
    return {key: text(value) for key, value in settings.items() if key in SIZE_KEYS and is_known(value)}


def spark_only(config: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in config.items() if key.startswith("spark.")}


def whole_number(name: str, value: object, *, least: int = 1) -> int:
    if not is_known(value):
        raise NotKnownYetError(f"{name} is not known before the task runs.")
    if not re.fullmatch("[0-9]{1,10}", text(value)) or int(text(value)) < least:
        raise RefusedError(f"{name} is {text(value)!r}. Make it a whole number of {least} or more.")
    return int(text(value))


def count_in(settings: Config, key: str, *, least: int = 1) -> int | None:
    return whole_number(key, settings[key], least=least) if key in settings else None


def megabytes(name: str, value: object) -> float:
    """Refuses what Spark would, such as 1.5g or 4Gi."""
    size = mebibytes(text(value))
    if size is None or not re.fullmatch("[0-9]{1,12}([kmgt]b?)?", text(value).lower()):
        raise RefusedError(f"{name} is {text(value)!r}. Write it as a whole number and a unit, such as 4g or 4608m.")
    return size
