"""For each generated fault, the candidates that diagnosis weighs first, their evidence, and which of them are right."""

import zlib
from collections.abc import Iterator
from typing import Any

from benchmarks.mutations.cache import Cache, Captured, counts_in
from benchmarks.mutations.cases import CONTROL
from provenance._diagnosis.blame.candidates import Lineup
from provenance._diagnosis.blame.causes import hold_contest
from provenance._diagnosis.run import open_cases
from provenance._graph import Graph
from provenance._service.runs import read_run
from provenance._store import Store


def training_runs(cache: Cache) -> Iterator[Captured]:
    """Each fault once with a baseline and once without, and of the two once with all labels."""
    for case in cache.cases():
        modes = [["all", "some+base"], ["some", "all+base"]][zlib.crc32(case.name.encode()) % 2]
        yield from (cache.capture(case, mode) for mode in modes if case.kind != CONTROL and counts_in(case, mode))


def record(captured: Captured) -> dict[str, Any]:
    store, truth = Store(captured.store), captured.case
    graph = Graph(store)
    baseline = read_run(store, captured.pipeline, str(captured.baseline)) if captured.baseline else None
    cases = open_cases(graph, captured.pipeline, read_run(store, captured.pipeline, captured.run_id), baseline)
    lineup = Lineup(cases[0]) if cases else None
    contest = lineup and hold_contest(lineup, lineup.case.units, [])
    candidates = []
    for clues, evidence in zip(contest.clues, contest.evidence, strict=True) if lineup and contest else ():
        task, line = graph.task(clues.suspect.ref), clues.step.site.line
        # Only the right task's candidates can be right, so only theirs need their final words.
        worded = lineup.reworded(clues.candidate, lineup.case.units) if task in truth.lines else clues.candidate
        candidates.append(
            {
                "task": task,
                "line": line,
                "kind": clues.suspect.kind,
                "predicate": worded.predicate.text(),
                "net": round(clues.candidate.net, 1),
                "evidence": evidence,
                "right": truth.accepts(task, worded.predicate.sql()),
                "right_line": line in truth.lines.get(task, ()),
            }
        )
    return {
        "case": truth.name,
        "pipeline": truth.pipeline,
        "kind": truth.kind,
        "mode": captured.mode,
        "candidates": candidates,
        "alike": contest.alike.astype(int).tolist() if contest else [],
    }
