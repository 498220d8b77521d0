"""Rows that are missing because they never arrived. All that is known of them is their keys."""

from __future__ import annotations

import numpy as np
import pandas as pd

from provenance._diagnosis.case import Case
from provenance._diagnosis.rows.routes import Pairs
from provenance._diagnosis.rows.sheet import Sheet
from provenance._diagnosis.rows.twins import find_twins, loosely
from provenance._diagnosis.search.view import View
from provenance._graph import Ref


class _WithAbsent(Sheet):
    """A source's rows, and after them the absent ones, whose position is -1."""

    def __init__(self, present: Sheet, absent: pd.DataFrame) -> None:
        super().__init__(present.graph, present.ref, np.append(present.rows, np.full(len(absent), -1)))
        self.positions = {name: present.positions[name] for name in absent}
        self._values = dict.fromkeys(range(len(self.step.columns)))
        for name, position in self.positions.items():
            self._values[position] = pd.concat([present[name], absent[name]], ignore_index=True)


def absent_rows(case: Case, ref: Ref) -> View | None:
    """The source's view, with a row for each missing key that it lacks."""
    missing, target = case.symptom.missing, case.symptom.frames[0].ref
    places = [(target, case.graph.step(target).names.index(name)) for name in missing]
    view = case.view(ref)
    names = {key: name for key, name in zip(missing, case.columns.names_at(ref, places), strict=True) if name}
    if not names or len(view.sheet.readable(names.values())) < len(names):
        return None
    keys, whole = missing[list(names)].rename(columns=names), Sheet(case.graph, ref)
    lacking = np.flatnonzero(find_twins(*([loosely(side[name]) for name in keys] for side in (keys, whole))) < 0)
    if not len(lacking):
        return None
    added = Pairs(len(case.sample.wrong) + lacking, len(view.sheet) + np.arange(len(lacking)))
    return View(_WithAbsent(view.sheet, keys.iloc[lacking]), Pairs.merged([view.pairs, added]))
