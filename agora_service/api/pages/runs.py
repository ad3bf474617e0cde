"""`/pages/runs` and `/pages/run`: live DAG runs. `/v1/run-page` is the same for Airflow's tab."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from agora_service.api.background import Background
from agora_service.api.errors import refusals
from agora_service.api.pages.visits import HOME, Listing, MissingError, Visit, matching, page_reply, paged, when
from agora_service.api.v1 import NO_SUCH_RUN, found_run
from agora_service.dispatch import ClusterLoad, RunKey, RunStatus, RunSummary
from agora_service.dispatch.status import AttemptStatus, TaskStatus
from agora_service.history.ids import history_id_of
from agora_service.live.replica import Replica
from agora_service.model import TaskRef
from agora_service.report.charts import Tone
from agora_service.report.gantt import Bar, GanttRow, Group, gantt
from agora_service.text import wording
from agora_service.text.wording import Clock

_TONES: dict[str, Tone] = {"running": "accent", "held": "warn", "succeeded": "good", "failed": "bad"}
_OUTCOME_WORDS = {"failed": "failed", "success": "succeeded", "skipped": "skipped"}
"""The first that any of a task's instances has is the task's."""
_LEGEND: Sequence[tuple[str, Tone]] = (("Planned", "plan"), *((word.title(), tone) for word, tone in _TONES.items()))


class _Badge(NamedTuple):
    text: str
    tone: Tone


@dataclass(frozen=True)
class _RunBadges:
    """How a run stands. Only one that has really succeeded in time is ever `good`."""

    run: RunSummary
    now_s: float

    @property
    def state(self) -> Iterator[_Badge]:
        run = self.run
        if run.outcome == "failed":
            yield _Badge("failed", "bad")
        elif run.finished:
            yield _Badge("succeeded", "baseline" if run.late else "good")
        elif run.state == "planning":
            yield _Badge("being planned", "plan")
        elif run.held_tasks and not run.running_tasks:
            yield _Badge("held", "warn")
        else:
            yield _Badge("under way", "accent")
            if run.held_tasks:
                yield _Badge(f"{wording.count(len(run.held_tasks), 'task')} held", "warn")
        if run.late:
            yield _Badge("late", "bad")
        if run.failed_tasks and run.outcome != "failed":
            yield _Badge(f"{wording.count(len(run.failed_tasks), 'task')} failed", "bad")
        if run.tasks_to_retry:
            yield _Badge(f"{wording.count(len(run.tasks_to_retry), 'task')} failed, to be retried", "warn")
        if run.state == "unplanned":
            yield _Badge("no plan", "warn")
        if run.mode == "observe":
            yield _Badge("only observed", "baseline")

    @property
    def margin(self) -> _Badge | None:
        """A run with a failure has nothing to spare, however early it stops."""
        run = self.run
        if run.deadline_s is None:
            return None
        spare_s = run.deadline_s - (run.ended_s or self.now_s)
        if run.late:
            return _Badge(wording.margin(spare_s) + ("" if run.finished else " so far"), "bad")
        if run.outcome == "success":
            return _Badge(wording.margin(spare_s), "good")
        if run.finished or run.failed_tasks:
            return None
        if (end_s := run.predicted_end_s(self.now_s)) is None:
            return _Badge(f"{wording.duration(spare_s)} left", "baseline")
        spare_s = run.deadline_s - end_s
        return _Badge(f"predicted {wording.margin(spare_s)}", "bad" if spare_s < 0 else "plan")

    @property
    def chance(self) -> float | None:
        """Of meeting its deadline, while its plan still holds."""
        run = self.run
        if run.deadline_s is None or run.finished or run.failed_tasks:
            return None
        return run.chance if (run.predicted_end_s(self.now_s) or self.now_s) <= run.deadline_s else None

    @property
    def cost_caveat(self) -> _Badge | None:
        """Why its predicted cost is no gain on the baseline's, if it is none."""
        if self.run.failed_resizes:
            return _Badge(f"{wording.count(self.run.failed_resizes, 'resize')} failed", "bad")
        if self.run.failed_tasks or self.run.outcome == "failed":
            return _Badge("incomplete", "baseline")
        return _Badge("if applied", "baseline") if self.run.mode == "observe" else None


def add_routes(router: APIRouter, background: Background, replica: Replica) -> None:
    @router.get(f"{HOME}/runs")
    async def list_runs(request: Request) -> Response:
        live, visit = replica.live, Visit.of(request)
        listing = paged(visit, matching(visit, live.run_keys(), " ".join))
        summaries = live.summaries_of(listing.items)
        return page_reply(await background.run(runs_page, visit, listing, summaries, live.load(), time.time()))

    @router.get(f"{HOME}/run")
    async def show_run(request: Request, dag_id: str = "", run_id: str = "") -> Response:
        if (run := replica.live.status(RunKey(dag_id, run_id))) is None:
            raise MissingError(NO_SUCH_RUN)
        return page_reply(await background.run(run_page, Visit.of(request), run, time.time()))


