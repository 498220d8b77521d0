"""Steps and tasks as a reader knows them."""

from __future__ import annotations

from typing import Any

from provenance._diagnosis.baseline.pairing import key_names, read_names
from provenance._graph import Graph, Ref

Data = dict[str, Any]


def step_entry(graph: Graph, ref: Ref) -> Data:
    step = graph.step(ref)
    return {
        "operation": step.operation,
        "file": step.site.file,
        "line": step.site.line,
        "text": step.site.text,
        "rows": step.rows,
        "read": read_names(graph, step),
        "added": [name for name in step.added if name],
        "modified": step.modified,
        "keys": list(dict.fromkeys(name for side in key_names(graph, step) for name in side)),
    }


def responsible_task(graph: Graph, order: list[Ref], ref: Ref) -> str:
    """The step's task. An input made outside every task belongs to the first task that used it."""
    if not _is_implicit(graph, ref) or graph.parents(ref):
        return graph.task(ref)
    descendants = {ref}
    for later in order:
        if any(edge.parent in descendants for edge in graph.step(later).edges):
            descendants.add(later)
    return graph.task(min((later for later in descendants if not _is_implicit(graph, later)), default=ref))


def _is_implicit(graph: Graph, ref: Ref) -> bool:
    segment = graph.segment(ref.segment)
    return segment is not None and segment.attempt.implicit and not graph.step(ref).task
