"""The pages of live runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from markupsafe import Markup

from agora_service.api.pages.listing import Listing
from agora_service.api.pages.visits import Visit, when
from agora_service.app.history_access import history_id_of
from agora_service.dispatch import Load, RunKey, RunStatus, RunSummary
from agora_service.dispatch.status import AttemptStatus, TaskStatus
from agora_service.model import TaskRef
from agora_service.report import wording
from agora_service.report.html import Bar, Clock, Group, Row, Tone, gantt

_TONES: dict[str, Tone] = {"running": "accent", "held": "warn", "succeeded": "good", "failed": "bad"}
_OUTCOME_WORDS = {"failed": "failed", "success": "succeeded", "skipped": "skipped"}
"""The first that any of a task's instances has is the task's."""
_LEGEND: Sequence[tuple[str, Tone]] = (("Planned", "plan"), *((word.title(), tone) for word, tone in _TONES.items()))


@dataclass(frozen=True)
class TaskLine:
    """One task of a run, over all its instances."""

    task: TaskStatus
    href: str | None
    upstream_left: list[str]
    now_s: float

    @property
    def state(self) -> str:
        """One that waits for a retry has failed."""
        state, outcomes = self.task.state, {attempt.outcome for attempt in self.task.attempts}
        if state in ("running", "held") or (state != "ended" and "failed" not in outcomes):
            return "not expected" if state == "absent" else state
        return next((word for outcome, word in _OUTCOME_WORDS.items() if outcome in outcomes), "ended")

    @property
    def option(self) -> str | None:
        """The one that was applied, or else the plan's."""
        return next((attempt.option for attempt in self.task.attempts if attempt.option), self.task.option)

    @property
    def tone(self) -> Tone:
        return _TONES.get(self.state, "baseline")

    @property
    def start_s(self) -> float | None:
        return min((each.start_s for each in self.task.attempts if each.start_s is not None), default=None)

    @property
    def end_s(self) -> float | None:
        """While it runs, now."""
        if self.task.state == "running":
            return self.now_s
        return max((each.end_s for each in self.task.attempts if each.end_s is not None), default=None)

    @property
    def ran_as_written(self) -> bool:
        return self.start_s is not None and not any(attempt.option for attempt in self.task.attempts)

    @property
    def held_because(self) -> str | None:
        waiting = (each.reason for each in self.task.attempts if each.start_s is None)
        return next(waiting, None) if self.task.state == "held" else None


def runs_page(visit: Visit, listing: Listing[RunKey], runs: Sequence[RunSummary], load: Load) -> str:
    return visit.render("runs.html", listing=listing, runs=runs, load=load)


def run_page(visit: Visit, run: RunStatus, now_s: float, is_tab: bool = False) -> str:
    """Airflow's tab is for those who may see this DAG, so it names no other, and links to nothing."""
    ended = {task.task_id for task in run.tasks if task.state == "ended"}
    lines = [
        TaskLine(
            task,
            None if is_tab else visit.link("task", id=history_id_of(TaskRef(run.dag_id, task.task_id))),
            [name for name in task.upstream if name not in ended] if task.state == "pending" else [],
            now_s,
        )
        for task in run.tasks
    ]
    end_s = max((line.end_s for line in lines if line.end_s is not None), default=None) if run.finished else None
    template = "run_tab.html" if is_tab else "run.html"
    return visit.render(
        template, run=run, lines=lines, chart=_chart(run, lines), end_s=end_s, now_s=now_s, is_tab=is_tab
    )


def _chart(run: RunStatus, lines: Sequence[TaskLine]) -> Markup | None:
    rows = [Row(line.task.task_id, (_planned(line.task), _actual(line)), href=line.href) for line in lines]
    if not (rows := [row for row in rows if any(row.lanes)]):
        return None
    unix_time = Clock(datetime.fromtimestamp(0, UTC))
    return gantt([Group(run.dag_id, rows, deadline_s=run.deadline_s)], ("Planned", "Actual"), unix_time, _LEGEND)


def _planned(task: TaskStatus) -> list[Bar]:
    if task.planned_start_s is None or task.planned_end_s is None or task.option is None:
        return []
    return [_bar("planned", task.planned_start_s, task.planned_end_s)]


def _actual(line: TaskLine) -> list[Bar]:
    return [bar for attempt in line.task.attempts for bar in _bars_of(attempt, line)]


def _bars_of(attempt: AttemptStatus, line: TaskLine) -> Iterator[Bar]:
    is_live = line.task.state in ("running", "held") and attempt.outcome is None and attempt.end_s is None
    last_s = line.now_s if is_live else attempt.end_s or attempt.start_s or attempt.first_asked_s
    if (held_until_s := attempt.start_s or last_s) >= attempt.first_asked_s + 1:
        yield _bar("held", attempt.first_asked_s, held_until_s)
    if attempt.start_s is not None:
        yield _bar(
            "running" if is_live else _OUTCOME_WORDS.get(attempt.outcome or "", "ended"), attempt.start_s, last_s
        )


def _bar(what: str, start_s: float, end_s: float) -> Bar:
    tooltip = f"{what.title()}: {wording.duration(end_s - start_s)} from {when(start_s, '%H:%M:%S')}"
    return Bar(start_s, end_s, "plan" if what == "planned" else _TONES.get(what, "baseline"), tooltip)
