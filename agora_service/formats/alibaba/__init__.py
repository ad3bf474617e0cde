"""Reads Alibaba's cluster traces of any size, as jobs in the order of their arrival."""

from agora_service.formats.alibaba.jobs import TraceJob, TraceTask
from agora_service.formats.alibaba.rows import is_trace
from agora_service.formats.alibaba.trace import Trace, open_trace

__all__ = ["Trace", "TraceJob", "TraceTask", "is_trace", "open_trace"]