def add_tab_route(router: APIRouter, background: Background, replica: Replica) -> None:
    @router.get(
        "/v1/run-page",
        tags=["Airflow plugin"],
        operation_id="read_run_page",
        response_class=Response,
        responses={
            200: {"content": {"text/html": {"schema": {"type": "string"}}}},
            **refusals(own={404: "No such run."}),
        },
    )
    async def read_run_page(
        request: Request, dag_id: str, run_id: str, may_name: Annotated[list[str] | None, Query()] = None
    ) -> HTMLResponse:
        """A run's plan and course for Airflow's tab: one document with no script or link.

        It names no other DAG but those in `may_name`.
        """
        run = found_run(replica.live.status(RunKey(dag_id, run_id)))
        return page_reply(await background.run(run_page, Visit.of(request), run, time.time(), True, may_name or ()))


def runs_page(
    visit: Visit, listing: Listing[RunKey], runs: Sequence[RunSummary], load: ClusterLoad, now_s: float
) -> str:
    lines = [(run, _RunBadges(run, now_s)) for run in runs]
    return visit.render("runs.html", listing=listing, lines=lines, load=load, now_s=now_s)


def run_page(visit: Visit, run: RunStatus, now_s: float, is_tab: bool = False, may_name: Sequence[str] = ()) -> str:
    """Airflow's tab is for those who may see this DAG, so it links to nothing, and names only what it `may_name`."""

    def href(task: TaskStatus) -> str | None:
        return None if is_tab else visit.link("task", id=history_id_of(TaskRef(run.dag_id, task.task_id)))

    values = {"run": run, "badges": _RunBadges(run, now_s), "chart": _chart(run, now_s, href), "now_s": now_s}
    values |= {"named": {run.dag_id, *may_name}, "reason_of": _reason_without_names if is_tab else _reason}
    return visit.render("run.html", **values, is_tab=is_tab, href=href, state_of=_state_of)


def _reason(attempt: AttemptStatus) -> str:
    return attempt.reason or ""


def _reason_without_names(attempt: AttemptStatus) -> str:
    """An overdraft's reason is kept as text, in which any DAG may follow the figures."""
    cause, though, wait = _reason(attempt).partition(", though ")
    figures = re.match(r"it needs .*? free", wait)
    return f"{cause}{though}{figures[0]}" if figures else cause


def _state_of(task: TaskStatus) -> _Badge:
    """One that waits for a retry has failed."""
    outcomes = {task.outcome} if task.outcome else {attempt.outcome for attempt in task.attempts}
    if task.wait and task.wait.limit:
        return _Badge("queued in Airflow", "warn")
    if task.state in ("running", "held") or (task.state != "ended" and "failed" not in outcomes):
        state: str = "not expected" if task.state == "absent" else task.state
    else:
        state = next((word for outcome, word in _OUTCOME_WORDS.items() if outcome in outcomes), "ended")
    return _Badge(state, _TONES.get(state, "baseline"))


def _chart(run: RunStatus, now_s: float, href: Callable[[TaskStatus], str | None]) -> Markup | None:
    rows = [GanttRow(task.task_id, (_planned(task), _actual(task, now_s)), href=href(task)) for task in run.tasks]
    if not (rows := [row for row in rows if any(row.lanes)]):
        return None
    unix_time = Clock(datetime.fromtimestamp(0, UTC))
    return gantt([Group(run.dag_id, rows, deadline_s=run.deadline_s)], ("Planned", "Actual"), unix_time, _LEGEND)


def _planned(task: TaskStatus) -> list[Bar]:
    if task.planned_start_s is None or task.planned_end_s is None or task.option is None:
        return []
    return [_bar("planned", task.planned_start_s, task.planned_end_s)]


def _actual(task: TaskStatus, now_s: float) -> list[Bar]:
    return [bar for attempt in (*task.earlier_attempts, *task.attempts) for bar in _bars_of(attempt, task, now_s)]


def _bars_of(attempt: AttemptStatus, task: TaskStatus, now_s: float) -> Iterator[Bar]:
    is_open = attempt.outcome is None and attempt.end_s is None and attempt not in task.earlier_attempts
    is_live = is_open and task.state in ("running", "held")
    last_s = now_s if is_live else attempt.end_s or attempt.start_s or attempt.first_asked_s
    if (held_until_s := attempt.start_s or last_s) >= attempt.first_asked_s + 1:
        yield _bar("held", attempt.first_asked_s, held_until_s)
    if attempt.start_s is not None:
        yield _bar(
            "running" if is_live else _OUTCOME_WORDS.get(attempt.outcome or "", "ended"), attempt.start_s, last_s
        )


def _bar(what: str, start_s: float, end_s: float) -> Bar:
    tooltip = f"{what.title()}: {wording.duration(end_s - start_s)} from {when(start_s, '%H:%M:%S')}"
    return Bar(start_s, end_s, "plan" if what == "planned" else _TONES.get(what, "baseline"), tooltip)
