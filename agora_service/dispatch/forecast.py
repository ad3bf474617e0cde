"""When live tasks will start and end, going by what has really happened since they were planned."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from agora_service.dispatch.admission import awaited_by
from agora_service.dispatch.choice import choose
from agora_service.dispatch.dag_run import AttemptRecord, DagRun
from agora_service.dispatch.ledger import Amounts
from agora_service.dispatch.messages import TaskKey
from agora_service.dispatch.residual_dag import OVERRUN_SHARE_LEFT, ResidualDag
from agora_service.dispatch.state import DispatchState
from agora_service.model import Option
from agora_service.model.quantities import TOLERANCE

_FORESIGHT = 64
"""How many of other runs' next starts and ends are followed. Later ones are taken to go as planned."""


class Span(NamedTuple):
    start_s: float
    end_s: float


class Forecast:
    """For one moment. A task starts once its upstreams and `after` tasks have ended, and running tasks leave room."""

    def __init__(self, state: DispatchState) -> None:
        self._state, self._now_s = state, state.now_s
        self._spans: dict[TaskKey, Span] = {}

    def end_s(self, run: DagRun) -> float | None:
        """None until it has a plan, or is known to get none."""
        if run.prepared is None or run.awaits_plan:
            return None
        left = (task_id for task_id in run.graph.tasks if task_id not in run.ended)
        end_s = max((self.span(run, task_id).end_s for task_id in left), default=self._now_s)
        # Only its baseline knows how observed runs hold each other up.
        return max(end_s, run.baseline_end_s or 0.0) if run.mode == "observe" and not run.attempts else end_s

    def span(self, run: DagRun, task_id: str) -> Span:
        """Of a task in its graph that has not ended."""
        wanted = TaskKey(run.key, task_id)
        stack, earlier = [wanted], dict[TaskKey, list[TaskKey]]()
        while stack:  # A chain may be longer than Python recurses.
            key = stack[-1]
            its_run = run if key.run == run.key else self._state.runs[key.run]
            if key in self._spans:
                stack.pop()
            elif key not in earlier:
                earlier[key] = list(self._earlier(its_run, key.task_id))
                stack += (other for other in earlier[key] if other not in earlier and self._is_followed(other, key))
            else:
                ready_s = max((self._known_end_s(other, key) for other in earlier[key]), default=self._now_s)
                self._spans[key] = self._span_from(its_run, key.task_id, max(ready_s, self._now_s))
        return self._spans[wanted]

    def _earlier(self, run: DagRun, task_id: str) -> Iterator[TaskKey]:
        if task_id not in run.attempts:  # One that has asked needs nothing more of its upstreams.
            yield from (TaskKey(run.key, other) for other in run.graph.upstream[task_id] if other not in run.ended)
        if run.mode == "apply":
            yield from awaited_by(self._state, run, task_id)

    def _is_followed(self, key: TaskKey, by: TaskKey) -> bool:
        return key.run == by.run or key in self._next_to_start or key in self._state.ledger.instances

    def _known_end_s(self, key: TaskKey, by: TaskKey) -> float:
        if self._is_followed(key, by) and key in self._spans:
            return self._spans[key].end_s
        step = self._state.runs[key.run].step(key.task_id) if key.run in self._state.runs else None
        return max(step.end_s, self._now_s + step.end_s - step.start_s) if step else self._now_s

    def _span_from(self, run: DagRun, task_id: str, ready_s: float) -> Span:
        records = run.records(task_id)
        if not (records or run.traits_of(task_id).managed):
            return self._unseen_span(run, task_id, ready_s)
        ends_s = sorted(self._try_end_s(run, task_id, record) for record in records if record.running)
        to_start = run.instances(task_id) - len(ends_s) - sum(record.is_final for record in records)
        if to_start <= 0:
            return Span(self._now_s, max(ends_s, default=self._now_s))
        option, step = _next_option(run, task_id), run.step(task_id)
        if run.is_dispatched(task_id):
            ready_s = max(ready_s, self._room_s(option))
            # No edge tells of a wait in Airflow, for another run's end or for a slot.
            if step and not records and (task_id in run.missing or not run.graph.upstream[task_id]):
                ready_s = max(ready_s, step.start_s)
        capacity = self._state.ledger.capacity if run.mode == "apply" else {}
        width = ResidualDag(run, "", capacity, self._now_s).width(task_id, option, to_start + len(ends_s))
        free = max(width - len(ends_s), 0)
        waves, last = divmod(to_start - 1, free + len(ends_s))
        first_s, last_s = (ready_s if lane < free else max(ends_s[lane - free], ready_s) for lane in (0, last))
        return Span(first_s, max([last_s + (waves + 1) * option.duration_s, *ends_s]))

    def _unseen_span(self, run: DagRun, task_id: str, ready_s: float) -> Span:
        """A sensor, for one, starts and ends without a word."""
        if task_id in run.missing or any(other in run.attempts for other in run.graph.downstream[task_id]):
            return Span(self._now_s, self._now_s)
        start_s = self._state.due_since_s.get(TaskKey(run.key, task_id), ready_s)
        return Span(start_s, max(start_s + run.graph.option(task_id).duration_s, self._now_s))

    def _try_end_s(self, run: DagRun, task_id: str, record: AttemptRecord) -> float:
        """One that has overrun is taken to need as much again, up to the share that a plan allows it."""
        start_s = self._now_s if record.start_s is None else record.start_s
        end_s = start_s + run.booked_option(task_id, record).duration_s
        if end_s >= self._now_s:
            return end_s
        return self._now_s + min(self._now_s - end_s, OVERRUN_SHARE_LEFT * (self._now_s - start_s))

    def _room_s(self, option: Option) -> float:
        """When the tasks that are running now will have left room for it."""
        spare, room_s = self._state.ledger.spare_after(option), self._now_s
        for end_s, amounts in self._releases if self._state.ledger.short_of(option) else ():
            spare, room_s = {name: amount + amounts.get(name, 0.0) for name, amount in spare.items()}, end_s
            if min(spare.values()) >= -TOLERANCE:
                break
        return room_s

    @cached_property
    def _releases(self) -> list[tuple[float, Amounts]]:
        state, releases = self._state, []
        for key in state.ledger.ends.first(_FORESIGHT):
            run = state.runs[key.run]
            end_s = self._try_end_s(run, key.task_id, run.attempts[key.task_id][key.map_index])
            releases.append((end_s, state.ledger.grants[key]))
        return sorted(releases, key=lambda release: release[0])

    @cached_property
    def _next_to_start(self) -> set[TaskKey]:
        return set(self._state.agenda.first(_FORESIGHT))


def _next_option(run: DagRun, task_id: str) -> Option:
    """Most retries run as written."""
    records, step = run.records(task_id), run.step(task_id)
    if run.mode == "observe" or step is None:
        return run.graph.option(task_id)
    if held := next((record for record in records if record.held), None):
        return choose(run, task_id, held).option
    return run.graph.option(task_id, step.option if len(records) < run.instances(task_id) else None)
