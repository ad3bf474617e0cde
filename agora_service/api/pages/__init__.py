"""The service's pages. A module holds a page's route, and draws it in the background from a template.

To add a page: write the module and the template, call its `add_routes` below, and list it in `templates/page.html`.
"""

import logging
import secrets
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from fastapi import APIRouter, Request, Response, status
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute

from agora_service.api.background import Background
from agora_service.api.errors import RETRY_SOON
from agora_service.api.pages import controls, login, plans, runs, savings, tasks, waste
from agora_service.api.pages.login import Sessions
from agora_service.api.pages.visits import COOKIE, FORM_COOKIE, HOME, MissingError, Visit, page_reply
from agora_service.live.replica import Replica
from agora_service.settings import Settings
from agora_service.storage.database import Database, DatabaseUnavailableError

_NO_DATABASE = "Try again shortly. Live runs are still shown, and tasks still start."

_log = logging.getLogger(__name__)


def make_router(
    settings: Settings, database: Database, replica: Replica, background: Background, logins: Sequence[Sessions]
) -> APIRouter:
    router = APIRouter(include_in_schema=False, route_class=_PageRoute)
    login.add_routes(router, logins)
    waste.add_routes(router, background, settings)
    runs.add_routes(router, background, replica)
    plans.add_routes(router, background, settings)
    tasks.add_routes(router, background, settings, replica)
    controls.add_routes(router, background, settings, database)
    savings.add_routes(router, background)

    @router.get("/")
    @router.get(HOME)
    @router.get(f"{HOME}/")
    async def home(request: Request) -> Response:
        return RedirectResponse(Visit.of(request).link("waste"), status.HTTP_303_SEE_OTHER)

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
            if request.method == "GET" and not any(map(request.cookies.get, (COOKIE, FORM_COOKIE))):
                request.scope[FORM_COOKIE] = secrets.token_hex(16)
            try:
                reply = await handle(request)
            except MissingError as error:
                html = Visit.of(request).render("trouble.html", title="Not found", advice=str(error))
                return page_reply(html, status.HTTP_404_NOT_FOUND)
            except DatabaseUnavailableError as error:
                _log.warning("%s", error)
                html = Visit.of(request).render("trouble.html", title="The database is away", advice=_NO_DATABASE)
                return page_reply(html, status.HTTP_503_SERVICE_UNAVAILABLE, RETRY_SOON)
            if secret := request.scope.get(FORM_COOKIE):
                login.set_cookie(reply, request, FORM_COOKIE, secret, None)
            return reply

        return answer
