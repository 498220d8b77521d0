"""The ways to look at a column: its values, parts of them, and tests that they pass or fail."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from provenance._diagnosis.rows.sheet import Coded, Sheet, as_numbers, family
from provenance._graph.rowmaps import Flags, Rows
from provenance._predicates import (
    Atom,
    CompareColumns,
    Contains,
    Differs,
    EndsWith,
    Matches,
    Operand,
    Part,
    StartsWith,
    shape_of,
)

_DERIVED = 3.5  # bits, for using a part of a value
_SERIAL = 12.0  # bits, for using row numbers, which fit any run of rows and tell the reader nothing
_WORDS = 6
_WORD = r"[^\pL\pN]+"
_PARTS: tuple[Part, ...] = ("date", "year", "month", "day", "weekday", "hour")


@dataclass(frozen=True, eq=False)
class Facet:
    """With an `operand`, terms compare it with `values`. Otherwise each of `values` names a `test` of its own."""

    columns: tuple[str, ...]
    codes: Rows  # for each row, a place in `values`; the one after the last stands for null
    values: Any
    cost: float = 0.0
    operand: Operand | None = None
    is_ordered: bool = False
    test: Callable[[Any], Atom] | None = None


class Facets:
    """Each is worked out once for a sheet."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._plain: dict[str, list[Facet]] = {}
        self._words: dict[str, tuple[Rows, Rows, list[str]]] = {}
        self._tests: dict[Atom, Facet] = {}

    def of(self, names: Iterable[str], suspicious: Flags) -> list[Facet]:
        """`suspicious` rows decide which words are worth a test."""
        facets = []
        for name in self._sheet.stored(names):
            if name not in self._plain:
                self._plain[name] = list(self._of_column(name))
            facets += self._plain[name]
            if name in self._words:
                facets += [self.test(Contains(Operand(name), word)) for word in self._telling_words(name, suspicious)]
        return facets

    def comparisons(self, pairs: Iterable[tuple[str, str]]) -> list[Facet]:
        facets = []
        for first, second in pairs:
            if len(self._sheet.readable([first, second])) < 2:
                continue
            kind = family(self._sheet.coded(first).distinct)
            if kind == family(self._sheet.coded(second).distinct) and kind != "other":
                operators: Any = ("=", "<", ">") if kind in ("number", "time") else ("=",)
                facets += [self.test(CompareColumns(Operand(first), op, Operand(second))) for op in operators]
        return [facet for facet in facets if (facet.codes == 0).any() and (facet.codes != 0).any()]

    def test(self, atom: Atom) -> Facet:
        if atom not in self._tests:
            columns = tuple(map(str, atom.columns))
            if len(columns) == 1:
                codes, distinct = self._sheet.coded(columns[0])
                codes = np.append(~atom.mask({columns[0]: pd.Series(distinct)}), 2)[codes]
            else:
                nulls = np.logical_or.reduce([self._sheet[name].isna().to_numpy() for name in columns])
                codes = np.where(nulls, 2, ~atom.mask(self._sheet))
            self._tests[atom] = Facet(columns, codes, [True, None], _DERIVED + 1, test=lambda _: atom)
        return self._tests[atom]

    def _of_column(self, name: str) -> Iterator[Facet]:
        codes, distinct = self._sheet.coded(name)
        if self._sheet.is_masked(name):
            yield Facet((name,), codes, [None] * len(distinct), operand=Operand(name))
            return
        kind = family(distinct)
        is_ordered = kind in ("number", "time") or (kind == "text" and _reads_as_date(distinct))
        yield Facet((name,), codes, distinct, _SERIAL * self._is_serial(name), Operand(name), is_ordered)
        if len(distinct) > 1 and kind == "time":
            for part in _PARTS:
                operand = Operand.derived(name, part, pd.Series(distinct))
                parts = operand.values({name: pd.Series(distinct)})
                if part != "date" or parts.nunique() < len(distinct):
                    yield from self._derived(name, parts, operand=operand, is_ordered=part != "weekday")
        if len(distinct) > 1 and kind == "text":
            yield from self._of_text(name, pd.Series(distinct, dtype="string[pyarrow]"))

    def _of_text(self, name: str, texts: pd.Series) -> Iterator[Facet]:
        operand, lengths = Operand(name), texts.str.len()
        yield from self._derived(name, lengths.astype(int), operand=Operand(name, "length"), is_ordered=True)
        forms: Any = ("trim", "upper", "lower")
        for form, changed in zip(forms, (texts.str.strip(), texts.str.upper(), texts.str.lower()), strict=True):
            if 0 < (changed != texts).sum() < len(texts):
                yield self.test(Differs(operand, form))
        if len(texts) < 6:
            return
        yield from self._derived(name, shapes(texts), test=lambda text: Matches(operand, shape_of(text, counted=False)))
        for size in (1, 2, 3):
            prefixes = texts.str[:size].where(lengths >= size)
            yield from self._derived(name, prefixes, test=lambda text: StartsWith(operand, text))
        for size in (1, 3):
            suffixes = texts.str[-size:].where(lengths >= size)
            yield from self._derived(name, suffixes, test=lambda text: EndsWith(operand, text))
        split = pc.split_pattern_regex(pa.array(texts), _WORD)
        words = pc.list_flatten(split).dictionary_encode()
        words = words.combine_chunks() if isinstance(words, pa.ChunkedArray) else words
        if len(words) > 1.05 * len(texts):
            owners = np.asarray(pc.list_parent_indices(split))
            self._words[name] = owners, np.asarray(words.indices), words.dictionary.to_pylist()

    def _derived(self, name: str, parts: pd.Series, **how: Any) -> Iterator[Facet]:
        """`parts` has an entry for each distinct value. Null marks one that is too short to have the part."""
        codes, distinct = Coded.of(parts)
        values = [*distinct, None] if "test" in how else distinct
        if 1 < len(values) - ("test" in how and not parts.hasnans) < len(parts) + ("operand" in how):
            yield Facet((name,), np.append(codes, len(values))[self._sheet.coded(name).codes], values, _DERIVED, **how)

    def _telling_words(self, name: str, suspicious: Flags) -> list[str]:
        """By z-score, since a difference of shares would miss a word that nearly all rows have."""
        codes, distinct = self._sheet.coded(name)
        owners, words, vocabulary = self._words[name]
        owners, words = np.divmod(np.unique(owners * len(vocabulary) + words), len(vocabulary))
        ours, everyone = (
            np.bincount(words, np.bincount(rows, minlength=len(distinct) + 1)[owners], len(vocabulary))
            for rows in (codes[suspicious], codes)
        )
        share = everyone / len(codes)
        score = np.abs(ours - share * suspicious.sum()) / np.sqrt(share * (1 - share) + 1e-9)
        return [vocabulary[word] for word in np.argsort(-score, kind="stable")[:_WORDS] if vocabulary[word]]

    def _is_serial(self, name: str) -> bool:
        distinct = self._sheet.coded(name).distinct
        numbers = as_numbers(distinct) if family(distinct) == "number" else None
        if numbers is None or len(numbers) < max(50, 0.9 * len(self._sheet)):
            return False
        return bool((numbers == np.round(numbers)).all())


def shapes(texts: pd.Series) -> pd.Series:
    """An example of each text's pattern of digits and letters: "A-0" for "AB-123"."""
    for run, mark in (("[a-z]+", "a"), ("[A-Z]+", "A"), ("[0-9]+", "0")):
        texts = texts.str.replace(run, mark, regex=True)
    return texts


def all_pairs(names: Iterable[str]) -> list[tuple[str, str]]:
    return list(itertools.combinations(names, 2))


def _reads_as_date(texts: pd.Index) -> bool:
    """ISO dates are in order as text."""
    return all(re.match(r"\d{4}-\d\d", text) for text in texts[:: max(len(texts) // 5, 1)])
