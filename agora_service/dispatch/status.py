"""A run's planned and real course, for people to read. Times are on the dispatcher's clock."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from agora_service.dispatch.admission import awaited_by
from agora_service.dispatch.dag_run import AttemptRecord, DagRun, outcome_of_run, outcome_of_task
from agora_service.dispatch.messages import Config, Mode, Outcome, RunOutcome, TaskKey
from agora_service.dispatch.state import DispatchState
from agora_service.model.problem import RESCUE

_MISSED_DEADLINE = (
    "No plan was found that meets its deadline without making another DAG later than it may be, "
    "so it is planned to end as early as it can."
)


@dataclass(frozen=True, slots=True)
class TaskName:
    """Names one task of one run."""

    dag_id: str
    run_id: str
    task_id: str


@dataclass(frozen=True, slots=True)
class AttemptStatus:
    """One try of a task instance. `reason` is the last answer's; without an `option` it runs as written."""

    map_index: int
    try_number: int
    first_asked_s: float
    start_s: float | None
    end_s: float | None
    outcome: Outcome | None
    option: str | None
    reason: str | None
    overdraft: bool
    trial: bool = False
    rescue: bool = False
    """Whether it was given more memory than is written, since the task has run out."""


@dataclass(frozen=True, slots=True)
class TaskStatus:
    """The plan as it stood when the task started. Of its `after` tasks, it still `waits_for` these.

    `attempts` has the latest try of each instance, and `earlier_attempts` those before it.
    """

    task_id: str
    state: Literal["pending", "held", "running", "absent", "ended"]
    upstream: list[str]
    option: str | None
    baseline_option: str | None
    config: Config
    planned_start_s: float | None
    planned_end_s: float | None
    after: list[TaskName]
    waits_for: list[TaskName]
    attempts: list[AttemptStatus]
    earlier_attempts: list[AttemptStatus] = field(default_factory=list)
    outcome: Outcome | None = None
    trial: bool = False
    """Whether one of its tries was a trial or, until it starts, is planned as one."""

    @property
    def effective_option(self) -> str | None:
        """The one that was applied, or else the plan's."""
        return next((attempt.option for attempt in self.attempts if attempt.option), self.option)

    @property
    def start_s(self) -> float | None:
        return min((each.start_s for each in self.attempts if each.start_s is not None), default=None)

    @property
    def ran_as_written(self) -> bool:
        return self.start_s is not None and not any(attempt.option for attempt in self.attempts)

    @property
    def failed_resizes(self) -> list[str]:
        """The options on which earlier tries failed."""
        failed = (each.option for each in self.earlier_attempts if each.outcome == "failed" and not each.rescue)
        return list(dict.fromkeys(option for option in failed if option and option != self.baseline_option))

    @property
    def held_because(self) -> str | None:
        waiting = (each.reason for each in self.attempts if each.start_s is None)
        return next(waiting, None) if self.state == "held" else None

    def end_s(self, now_s: float) -> float | None:
        """While it runs, now."""
        ends_s = (each.end_s for each in self.attempts if each.end_s is not None)
        return now_s if self.state == "running" else max(ends_s, default=None)


@dataclass(frozen=True)
class RunSummary:
    """`reason` says why it is `unplanned`, and so runs as written. Costs and ends are predictions.

    Once it is `finished` it has an `outcome` and an `ended_s`. It is `late` if it was not over by its deadline.
    """

    dag_id: str
    run_id: str
    mode: Mode
    state: Literal["planning", "planned", "unplanned"]
    reason: str | None
    finished: bool
    submitted_s: float
    deadline_s: float | None
    baseline_end_s: float | None
    planned_end_s: float | None
    cost: float | None
    baseline_cost: float | None
    cost_unit: str | None
    used_stored_plan: bool
    warnings: list[str]
    outcome: RunOutcome | None = field(default=None, kw_only=True)
    ended_s: float | None = field(default=None, kw_only=True)
    late: bool = field(default=False, kw_only=True)
    expected_end_s: float | None = field(default=None, kw_only=True)
    """As planned, or later if what is left cannot be done by then."""
    failed_tasks: list[str] = field(default_factory=list, kw_only=True)
    """Those that have failed for good, or that a failure has kept from running."""
    failed_resizes: int = field(default=0, kw_only=True)
    chance: float | None = field(default=None, kw_only=True)
    """Of meeting its deadline, by its latest plan."""

    def predicted_end_s(self, now_s: float) -> float | None:
        """Of a run that is only observed, the baseline's: no plan is applied to it. None once it is overdue."""
        end_s = self.baseline_end_s if self.mode == "observe" else self.expected_end_s
        return end_s if end_s is not None and end_s > now_s and not self.finished else None

    def is_overdue(self, now_s: float) -> bool:
        return self.state == "planned" and not self.finished and self.predicted_end_s(now_s) is None


