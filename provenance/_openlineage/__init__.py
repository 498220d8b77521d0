"""Tells an OpenLineage backend what a run's tasks read and wrote, what their checks found, and the diagnosis."""

from provenance._openlineage.ids import Host, RunId
from provenance._openlineage.publishing import publish

__all__ = ["Host", "RunId", "publish"]
