"""Settings, read when a task runs or a page is served, and never when a DAG is parsed."""

from __future__ import annotations

import os
import time
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from airflow.configuration import AIRFLOW_HOME, conf

if TYPE_CHECKING:
    from airflow.sdk import ObjectStoragePath

    from provenance._store import Store

    Location = str | os.PathLike[str] | ObjectStoragePath

_CONNECTION_SECONDS = 300  # how long the API server goes on using a connection that someone has edited


def open_store(given: Location | None) -> Store:
    """As everywhere in Airflow, `s3://lake@bucket/xray` means that bucket, reached through the connection `lake`."""
    from provenance._store import Store

    configured = conf.get("xray", "store", fallback=None) or os.environ.get("XRAY_STORE")
    location = str(given or configured or Path(AIRFLOW_HOME, "xray"))
    url = urlsplit(location)
    if not url.netloc or url.password:
        return Store(location)

    from airflow.sdk.io import has_fs

    conn_id = conf.get("xray", "conn_id", fallback=None)
    if url.username and has_fs(url.scheme):  # elsewhere, as in sftp://me@host, it is a user's name
        conn_id, location = url.username, location.replace(f"{url.username}@", "", 1)
    if not conn_id:
        return Store(location)
    return Store(location, _options(url.scheme, conn_id, int(time.monotonic() // _CONNECTION_SECONDS)))


@lru_cache(maxsize=8)
def _options(scheme: str, conn_id: str, _period: int) -> dict[str, Any]:
    """What the scheme's provider makes of the connection, as options for fsspec."""
    from airflow.sdk import Connection
    from airflow.sdk.io import get_fs, has_fs

    from provenance._errors import StoreError

    if not has_fs(scheme):
        raise StoreError(
            f"No installed Airflow provider can use the connection {conn_id!r} for {scheme}:// URLs. "
            "Install one, such as apache-airflow-providers-amazon[s3fs] for s3://."
        )
    try:
        Connection.get(conn_id)  # for an unknown one, a provider may turn to the machine's own credentials
        return dict(get_fs(scheme, conn_id).storage_options)
    except Exception as error:
        raise StoreError(f"Can't reach the store through the connection {conn_id!r}: {error}") from error
