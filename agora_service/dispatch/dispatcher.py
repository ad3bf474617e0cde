"""Admits live tasks in their plan's order and within capacity. Any message may be repeated or lost."""

from collections import Counter
from collections.abc import Iterable, Mapping

from agora_service.dispatch.messages import Attempt, Mode, Outcome, RunKey
from agora_service.dispatch.run import Admission, AttemptRecord, Run, Step
from agora_service.model import Option, Plan
from agora_service.model.quantities import TOLERANCE

PATIENCE_S = 60.0
"""How long to wait for a plan, or for a task that shows no sign of coming: it may have been skipped or paused."""

GRANT_DURATIONS = 3
GRANT_SLACK_S = 600.0
"""A task that never reports its end loses its capacity after this many predicted durations, plus this slack."""

RETENTION_S = 24 * 3600.0


class Dispatcher:
    """The live runs that share one cluster. It is not thread-safe."""

    def __init__(self, capacity: Mapping[str, float]) -> None:
        self._capacity = capacity
        self._runs: dict[RunKey, Run] = {}
        self._grants: set[tuple[RunKey, str]] = set()

    def run(self, key: RunKey) -> Run | None:
        return self._runs.get(key)

    def submit(self, key: RunKey, mode: Mode, managed: Iterable[str], now_s: float) -> bool:
        """Take in a run. Return whether it is new, and so needs a plan."""
        self._forget_old_runs(now_s)
        if key in self._runs:
            return False
        self._runs[key] = Run(mode, frozenset(managed), submitted_s=now_s, last_event_s=now_s)
        return True

    def adopt_plan(self, key: RunKey, plan: Plan, steps: Mapping[str, Step], now_s: float) -> None:
        if run := self._runs.get(key):
            run.plan, run.steps, run.last_event_s = plan, steps, now_s

    def do_without_plan(self, key: RunKey, reason: str) -> None:
        if run := self._runs.get(key):
            run.steps, run.no_plan_reason = {}, reason

    def admit(self, attempt: Attempt, now_s: float, *, may_wait: bool = True) -> Admission:
        """Say whether a task may start. Once it is `go`, the answer stays the same until the task ends."""
        run = self._runs.get(attempt.run)
        if run is None:
            return Admission("submit", "the service does not know this run")
        if attempt.map_index >= 0:
            return Admission("go", "mapped tasks are not planned")
        record = self._record_of(run, attempt, now_s)
        if record.try_number > attempt.try_number or record.outcome is not None:
            return Admission("go", "this try has already ended")
        record.last_asked_s = now_s
        if record.admission is not None:
            return record.admission
        admission = self._decide(run, attempt, now_s)
        if admission.decision == "wait":
            if may_wait:
                return admission
            record.overdraft = True
            admission = Admission("go", f"it could not be held any longer, though {admission.reason}")
        record.admission, record.start_s, run.last_event_s = admission, now_s, now_s
        run.ended.discard(attempt.task_id)
        if run.mode == "apply" and attempt.task_id in run.managed:
            self._grants.add((attempt.run, attempt.task_id))
        return admission

    def finish(self, attempt: Attempt, outcome: Outcome, now_s: float) -> None:
        """Record how a try ended, and free its capacity."""
        run = self._runs.get(attempt.run)
        if run is None or attempt.map_index >= 0:
            return
        record = self._record_of(run, attempt, now_s)
        if record.try_number == attempt.try_number and record.outcome is None:
            record.outcome = outcome
            self.note_ended(attempt.run, [attempt.task_id], now_s)

    def note_ended(self, key: RunKey, task_ids: Iterable[str], now_s: float) -> None:
        """Stop waiting for tasks that Airflow says are over, and free their capacity."""
        if (run := self._runs.get(key)) is None:
            return
        for task_id in set(task_ids) - run.ended:
            run.ended.add(task_id)
            run.last_event_s = now_s
            self._grants.discard((key, task_id))
            if (record := run.attempts.get(task_id)) and record.running:
                record.end_s = now_s

    def in_use(self, now_s: float) -> dict[str, float]:
        """What the running tasks hold, overdrafts included."""
        used: Counter[str] = Counter()
        for key, task_id in self._grants:
            if option := _held_option(self._runs[key], task_id, now_s):
                used.update(option.demand)
        return dict(used)

    def _record_of(self, run: Run, attempt: Attempt, now_s: float) -> AttemptRecord:
        """The task's latest try. News of a later one ends the one before."""
        record = run.attempts.get(attempt.task_id)
        if record is None or record.try_number < attempt.try_number:
            record = run.attempts[attempt.task_id] = AttemptRecord(attempt.try_number, now_s, now_s)
            run.ended.discard(attempt.task_id)
            self._grants.discard((attempt.run, attempt.task_id))
        return record

    def _decide(self, run: Run, attempt: Attempt, now_s: float) -> Admission:
        if run.mode == "observe":
            return Admission("go", "this run is only observed")
        if attempt.task_id not in run.managed:
            return Admission("go", "nothing is known of this task's runtime")
        if run.steps is None:
            overdue = now_s - run.submitted_s >= PATIENCE_S
            return Admission("go", "the plan is late") if overdue else Admission("wait", "its run is being planned")
        if (step := run.steps.get(attempt.task_id)) is None:
            return Admission("go", f"its run has no plan: {run.no_plan_reason}")
        if awaited := [task_id for task_id in step.after if _worth_waiting_for(run, task_id, now_s)]:
            return Admission("wait", f"it is planned after {', '.join(awaited)}")
        is_retry = attempt.try_number > 1
        if short := self._short_of(step.as_written if is_retry else step.planned, now_s):
            return Admission("wait", f"the cluster is short of {', '.join(short)}")
        if is_retry:
            return Admission("go", "a retry uses its author's settings")
        return Admission("go", _why_chosen(step), step.planned.name, step.planned.config)

    def _short_of(self, option: Option, now_s: float) -> list[str]:
        """The resources that the option must wait for. One that is too big for the cluster gets it to itself."""
        if option.duration_s == 0:
            return []
        used = self.in_use(now_s)
        return [
            name
            for name, limit in self._capacity.items()
            if (wanted := min(option.demand.get(name, 0), limit)) and used.get(name, 0) + wanted > limit + TOLERANCE
        ]

    def _forget_old_runs(self, now_s: float) -> None:
        self._grants = {(key, task) for key, task in self._grants if not _has_lapsed(self._runs[key], task, now_s)}
        busy = {key for key, _ in self._grants}
        self._runs = {
            key: run for key, run in self._runs.items() if key in busy or now_s - run.last_event_s < RETENTION_S
        }


