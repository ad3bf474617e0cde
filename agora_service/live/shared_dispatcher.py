"""The dispatcher as the service's threads share it: behind a lock, given the time, and heard by the tasks that wait."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import islice

from agora_service.dispatch import Admission, Ask, Attempt, Dispatcher, InstanceKey, RunKey, TaskState

ASK_AGAIN = Admission("wait", "the service has to be asked again")

_PAUSE_S = 10.0
"""It is looked at every second, so a gap this long means that the process stood still."""

_REVIEWED_AT_A_TICK, _REVIEWING_S = 100, 0.005


class SharedDispatcher:
    """Nothing that blocks is done while the lock is held."""

    def __init__(self, dispatcher: Dispatcher, clock: Callable[[], float]) -> None:
        self._dispatcher, self._clock = dispatcher, clock
        self._lock = threading.Lock()
        self._now_s = clock()
        self._listeners: dict[InstanceKey, Future[Admission]] = {}

    @contextmanager
    def working(self) -> Iterator[tuple[Dispatcher, float]]:
        """Afterwards, the listening tasks that may start are told."""
        with self._lock:
            before_s, self._now_s = self._now_s, max(self._now_s, self._clock())
            if self._now_s - before_s > _PAUSE_S:
                self._dispatcher.resume(self._now_s)
            yield self._dispatcher, self._now_s
            for attempt, admission in self._dispatcher.start_held(self._now_s, self._listeners):
                self._tell(attempt.instance, admission)

    @contextmanager
    def reading(self) -> Iterator[Dispatcher]:
        with self._lock:
            yield self._dispatcher

    def admit(
        self, attempt: Attempt, ask: Ask, states: Mapping[RunKey, Iterable[TaskState]], *, listens: bool
    ) -> tuple[Admission, Future[Admission] | None]:
        """A task that `listens`, and has nothing to do but wait, also gets the answer to come."""
        with self.working() as (dispatcher, now_s):
            for key, tasks in states.items():
                dispatcher.note_states(key, tasks, now_s)
            self._tell(attempt.instance, ASK_AGAIN)  # It has given up on its last request.
            admission = dispatcher.admit(attempt, now_s, ask)
            if not (listens and _is_plain_wait(admission)):
                return admission, None
            return admission, self._listeners.setdefault(attempt.instance, Future())

    def stop_listening(self, attempt: Attempt, answer: Future[Admission]) -> None:
        """Nothing is granted to a task that would not hear of it."""
        with self._lock:
            if self._listeners.get(attempt.instance) is answer:
                del self._listeners[attempt.instance]

    def tick(self) -> None:
        """Listeners take turns to be looked at afresh, as if they had asked. One may be wanted to check on a run."""
        with self.working() as (dispatcher, now_s):
            dispatcher.advance(now_s)
            until = time.thread_time() + _REVIEWING_S
            for key in list(islice(self._listeners, _REVIEWED_AT_A_TICK)):
                if time.thread_time() > until:
                    break
                if _is_plain_wait(admission := dispatcher.review(key, now_s) or ASK_AGAIN):
                    self._listeners[key] = self._listeners.pop(key)
                else:
                    self._tell(key, admission)

    def dismiss_listeners(self) -> None:
        with self._lock:
            for key in list(self._listeners):
                self._tell(key, ASK_AGAIN)

    def _tell(self, key: InstanceKey, admission: Admission) -> None:
        if answer := self._listeners.pop(key, None):
            answer.set_result(admission)


def _is_plain_wait(admission: Admission) -> bool:
    return admission.decision == "wait" and not admission.check and admission is not ASK_AGAIN
