"""Counts exactly what a cause's rows reach, on all rows: the search saw only a sample."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from provenance._diagnosis.blame.candidates import Candidate
from provenance._diagnosis.blame.suspects import suspects_at
from provenance._diagnosis.case import Case
from provenance._diagnosis.flags import distinct
from provenance._diagnosis.rows.losses import match_missing
from provenance._diagnosis.rows.replay import dropped_rows
from provenance._diagnosis.rows.routes import Pairs, push_forward
from provenance._diagnosis.rows.sheet import Sheet
from provenance._diagnosis.search.view import View
from provenance._graph import Ref
from provenance._graph.rowmaps import Flags, Rows


class Impact(NamedTuple):
    rows: Rows  # of the step, that the predicate selects
    selected: int  # checked rows that they reach, and missing rows that they would have been
    failing: int
    missing: int  # how many of the failing ones are missing
    spoiled: dict[Ref, Flags]  # by step: the rows that descend from them, or that are wrong for lack of them
    lacking: Counter[Ref]  # by step: how many of them should be there


def measure_impact(case: Case, candidate: Candidate, outputs: list[Ref]) -> Impact:
    graph, suspect, symptom = case.graph, candidate.suspect, case.symptom
    ref, chosen = suspect.view.sheet.ref, _chosen(case, candidate)
    seeds = {ref: chosen} if suspect.kind != "drop" else {}
    lacking: Counter[Ref] = Counter()
    missing = int(np.count_nonzero(candidate.selected[suspect.view.sheet.rows < 0]))
    if loss := suspect.loss:
        dropped, source = dropped_rows(loss.parent), loss.parent.edge.parent
        at_drop = push_forward(graph, case.order[: case.order.index(source) + 1], {ref: chosen}).get(source)
        fate = case.replay.follow(loss.ref, loss.parent, dropped[:0] if at_drop is None else dropped[at_drop[dropped]])
        for place, landed in fate.landings:
            seeds.setdefault(place, np.zeros(graph.step(place).rows, dtype=bool))[landed.rows] = True
        lacking.update({place: len(distinct(ghosts.origins)) for place, ghosts in fate.arrivals.items()})
        missing = len(distinct(match_missing(graph, symptom, fate)[0].units))
    order = graph.ancestors([*outputs, *(frame.ref for frame in symptom.frames)])[::-1]
    spoiled = push_forward(graph, order, seeds)
    reached = push_forward(graph, case.order, seeds, case.routes.skipped) if case.routes.skipped else spoiled
    frames = [(reached[frame.ref], frame) for frame in symptom.frames if frame.ref in reached]
    selected = sum(int(np.count_nonzero(flags & frame.seen)) for flags, frame in frames)
    failing = sum(int(np.count_nonzero(flags & frame.wrong)) for flags, frame in frames)
    return Impact(np.flatnonzero(chosen), selected + missing, failing + missing, missing, spoiled, lacking)


def _chosen(case: Case, candidate: Candidate) -> Flags:
    suspect = candidate.suspect
    whole = Sheet(case.graph, suspect.view.sheet.ref)
    if candidate.is_described:
        return candidate.predicate.mask(whole)
    if candidate.touch == "lost" and suspect.loss:
        rows = (
            dropped_rows(suspect.loss.parent) if suspect.kind == "drop" else suspect.view.sheet.rows[candidate.selected]
        )
        return np.isin(whole.rows, rows)
    everything = View(Sheet(case.graph, suspect.ref), Pairs(whole.rows, whole.rows))
    return next(suspects_at(case, suspect.ref, everything)).touches[str(candidate.touch)]
