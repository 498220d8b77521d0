"""Puts tracing, labelling and the store together, behind one guard."""

from provenance._session.entering import Boundary, captured_task
from provenance._session.run import Run, capture, label, label_missing, link, source

__all__ = ["Boundary", "Run", "capture", "captured_task", "label", "label_missing", "link", "source"]
