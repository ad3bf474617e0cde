"""The fields of Spark's events that the summary needs. The parser passes over all others without building them."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

Timestamp = Annotated[int, Meta(ge=-1, lt=2**45)]
"""Milliseconds since 1970; 0 or -1 where Spark does not know."""
Number = Annotated[int, Meta(gt=-(2**61), lt=2**61)]

_ACRONYMS = frozenset({"id", "cpu", "gc", "jvm"})
_ODD_KEYS = {
    "stage_ids": "Stage IDs",
    "parent_ids": "Parent IDs",
    "number_of_tasks": "Number of Tasks",
    "resource_profile_id": "Resource Profile Id",
    "exit_code": "ExitCode",
    "heap": "JVMHeapMemory",
    "managed": "OnHeapUnifiedMemory",
    "storage": "OnHeapStorageMemory",
    "jvm_off_heap": "JVMOffHeapMemory",
    "direct": "DirectPoolMemory",
    "rdd_info": "RDD Info",
    "number_of_partitions": "Number of Partitions",
    "query_id": "spark.sql.execution.id",
    "jvm_resident": "ProcessTreeJVMRSSMemory",
    "python_resident": "ProcessTreePythonRSSMemory",
    "other_resident": "ProcessTreeOtherRSSMemory",
}


def _spark_key(name: str) -> str:
    words = (word.upper() if word in _ACRONYMS else word.title() for word in name.split("_"))
    return _ODD_KEYS.get(name) or " ".join(words)


class Fields(Struct, rename=_spark_key, frozen=True, gc=False):
    """`stage_id` is read from the key "Stage ID"."""


class AnyEvent(Fields, frozen=True):
    event: str


class LogStart(Fields, frozen=True):
    spark_version: str | None = None


class EnvironmentUpdate(Fields, frozen=True):
    spark_properties: dict[str, Any]
    hadoop_properties: dict[str, Any] | None = None
    system_properties: dict[str, Any] | None = None


class ApplicationStart(Fields, frozen=True):
    timestamp: Timestamp
    app_id: str | None = None
    app_attempt_id: str | None = None
    app_name: str | None = None


class ApplicationEnd(Fields, frozen=True):
    timestamp: Timestamp
    exit_code: int | None = None


class ExecutorInfo(Fields, frozen=True):
    host: str | None = None
    total_cores: Annotated[int, Meta(ge=0, le=2**16)] | None = None
    resource_profile_id: Number = 0


class ResourceRequest(Fields, frozen=True):
    amount: Annotated[float, Meta(ge=0, le=2**40)] = 0


class ResourceProfileAdded(Fields, frozen=True):
    resource_profile_id: Number
    executor_resource_requests: dict[str, ResourceRequest] = {}
    """Memory is in MB."""
    task_resource_requests: dict[str, ResourceRequest] = {}


class ExecutorChange(Fields, frozen=True):
    executor_id: str
    timestamp: Timestamp | None = None
    executor_info: ExecutorInfo | None = None
    removed_reason: str | None = None


class MemoryUse(Fields, frozen=True):
    heap: Number = 0
    managed: Number = 0
    storage: Number = 0
    jvm_off_heap: Number = 0
    direct: Number = 0
    jvm_resident: Number = 0
    python_resident: Number = 0
    other_resident: Number = 0


class StageExecutorMetrics(Fields, frozen=True):
    executor_id: str
    executor_metrics: MemoryUse
    stage_id: Number = -1
    stage_attempt_id: Number = 0


class MemorySample(Fields, frozen=True):
    executor_metrics: MemoryUse | None = None


class ExecutorMetricsUpdate(Fields, frozen=True):
    executor_id: str | None = None
    executor_metrics_updated: tuple[MemorySample, ...] = ()


class JobProperties(Fields, frozen=True):
    query_id: Number | None = None


class JobStart(Fields, frozen=True):
    job_id: Number
    submission_time: Timestamp | None = None
    stage_ids: tuple[Number, ...] = ()
    properties: JobProperties | None = None


class Thrown(Fields, frozen=True):
    message: str | None = None


class JobResult(Fields, frozen=True):
    result: str
    exception: Thrown | None = None


class JobEnd(Fields, frozen=True):
    job_result: JobResult
    job_id: Number = -1
    completion_time: Timestamp | None = None


class RddInfo(Fields, frozen=True):
    name: str | None = None
    scope: str | None = None
    """The operator that made it."""
    number_of_partitions: Number = 0


class StageInfo(Fields, frozen=True):
    stage_id: Number
    stage_attempt_id: Number = 0
    number_of_tasks: Number = 0
    resource_profile_id: Number = 0
    parent_ids: tuple[Number, ...] = ()
    submission_time: Timestamp | None = None
    completion_time: Timestamp | None = None
    failure_reason: str | None = None
    rdd_info: tuple[RddInfo, ...] = ()


class StageChange(Fields, frozen=True):
    stage_info: StageInfo


class TaskEndReason(Fields, frozen=True):
    reason: str
    class_name: str | None = None
    description: str | None = None
    full_stack_trace: str | None = None
    loss_reason: str | None = None


class TaskInfo(Fields, frozen=True):
    index: Number = -1
    executor_id: str | None = None
    launch_time: Timestamp = 0
    finish_time: Timestamp = 0
    speculative: bool = False


class Transfers(Fields, frozen=True):
    """Any of a task's four groups of input and output metrics."""

    bytes_read: Number = 0
    bytes_written: Number = 0
    remote_bytes_read: Number = 0
    local_bytes_read: Number = 0
    fetch_wait_time: Number = 0
    shuffle_bytes_written: Number = 0


class TaskMetrics(Fields, frozen=True):
    executor_deserialize_time: Number = 0
    executor_cpu_time: Number = 0
    """In nanoseconds; the other times are in milliseconds."""
    jvm_gc_time: Number = 0
    peak_execution_memory: Number = 0
    memory_bytes_spilled: Number = 0
    disk_bytes_spilled: Number = 0
    input_metrics: Transfers | None = None
    output_metrics: Transfers | None = None
    shuffle_read_metrics: Transfers | None = None
    shuffle_write_metrics: Transfers | None = None


class TaskEnd(Fields, frozen=True):
    stage_id: Number
    task_end_reason: TaskEndReason
    stage_attempt_id: Number = 0
    task_info: TaskInfo | None = None
    task_metrics: TaskMetrics | None = None
    task_executor_metrics: MemoryUse | None = None


class SqlFields(Fields, rename="camel", frozen=True):
    """Spark SQL spells its keys in another way: `execution_id` is read from "executionId"."""


class PlanNode(SqlFields, frozen=True):
    node_name: str
    simple_string: str = ""
    children: "tuple[PlanNode, ...]" = ()


class PlanUpdate(SqlFields, frozen=True):
    spark_plan_info: Raw = Raw(b"null")


class QueryStart(PlanUpdate, frozen=True):
    execution_id: Number = -1
    physical_plan_description: str = ""


class QueryEnd(SqlFields, frozen=True):
    error_message: str | None = None


class DriverMetrics(SqlFields, frozen=True):
    accum_updates: tuple[tuple[int, int], ...] = ()
