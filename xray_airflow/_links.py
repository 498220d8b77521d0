"""The addresses of our pages in Airflow's API server, and the link to them on the diagnosis task."""

from __future__ import annotations

from typing import Any
from urllib.parse import SplitResult, quote, urlsplit

from airflow.configuration import conf
from airflow.sdk import BaseOperatorLink

PREFIX = "xray"


def root_path() -> str:
    return _base().path.rstrip("/")


def dag_path(dag_id: str) -> str:
    return f"{root_path()}/{PREFIX}/dags/{quote(dag_id, safe='')}"


def run_path(dag_id: str, run_id: str, page: str = "report") -> str:
    """A run's id goes in the query, since it may hold a slash. Unquoted, its "+" would arrive as a space."""
    return f"{dag_path(dag_id)}/{page}?run_id={quote(run_id, safe='')}"


def run_url(dag_id: str, run_id: str) -> str | None:
    """For an alert. There is none unless `[api] base_url` says where Airflow is."""
    base = _base()
    return f"{base.scheme}://{base.netloc}{run_path(dag_id, run_id)}" if base.netloc else None


def _base() -> SplitResult:
    return urlsplit(conf.get("api", "base_url", fallback=None) or "/")


class ReportLink(BaseOperatorLink):
    """Leads straight to the page, not to its tab, which Airflow hides from those who may not list plugins."""

    @property
    def name(self) -> str:
        return "X-Ray report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return run_path(ti_key.dag_id, ti_key.run_id)
