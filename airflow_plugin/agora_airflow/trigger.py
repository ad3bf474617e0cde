"""Waits for a held task's turn in the triggerer, so that the task takes no worker slot.

Airflow stores the trigger's class path and arguments with each deferred task, so they must outlast an upgrade.
"""

import asyncio
import math
import resource
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from agora_airflow import compat
from agora_airflow.client import SUBMIT, WAIT, Admission, Client, ServiceError
from agora_airflow.safety import tolerated
from agora_airflow.settings import APPLY, load_settings

# Reading states is work for Airflow's database, which a service that keeps asking must not multiply.
_SHORTEST_TIME_BETWEEN_CHECKS_S = 2.0

SHORTEST_DEFERRAL_S = 10.0
"""Airflow 3 can fail a task that comes back within about 5 s of leaving its worker (apache/airflow#72716)."""

POLL_INTERVAL_S = 1.0
"""The least time from one question to the next, for a service that answers at once."""

LONGEST_WAIT_S = 45.0
"""How long the service may keep a question open. Load balancers commonly cut a silent connection after 60 s."""

_open_questions: set[object] = set()


@dataclass
class Inquiry:
    """One task's repeated question: may I start? It is put on the worker first, and then by the trigger."""

    client: Client
    facts: Mapping[str, Any]
    """The part of the question that stays the same."""
    hold_until_s: float
    """The Unix time at which the task starts, whatever the service says."""
    states: list[dict[str, Any]] = field(default_factory=list)
    """What goes with the next question."""
    submit_run: Callable[[], None] | None = None
    """Only a worker can describe its run. A new leader may ask for that at any point of a hold."""
    _to_check: tuple[tuple[str, str], ...] = ()
    _next_check_s: float = 0.0
    _asked_s: float = -math.inf
    _due_s: float = math.inf
    _outage_since_s: float | None = None

    @property
    def hold_s(self) -> float:
        return max(0.0, self.hold_until_s - time.time())

    @property
    def check_is_due(self) -> bool:
        return bool(self._to_check) and time.monotonic() >= self._next_check_s

    def check(self) -> None:
        """Read the states that the service last asked for. It talks to Airflow, so not on any thread."""
        self._next_check_s = time.monotonic() + _SHORTEST_TIME_BETWEEN_CHECKS_S
        self.states, self._to_check = read_states(self._to_check), ()

    def pause_s(self, interval_s: float) -> float:
        """What is left of an interval since the last question. Nothing, after one that was kept open."""
        return max(0.0, self._asked_s + interval_s - time.monotonic())

    def ask(self, *, may_wait: bool = True) -> Admission:
        return self._ask(0.0, may_wait=may_wait)

    def wait(self, longest_s: float) -> Admission:
        """Ask for a task that is held, and let the service take up to this long over its answer."""
        try:
            return self._ask(longest_s)
        except ServiceError as error:
            return self._bear(error, self.client.settings.max_outage_s)

    async def wait_on_loop(self, longest_s: float) -> Admission:
        try:
            return self._hear(await self.client.ask_on_loop(self._question(longest_s)))
        except ServiceError as error:
            return self._bear(error, self.client.settings.max_outage_s)

    def insist(self, patience_s: float) -> Admission:
        """Ask until the service itself answers, for at most this long."""
        while True:
            try:
                return self.ask()
            except ServiceError as error:
                self._bear(error, min(patience_s, self.hold_s, self.client.settings.max_outage_s))
            time.sleep(self.pause_s(POLL_INTERVAL_S))

    def _ask(self, longest_s: float, *, may_wait: bool = True) -> Admission:
        admission = self._hear(self.client.ask(self._question(longest_s, may_wait=may_wait)))
        if admission.decision != SUBMIT or self.submit_run is None:
            return admission
        self.submit_run()
        return self._hear(self.client.ask(self._question(0.0, may_wait=may_wait)))

    def _question(self, longest_s: float, *, may_wait: bool = True) -> dict[str, Any]:
        now_s, hold_s = time.monotonic(), self.hold_s if may_wait else 0.0
        states, self.states = self.states, []
        if self._outage_since_s is not None:  # Or a service that hangs would seem to be keeping the question open.
            longest_s = 0.0
        elif self._to_check:  # It is still owed these states.
            longest_s = min(longest_s, self._next_check_s - now_s)
        wait_s = max(0.0, min(longest_s, hold_s, LONGEST_WAIT_S))
        self._asked_s, self._due_s = now_s, now_s + wait_s
        return {**self.facts, "may_wait": hold_s > 0, "hold_s": hold_s, "wait_s": wait_s, "states": states}

    def _hear(self, admission: Admission) -> Admission:
        self._to_check, self._outage_since_s = admission.check, None
        return admission

    def _bear(self, error: ServiceError, patience_s: float) -> Admission:
        """One slow answer, or a restart of the service, should not release every held task at once."""
        now_s = time.monotonic()
        if self._outage_since_s is None:  # Silence before an answer is due is no outage.
            self._outage_since_s = min(now_s, self._due_s)
        if now_s - self._outage_since_s >= patience_s:
            raise error
        return Admission(WAIT, "the service does not answer")


