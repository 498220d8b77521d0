"""The Airflow plugin. Every Airflow process imports it, so it imports little and declares no listener."""

from __future__ import annotations

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from xray_airflow._links import PREFIX


def keep_marked_states(app: Any) -> Any:
    """A middleware that adds nothing to requests: building it is the one hook that runs in the API server alone."""
    from airflow.listeners.listener import get_listener_manager

    from xray_airflow import _marking

    get_listener_manager().add_listener(_marking)  # type: ignore[no-untyped-call]
    return app


class Pages:
    """Our routes, imported on the first request: the API's security module takes seconds to load."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from xray_airflow._routes import app

        await app(scope, receive, send)


def _tab(destination: str, route: str, page: str) -> dict[str, str]:
    return {"name": "X-Ray", "destination": destination, "url_route": route, "href": f"{PREFIX}/dags/{{DAG_ID}}{page}"}


class XrayPlugin(AirflowPlugin):
    name = "xray"
    fastapi_apps = [{"name": "X-Ray", "app": Pages(), "url_prefix": f"/{PREFIX}"}]  # noqa: RUF012
    fastapi_root_middlewares = [{"name": "X-Ray", "middleware": keep_marked_states}]  # noqa: RUF012
    external_views = [_tab("dag_run", "xray", "/report?run_id={RUN_ID}"), _tab("dag", "xray-runs", "")]  # noqa: RUF012
