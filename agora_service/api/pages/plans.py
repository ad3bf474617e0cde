"""`/pages/plans` and `/pages/plan`: the plans that people saved, and those that planning jobs made."""

import re
from functools import lru_cache
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from agora_service.analysis.plan_report import PlanReport, examine
from agora_service.api.background import Background
from agora_service.api.pages.visits import HOME, MissingError, Visit, matching, page_reply, paged
from agora_service.history.ids import history_id_of
from agora_service.history.revisions import revisions
from agora_service.jobs.records import JobPlan, job_plans, plan_of, problem_of
from agora_service.live.saved_plans import LARGEST_NUMBER, SavedPlans
from agora_service.model import Plan, Problem, TaskRef
from agora_service.report.plan_page import plan_body
from agora_service.settings import Settings
from agora_service.storage.database import Database

_PER_PAGE = 15
_JOB_PLAN_ID = re.compile(r"[0-9a-f]{32}")
_NO_SUCH_PLAN = "There is no such plan. An old one may have been pruned."


class _Outline(NamedTuple):
    """A job's plan, without the bulk of it."""

    stored: JobPlan
    plan: Plan
    dags: list[str]
    tasks: int


def add_routes(router: APIRouter, background: Background, settings: Settings) -> None:
    @router.get(f"{HOME}/plans")
    async def list_plans(request: Request) -> Response:
        return page_reply(await background.read(_plans_page, Visit.of(request)))

    @router.get(f"{HOME}/plan")
    async def show_plan(request: Request) -> Response:
        return page_reply(await background.read(_plan_page, Visit.of(request), settings))


def _plans_page(database: Database, visit: Visit) -> str:
    versions = matching(visit, SavedPlans(database).versions(), lambda each: f"plan {each.number} {each.note or ''}")
    made = paged(visit, job_plans(database), _PER_PAGE, "jobs_page")
    outlines = [outline for stored in made.items if (outline := _outline(database, stored))]
    return visit.render("plans.html", saved=paged(visit, versions, _PER_PAGE), made=made, outlines=outlines)


def _plan_page(database: Database, visit: Visit, settings: Settings) -> str:
    """A saved plan goes by its `number`, and a job's by its `id`."""
    number, plan_id = visit.number("number", 0, LARGEST_NUMBER), visit.query.get("id", "")
    saved = SavedPlans(database)
    if (version := saved.version(number)) and (plan := saved.plan(number)):
        return _page(database, visit, plan, None, version=version, stored=None)
    for stored in job_plans(database, id=plan_id) if _JOB_PLAN_ID.fullmatch(plan_id) else ():
        if plan := plan_of(database, stored):
            problem = problem_of(database, stored, plan, settings)
            return _page(database, visit, plan, problem, version=None, stored=stored)
    raise MissingError(_NO_SUCH_PLAN)


@lru_cache(maxsize=512)  # A stored plan never changes, and may be tens of megabytes.
def _outline(database: Database, stored: JobPlan) -> _Outline | None:
    if (plan := plan_of(database, stored)) is None:
        return None
    dags = [dag.id for dag in plan.dags] or list(plan.dag_ends_s())
    return _Outline(stored, plan.model_copy(update={"tasks": (), "dags": (), "warnings": ()}), dags, len(plan.tasks))


def _page(database: Database, visit: Visit, plan: Plan, problem: Problem | None, **about: object) -> str:
    measured = {revision.history_id for revision in revisions(database)}

    def task_url(dag: str, task: str) -> str | None:
        history_id = history_id_of(TaskRef(dag, task))
        return visit.link("task", id=history_id) if history_id in measured else None

    body = plan_body(examine(problem, plan) if problem else PlanReport(plan), task_url)
    return visit.render("plan.html", body=body, **about)
