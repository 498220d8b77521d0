"""What a step that computes columns did to the selected rows."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from provenance._diagnosis.blame.suspects import Write
from provenance._diagnosis.clues.common import CommonClues
from provenance._diagnosis.flags import agreement, count, share
from provenance._diagnosis.rows.sheet import as_numbers
from provenance._graph.rowmaps import Flags

_MOST_ROWS = 4_000


class WriteClues(CommonClues):
    @cached_property
    def odd_output(self) -> float:
        return max((max(self.oddness(write.coded).values()) for write in self.suspect.writes), default=0.0)

    @cached_property
    def one_branch(self) -> float:
        """How nearly the selected rows are those that got one value."""
        columns = [write.coded for write in self.suspect.writes]
        found = (agreement(column.codes == column.counts(self.selected).argmax(), self.selected) for column in columns)
        return max(found, default=0.0) ** 2

    @cached_property
    def flattens(self) -> float:
        """How much more variety the step takes from the selected rows than from the others."""
        found = [0.0]
        for write in self.suspect.writes:
            if write.coded_old and self.selected.any() and not self.selected.all():
                ours, others = (
                    count(write.coded.counts(rows) > 0) / count(write.coded_old.counts(rows) > 0)
                    for rows in (self.selected, ~self.selected)
                )
                found.append(min(others, 1) - ours)
        return max(found)

    @cached_property
    def breaks_order(self) -> float:
        """Whether the output follows an input for the other rows, and not for these: an overflow, or a wrong parse."""
        found = [0.0]
        for write in self.suspect.writes:
            numbers = as_numbers(write.new)
            expected = _expected(write, ~self.selected) if numbers is not None else None
            if numbers is not None and expected is not None:
                off = np.abs(numbers - expected[0]) > expected[1]
                found.append(share(off[self.selected]) - share(off[~self.selected]))
        return max(found)

    @cached_property
    def narrows(self) -> bool:
        """Whether it gives whole numbers for fractions, or numbers of a type too small for much."""
        return any(
            write.new.dtype.kind in "iu"
            and len(write.coded.distinct) > 8
            and (write.new.dtype.itemsize <= 2 or any(values.dtype.kind == "f" for values in write.inputs.values()))
            for write in self.suspect.writes
        )


def _expected(write: Write, usual: Flags) -> tuple[np.ndarray, float] | None:
    """The output that a straight line through the usual rows gives, and its tolerance; None if no line fits them."""
    inputs = [numbers for values in write.inputs.values() if (numbers := as_numbers(values)) is not None]
    outputs = as_numbers(write.new)
    if not inputs or outputs is None:
        return None
    terms = np.column_stack([np.ones(len(outputs)), *inputs, np.prod(inputs, axis=0)])
    usable = np.flatnonzero(usual & np.isfinite(outputs) & np.isfinite(terms).all(axis=1))[:_MOST_ROWS]
    if len(usable) < 20 or not outputs[usable].std():
        return None
    scales = np.abs(terms[usable]).max(axis=0) + 1e-12
    weights = np.linalg.lstsq(terms[usable] / scales, outputs[usable], rcond=None)[0] / scales
    error = float(np.abs(terms[usable] @ weights - outputs[usable]).mean())
    with np.errstate(invalid="ignore"):
        return (
            (terms @ weights, 6 * error + 1e-6 * outputs[usable].std())
            if error < 0.05 * outputs[usable].std()
            else None
        )
