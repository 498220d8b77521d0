"""The run's tasks: how they feed each other, their steps, and what their outputs say about the errors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from provenance._diagnosis.case import Case
from provenance._diagnosis.report.steps import Data, step_entry
from provenance._graph import Graph, Ref, Segment

_MOST_STEPS = 200  # of one task


def task_entries(graph: Graph, segments: Sequence[Segment], case: Case | None) -> list[Data]:
    """Tasks of other runs are included where the failing rows came from them."""
    refs = {Ref(segment.id, number) for segment in segments for number in segment.steps}
    steps: dict[str, list[Ref]] = {s.attempt.task: [] for s in segments if s.steps or not s.attempt.implicit}
    for ref in sorted(refs.union(case.order if case else ())):
        steps.setdefault(graph.task(ref), []).append(ref)
    upstream = {task: _upstream(graph, task, own, steps) for task, own in steps.items()}
    depths: dict[str, int] = defaultdict(int)
    entries = []
    for task in _in_order(upstream):
        depths[task] = 1 + max((depths[other] for other in upstream[task]), default=0)
        shown = _as_called(graph, steps[task])
        entry = {"name": task, "upstream": upstream[task], "steps": shown, "degree_of_error": None, "clusters": []}
        entries.append(entry | (_explained(case, steps[task], shown, depths[task]) if case else {}))
    return entries


def _upstream(graph: Graph, task: str, refs: list[Ref], known: dict[str, list[Ref]]) -> list[str]:
    found: dict[str, bool] = {}
    for ref in refs:
        edges = graph.step(ref).edges
        if any(edge.kind == "match" for edge in edges):  # only candidates, until their rows are compared
            edges = tuple(parent.edge for parent in graph.parents(ref))
        found |= {graph.task(edge.parent): True for edge in edges if graph.get(edge.parent)}
    return [other for other in found if other != task and other in known]


def _in_order(upstream: dict[str, list[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(upstream).static_order())
    except CycleError:  # code outside the tasks both feeds them and reads their results
        return list(upstream)


def _as_called(graph: Graph, refs: list[Ref]) -> list[Data]:
    """One entry for each pandas call, however often its line ran."""
    calls = {}
    for ref in refs:
        step = graph.step(ref)
        if not step.inner and step.operation != "view":
            calls[step.site, step.operation, step.call, step.dataset, *step.added, *step.modified] = ref
    return [step_entry(graph, ref) for ref in list(calls.values())[:_MOST_STEPS]]


def _explained(case: Case, refs: list[Ref], steps: list[Data], depth: int) -> Data:
    reaching = [ref for ref in refs if len(case.pairs(ref).rows)]
    if not reaching or not case.symptom.wrong:
        return {}
    from provenance._diagnosis.report.whyflow import TaskOutput  # SciPy is slow to import, and most runs pass

    output = TaskOutput(case, reaching[-1])
    written = [step for step in steps if step["operation"] not in ("read", "source", "build")]
    roles = {name for step in written for role in ("added", "modified", "keys") for name in step[role]}
    return {"degree_of_error": output.degree_of_error, "clusters": output.clusters(depth, roles)}
