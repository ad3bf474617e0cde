"""The few Spark properties that matter for sizing. The rest may hold passwords and keys, and are dropped."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from agora_predictor.eventlog.summary import ExecutorShape

_COUNT = re.compile(r"[0-9]{1,10}")
_SIZE = re.compile(r"[0-9]{1,15}[kmgt]?b?", re.IGNORECASE)
_FACTOR = re.compile(r"[0-9]{0,2}\.?[0-9]{1,9}")
_TIME = re.compile(r"[0-9]{1,10}(ms|s|m|min|h|d)?")
_SWITCH = re.compile(r"true|false", re.IGNORECASE)
_ATTEMPT_KEY = re.compile(r"[^/#\s]{1,350}/[^#\s]{1,350}#[^#\n]{1,500}")
_INSTANCE_TYPE = re.compile(r"[\w.-]{1,40}")

# A value is kept only if it looks like what its property is for.
_KEPT = {
    "spark.cores.max": _COUNT,
    "spark.default.parallelism": _COUNT,
    "spark.driver.cores": _COUNT,
    "spark.driver.memory": _SIZE,
    "spark.driver.memoryOverhead": _SIZE,
    "spark.dynamicAllocation.enabled": _SWITCH,
    "spark.dynamicAllocation.executorAllocationRatio": _FACTOR,
    "spark.dynamicAllocation.executorIdleTimeout": _TIME,
    "spark.dynamicAllocation.initialExecutors": _COUNT,
    "spark.dynamicAllocation.maxExecutors": _COUNT,
    "spark.dynamicAllocation.minExecutors": _COUNT,
    "spark.executor.cores": _COUNT,
    "spark.executor.instances": _COUNT,
    "spark.executor.memory": _SIZE,
    "spark.executor.memoryOverhead": _SIZE,
    "spark.executor.memoryOverheadFactor": _FACTOR,
    "spark.executor.pyspark.memory": _SIZE,
    "spark.kubernetes.memoryOverheadFactor": _FACTOR,
    "spark.kubernetes.resource.type": re.compile(r"java|python|r"),
    "spark.memory.fraction": _FACTOR,
    "spark.memory.offHeap.enabled": _SWITCH,
    "spark.memory.offHeap.size": _SIZE,
    "spark.scheduler.mode": re.compile(r"fifo|fair", re.IGNORECASE),
    "spark.speculation": _SWITCH,
    "spark.sql.adaptive.enabled": _SWITCH,
    "spark.sql.shuffle.partitions": _COUNT,
    "spark.submit.deployMode": re.compile(r"client|cluster"),
    "spark.task.cpus": _COUNT,
    "spark.yarn.executor.memoryOverhead": _SIZE,
    "spark.yarn.executor.memoryOverheadFactor": _FACTOR,
    "spark.yarn.isPython": _SWITCH,
}
_MANAGERS = {"yarn": "yarn", "k8s": "kubernetes", "spark:": "standalone", "local": "local"}
_VENDORS = ("databricks", "dataproc", "emr")
_EMR_OVERHEAD_FACTOR = 0.1875
_MB_PER_UNIT = {"b": 2.0**-20, "k": 2.0**-10, "m": 1.0, "g": 2.0**10, "t": 2.0**20}


@dataclass(frozen=True, slots=True)
class Environment:
    """What the environment event says about the cluster."""

    properties: Mapping[str, str] = field(default_factory=dict)
    cluster_manager: str | None = None
    vendor: str | None = None
    instance_type: str | None = None
    attempt_key: str | None = None

    @classmethod
    def from_properties(cls, logged: Mapping[str, object]) -> Self:
        values = {key: str(value).strip() for key, value in logged.items()}
        master = values.get("spark.master", "")
        node_type = values.get("spark.databricks.workerNodeTypeId", "")
        attempt_key = values.get("spark.agora.key", "")
        return cls(
            properties={key: values[key] for key, form in _KEPT.items() if form.fullmatch(values.get(key, ""))},
            cluster_manager=next((name for prefix, name in _MANAGERS.items() if master.startswith(prefix)), None),
            vendor=next((name for name in _VENDORS if any(key.startswith(f"spark.{name}.") for key in values)), None),
            instance_type=node_type if _INSTANCE_TYPE.fullmatch(node_type) else None,
            attempt_key=attempt_key if _ATTEMPT_KEY.fullmatch(attempt_key) else None,
        )

    def count(self, key: str) -> int:
        """The property as a whole number; 0 if it is not set."""
        return int(self.properties.get(key, 0))

    def executor(self, cores: int) -> ExecutorShape:
        overhead = self._first("spark.executor.memoryOverhead", "spark.yarn.executor.memoryOverhead")
        factor = self._first(
            "spark.executor.memoryOverheadFactor",
            "spark.yarn.executor.memoryOverheadFactor",
            "spark.kubernetes.memoryOverheadFactor",
        )
        extra_mb = _megabytes(self.properties.get("spark.executor.pyspark.memory", "0"))
        if self.properties.get("spark.memory.offHeap.enabled", "").lower() == "true":
            extra_mb += _megabytes(self.properties.get("spark.memory.offHeap.size", "0"), default_unit="b")
        return ExecutorShape(
            cores=cores,
            heap_mb=_megabytes(self.properties.get("spark.executor.memory", "1g")),
            overhead_mb=_megabytes(overhead) if overhead else None,
            overhead_factor=float(factor or (_EMR_OVERHEAD_FACTOR if self.vendor == "emr" else 0.1)),
            extra_mb=extra_mb,
        )

    def _first(self, *keys: str) -> str | None:
        return next((self.properties[key] for key in keys if key in self.properties), None)


def _megabytes(size: str, default_unit: str = "m") -> int:
    number = size.lower().rstrip("kmgtb")
    unit = size.lower()[len(number) :][:1] or default_unit
    return int(int(number) * _MB_PER_UNIT[unit])
