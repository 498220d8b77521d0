"""Each task's ranked explanations, as in WhyFlow (Hanafi, Abouzied, Li and Danilevsky, DaSH 2020)."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from provenance._diagnosis.blame.oddities import distance
from provenance._diagnosis.case import Case
from provenance._diagnosis.report.steps import Data
from provenance._diagnosis.rows.routes import Pairs
from provenance._diagnosis.rows.sheet import spread_over
from provenance._diagnosis.search.facets import all_pairs
from provenance._diagnosis.search.grow import Search
from provenance._diagnosis.search.view import View
from provenance._graph import Ref
from provenance._graph.rowmaps import Flags
from provenance._predicates import Predicate

MIN_SUPPORT, MAX_REACH = 0.1, 0.5
MIN_REACH = 0.001  # where some errors are unlabelled, a predicate that selects no unknown row has learnt the labels
_WRONG_ROWS, _UNKNOWN_ROWS = 1_000, 3_000
_BEAM, _CLUSTERS, _PER_CLUSTER = 8, 6, 3


class _Explanation(NamedTuple):
    predicate: Predicate
    selected: Flags
    support: float
    reach: float


class TaskOutput:
    """A sample of one task's output. A row's degree of error is the share of its checked descendants that are wrong."""

    def __init__(self, case: Case, ref: Ref) -> None:
        self._case, self._whole = case, case.view(ref)
        sample, (units, rows) = case.sample, self._whole.pairs
        is_wrong, weights = sample.wrong[units], sample.weights[units]
        descendants = np.bincount(rows, weights)
        degrees = np.bincount(rows, weights * is_wrong) / descendants
        mass = descendants / np.bincount(rows)  # how many rows each sampled one stands for
        self.degree_of_error = float(np.average(degrees, weights=mass))
        sides = np.flatnonzero(is_wrong), np.flatnonzero(~is_wrong)
        kept = np.concatenate(
            [side[spread_over(len(side), n)] for side, n in zip(sides, (_WRONG_ROWS, _UNKNOWN_ROWS), strict=True)]
        )
        kept.sort()
        self._view = View.of(case.graph, ref, Pairs(units[kept], self._whole.sheet.rows[rows[kept]]))
        self._degrees = degrees[np.unique(rows[kept])]

    def clusters(self, depth: int, roles: set[str]) -> list[Data]:
        """`depth` counts tasks from the sources, and `roles` are the columns that the task wrote or joined on."""
        if not self._degrees.any():
            return []
        explanations = self._synthesised(roles)
        tests = {name: 1 - self._p_value(str(name)) for name in {n for e in explanations for n in e.predicate.columns}}

        def score(explanation: _Explanation) -> float:
            predicate, _, support, reach = explanation
            significance = np.mean([tests[name] for name in predicate.columns])
            role = np.mean([name in roles for name in predicate.columns])
            return (support + 1 - reach + 1 / predicate.size + 1 / depth + float(significance) + float(role)) / 6

        clusters = defaultdict(list)
        for explanation in sorted(explanations, key=lambda each: -score(each)):
            clusters[tuple(sorted(map(str, explanation.predicate.columns)))].append(explanation)
        return [
            {"columns": list(columns), "explanations": [self._entry(e, score(e)) for e in members[:_PER_CLUSTER]]}
            for columns, members in itertools.islice(clusters.items(), _CLUSTERS)
        ]

    def _synthesised(self, roles: set[str]) -> list[_Explanation]:
        view, sheet = self._view, self._view.sheet
        facets = view.facets.of(sheet.keys(), self._degrees > 0)
        facets += view.facets.comparisons(all_pairs([name for name in sheet.positions if name in roles][:4]))
        found = (self._rated(atom, atom.mask(sheet)) for atom in Search(view, self._case.units, facets).atoms(_BEAM))
        atoms = [atom for atom in found if atom.support >= MIN_SUPPORT]
        least = 0.0 if self._case.symptom.complete else MIN_REACH
        conjunctions, level = list(atoms), atoms
        for _ in range(2):
            level = _best(
                both
                for first, second in itertools.product(level, atoms)
                if (both := self._rated(first.predicate & second.predicate, first.selected & second.selected)).support
                >= MIN_SUPPORT
                and least <= both.reach < min(first.reach, second.reach)
            )
            conjunctions += level
        disjunctions, level = [], _best(conjunctions)
        for _ in range(2):
            level = _best(
                either
                for first, second in itertools.product(level, _best(conjunctions))
                if (either := self._rated(first.predicate | second.predicate, first.selected | second.selected)).reach
                <= MAX_REACH
                and either.support > max(first.support, second.support)
            )
            disjunctions += level
        return conjunctions + disjunctions

    def _rated(self, predicate: Predicate, selected: Flags) -> _Explanation:
        wrong, everything = float(self._degrees @ selected), float(self._degrees.sum())
        reach = (np.count_nonzero(selected) - wrong) / max(len(selected) - everything, 1e-9)
        return _Explanation(predicate, selected, wrong / everything, reach)

    def _p_value(self, name: str) -> float:
        """Of wrong against unknown rows: Kolmogorov-Smirnov for numbers and times, and chi-square for the rest."""
        column = self._view.sheet.coded(name)
        is_wrong = self._degrees > self._degrees.mean()
        wrong, unknown = column.counts(is_wrong), column.counts(~is_wrong)
        if not wrong.any() or not unknown.any():
            return 1.0
        if column.numbers is not None:
            size = wrong.sum() * unknown.sum() / len(is_wrong)
            return float(special.kolmogorov(size**0.5 * distance(wrong, unknown)))
        observed = np.array([wrong, unknown])[:, wrong + unknown > 0]
        expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / len(is_wrong)
        freedom = observed.shape[1] - 1
        return float(special.chdtrc(freedom, ((observed - expected) ** 2 / expected).sum())) if freedom else 1.0

    def _entry(self, explanation: _Explanation, score: float) -> Data:
        sample, predicate = self._case.sample, explanation.predicate
        reached = self._whole.reach(predicate.mask(self._whole.sheet), self._case.units)[: len(sample.wrong)]
        shares = {
            "support": explanation.support,
            "reach": explanation.reach,
            "output_support": reached[sample.wrong].mean(),
            "output_reach": reached[~sample.wrong].mean() if not sample.wrong.all() else 0.0,
        }
        rounded = {name: round(float(np.clip(share, 0, 1)), 4) for name, share in shares.items()}
        return {"predicate": predicate.to_dict(self._view.sheet), "score": round(score, 4), **rounded}


def _best(explanations: Iterable[_Explanation]) -> list[_Explanation]:
    """The few that best tell wrong rows from unknown ones, no two selecting the same rows."""
    distinct: dict[bytes, _Explanation] = {}
    for explanation in explanations:
        distinct.setdefault(explanation.selected.tobytes(), explanation)
    return sorted(distinct.values(), key=lambda each: each.reach - each.support)[:_BEAM]
