"""The Airflow plugin. Every Airflow process imports it, so it imports little and declares no listener."""

from __future__ import annotations

from typing import Any

from airflow.plugins_manager import AirflowPlugin


def keep_marked_states(app: Any) -> Any:
    """A middleware that adds nothing to requests: building it is the one hook that runs in the API server alone."""
    from airflow.listeners.listener import get_listener_manager

    from xray_airflow import _marking

    get_listener_manager().add_listener(_marking)  # type: ignore[no-untyped-call]
    return app


class XrayPlugin(AirflowPlugin):
    name = "xray"
    fastapi_root_middlewares = [{"name": "X-Ray", "middleware": keep_marked_states}]  # noqa: RUF012
