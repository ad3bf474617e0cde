"""Passes a run's page on from the service, to those whom Airflow lets see that DAG's tasks."""

import asyncio
from html import escape
from http import HTTPStatus

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse

from agora_airflow.client import Client, NotFoundError, ServiceError
from agora_airflow.settings import OFF, load_settings
from agora_airflow.transport import in_background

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


# Airflow leaves a plugin's routes open to anyone, unless they ask for this.
@app.get(
    "/runs/{dag_id}/{run_id:path}", dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.TASK_INSTANCE))]
)
async def show_run(dag_id: str, run_id: str) -> HTMLResponse:
    """A slow service takes none of the API server's threads, which running tasks need."""
    return await asyncio.wrap_future(in_background(lambda: _page(dag_id, run_id)))


def _page(dag_id: str, run_id: str) -> HTMLResponse:
    try:
        if (settings := load_settings()).mode == OFF:
            return _notice(HTTPStatus.OK, "AGORA is switched off", "[agora] mode is off, so every DAG runs as written.")
        return HTMLResponse(Client(settings).run_page(dag_id, run_id), headers=_HEADERS)
    except NotFoundError:
        return _notice(HTTPStatus.NOT_FOUND, "AGORA has no plan for this run", _UNKNOWN_RUN)
    except (ServiceError, ValueError) as error:
        advice = f"{error} Tasks that cannot reach AGORA run as written. This tab tries again by itself."
        return _notice(HTTPStatus.SERVICE_UNAVAILABLE, "The plan cannot be shown just now", advice)


def _notice(status: HTTPStatus, title: str, advice: str) -> HTMLResponse:
    return HTMLResponse(_NOTICE.format(title=escape(title), advice=escape(advice)), status, _HEADERS)
