"""A run's planned and real course, for people to read. Times are on the dispatcher's clock."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from agora_service.dispatch.admission import awaited_by, wait_of
from agora_service.dispatch.blockers import TakenSlots, TaskName, Wait
from agora_service.dispatch.dag_run import AttemptRecord, DagRun, outcome_of_run, outcome_of_task
from agora_service.dispatch.forecast import Forecast
from agora_service.dispatch.messages import Config, Mode, Outcome, RunOutcome, TaskKey
from agora_service.dispatch.state import DispatchState
from agora_service.model.problem import RESCUE

_MISSED_DEADLINE = (
    "No plan was found that meets its deadline without making another DAG later than it may be, "
    "so it is planned to end as early as it can."
)

_TIME_TO_ASK_S = 2.0
"""A task that has been free to ask for longer than this may be queued in Airflow."""


@dataclass(frozen=True, slots=True)
class AttemptStatus:
    """One try of a task instance. Without an `option` it runs as written.

    `reason` is why it is held just now, or else what it was told when it started.
    """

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
    """The plan as it stood when the task started.

    It `waits_for` those that its `wait` names or, with no such wait, its `after` tasks that are still to end.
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
    wait: Wait | None = None
    """Why it, or one of its instances, is held, or is queued for one of Airflow's limits."""
    held_because: str | None = None
    """The same in words."""
    expected_start_s: float | None = None
    """Of its next try or instance, going by real starts and ends."""
    expected_end_s: float | None = None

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
    """Going by real starts and ends, also of the tasks that it waits for. If it is only observed, as written."""
    held_tasks: list[str] = field(default_factory=list, kw_only=True)
    running_tasks: list[str] = field(default_factory=list, kw_only=True)
    tasks_to_retry: list[str] = field(default_factory=list, kw_only=True)
    """Those whose latest try has failed, and was not their last."""
    failed_tasks: list[str] = field(default_factory=list, kw_only=True)
    """Those that have failed for good, or that a failure has kept from running."""
    failed_resizes: int = field(default=0, kw_only=True)
    chance: float | None = field(default=None, kw_only=True)
    """Of meeting its deadline, by its latest plan."""

    def predicted_end_s(self, now_s: float) -> float | None:
        """None once it has ended, and while nothing is known of its tasks."""
        return None if self.finished or self.expected_end_s is None else max(self.expected_end_s, now_s)


@dataclass(frozen=True)
class RunStatus(RunSummary):
    """A run with its tasks, in planned order."""

    tasks: list[TaskStatus]

    def upstream_left(self) -> dict[str, list[str]]:
        """For each pending task, its upstreams that have not ended."""
        ended = {task.task_id for task in self.tasks if task.state == "ended"}
        pending = (task for task in self.tasks if task.state == "pending")
        return {task.task_id: [name for name in task.upstream if name not in ended] for task in pending}


def summaries_of(state: DispatchState, runs: Iterable[DagRun]) -> list[RunSummary]:
    forecast = Forecast(state)
    return [_summary(run, state.now_s, forecast) for run in runs]


def _summary(run: DagRun, now_s: float, forecast: Forecast) -> RunSummary:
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
        expected_end_s=ended_s or forecast.end_s(run),
        held_tasks=_tasks_with(run, lambda record: record.held),
        running_tasks=_tasks_with(run, lambda record: record.running),
        tasks_to_retry=_tasks_with(run, lambda record: record.outcome == "failed" and not record.is_final),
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


def _tasks_with(run: DagRun, is_wanted: Callable[[AttemptRecord], bool]) -> list[str]:
    left = (task_id for task_id in run.attempts if task_id not in run.ended)
    return [task_id for task_id in left if any(map(is_wanted, run.attempts[task_id].values()))]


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
    forecast, slots = Forecast(state), TakenSlots(state)
    tasks = [_task_status(state, run, task_id, forecast, slots) for task_id in _task_ids(run)]
    tasks.sort(key=lambda task: math.inf if task.planned_start_s is None else task.planned_start_s)
    return RunStatus(**vars(_summary(run, state.now_s, forecast)), tasks=tasks)


def _task_ids(run: DagRun) -> Iterable[str]:
    return dict.fromkeys((*run.graph.tasks, *run.attempts))


