"""The service's pages. A module holds a page's route, and draws it in the background from a template.

To add a page: write the module and the template, call its `add_routes` below, and list it in `templates/page.html`.
"""

import logging
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response, status
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute

from agora_service.api.background import Background
from agora_service.api.errors import RETRY_SOON
from agora_service.api.pages import login, plans, runs, savings, tasks
from agora_service.api.pages.login import Sessions
from agora_service.api.pages.visits import HOME, MissingError, Visit, page_reply
from agora_service.live.replica import Replica
from agora_service.settings import Settings
from agora_service.storage.database import DatabaseUnavailableError

_NO_DATABASE = "Try again shortly. Live runs are still shown, and tasks still start."

_log = logging.getLogger(__name__)


def make_router(settings: Settings, replica: Replica, background: Background, sessions: Sessions | None) -> APIRouter:
    router = APIRouter(include_in_schema=False, route_class=_PageRoute)
    login.add_routes(router, sessions)
    runs.add_routes(router, background, replica)
    plans.add_routes(router, background, settings)
    tasks.add_routes(router, background, settings, replica)
    savings.add_routes(router, background)

    @router.get("/")
    @router.get(HOME)
    @router.get(f"{HOME}/")
    async def home(request: Request) -> Response:
        return RedirectResponse(Visit.of(request).link("runs"), status.HTTP_303_SEE_OTHER)

    @router.get(f"{HOME}/{{other:path}}")
    async def show_nothing() -> Response:
        raise MissingError("There is no page at this address.")

    # Airflow's tab is part of the API, so it is in the reference, and refuses in JSON.
    everything = APIRouter()
    everything.include_router(router)
    runs.add_tab_route(everything, background, replica)
    return everything


class _PageRoute(APIRoute):
    """Answers with a page when something is amiss, too."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                return await handle(request)
            except MissingError as error:
                html = Visit.of(request).render("trouble.html", title="Not found", advice=str(error))
                return page_reply(html, status.HTTP_404_NOT_FOUND)
            except DatabaseUnavailableError as error:
                _log.warning("%s", error)
                html = Visit.of(request).render("trouble.html", title="The database is away", advice=_NO_DATABASE)
                return page_reply(html, status.HTTP_503_SERVICE_UNAVAILABLE, RETRY_SOON)

        return answer
