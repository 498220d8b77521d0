"""Looks for one good feature among the rows that no other feature has taken."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from provenance._features.cost import FEATURE_BITS, Ints, entropy, gain
from provenance._features.fitting import fit_exclusion, fit_ranges, fit_set
from provenance._features.space import Space
from provenance._features.terms import Term, Terms
from provenance._predicates import Mask

MOST_TERMS = 4
_BEAM_WIDTHS = (32, 12, 12)
_LEAST_STEP = 1e-6


class Search:
    """A feature's net is the bits that it saves on the `free` rows, less its price. `sets` allows lists of values."""

    def __init__(self, space: Space, free: Mask, *, sets: bool) -> None:
        self.space, self.free, self.sets = space, free, sets
        self.errors, self.rows = space.tally(free)
        self._best_terms: dict[Terms, list[tuple[float, Term]]] = {}

    def gain(self, errors: Any, rows: Any) -> Any:
        return gain(errors, rows, self.errors, self.rows)

    def net(self, terms: Terms) -> float:
        errors, rows = self.space.tally(self.space.mask(terms) & self.free)
        # In a table too small for anything to earn its price, an account of exactly the wrong rows is still the answer.
        waived = FEATURE_BITS - 2 if 1 < errors == rows == self.space.wrong else 0
        return float(self.gain(errors, rows)) - self.space.total_price(terms) + waived

    def _rows(self, terms: Terms) -> Ints:
        return np.flatnonzero(self.space.mask(terms) & self.free)

    @cached_property
    def _root_counts(self) -> tuple[Ints, Ints]:
        errors, rows = self.space.root_counts
        taken_errors, taken_rows = self.space.count_items(np.flatnonzero(~self.free))
        return errors - taken_errors, rows - taken_rows

    def _counts(self, terms: Terms) -> tuple[Ints, Ints]:
        return self.space.count_items(self._rows(terms)) if terms else self._root_counts

    def candidates(self) -> list[Terms]:
        """A beam search, from the whole table down to three terms."""
        space = self.space
        found = [frozenset([term]) for _, term in self.best_terms(frozenset())[:4]]
        beam: list[tuple[Terms, float]] = [(frozenset(), 0.0)]
        for width in _BEAM_WIDTHS:
            errors, rows = np.stack([self._counts(terms) for terms, _ in beam], axis=1)
            parents, items = np.nonzero(errors >= 2)
            errors, rows = errors[parents, items], rows[parents, items]
            gains = self.gain(errors, rows)
            parent_gains, parent_prices = np.array([(bits, space.total_price(terms)) for terms, bits in beam]).T
            # Half the price: a rare value is dear, but it is the likeliest to hold a small cause.
            promise = gains - (space.prices[items] + parent_prices[parents]) / 2 * bool(beam[0][0])
            better = np.flatnonzero(gains > parent_gains[parents] + 1)
            children: dict[tuple[int, int], tuple[Terms, float]] = {}
            for child in better[np.argsort(-promise[better], kind="stable")[: 4 * width]]:
                terms = beam[parents[child]][0] | {space.items[items[child]]}
                # Children with equal counts are nearly always the same rows under another name.
                twin = (errors[child], rows[child]) if len(terms) > 1 else (-1, items[child])
                children.setdefault(twin, (terms, gains[child]))
            beam = list(children.values())[:width]
            if not beam:
                break
            found += [terms for terms, _ in beam[:12]]
        return list(dict.fromkeys(found))

    def polish(self, terms: Terms) -> Terms:
        """Drops, swaps or adds one term at a time, for as long as that helps."""
        net = self.net(terms)
        while True:
            bases = [terms - {term} for term in sorted(terms)]
            moves = [base for base in bases if base]
            for base in [*bases, terms] if len(terms) < MOST_TERMS else bases:
                moves += [base | {term} for _, term in self.best_terms(base)[:1]]
            nets = [self.net(move) for move in moves]
            if not moves or max(nets) <= net + _LEAST_STEP:
                return terms
            net = max(nets)
            terms = moves[nets.index(net)]

    def best_child(self, parent: Terms) -> Terms | None:
        """The part of `parent` with one more value that is worth most, if any is worth its price."""
        errors, rows = self._counts(parent)
        all_errors, all_rows = self.space.tally(self.space.mask(parent) & self.free)
        # Within the parent, so that a value which nearly all its rows have doesn't win for its size alone.
        contrast = gain(errors, rows, all_errors, all_rows) - self.space.prices
        child = parent | {self.space.items[contrast.argmax()]}
        return child if contrast.max() > 0 and self.net(child) > 0 else None

    def best_terms(self, base: Terms) -> list[tuple[float, Term]]:
        """The best terms to add to `base`, each with the gain of the whole less its own price. Best first."""
        if base not in self._best_terms:
            # Rounded, so that equal terms tie, and the table's first column wins.
            self._best_terms[base] = sorted(self._fit_terms(base), key=lambda fit: (-round(fit[0], 6), fit[1]))
        return self._best_terms[base]

    def _fit_terms(self, base: Terms) -> Iterator[tuple[float, Term]]:
        space = self.space
        wrong, right = space.split(self._rows(base))
        if not len(wrong):
            return
        whole = len(wrong), len(wrong) + len(right)
        errors, rows = self._counts(base)
        gains = self.gain(errors, rows)
        item = int((gains - space.prices).argmax())
        best = float(gains[item] - space.prices[item])
        if item:
            yield best, space.items[item]
        # No other form of term matters unless it beats both that value and having no further term.
        to_beat = max(best, float(self.gain(*whole))) if base else 0.0
        for number, dimension in enumerate(space.dimensions):
            if dimension.ordered and len(right):
                codes = dimension.codes.take(wrong), dimension.codes.take(right)
                for first, last, bits in fit_ranges(*codes, dimension.null - 1, self.gain, to_beat):
                    term = Term(number, "range", (first, last))
                    yield bits - space.price(term), term
        if self.sets:
            yield from self._fit_lists(errors, rows, gains, whole, to_beat)

    def _fit_lists(
        self, errors: Ints, rows: Ints, gains: Any, whole: tuple[int, int], to_beat: float
    ) -> Iterator[tuple[float, Term]]:
        space = self.space
        outside = entropy(self.errors, self.rows) - entropy(self.errors - whole[0], self.rows - whole[1])
        impurity = entropy(errors, rows)
        without = self.gain(whole[0] - errors, whole[1] - rows) - space.prices
        for number, span in enumerate(space.spans):
            if not space.dimensions[number].has_sets or span.start == span.stop:
                continue
            bits = space.value_bits(number)
            fits: list[tuple[Any, Ints, float]] = []
            # No list gains more than a rate of its own for every value would.
            if outside - impurity[span].sum() - space.prices[span.start] - bits > to_beat:
                fits += [("in", *fit) for fit in fit_set(errors[span], rows[span], gains[span], bits, self.gain)]
            if without[span].max() > min(to_beat, self.gain(*whole)):
                fits.append(("not in", *fit_exclusion(errors[span], rows[span], whole, bits, self.gain)))
            for kind, places, saved in fits:
                term = Term(number, kind, tuple(sorted(space.items[span.start + place].codes[0] for place in places)))
                yield saved - space.price(term), term
