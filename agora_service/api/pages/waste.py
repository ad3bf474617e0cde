"""The first page: every observed task by what could be saved on it, and what has been saved so far."""

import time
from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from agora_service.advising.choosing import IN_USE, totals_of
from agora_service.advising.stored import find_waste
from agora_service.analysis.savings import DEFAULT_DAYS
from agora_service.analysis.savings.course import Course, savings_over_time
from agora_service.api.background import Background
from agora_service.api.pages.visits import HOME, Visit, matching, page_reply, paged
from agora_service.api.savings import csv_reply
from agora_service.history.revisions import Revision, revisions
from agora_service.report.advice import advice_csv
from agora_service.report.charts import Axis, Polyline, chart
from agora_service.settings import Settings
from agora_service.storage.database import Database
from agora_service.text.wording import Clock

_PERIODS = (7, 30, 90)
# For each of the page's two parts to work out what the learner has not come to yet.
_PATIENCE_S = 0.25
_MOST_UNSIZED = 50
_DAYS = Axis("Day (UTC)", clock=Clock(datetime.fromtimestamp(0, UTC)), from_zero=False)


def add_routes(router: APIRouter, background: Background, settings: Settings) -> None:
    @router.get(f"{HOME}/waste")
    async def show_waste(request: Request) -> Response:
        return page_reply(await background.read(_waste_page, Visit.of(request), settings))

    @router.get(f"{HOME}/waste.csv")
    async def download_waste(request: Request) -> Response:
        return csv_reply(await background.read(_waste_download, Visit.of(request), settings), "agora-waste.csv")


def _waste_page(database: Database, visit: Visit, settings: Settings) -> str:
    wanted, days = _tasks_of(database, visit), visit.number("days", DEFAULT_DAYS, max(_PERIODS))
    waste = find_waste(database, settings, wanted, _PATIENCE_S)
    courses, uncounted = savings_over_time(database, wanted, days, time.time(), _PATIENCE_S)
    in_use = [job for job in waste.jobs if job.is_in_use(datetime.now(UTC))]
    by_month = visit.query.get("order") == "month"
    return visit.render(
        "waste.html",
        waste=waste,
        behind=max(waste.behind, uncounted),
        totals=totals_of(in_use),
        in_use_days=IN_USE.days,
        listing=paged(
            visit, sorted(waste.jobs, key=lambda job: -(job.monthly_saving or 0)) if by_month else waste.jobs
        ),
        by_month=by_month,
        unsized=list(waste.unsized.items())[:_MOST_UNSIZED],
        courses=[(course, _chart(course)) for course in courses],
        days=days,
        periods=sorted({*_PERIODS, days}),
    )


def _waste_download(database: Database, visit: Visit, settings: Settings) -> str:
    return advice_csv(find_waste(database, settings, _tasks_of(database, visit), _PATIENCE_S).jobs)


def _tasks_of(database: Database, visit: Visit) -> list[Revision]:
    return matching(visit, revisions(database), lambda task: task.history_id)


def _chart(course: Course) -> Markup:
    line = Polyline("", course.points, "bad" if course.points[-1][1] < 0 else "good")
    return chart(f"Measured saving so far, in {course.unit}", _DAYS, Axis(course.unit), [line])
