"""What Airflow's provider manager reads, through the `apache_airflow_provider` entry point."""

from __future__ import annotations

from typing import Any


def provider_info() -> dict[str, Any]:
    options = {
        "store": _option(
            "Where lineage and reports are kept: a path or an fsspec URL that every worker and the API server can "
            "reach. If empty, `$XRAY_STORE`, else `xray` under Airflow's home.",
            example="s3://bucket/xray",
        ),
        "conn_id": _option(
            "The Airflow connection through which a store in object storage is reached, unless its URL names one, "
            "as in `s3://lake@bucket/xray`. If empty, credentials come from the environment.",
            example="aws_default",
        ),
    }
    return {
        "package-name": "pipeline-xray",
        "name": "X-Ray",
        "description": "When a data check fails, find the task, the line and the rows that broke the data.",
        "config": {"xray": {"description": "Settings of pipeline-xray.", "options": options}},
    }


def _option(description: str, example: str) -> dict[str, str]:
    return {"description": description, "version_added": "0.1.0", "type": "string", "example": example, "default": ""}
