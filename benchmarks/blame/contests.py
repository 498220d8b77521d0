"""For each generated fault, the candidates that diagnosis weighs first, their evidence, and which of them are right."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchmarks.mutations.cache import Cache, Captured, counts_in
from benchmarks.mutations.cases import CONTROL
from provenance._diagnosis.blame.candidates import Lineup
from provenance._diagnosis.blame.causes import hold_contest
from provenance._diagnosis.case import Case
from provenance._diagnosis.report.steps import responsible_task
from provenance._diagnosis.rows.symptoms import find_symptoms
from provenance._graph import Graph, current_checks
from provenance._service.runs import read_run
from provenance._store import Store


def training_runs(cache: Cache) -> Iterator[Captured]:
    """Each fault once with a baseline and once without, and of the two once with all labels."""
    for case in cache.cases():
        modes = [["all", "some+base"], ["some", "all+base"]][zlib.crc32(case.name.encode()) % 2]
        yield from (cache.capture(case, mode) for mode in modes if case.kind != CONTROL and counts_in(case, mode))


def record(captured: Captured, *, hides_columns: bool = False) -> dict[str, Any]:
    """With `hides_columns`, as if the check didn't say which values are wrong."""
    store, truth = Store(captured.store), captured.case
    graph = Graph(store)
    baseline = read_run(store, captured.pipeline, str(captured.baseline)) if captured.baseline else None
    segments = read_run(store, captured.pipeline, captured.run_id).segments
    symptom = find_symptoms(graph, current_checks(graph, segments))[0]
    symptom = replace(symptom, columns=[]) if hides_columns else symptom
    lineup = Lineup(Case(graph, (captured.pipeline, captured.run_id), symptom, baseline))
    contest = hold_contest(lineup, lineup.case.units, [])
    candidates = []
    for clues, evidence in zip(contest.clues, contest.evidence, strict=True) if contest else ():
        task, line = responsible_task(graph, lineup.case.order, clues.suspect.ref), clues.step.site.line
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
        "hides_columns": hides_columns,
        "candidates": candidates,
        "alike": contest.alike.astype(int).tolist() if contest else [],
    }
