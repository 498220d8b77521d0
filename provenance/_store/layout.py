"""Where things are in a store. docs/store.md describes the same, for readers."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import uuid
from pathlib import Path
from time import time_ns


def default_location() -> str:
    """`$XRAY_STORE`, else `xray` under the orchestrator's home, else a private folder of the user's."""
    if location := os.environ.get("XRAY_STORE"):
        return location
    if home := os.environ.get("AIRFLOW_HOME"):
        return str(Path(home, "xray"))
    if home := os.environ.get("DAGSTER_HOME"):
        return str(Path(home, "storage", "xray"))
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_DATA_HOME"
    return str(Path(os.environ.get(variable) or Path.home() / ".local" / "share", "pipeline-xray"))


def new_id() -> str:
    """Unique everywhere, and sorted by time."""
    return f"{time_ns():016x}-{uuid.uuid4().hex[:12]}"


def id_at(days_ago: float) -> str:
    """Sorts after every id that is older than that."""
    return f"{max(time_ns() - int(days_ago * 86_400e9), 0):016x}"


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=10).hexdigest()


def encoded(name: str) -> str:
    """A name as one path component: readable, distinct on any file system, and never outside its folder."""
    return f"{re.sub(r'[^a-z0-9_]+', '-', name.lower())[:48].strip('-') or '_'}-{digest(name)}"


def segment(segment_id: str) -> str:
    return f"segments/{segment_id}"


def manifest(segment_id: str) -> str:
    return f"{segment(segment_id)}/manifest.json"


def copy(fingerprint: str) -> str:
    return f"copies/{fingerprint}.parquet"


def copies_of(segment_id: str) -> str:
    """Names the copied files that a segment uses."""
    return f"{segment(segment_id)}/copies"


def users(path: str) -> str:
    """Names the runs that need a run, or the segments that need a copied file."""
    return f"{path.removesuffix('.parquet')}/users"


def index(key: str) -> str:
    """In two levels, since s3fs lists the parent of a folder that isn't there, and most keys aren't."""
    return f"index/{digest(key)[:3]}/{digest(key)[3:]}"


def pipeline(name: str) -> str:
    return f"pipelines/{encoded(name)}"


def run(pipeline_name: str, run_id: str) -> str:
    return f"{pipeline(pipeline_name)}/runs/{encoded(run_id)}"


def passes(pipeline_name: str, check: str) -> str:
    return f"{pipeline(pipeline_name)}/passes/{digest(check)}"


def timeline(pipeline_folder: str) -> str:
    return f"{pipeline_folder}/timeline"


def run_entry(segment_id: str, run_id: str) -> str:
    """In a pipeline's timeline or passes."""
    return f"{segment_id}.{encoded(run_id)}"


def run_in(pipeline_folder: str, entry: str) -> str:
    return f"{pipeline_folder}/runs/{entry.partition('.')[2]}"


def run_name(pipeline_name: str, run_id: str) -> str:
    """Among the `users` of another run."""
    return f"{encoded(pipeline_name)}.{encoded(run_id)}"


def run_named(name: str) -> str:
    return run_in(f"pipelines/{name.partition('.')[0]}", name)
