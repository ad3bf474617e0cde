"""Adds the AGORA tab to a DAG run's page in Airflow 3.1 and later.

Every Airflow process loads this, a task's included, so the tab's web libraries are imported at its first request.
"""

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from agora_airflow import compat

_PREFIX = "agora"


class _Tab:
    """The tab's ASGI application."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from agora_airflow.tab import app

        await app(scope, receive, send)


class AgoraPlugin(AirflowPlugin):
    """Empty on an earlier Airflow."""

    name = "agora"

    if compat.version() >= (3, 1):
        fastapi_apps = [{"name": "AGORA", "app": _Tab(), "url_prefix": f"/{_PREFIX}"}]
        external_views = [
            {
                "name": "AGORA",
                "destination": "dag_run",
                "url_route": _PREFIX,
                # With no leading slash, it also holds where Airflow is served under a path.
                "href": f"{_PREFIX}/runs/{{DAG_ID}}/{{RUN_ID}}",
            }
        ]
