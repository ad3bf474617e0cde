"""Which of a task's earlier runs a resized one may be compared with."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping

from agora_service.report.savings import Gap
from agora_service.sizing.configs import size_in
from agora_service.storage.resized_runs import RunRow

_LATEST = 10
_REMEMBERED = 200
_LIKE_INPUT_FACTOR = 1.25


class References:
    """A task's good runs as written, added oldest first."""

    def __init__(self) -> None:
        self._by_instance: defaultdict[int, deque[RunRow]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))

    def add(self, run: RunRow) -> None:
        self._by_instance[_instance(run)].appendleft(run)

    def of(self, run: RunRow) -> list[RunRow] | Gap:
        """The latest that are like it but for its size, or why there are none."""
        if not (earlier := self._by_instance[_instance(run)]):
            return "no_earlier_runs"
        # The plugin times a whole task, and a log only its Spark application, so like is set beside like if it can be.
        reported = [each for each in earlier if each.resized is not None and each.written == run.written]
        others = (each for each in earlier if each.resized is None and _ran_on(each, run.written or {}, run.platform))
        if like := _with_like_input(reported, run.input_gb):
            return like
        same_size = [*reported, *others]
        return _with_like_input(same_size, run.input_gb) or ("input_changed" if same_size else "written_size_changed")


def runtime_beside(reference: RunRow, run: RunRow) -> float:
    """A run that read more is cut in proportion, or less data would pass for a saving. None is ever scaled up."""
    share = min(run.input_gb / reference.input_gb, 1) if run.input_gb and reference.input_gb else 1
    return (reference.runtime_s or 0.0) * share


def _instance(run: RunRow) -> int:
    return -1 if run.map_index is None else run.map_index


def _ran_on(run: RunRow, written: Mapping[str, str], platform: str | None) -> bool:
    """What is not written is taken to be as the run had it, as sizing does. A tier's name says nothing of a size."""
    if size_in(written, platform) is None and "tier" in written:
        return False
    if (size := size_in(written, platform, run)) is None:
        return False
    if size.nodes:
        return (size.instance_type, size.nodes) == (run.instance_type, run.nodes)
    heap_gb, its_gb = size.executor_memory_gb, run.executor_memory_gb
    same_heap = not (heap_gb and its_gb) or math.isclose(heap_gb, its_gb, rel_tol=0.01)
    return same_heap and (size.executors, size.executor_cores) == (run.executors, run.executor_cores)


def _with_like_input(runs: Iterable[RunRow], input_gb: float | None) -> list[RunRow]:
    """Where sizes are known, a run of an unknown one is not compared."""
    like = list(runs)
    if input_gb and any(run.input_gb for run in like):
        least_gb, most_gb = input_gb / _LIKE_INPUT_FACTOR, input_gb * _LIKE_INPUT_FACTOR
        like = [run for run in like if least_gb <= (run.input_gb or 0) <= most_gb]
    return like[:_LATEST]