def _costs(run: DagRun, task_id: str) -> tuple[float, float]:
    """A task's cost on the options that it got or is to get, and as written. One that never ran has neither."""
    step = run.step(task_id)
    planned, has_ended = step.option if step else None, task_id in run.ended
    tried = [record for record in run.records(task_id) if record.start_s is not None or record.earlier]
    last = [record for record in tried if has_ended or record.outcome != "failed"]
    options = Counter(planned if run.mode == "observe" else _option_of(record) for record in last)
    if not has_ended:
        options[None] += len(tried) - len(last)  # Most retries run as written.
        options[planned] += max(run.instances(task_id) - len(tried), 0)
    wasted = Counter(_option_of(record) for record in _failed_resizes(run, task_id) if record not in last)
    cost = math.fsum(n * (run.graph.option(task_id, name).cost or 0.0) for name, n in (options + wasted).items())
    return cost, (run.graph.option(task_id).cost or 0.0) * options.total()


def _failed_resizes(run: DagRun, task_id: str) -> list[AttemptRecord]:
    tries = (each for record in run.records(task_id) for each in (*record.earlier, record))
    current = run.graph.tasks[task_id].current if task_id in run.graph.tasks else None
    return [each for each in tries if each.outcome == "failed" and _option_of(each) not in (None, current, RESCUE)]


def _option_of(record: AttemptRecord) -> str | None:
    return record.admission.option if record.admission else None


def _task_status(state: DispatchState, run: DagRun, task_id: str, forecast: Forecast, slots: TakenSlots) -> TaskStatus:
    step, is_managed = run.step(task_id), run.traits_of(task_id).managed
    option = run.graph.option(task_id, step.option) if step and is_managed else None
    records = sorted(run.attempts.get(task_id, {}).items())
    # Instances on the same try wait alike, and there may be thousands.
    held = {record.try_number: record for _, record in records if record.held}
    waits = {number: wait_of(state, run, task_id, record) for number, record in held.items()}
    reasons = {number: wait.seen_from(run.key) for number, wait in waits.items()}
    wait = next(iter(waits.values()), None) or (slots.lack_of(run, task_id) if _is_due(state, run, task_id) else None)
    is_open = task_id in run.graph.tasks and task_id not in run.ended and not run.awaits_plan
    span = forecast.span(run, task_id) if is_open else None
    task_state = _state_of(run, task_id)
    return TaskStatus(
        task_id=task_id,
        state=task_state,
        upstream=run.graph.upstream.get(task_id, []),
        option=option.name if option else None,
        baseline_option=run.graph.option(task_id).name if is_managed else None,
        config=option.config if option else {},
        planned_start_s=step.start_s if step else None,
        planned_end_s=step.end_s if step else None,
        after=_names(step.after if step else ()),
        waits_for=wait.blockers if wait else _names(() if task_id in run.ended else awaited_by(state, run, task_id)),
        attempts=[_attempt_status(index, its, reasons[its.try_number] if its.held else None) for index, its in records],
        earlier_attempts=[_attempt_status(index, each) for index, record in records for each in record.earlier],
        outcome=outcome_of_task(run, task_id),
        trial=_has_trial(run, task_id),
        wait=wait,
        held_because=wait.seen_from(run.key) if wait else None,
        expected_start_s=span.start_s if span and (wait or task_state != "running") else None,
        expected_end_s=span.end_s if span else None,
    )


def _is_due(state: DispatchState, run: DagRun, task_id: str) -> bool:
    """Whether it should have asked for the first time by now."""
    if task_id in run.attempts or not run.is_dispatched(task_id):
        return False
    due_s = state.due_since_s.get(TaskKey(run.key, task_id), math.inf)
    return task_id in run.missing or state.now_s > due_s + _TIME_TO_ASK_S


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
    return list(map(TaskName.of, keys))


def _attempt_status(map_index: int, record: AttemptRecord, reason: str | None = None) -> AttemptStatus:
    admission, report = record.admission, record.report
    return AttemptStatus(
        map_index=map_index,
        try_number=record.try_number,
        first_asked_s=record.first_asked_s,
        start_s=record.start_s,
        end_s=record.end_s,
        outcome=report.outcome if report else record.outcome,
        option=_option_of(record),
        reason=reason or (admission.reason if admission else None),
        overdraft=record.overdraft,
        trial=record.is_trial,
        rescue=record.rescue is not None,
    )
