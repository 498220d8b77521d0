"""The keys under which a write can be found again by whoever reads its rows."""

from __future__ import annotations

from provenance._graph.model import Attempt, Dataset


def content_key(fingerprint: str) -> str:
    return f"content {fingerprint}"


def name_key(name: str) -> str:
    return f"name {name}"


def loose_key(attempt: Attempt) -> str:
    """Everything that a run handed on without a name: buffers, strings and Python objects."""
    return f"loose {attempt.pipeline!r} {attempt.run_id!r}"


def keys_of(dataset: Dataset, attempt: Attempt) -> list[str]:
    keys = [loose_key(attempt) if dataset.kind in ("buffer", "object") else name_key(dataset.name)]
    return [*keys, content_key(dataset.fingerprint)] if dataset.fingerprint else keys
