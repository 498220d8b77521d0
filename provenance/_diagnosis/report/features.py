"""Data X-Ray on the checked rows, whose properties include what their lineage says of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from provenance._diagnosis.case import Case
from provenance._diagnosis.flags import count, distinct
from provenance._diagnosis.report.steps import Data, responsible_task
from provenance._diagnosis.rows.columns import Place
from provenance._diagnosis.rows.sheet import Sheet, spread_over
from provenance._features import find_features
from provenance._graph import Ref, source_name
from provenance._graph.rowmaps import Picks, Rows

_SEARCHED_ROWS = 100_000
_MOST_COLUMNS = 60


class _Ancestry(NamedTuple):
    """The one row of a step that each of some elements came from."""

    ref: Ref
    elements: Rows
    rows: Rows
    is_main: bool  # not looked up: no join's right side lies on the way


def feature_entries(case: Case) -> list[Data]:
    frames = case.symptom.frames
    seen = np.flatnonzero(np.concatenate([frame.seen for frame in frames]))
    wrong = np.concatenate([frame.wrong for frame in frames])
    if not 0 < case.symptom.wrong < len(seen):
        return []
    places = seen
    if len(seen) > _SEARCHED_ROWS:
        places = np.union1d(seen[spread_over(len(seen), _SEARCHED_ROWS)], case.sample.places[case.sample.wrong])
    table, origins = _properties(case, places, None)
    features = find_features(table, wrong[places]).features if len(table.columns) else []
    if features and len(places) < len(seen):  # again on all rows, for exact counts
        table, _ = _properties(case, seen, {str(name) for feature in features for name in feature.predicate.columns})
        features = find_features(table, wrong[seen]).features
    return [f.to_dict(task=_first_task(case, [origins.get(str(n)) for n in f.predicate.columns])) for f in features]


def _properties(case: Case, places: Rows, wanted: set[str] | None) -> tuple[pd.DataFrame, dict[str, Place]]:
    """A column that was overwritten is known by its last values, and one that was dropped by its last name."""
    names: dict[Place, str] = {}
    columns: dict[str, pd.Series] = {}
    origins: dict[str, Place] = {}
    facts: dict[str, np.ndarray] = {}
    ancestries = list(_ancestries(case, places))
    for ref, elements, rows, is_main in ancestries:
        sheet = Sheet(case.graph, ref, rows)
        for name, position in sheet.positions.items():
            identity = case.columns.identity(ref, position)
            is_checked = any(ref == frame.ref for frame in case.symptom.frames)
            if (identity in names or name in origins) and not is_checked:
                continue
            names[identity], origins[name] = name, (ref, position)
            is_usable = not case.columns.is_checked(ref, position) and len(columns) < _MOST_COLUMNS
            if is_usable and (wanted is None or name in wanted) and sheet.readable([name]):
                values = sheet[name].set_axis(elements)
                columns[name] = pd.concat([columns[name], values]) if name in columns else values
        for name, value in _facts(case, ref).items() if is_main else ():
            if wanted is None or name in wanted:
                facts.setdefault(name, np.full(len(places), None, dtype=object))[elements] = value
    index = pd.RangeIndex(len(places))
    table = {name: values if values.index.equals(index) else values.reindex(index) for name, values in columns.items()}
    table |= {name: each for name, values in facts.items() if (each := pd.Series(values)).nunique(dropna=False) > 1}
    return pd.DataFrame(table, index=index, copy=False), origins


def _facts(case: Case, ref: Ref) -> dict[str, object]:
    step, segment = case.graph.step(ref), case.graph.segment(ref.segment)
    facts: dict[str, object] = {}
    if segment:
        facts = {"xray_partition": segment.attempt.partition, "xray_map_index": segment.attempt.map_index}
    if not step.edges:
        facts["xray_source"] = source_name(step)
    elif ref in case.branches:
        facts["xray_branch"] = f"{case.graph.task(ref)}:{step.site.line}"
    return {name: value for name, value in facts.items() if value is not None}


def _ancestries(case: Case, places: Rows) -> Iterator[_Ancestry]:
    waiting: dict[Ref, list[_Ancestry]] = {}
    offset = 0
    for frame in case.symptom.frames:
        elements = np.arange(*np.searchsorted(places, [offset, offset + len(frame.wrong)]))
        waiting.setdefault(frame.ref, [_Ancestry(frame.ref, elements, places[elements] - offset, is_main=True)])
        offset += len(frame.wrong)
    for ref in reversed(case.order):
        if not (parts := waiting.pop(ref, [])):
            continue
        ancestry = parts[0]
        if len(parts) > 1:
            elements, first = np.unique(np.concatenate([part.elements for part in parts]), return_index=True)
            rows = np.concatenate([part.rows for part in parts])[first]
            ancestry = _Ancestry(ref, elements, rows, any(part.is_main for part in parts))
        yield ancestry
        for number, edge, picks in case.graph.parents(ref):
            if isinstance(picks, Picks) and not edge.context:
                found, rows = picks.back(ancestry.rows)
                is_main = ancestry.is_main and not (number and case.graph.step(ref).operation in ("join", "assign"))
                elements = ancestry.elements if len(found) == len(ancestry.rows) else ancestry.elements[found]
                waiting.setdefault(edge.parent, []).append(_Ancestry(edge.parent, elements, rows, is_main))


def _first_task(case: Case, places: list[Place | None]) -> str:
    """The first task that has most of the wrong rows with these columns under these names, or else the one that was checked."""
    if all(places):
        known = [place for place in places if place]
        names = [case.graph.step(ref).columns[position].name for ref, position in known]
        for ref in sorted(case.order):
            if case.columns.names_at(ref, known) == names and _has_errors(case, ref):
                return responsible_task(case.graph, case.order, ref)
    return case.graph.task(case.symptom.frames[0].ref)


def _has_errors(case: Case, ref: Ref) -> bool:
    units = case.pairs(ref).units
    return 2 * len(distinct(units[case.sample.wrong[units]])) > count(case.sample.wrong)
