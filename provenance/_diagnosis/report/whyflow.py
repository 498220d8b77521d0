"""Each task's ranked explanations, as in WhyFlow (Hanafi, Abouzied, Li and Danilevsky, DaSH 2020)."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from provenance._diagnosis.blame.oddities import distance
from provenance._diagnosis.report.steps import Data
from provenance._diagnosis.search.facets import all_pairs
from provenance._diagnosis.search.grow import Search
from provenance._diagnosis.workbench.degrees import Graded
from provenance._graph.rowmaps import Flags
from provenance._predicates import Predicate

MIN_SUPPORT, MAX_REACH = 0.1, 0.5
MIN_REACH = 0.001  # where some errors are unlabelled, a predicate that selects no unknown row has learnt the labels
_BEAM, _PER_CLUSTER = 8, 3


class _Explanation(NamedTuple):
    predicate: Predicate
    selected: Flags
    support: float
    reach: float


class Cluster(NamedTuple):
    """Explanations that use the same columns."""

    entry: Data
    predicates: list[Predicate]


class TaskOutput:
    """A sample of one task's output, of which some rows lead to failures."""

    def __init__(self, graded: Graded) -> None:
        self._case, self._whole, self._view = graded.case, graded.whole, graded.thinned
        self._degrees, self._roles = graded.at(self._view.sheet.rows), set(graded.frame.roles)

    def clusters(self, depth: int, most: int) -> list[Cluster]:
        """`depth` counts tasks from the sources."""
        roles = self._roles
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
        found = []
        for columns, members in itertools.islice(clusters.items(), most):
            best = members[:_PER_CLUSTER]
            entry = {"columns": list(columns), "explanations": [self._entry(each, score(each)) for each in best]}
            found.append(Cluster(entry, [each.predicate for each in best]))
        return found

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
