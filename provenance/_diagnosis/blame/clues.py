"""Measurements on one candidate, from which the evidence is read."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from provenance._diagnosis.baseline.changes import Change
from provenance._diagnosis.blame import literals, oddities
from provenance._diagnosis.blame.candidates import Candidate, Lineup
from provenance._diagnosis.blame.suspects import Write
from provenance._diagnosis.flags import agreement, count, share
from provenance._diagnosis.rows.replay import dropped_rows
from provenance._diagnosis.rows.sheet import Coded, Sheet, as_numbers, family, spread_over
from provenance._diagnosis.rows.twins import find_twins, loosely
from provenance._diagnosis.search.bits import Units
from provenance._graph import Step
from provenance._graph.rowmaps import Flags

_MOST_COLUMNS = 10
_MOST_ROWS = 4_000


@dataclass
class Round:
    """One search for a cause, among the units that earlier ones left."""

    lineup: Lineup
    units: Units
    leader: Candidate | None  # None if no predicate sets the errors apart
    par: float  # the net that counts as a full explanation
    earlier: list[Candidate]
    rivals: list[Candidate] = field(default_factory=list)

    def fit(self, candidate: Candidate) -> float:
        return min(1.0, max(0.0, candidate.net / self.par))


class Clues:
    def __init__(self, candidate: Candidate, search: Round) -> None:
        self.candidate, self.round, self.case = candidate, search, search.lineup.case
        self.suspect, self.step = candidate.suspect, candidate.suspect.step
        self.sheet, self.selected = candidate.suspect.view.sheet, candidate.selected
        self.named = [str(name) for name in candidate.predicate.columns]

    @cached_property
    def support(self) -> float:
        if self.case.symptom.whole_table and not self.round.leader:
            return 1.0  # a few rows can spoil a mean or a count
        return share(self.candidate.reached, self.round.units.bad)

    @cached_property
    def precision(self) -> float:
        return share(self.round.units.bad, self.candidate.reached)

    @cached_property
    def own_share(self) -> float:
        """How many of the predicate's columns the step looked at or wrote."""
        if self.tests_only_nulls:
            return float(
                any(self.sheet[name][self.selected].hasnans for name in self.named if name in self.suspect.own)
            )
        return sum(name in self.suspect.own for name in self.named) / max(len(self.named), 1)

    @cached_property
    def dropped(self) -> Sheet:
        """Some of the rows that a filter dropped."""
        parent = self.case.graph.parents(self.suspect.ref)[0]
        rows = dropped_rows(parent)
        return Sheet(self.sheet.graph, parent.edge.parent, rows[spread_over(len(rows), 20_000)])

    @cached_property
    def tests_only_nulls(self) -> bool:
        if self.step.operation != "filter" or self.step.call == "dropna":
            return self.step.call == "dropna"
        nulls = [values.isna().to_numpy() for at in self.step.reads if (values := self.dropped.at(at)) is not None]
        return bool(nulls and len(self.dropped) and np.logical_or.reduce(nulls).all())

    def is_touch(self, name: str) -> float:
        """How nearly the selected rows are those that the step treated so."""
        rows = self.suspect.touches.get(name)
        return 0.0 if rows is None else agreement(rows, self.selected) ** 2

    def is_part(self, name: str) -> bool:
        """Whether the selected rows are among those, and far from all of them."""
        return self.within_touch(name) > 0.95 and self.is_touch(name) < 0.8

    def within_touch(self, name: str) -> float:
        rows = self.suspect.touches.get(name)
        return 0.0 if rows is None else share(rows[self.selected])

    @cached_property
    def feeds(self) -> frozenset[str]:
        """The checked columns that depend on what the step wrote, brought in, or read out of place."""
        columns, ref = self.case.columns, self.suspect.ref
        if self.suspect.kind == "join":
            return columns.joined_in(ref)
        if self.suspect.kind == "source":
            return frozenset().union(*(columns.feeds(ref, self.sheet.positions[n]) for n in self.suspect.own))
        return frozenset().union(*(columns.feeds(ref, write.position) for write in self.suspect.writes))

    def match(self, fed: frozenset[str]) -> float:
        """How nearly these checked columns are the failing ones."""
        failing = set(self.case.symptom.columns)
        fed = fed - set(self.case.symptom.missing)
        return len(fed & failing) / len(fed | failing) if failing else 0.0

    @cached_property
    def best_match(self) -> float:
        """The same, for the one column of the step that fits best."""
        ref, positions = self.suspect.ref, [write.position for write in self.suspect.writes]
        if self.suspect.kind in ("source", "aggregate"):
            positions = [self.sheet.positions[name] for name in self.suspect.own]
        fed = [self.feeds, *(self.case.columns.feeds(ref, position) for position in positions)]
        return max(map(self.match, fed))

    @cached_property
    def steers(self) -> bool:
        return any(self.case.columns.steers(self.suspect.ref, write.position) for write in self.suspect.writes)

    def oddness(self, column: Coded) -> dict[str, float]:
        found = oddities.find_oddities(column, ~self.selected)
        return {test: share(found[test], self.selected) if test in found else 0.0 for test in oddities.ODDITIES}

    @cached_property
    def source_columns(self) -> list[str]:
        """Those that bear on the check, the likeliest first."""
        fed = {n: self.case.columns.feeds(self.sheet.ref, self.sheet.positions[n]) for n in self.suspect.own}
        return sorted(self.sheet.readable(fed), key=lambda n: (n not in self.named, -self.match(fed[n])))[
            :_MOST_COLUMNS
        ]

    @cached_property
    def odd_at_source(self) -> dict[str, tuple[float, str]]:
        """For each oddity, the largest share of the selected rows that have it in one column, and that column."""
        shares = {name: self.oddness(self.sheet.coded(name)) for name in self.source_columns}
        return {
            test: max(((found[test], name) for name, found in shares.items()), default=(0.0, ""))
            for test in oddities.ODDITIES
        }

    @cached_property
    def shifted(self) -> tuple[float, str]:
        names = [name for name in self.source_columns if name not in self.named]
        return max(
            ((oddities.shift(self.sheet.coded(name), self.selected, ~self.selected), name) for name in names),
            default=(0.0, ""),
        )

    @cached_property
    def off_relation(self) -> tuple[float, str]:
        names = [name for name in self.source_columns if self.sheet.coded(name).family == "number"][:3]
        found = [(*oddities.off_relation(self.sheet, name, self.selected), name) for name in names]
        part, other, name = max(found, default=(0.0, "", ""))
        return part, f"{name} and {other}"

    @cached_property
    def repeats(self) -> float:
        """How many more of the selected rows than of the others have an exact copy in the source."""
        copied = self.suspect.touches.get("repeated") if self.suspect.kind == "source" else None
        return 0.0 if copied is None else max(0.0, share(copied, self.selected) - share(copied, ~self.selected))

    @cached_property
    def drift(self) -> tuple[float, str] | None:
        """How much further than the other rows' the selected rows' values have moved since the baseline."""
        if (old := self.old_selection) is None or count(old[1]) < 10:
            return None
        found = [(0.0, "")]
        names = self.source_columns if self.suspect.kind == "source" else [w.name for w in self.suspect.writes]
        for name in old[0].readable(self.sheet.readable(names)):
            if family(self.sheet[name]) == "number" == family(old[0][name]):
                both = Coded.of(pd.concat([self.sheet[name], old[0][name]], ignore_index=True))
                today, chosen = np.arange(len(both.codes)) < len(self.sheet), np.append(self.selected, old[1])
                ours, others = (oddities.shift(both, rows & today, rows & ~today) for rows in (chosen, ~chosen))
                found.append((ours - others, name))
        return max(found)

    @cached_property
    def old_selection(self) -> tuple[Sheet, Flags] | None:
        """Rows of the baseline's step, and which of them the predicate selects."""
        if (ref := self.case.partner(self.suspect.ref)) is None or not self.named or self.suspect.on_input:
            return None
        old = self.round.lineup.examples(ref)
        return (old, self.candidate.predicate.mask(old)) if len(old.stored(self.named)) == len(self.named) else None

    @cached_property
    def surge(self) -> float:
        """How many times more of the source's rows the predicate selects than of the baseline's."""
        if (old := self.old_selection) is None:
            return 1.0
        whole = self.round.lineup.examples(self.suspect.ref)
        now = self.candidate.predicate.mask(whole)
        return (count(now) + 3) / (count(old[1]) * len(now) / max(len(old[1]), 1) + 3)

    @cached_property
    def cuts_a_scale(self) -> bool:
        """Whether the predicate tests the size of a number that bears on the check, as code does."""
        return any(
            name in self.suspect.own
            and self.sheet.coded(name).family == "number"
            and len(self.sheet.coded(name).distinct) > 12
            for name in self.named
        )

    @cached_property
    def spelled_out(self) -> float:
        return literals.share_in_statement(self.candidate.predicate, self.sheet, self.suspect.own, self.step.site.text)

    @cached_property
    def odd_output(self) -> float:
        return max((max(self.oddness(write.coded).values()) for write in self.suspect.writes), default=0.0)

    @cached_property
    def odd_input(self) -> dict[str, float]:
        """What is already out of place in the values that the step was given."""
        inputs = [column for write in self.suspect.writes for column in write.coded_inputs]
        if not self.suspect.writes:
            inputs = [self.sheet.coded(name) for name in self.sheet.readable(self.suspect.own)]
        found = [self.oddness(values) for values in inputs[:_MOST_COLUMNS]]
        return {test: max((each[test] for each in found), default=0.0) for test in oddities.ODDITIES}

    @cached_property
    def one_branch(self) -> float:
        """How nearly the selected rows are those that got one value."""
        columns = [write.coded for write in self.suspect.writes]
        found = (agreement(column.codes == column.counts(self.selected).argmax(), self.selected) for column in columns)
        return max(found, default=0.0) ** 2

    @cached_property
    def one_value(self) -> float:
        """The largest share of the selected rows that got the same value, where the others got several."""
        columns = [write.coded for write in self.suspect.writes if len(write.coded.distinct) > 1]
        most = max((int(column.counts(self.selected).max()) for column in columns), default=0)
        return (most / max(count(self.selected), 1)) ** 2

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
    def at_edge(self) -> float:
        """Whether the selected values of one column adjoin those that a filter gave the other fate."""
        names = self.sheet.readable(self.named)
        if len(names) != 1 or self.own_share < 1 or family(self.sheet[names[0]]) not in ("number", "time"):
            return 0.0
        if self.suspect.kind == "drop":
            others = self.sheet[names[0]][~self.suspect.touches["lost"]]
        else:
            others = self.dropped[names[0]] if names[0] in self.dropped.positions else self.sheet[names[0]][:0]
        ours, theirs, every = (
            as_numbers(v) for v in (self.sheet[names[0]][self.selected], others, self.sheet[names[0]])
        )
        if ours is None or theirs is None or every is None or np.isnan(ours).all() or np.isnan(theirs).all():
            return 0.0
        rest, gaps = every[~self.selected], []
        for sign in (1, -1):
            edge = np.nanmax(sign * ours)
            if len(beyond := (sign * theirs)[sign * theirs > edge]):
                gaps.append(count((sign * rest > edge) & (sign * rest < beyond.min())))
        return float(min(gaps, default=len(every)) <= 0.01 * len(every))

    @cached_property
    def near_miss(self) -> float:
        """The share of the selected rows whose key would match if it were spelled as the other side spells it."""
        parents = self.case.graph.parents(self.suspect.ref)
        loss = self.suspect.loss if self.suspect.kind == "drop" else None
        if len(parents) != 2 or self.step.operation != "join" or not (loss or self.within_touch("unmatched")):
            return 0.0
        ours, other = parents[::-1] if loss and loss.parent.number else parents
        rows = self.sheet.rows[self.selected][:_MOST_ROWS]
        mine = Sheet(self.sheet.graph, ours.edge.parent, rows if loss else ours.rows.back(rows)[1])
        theirs = Sheet(self.sheet.graph, other.edge.parent)
        keys = [[sheet.at(key) for key in parent.edge.keys] for sheet, parent in ((mine, ours), (theirs, other))]
        if not keys[0] or len(keys[0]) != len(keys[1]) or any(values is None for side in keys for values in side):
            return 0.0
        return share(find_twins(*([loosely(values) for values in side] for side in keys)) >= 0)

    @cached_property
    def change(self) -> Change | None:
        return self.round.lineup.change(self.suspect)

    @cached_property
    def partner(self) -> Step | None:
        old = self.case.partner(self.suspect.ref)
        return old and self.case.graph.step(old)

    @cached_property
    def changed(self) -> float:
        """The share of the selected rows, of those that can be judged, that the baseline treated otherwise."""
        if self.change is None:
            return 0.0
        differs, known = self.change.verdict
        return count(differs & self.selected) / (count(known & self.selected) + 0.5)

    @cached_property
    def unchanged(self) -> float:
        if self.change is None or not self.change.is_certain:
            return 0.0
        differs, known = self.change.verdict
        return share((known & ~differs)[self.selected]) ** 0.5 * (1 - self.changed) ** 2

    @cached_property
    def is_the_change(self) -> float:
        if self.change is None:
            return 0.0
        differs, known = self.change.verdict
        return agreement(differs, self.selected & known) ** 2

    @cached_property
    def growth(self) -> float:
        """How many times more rows the step gives than in the baseline, for each row that it is given."""
        if self.partner is None:
            return 1.0
        rates = []
        for step in (self.step, self.partner):
            parent = self.case.graph.get(step.edges[0].parent) if step.edges else None
            rates.append((step.rows + 1) / (parent.rows + 1 if parent else 1))
        return rates[0] / rates[1]

    @cached_property
    def is_edited(self) -> bool:
        return self.partner is not None and self.partner.site.text.split() != self.step.site.text.split()

    @cached_property
    def is_new(self) -> bool:
        baseline = self.case.baseline
        return bool(baseline and self.partner is None and self.case.graph.task(self.suspect.ref) in baseline.tasks)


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
