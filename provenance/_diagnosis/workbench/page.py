"""The page's rows, within a budget, and how they relate to every finding and explanation."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from provenance._diagnosis.blame.causes import Cause
from provenance._diagnosis.case import Case
from provenance._diagnosis.report.steps import Data
from provenance._diagnosis.report.tasks import Tasks
from provenance._diagnosis.workbench.cells import table, unread_table
from provenance._diagnosis.workbench.changes import baseline_changes
from provenance._diagnosis.workbench.choosing import Choice
from provenance._diagnosis.workbench.frames import Frame
from provenance._diagnosis.workbench.histograms import histograms
from provenance._diagnosis.workbench.paths import End, path
from provenance._diagnosis.workbench.strand import Selection, Strand, has_bit
from provenance._graph import MARK, Check, Graph, Ref, Segment
from provenance._graph.rowmaps import Flags, Rows

# For the whole page, shared among its frames.
_ROWS, _CELL_BYTES, _HISTOGRAMS = 2_400, 500_000, 480
_MOST_ROWS, _FEWEST_ROWS, _MOST_PATHS = 100, 4, 4


class Told(NamedTuple):
    """A cause, beside the finding that tells of it."""

    finding: Data
    cause: Cause


def tasks_and_workbench(
    graph: Graph, segments: Sequence[Segment], checks: Sequence[Check], cases: Sequence[Case], told: Sequence[Told]
) -> Data:
    """The report's `tasks` and `workbench`. `told` has the report's findings, in order."""
    marks = {label.target: np.flatnonzero(graph.wrong(s.id, label)[0]) for s, label in checks if label.by == MARK}
    leading = [each.cause.clues.case for each in told]
    ranked = sorted(dict.fromkeys([*leading, *cases]), key=lambda case: not _is_of_marks(case, checks))
    found: Data = {"tasks": []}
    try:
        tasks = Tasks(graph, segments, ranked)
        found["tasks"] = tasks.entries
        found["workbench"] = _Page(tasks, ranked, told, marks).data()
    except Exception as error:  # the findings matter more than anything below them
        if os.environ.get("XRAY_STRICT") == "1":
            raise
        found["workbench"] = {"failure": type(error).__name__}  # its text may quote values
    return found


def _is_of_marks(case: Case, checks: Sequence[Check]) -> bool:
    return any(label.by == MARK and label.check in case.symptom.checks for _, label in checks)


class _Page:
    def __init__(self, tasks: Tasks, cases: Sequence[Case], told: Sequence[Told], marks: Mapping[Ref, Rows]) -> None:
        self._tasks, self._cases, self._told, self._marks = tasks, cases, told, marks
        self._share = 1 / max(len(tasks.shown), 1)
        size = int(np.clip(_ROWS * self._share, _FEWEST_ROWS, _MOST_ROWS))
        self._choice = Choice(cases, [each.cause for each in told], tasks.graded, size)

    def data(self) -> Data:
        frames = {frame: self._frame(frame) for frame in self._tasks.shown}
        shown = {frame: np.array(entry["positions"], dtype=np.int64) for frame, entry in frames.items()}
        starts = dict(zip(shown, np.cumsum([0, *map(len, shown.values())]), strict=False))
        selections = [(each.cause.clues.case, _selection(each.cause)) for each in self._told]
        selections += [each for own in self._tasks.selections.values() for each in own]
        lit = np.zeros((len(selections), sum(map(len, shown.values()))), dtype=bool)
        paths = []
        for case in self._cases:
            own = {number: each for number, (owner, each) in enumerate(selections) if owner is case and each}
            parts = [part for frame, rows in shown.items() for part in frame.split(rows)]
            parts = [*(part for part in parts if part[0] in case.routes.pairs), *self._choice.dropped_in(case)]
            strand = Strand(case, self._choice.units[case], parts)
            related = strand.related(list(own.values()))
            for frame, rows in shown.items():
                start = starts[frame]
                for ref, part in frame.split(rows):
                    if ref in case.routes.pairs:
                        bits = related[ref][np.searchsorted(strand.rows[ref], part)]
                        lit[list(own), start : start + len(part)] = np.unpackbits(bits, axis=1, count=len(own)).T
                    start += len(part)
            paths += self._paths(strand, related, list(own))
        patterns: dict[str, int] = {}
        lights = (
            patterns.setdefault(base64.b64encode(np.packbits(row).tobytes()).decode(), len(patterns)) for row in lit
        )
        return {
            "frames": list(frames.values()),
            # A light is the number of a pattern, which has a bit for each row of each frame.
            "finding_lights": [next(lights) for _ in self._told],
            "task_lights": [[task, [next(lights) for _ in own]] for task, own in self._tasks.selections.items()],
            "patterns": list(patterns),
            "paths": paths[:_MOST_PATHS],
            "changes": baseline_changes(self._cases),
        }

    def _frame(self, frame: Frame) -> Data:
        graded = self._tasks.graded.get(frame)
        marked, dropped = frame.joined(self._marks.items()), self._choice.dropped_from(frame)
        charts = histograms(graded, max(int(_HISTOGRAMS * self._share), 2))[:24] if graded else []
        first = [*(name for each in self._told for name in each.finding["predicate"]["columns"])]
        first += [*(graded.case.symptom.columns if graded else ()), *(chart["column"] for chart in charts[:4])]
        is_worth_reading = graded or len(dropped) or not self._tasks.is_large
        cells = self._table(frame, marked, first) if is_worth_reading else unread_table(frame)
        rows = np.array(cells["positions"], dtype=np.int64)
        degrees = graded.at(rows) if graded else np.full(len(rows), np.nan)
        return cells | {
            "id": frame.id,
            "task": frame.task,
            "name": frame.name,
            "rows": frame.rows,
            "parts": len(frame.parts),
            "check": graded and graded.case.symptom.checks[0],
            "complete": graded and graded.case.symptom.complete,
            "degrees": [None if np.isnan(degree) else float(f"{degree:.3g}") for degree in degrees],
            "marked": np.intersect1d(rows, marked).tolist(),
            "marks": len(marked),
            "dropped": np.intersect1d(rows, dropped).tolist(),
            "telling": list(dict.fromkeys(first)),
            "histograms": charts,
        }

    def _table(self, frame: Frame, marked: Rows, first: list[str]) -> Data:
        """With fewer rows, until it fits the frame's share of the page."""
        most = self._choice.size
        while True:
            rows = self._choice.rows(frame, marked, most)
            cells = table(frame, rows, first)
            excess = len(json.dumps(cells)) / (_CELL_BYTES * self._share)
            if excess <= 1 or most <= 2:
                return cells
            most = max(int(min(most, len(rows)) / excess) - 1, 2)

    def _paths(self, strand: Strand, related: dict[Ref, Rows], numbers: list[int]) -> list[Data]:
        """One for each of the check's findings or, if none has a row to show, for any wrong row."""
        case, paths = strand.case, []
        failing = self._choice.units[case] & case.sample.wrong
        for number, (finding, cause) in enumerate(self._told[:_MOST_PATHS]):
            if cause.clues.case is not case:
                continue
            preferred = partial(_lit, related, numbers.index(number) if number in numbers else None)
            if dropped := self._choice.dropped[number]:
                rows = dropped.ancestors[dropped.source].rows
                is_lit = preferred(dropped.source)[np.searchsorted(strand.rows[dropped.source], rows)]
                end = End(dropped.source, int(rows[is_lit.argmax()]), dropped.by)
            elif (units := failing & cause.candidate.reached[: len(failing)]).any():
                end = End.of(case, int(units.argmax()))
            else:
                continue
            columns = [*finding["predicate"]["columns"], *case.symptom.columns]
            paths.append(path(strand, end, preferred, columns, cause.clues.suspect.ref) | {"finding": number + 1})
        if not paths and failing.any():
            end = End.of(case, int(failing.argmax()))
            paths.append(path(strand, end, partial(_lit, related, None), case.symptom.columns, None))
        return paths


def _selection(cause: Cause) -> Selection | None:
    candidate = cause.candidate
    refs = [suspect.view.sheet.ref for suspect in (candidate.suspect, *candidate.other_turns)]
    return Selection(refs, candidate.predicate) if candidate.is_described else None


def _lit(related: dict[Ref, Rows], number: int | None, ref: Ref) -> Flags:
    return np.zeros(len(related[ref]), dtype=bool) if number is None else has_bit(related[ref], number)
