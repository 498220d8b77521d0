"""Load, diagnose, save: what the command line and the plugins call."""

from provenance._service.history import pipeline_history
from provenance._service.marks import Marks
from provenance._service.runs import RunSummary, diagnose, diagnose_run, list_runs, load_report

__all__ = [
    "Marks",
    "RunSummary",
    "diagnose",
    "diagnose_run",
    "list_runs",
    "load_report",
    "pipeline_history",
]