def _held_option(run: Run, task_id: str, now_s: float) -> Option | None:
    """The option whose demand a task holds now, if it holds any."""
    record, step = run.attempts.get(task_id), (run.steps or {}).get(task_id)
    if step is None or record is None or record.admission is None or record.start_s is None or not record.running:
        return None
    option = step.planned if record.admission.option else step.as_written
    expiry_s = record.start_s + GRANT_DURATIONS * option.duration_s + GRANT_SLACK_S
    return option if option.duration_s > 0 and now_s < expiry_s else None


def _has_lapsed(run: Run, task_id: str, now_s: float) -> bool:
    return run.steps is not None and _held_option(run, task_id, now_s) is None


def _worth_waiting_for(run: Run, task_id: str, now_s: float) -> bool:
    """Whether a task has yet to end, and there is a sign that it is running or on its way."""
    if task_id in run.ended:
        return False
    if now_s - run.last_event_s < PATIENCE_S:
        return True
    steps = run.steps or {}
    pending, seen = [task_id], {task_id} | run.ended
    while pending:
        current = pending.pop()
        record = run.attempts.get(current)
        is_held = record is not None and record.admission is None and now_s - record.last_asked_s < PATIENCE_S
        if is_held or _held_option(run, current, now_s):
            return True
        upstream = set(steps[current].upstream) - seen
        seen |= upstream
        pending.extend(upstream)
    return False


def _why_chosen(step: Step) -> str:
    reason = f"predicted to take {step.planned.duration_s:.0f} s"
    if step.planned.name == step.as_written.name:
        return reason
    return f"{reason}, against {step.as_written.duration_s:.0f} s on {step.as_written.name!r}"