@dataclass(frozen=True)
class RunStatus(RunSummary):
    """A run with its tasks, in planned order."""

    tasks: list[TaskStatus]

    def upstream_left(self) -> dict[str, list[str]]:
        """For each pending task, its upstreams that have not ended."""
        ended = {task.task_id for task in self.tasks if task.state == "ended"}
        pending = (task for task in self.tasks if task.state == "pending")
        return {task.task_id: [name for name in task.upstream if name not in ended] for task in pending}


def summary_of(run: DagRun, now_s: float) -> RunSummary:
    prepared, steps = run.prepared, run.steps or {}
    deadline_s = prepared.deadline_s if prepared else None
    ended_s = (run.last_end_s or run.last_event_s) if run.is_finished else None
    costs = [_costs(run, task_id) for task_id in steps]
    return RunSummary(
        *run.key,
        mode=run.mode,
        state="planning" if run.awaits_plan else "unplanned" if run.steps is None else "planned",
        reason=run.no_plan_reason,
        finished=run.is_finished,
        outcome=outcome_of_run(run),
        ended_s=ended_s,
        late=deadline_s is not None and (ended_s or now_s) > deadline_s,
        submitted_s=run.submitted_s,
        deadline_s=deadline_s,
        chance=run.chance if run.mode == "apply" else None,
        baseline_end_s=run.baseline_end_s,
        planned_end_s=max((step.end_s for step in steps.values()), default=None),
        expected_end_s=ended_s or max((_expected_end_s(run, task_id, now_s) for task_id in steps), default=None),
        failed_tasks=[task_id for task_id in _task_ids(run) if outcome_of_task(run, task_id) == "failed"],
        failed_resizes=sum(len(_failed_resizes(run, task_id)) for task_id in run.attempts),
        cost=math.fsum(cost for cost, _ in costs) if steps else None,
        baseline_cost=math.fsum(cost for _, cost in costs) if steps else None,
        cost_unit=prepared.cost_unit if prepared else None,
        used_stored_plan=run.used_cached_plan,
        warnings=[
            *(prepared.warnings if prepared else ()),
            *run.plan_warnings,
            *_deadline_warnings(run),
        ],
    )


def _deadline_warnings(run: DagRun) -> list[str]:
    if run.misses_deadline:
        return [_MISSED_DEADLINE]
    chance, confidence = run.chance, run.confidence
    if chance is None or run.is_finished or round(chance, 2) >= round(confidence, 2):
        return []
    return [
        f"No plan was found that meets its deadline with a chance of {100 * confidence:g}%. This one has {chance:.0%}."
    ]


def status_of(state: DispatchState, run: DagRun) -> RunStatus:
    tasks = [_task_status(state, run, task_id) for task_id in _task_ids(run)]
    tasks.sort(key=lambda task: math.inf if task.planned_start_s is None else task.planned_start_s)
    return RunStatus(**vars(summary_of(run, state.now_s)), tasks=tasks)


def _task_ids(run: DagRun) -> Iterable[str]:
    return dict.fromkeys((*run.graph.tasks, *run.attempts))


def _expected_end_s(run: DagRun, task_id: str, now_s: float) -> float:
    """Of the longest chain from this task."""
    if (step := run.step(task_id)) is None or task_id in run.ended:
        return now_s
    running = [record for record in run.records(task_id) if record.running]
    ends_s = [(its.start_s or now_s) + run.booked_option(task_id, its).duration_s for its in running]
    if not running:
        ends_s = [max(step.end_s, now_s + step.end_s - step.start_s)]
    elif run.instances(task_id) > 1:
        ends_s.append(step.end_s)
    return max(now_s, *ends_s) + step.rest_s


