"""Follows a log's samples of memory, and tells from its errors what ran out."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal

from agora_predictor.eventlog.schema import MemoryUse, TaskEndReason

MemoryFailure = Literal["heap", "container", "driver"]

# How the JVM, Spark, YARN, Kubernetes and EMR Serverless each say it. These prove nothing: exit code 137, which is any
# kill, though Kubernetes adds "possible container OOM"; and a launch command's -XX:OnOutOfMemoryError and the like.
_ERROR = re.compile(r"\b(Spark)?OutOf(Direct)?Memory(Error|Exception)\b.*")
_KILLED = re.compile(
    r"\boom.?kill(ed|er)\b(?!\W+false)|(exceeding|beyond)( the)?( '?\w+'?)? memory limit"
    r"|memory usage exceeded configured memory",
    re.IGNORECASE,
)
_EXIT_CODE = 52
_EXITED = re.compile(rf"\b(exit ?(code|status)|exited with code)( is)?\W{{1,3}}{_EXIT_CODE}\b", re.IGNORECASE)
_CAUSE = re.compile(r"^Caused by: [\w.]*OutOf\w*Memory.*", re.MULTILINE)
_OUTSIDE_HEAP = re.compile(r"direct ?(buffer )?memory|native (thread|memory)|map failed|arrow", re.IGNORECASE)
# The JVM's own limits, which are the same at any size.
_FIXED_LIMIT = re.compile(r"Metaspace|Compressed class space|PermGen|exceeds VM limit")
_NO_ROOM_TO_BROADCAST = "Not enough memory to build and broadcast"


@dataclass(slots=True)
class _Peaks:
    """One JVM's, in bytes. Each may be from another moment."""

    heap: int = 0
    managed: int = 0
    storage: int = 0
    jvm_off_heap: int = 0
    jvm_resident: int = 0
    others_resident: int = 0
    resident: int = 0

    def note(self, use: MemoryUse) -> None:
        others = use.python_resident + use.other_resident
        self.heap = max(self.heap, use.heap)
        self.managed = max(self.managed, use.managed)
        self.storage = max(self.storage, use.storage)
        if use.jvm_resident:
            self.jvm_off_heap = max(self.jvm_off_heap, use.jvm_off_heap + use.direct)
            self.jvm_resident = max(self.jvm_resident, use.jvm_resident)
        self.others_resident = max(self.others_resident, others)
        self.resident = max(self.resident, use.jvm_resident + others)

    @property
    def outside_heap(self) -> int:
        """0 without the resident size, since the JVM's own figures leave out native code and Python."""
        return max(self.jvm_resident - self.heap, self.jvm_off_heap) + self.others_resident if self.jvm_resident else 0


class MemoryTracker:
    def __init__(self) -> None:
        self.executors_ran_out = self.driver_ran_out = False
        self._explained: list[MemoryFailure | None] = []
        self._driver_heap = 0
        self._executors: defaultdict[str | None, _Peaks] = defaultdict(_Peaks)

    def note_executor(self, executor_id: str | None, use: MemoryUse) -> None:
        if use.heap > 0:  # All zeros means that no sample was taken.
            self._executors[executor_id].note(use)

    def note_driver(self, use: MemoryUse) -> None:
        self._driver_heap = max(self._driver_heap, use.heap)

    def note_loss(self, reason: str | None) -> bool:
        """Return whether a task or an executor that was lost for this reason had run out of memory."""
        if error := _ERROR.search(reason or ""):
            outside: MemoryFailure = "container" if _OUTSIDE_HEAP.search(error[0]) else "heap"
            self._explained.append(None if _FIXED_LIMIT.search(error[0]) else outside)
        elif _KILLED.search(reason or ""):
            self._explained.append("container")
        elif not _EXITED.search(reason or ""):
            return False
        self.executors_ran_out = True
        return True

    def note_failed_task(self, why: TaskEndReason) -> bool:
        """The same. A message alone proves nothing, since it may quote the job's data."""
        if why.class_name and _ERROR.search(why.class_name):
            return self.note_loss(f"{why.class_name}: {why.description}")
        cause = _CAUSE.search(why.full_stack_trace or "")
        return self.note_loss(cause[0] if cause else why.loss_reason)

    def note_failed_action(self, message: str | None) -> bool:
        """Return whether the driver ran out. A job's or a query's error is its own, unless it passes on a task's."""
        if not message or "Lost task" in message or "ShuffleMapStage" in message:
            return False
        ran_out = bool(_ERROR.search(message)) or _NO_ROOM_TO_BROADCAST in message
        self.driver_ran_out |= ran_out
        return ran_out

    def note_exit(self, exit_code: int | None) -> None:
        self.driver_ran_out |= exit_code == _EXIT_CODE and not self.executors_ran_out

    def failure(self, *, is_local: bool) -> MemoryFailure | None:
        """The last that the log explains. An executor exits with the same code after any of the JVM's errors."""
        if self.driver_ran_out:
            return "driver"
        if not self.executors_ran_out:
            return None
        failure = self._explained[-1] if self._explained else "heap"
        return "driver" if is_local and failure == "heap" else failure

    def peaks_mb(self) -> dict[str, Any]:
        """By field of `EventLog`."""

        def most(figure: str) -> int | None:
            return max((megabytes(getattr(each, figure)) for each in self._executors.values()), default=None)

        return {
            "peak_heap_mb": most("heap"),
            "peak_managed_mb": most("managed"),
            "peak_storage_mb": most("storage"),
            "peak_process_mb": most("resident") or None,
            "peak_outside_heap_mb": most("outside_heap") or None,
            "peak_driver_heap_mb": megabytes(self._driver_heap) or None,
        }


def megabytes(size: int) -> int:
    return -(-size // 2**20)
