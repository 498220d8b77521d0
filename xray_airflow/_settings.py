"""Settings, read when a task runs and never when a DAG is parsed."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.configuration import AIRFLOW_HOME, conf

if TYPE_CHECKING:
    from provenance._store import Store


def open_store(given: str | os.PathLike[str] | None) -> Store:
    from provenance._store import Store

    configured = conf.get("xray", "store", fallback=None) or os.environ.get("XRAY_STORE")
    return Store(given or configured or Path(AIRFLOW_HOME, "xray"))


def is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() not in ("", "0", "false", "no")