def _costs(run: DagRun, task_id: str) -> tuple[float, float]:
    """A task's cost on the options that it got or is to get, and as written. One that never ran has neither."""
    step = run.step(task_id)
    planned, has_ended = step.option if step else None, task_id in run.ended
    tried = [record for record in run.records(task_id) if record.start_s is not None or record.earlier]
    last = [record for record in tried if has_ended or record.outcome != "failed"]
    options = [planned if run.mode == "observe" else _option_of(record) for record in last]
    if not has_ended:
        options += [None] * (len(tried) - len(last))  # Most retries run as written.
        options += [planned] * (run.instances(task_id) - len(tried))
    wasted = [_option_of(record) for record in _failed_resizes(run, task_id) if record not in last]
    cost = math.fsum(run.graph.option(task_id, name).cost or 0.0 for name in options + wasted)
    return cost, (run.graph.option(task_id).cost or 0.0) * len(options)


def _failed_resizes(run: DagRun, task_id: str) -> list[AttemptRecord]:
    tries = (each for record in run.records(task_id) for each in (*record.earlier, record))
    current = run.graph.tasks[task_id].current if task_id in run.graph.tasks else None
    return [each for each in tries if each.outcome == "failed" and _option_of(each) not in (None, current, RESCUE)]


def _option_of(record: AttemptRecord) -> str | None:
    return record.admission.option if record.admission else None


def _task_status(state: DispatchState, run: DagRun, task_id: str) -> TaskStatus:
    step, is_managed = run.step(task_id), run.traits_of(task_id).managed
    option = run.graph.option(task_id, step.option) if step and is_managed else None
    records = sorted(run.attempts.get(task_id, {}).items())
    return TaskStatus(
        task_id=task_id,
        state=_state_of(run, task_id),
        upstream=run.graph.upstream.get(task_id, []),
        option=option.name if option else None,
        baseline_option=run.graph.option(task_id).name if is_managed else None,
        config=option.config if option else {},
        planned_start_s=step.start_s if step else None,
        planned_end_s=step.end_s if step else None,
        after=_names(step.after if step else ()),
        waits_for=_names(() if task_id in run.ended else awaited_by(state, run, task_id)),
        attempts=[_attempt_status(*pair) for pair in records],
        earlier_attempts=[_attempt_status(index, each) for index, record in records for each in record.earlier],
        outcome=outcome_of_task(run, task_id),
        trial=_has_trial(run, task_id),
    )


def _has_trial(run: DagRun, task_id: str) -> bool:
    records, step = run.records(task_id), run.step(task_id)
    if task_id in run.ended or any(record.start_s is not None or record.earlier for record in records):
        return any(each.is_trial for record in records for each in (*record.earlier, record))
    may_try = run.may_start_trials and not any(record.ask.last_try for record in records)
    return may_try and step is not None and step.option in run.traits_of(task_id).trials


def _state_of(run: DagRun, task_id: str) -> Literal["pending", "held", "running", "absent", "ended"]:
    records = run.records(task_id)
    if any(record.running for record in records):
        return "running"
    if any(record.held for record in records):
        return "held"
    return "ended" if run.outcome or task_id in run.ended else "absent" if task_id in run.absent else "pending"


def _names(keys: Iterable[TaskKey]) -> list[TaskName]:
    return [TaskName(*key.run, key.task_id) for key in keys]


def _attempt_status(map_index: int, record: AttemptRecord) -> AttemptStatus:
    admission, report = record.admission, record.report
    return AttemptStatus(
        map_index=map_index,
        try_number=record.try_number,
        first_asked_s=record.first_asked_s,
        start_s=record.start_s,
        end_s=record.end_s,
        outcome=report.outcome if report else record.outcome,
        option=_option_of(record),
        reason=admission.reason if admission else None,
        overdraft=record.overdraft,
        trial=record.is_trial,
        rescue=record.rescue is not None,
    )
