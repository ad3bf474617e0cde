"""Spreads the reading of logs, and the advice on them, over the machine's cores."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from typing import TypeVar

from agora_service.model import ProblemError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_LARGEST_BATCH = 8
_BATCHES_FOR_EACH = 32


class Workers:
    """Without a pool, the work is done in this process."""

    def __init__(self, pool: ProcessPoolExecutor | None, count: int) -> None:
        self._pool, self._count = pool, count

    def each(self, work: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
        """As they end. Items that are in order of size are dealt out, so that no batch has all the large ones."""
        if self._pool is None:
            yield from map(work, items)
            return
        batches = min(len(items), max(self._count * _BATCHES_FOR_EACH, len(items) // _LARGEST_BATCH))
        for done in as_completed([self._pool.submit(_all, work, items[at::batches]) for at in range(batches)]):
            yield from done.result()


@contextmanager
def working(count: int, *, may_fork: bool) -> Iterator[Workers]:
    """A fork saves half a second of imports, but would copy the locks of any other thread, as of a store's client."""
    if count <= 1:
        yield Workers(None, 1)
        return
    forks = may_fork and sys.platform == "linux" and threading.active_count() == 1
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork" if forks else "spawn"), _begin)
    try:
        pool.submit(int)  # The forks are made now, before a progress bar has its thread.
        yield Workers(pool, count)
    except BrokenExecutor:
        raise ProblemError("A process that read logs has died, perhaps for lack of memory. Try --workers 1.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _all(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    return list(map(work, items))


def _begin() -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    gc.freeze()  # Or each collection would go through every module, and so copy a fork's pages.
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it at once, with no traceback.
    threading.Thread(target=end_with_parent, daemon=True).start()
