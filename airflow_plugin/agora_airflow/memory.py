"""Whether a change of size leaves a job less memory, as far as can be seen from the two configs."""

import re
from collections.abc import Mapping

Config = Mapping[str, object]

_JVM_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgtp])i?b?|(b))?", re.IGNORECASE)
_MEBIBYTES = {"b": 2.0**-20, "k": 2.0**-10, "m": 1.0, "g": 2.0**10, "t": 2.0**20, "p": 2.0**30}
_CORES = "spark.executor.cores"
_EXECUTOR_MEMORY = ("spark.executor.memory", "spark.executor.memoryOverhead")
_DRIVER_MEMORY = ("spark.driver.memory", "spark.driver.memoryOverhead")

# The classes of machine on AWS, Google Cloud and Azure, from the least memory per core to the most.
_INSTANCE_CLASSES = (
    re.compile(r"c\d.*\..*|.*-highcpu-.*|Standard_F.*"),
    re.compile(r"m\d.*\..*|.*-standard-.*|Standard_D.*"),
    re.compile(r"[rixz]\d.*\..*|.*-highmem-.*|Standard_[EL].*"),
)


def mebibytes(size: object) -> float | None:
    """A size as Spark writes it, such as `4g`. A bare number is in MiB."""
    if not (match := _JVM_SIZE.fullmatch(str(size).strip())):
        return None
    return float(match[1]) * _MEBIBYTES[(match[2] or match[3] or "m").lower()]


def cuts_memory(written: Config, planned: Config) -> bool:
    """What only the cluster's defaults say is not known here. The service has seen it in the event logs."""
    after = {**written, **planned}
    more_cores = _growth(written, after, _CORES)
    return (
        any(_growth(written, after, name) < more_cores for name in _EXECUTOR_MEMORY if name in written)
        or (more_cores > 1 and _EXECUTOR_MEMORY[0] not in after)
        or any(_growth(written, after, name) < 1 for name in _DRIVER_MEMORY)
        or _is_leaner(after.get("instance_type"), than=written.get("instance_type"))
    )


def _growth(before: Config, after: Config, name: str) -> float:
    old, new = mebibytes(before.get(name)), mebibytes(after.get(name))  # A count reads as itself.
    return new / old if old and new is not None else 1.0


def _is_leaner(instance_type: object, than: object) -> bool:
    new, old = (
        next((rank for rank, names in enumerate(_INSTANCE_CLASSES) if names.fullmatch(str(each))), None)
        for each in (instance_type, than)
    )
    return new is not None and old is not None and new < old
