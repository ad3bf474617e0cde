"""Passes a run's page on from the service, to those whom Airflow lets see that DAG's tasks."""

import asyncio
import json
from collections.abc import Callable, Iterable
from html import escape
from http import HTTPStatus
from urllib.parse import quote, urlencode

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse

from agora_airflow.client import Client, NotFoundError, ServiceError
from agora_airflow.safety import tolerated
from agora_airflow.settings import OFF, load_settings
from agora_airflow.transport import in_background

_PAGE_TIMEOUT_S = 30.0  # The service starts a process for its first page.
_UNNAMED = b"<span data-unnamed>"
"""How the service marks a task of another DAG, which it has not been allowed to name."""
_MOST_OTHER_DAGS = 20
_HEADERS = {
    # The page is shown in Airflow's own origin, so whatever the service sends, it runs nothing and loads nothing.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_NOTICE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta http-equiv="refresh" content="15"><title>AGORA</title>
<style>
  :root {{ color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; }}
  body {{ max-width: 36rem; margin: 3rem auto; padding: 0 1rem; }}
  h1 {{ font-size: 1.25rem; }}
</style>
<h1>{title}</h1><p>{advice}</p></html>
"""
_UNKNOWN_RUN = (
    "It plans a DAG that is tagged agora or agora:observe, and knows a run from its first task until a day after "
    "its last."
)

app = FastAPI(openapi_url=None)
_require_access = requires_access_dag("GET", DagAccessEntity.TASK_INSTANCE)


class _PageClient(Client):
    def page(self, dag_id: str, run_id: str, may_name: Iterable[str] = ()) -> bytes:
        """One run's plan and course, as HTML."""
        query = urlencode({"dag_id": dag_id, "run_id": run_id, "may_name": list(may_name)}, doseq=True)
        return self._call("GET", f"run-page?{query}", None, {}, _PAGE_TIMEOUT_S)

    def awaited_dags(self, dag_id: str, run_id: str) -> list[str]:
        """The other DAGs whose tasks the run waits for."""
        route = f"runs/{quote(dag_id, safe='')}/{quote(run_id, safe='')}"
        tasks = json.loads(self._call("GET", route, None, {}, self.settings.request_timeout_s))["tasks"]
        names = dict.fromkeys(other["dag_id"] for task in tasks for other in task["waits_for"])
        return [name for name in names if name != dag_id][:_MOST_OTHER_DAGS]


# Airflow leaves a plugin's routes open to anyone, unless they ask for this.
@app.get("/runs/{dag_id}/{run_id:path}", dependencies=[Depends(_require_access)])
async def show_run(dag_id: str, run_id: str, request: Request, user: GetUserDep) -> HTMLResponse:
    """A slow service takes none of the API server's threads, which running tasks need."""

    def may_see(other: str) -> bool:
        try:
            _require_access(Request({**request.scope, "path_params": {"dag_id": other}}), user)
        except HTTPException:
            return False
        return True

    return await asyncio.wrap_future(in_background(lambda: _page(dag_id, run_id, may_see)))


def _page(dag_id: str, run_id: str, may_see: Callable[[str], bool]) -> HTMLResponse:
    try:
        if (settings := load_settings()).mode == OFF:
            return _notice(HTTPStatus.OK, "AGORA is switched off", "[agora] mode is off, so every DAG runs as written.")
        client = _PageClient(settings)
        if _UNNAMED in (page := client.page(dag_id, run_id)):
            with tolerated("the tab names no other DAG"):
                if seen := list(filter(may_see, client.awaited_dags(dag_id, run_id))):
                    page = client.page(dag_id, run_id, seen)
        return HTMLResponse(page, headers=_HEADERS)
    except NotFoundError:
        return _notice(HTTPStatus.NOT_FOUND, "AGORA has no plan for this run", _UNKNOWN_RUN)
    except (ServiceError, ValueError) as error:
        advice = f"{error} Tasks that cannot reach AGORA run as written. This tab tries again by itself."
        return _notice(HTTPStatus.SERVICE_UNAVAILABLE, "The plan cannot be shown just now", advice)


def _notice(status: HTTPStatus, title: str, advice: str) -> HTMLResponse:
    return HTMLResponse(_NOTICE.format(title=escape(title), advice=escape(advice)), status, _HEADERS)
