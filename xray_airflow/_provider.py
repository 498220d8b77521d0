"""What Airflow's provider manager reads, through the `apache_airflow_provider` entry point."""

from __future__ import annotations

from typing import Any


def provider_info() -> dict[str, Any]:
    store = {
        "description": (
            "Where lineage and reports are kept: a path or an fsspec URL that every worker can reach. "
            "If empty, `$XRAY_STORE`, else `xray` under Airflow's home."
        ),
        "version_added": "0.1.0",
        "type": "string",
        "example": "s3://bucket/xray",
        "default": "",
    }
    return {
        "package-name": "pipeline-xray",
        "name": "X-Ray",
        "description": "When a data check fails, find the task, the line and the rows that broke the data.",
        "config": {"xray": {"description": "Settings of pipeline-xray.", "options": {"store": store}}},
    }