class AdmissionTrigger(BaseTrigger):
    """Fires when the task may start, when the service stops answering, or at the earlier of the two Unix times."""

    def __init__(
        self, facts: dict[str, Any], hold_until_s: float, renew_at_s: float | None = None, **_newer: object
    ) -> None:
        # A worker may have a newer plugin. A trigger that cannot be made ends at once, which can fail its task.
        super().__init__()  # type: ignore[no-untyped-call]
        self.facts = facts
        self.hold_until_s = hold_until_s
        self.renew_at_s = renew_at_s

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"facts": self.facts, "hold_until_s": self.hold_until_s, "renew_at_s": self.renew_at_s}
        return f"{__name__}.AdmissionTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        reason, _ = await asyncio.gather(self._wait(), asyncio.sleep(SHORTEST_DEFERRAL_S))
        yield TriggerEvent(reason)

    async def _wait(self) -> str:
        try:
            settings = await sync_to_async(load_settings)()
            if settings.mode != APPLY:
                return f"[agora] mode is {settings.mode}"
            return await _hold(Inquiry(Client(settings), self.facts, self.hold_until_s), self.renew_at_s or math.inf)
        except Exception as error:
            return str(error)


def read_states(runs: Iterable[tuple[str, str]]) -> list[dict[str, Any]]:
    """A run that cannot be read is left out: one with no tasks would mean that it is gone."""
    states = []
    for dag_id, run_id in runs:
        with tolerated(f"the task states of {dag_id} cannot be read, so a hold may last longer"):
            rows = compat.airflow().task_states(dag_id, run_id)
            tasks = [{"task_id": task_id, "map_index": index, "state": state} for task_id, index, state in rows]
            states.append({"dag_id": dag_id, "run_id": run_id, "tasks": tasks})
    return states


async def _hold(inquiry: Inquiry, renew_at_s: float) -> str:
    while inquiry.hold_s > 0:
        if time.time() >= renew_at_s:
            return "the deferral is to be renewed"
        if inquiry.check_is_due:
            await sync_to_async(inquiry.check)()
        with _time_to_stay_open() as longest_s:
            admission = await inquiry.wait_on_loop(min(longest_s, renew_at_s - time.time()))
        # The renewal submits a run that the service has lost. Firing before it would end the hold.
        if admission.decision != WAIT and not (admission.decision == SUBMIT and renew_at_s < math.inf):
            return "the service has answered"
        await asyncio.sleep(inquiry.pause_s(POLL_INTERVAL_S))
    return "the longest hold is over"


@contextmanager
def _time_to_stay_open() -> Iterator[float]:
    """An open question takes one of the triggerer's files. Past a third of those, held tasks poll instead."""
    most_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    question = object()
    if most_files == resource.RLIM_INFINITY or len(_open_questions) < most_files // 3:
        _open_questions.add(question)
    try:
        yield math.inf if question in _open_questions else 0.0
    finally:
        _open_questions.discard(question)
