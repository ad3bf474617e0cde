"""The figures of an event log that are stored beside its summary, so that runs are compared without opening it."""

from agora_predictor import EventLog
from agora_service.model.quantities import SHORTEST_RUNTIME_S


def figures_of(log: EventLog) -> dict[str, object]:
    """By column of `event_logs`."""
    return {
        "complete": log.complete,
        "out_of_memory": log.out_of_memory,
        "runtime_s": max(log.observed_s, SHORTEST_RUNTIME_S),
        "work_s": max(log.runtime_s, SHORTEST_RUNTIME_S),
        "waiting_s": log.waiting_s,
        "core_seconds": log.core_seconds,
        "gb_seconds": log.memory_mb_seconds / 1024,
        "scales": log.scales,
        "stages": len({stage.stage_id for stage in log.stages}),
        "task_seconds": sum(stage.useful_ms for stage in log.stages) / 1000 if log.replayable else None,
        "driver_s": log.driver_s,
        "spilled_gb": log.disk_spilled_bytes / 2**30,
    }
