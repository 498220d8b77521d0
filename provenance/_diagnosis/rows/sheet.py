"""Some rows of one step, whose columns are rebuilt from the store when they are first used."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from provenance._diagnosis.rows.texts import Texts, texts_of
from provenance._graph import Graph, Input, Ref
from provenance._graph.rowmaps import Flags, Picks, Rows
from provenance._graph.values import decode, is_hashed
from provenance._predicates import Predicate

Family = Literal["number", "time", "flag", "text", "other"]


@dataclass(frozen=True, eq=False)
class Coded:
    """Values as their ranks among the distinct ones. A null's code is `len(distinct)`."""

    codes: Rows
    distinct: pd.Index

    @classmethod
    def of(cls, values: pd.Series) -> Coded:
        try:
            codes, distinct = pd.factorize(values, sort=True)
        except TypeError:  # a mixture that has no order
            codes, distinct = pd.factorize(values)
        return cls(np.where(codes < 0, len(distinct), codes), distinct)

    @cached_property
    def family(self) -> Family:
        return family(self.distinct)

    @cached_property
    def numbers(self) -> Rows | None:
        """The distinct values, if they are numbers or times."""
        return as_numbers(self.distinct) if self.family in ("number", "time") else None

    @cached_property
    def texts(self) -> Texts | None:
        return texts_of(self.distinct) if self.family == "text" and len(self.distinct) else None

    def counts(self, rows: Flags | slice = slice(None)) -> Rows:
        """How many of these rows have each code."""
        return np.bincount(self.codes[rows], minlength=len(self.distinct) + 1)


def family(values: pd.Series | pd.Index) -> Family:
    if types.is_bool_dtype(values.dtype):
        return "flag"
    if types.is_numeric_dtype(values.dtype):
        return "number"
    if types.is_datetime64_any_dtype(values.dtype):
        return "time"
    kinds: dict[str, Family] = {"string": "text", "boolean": "flag", "date": "time", "decimal": "number"}
    return kinds.get(types.infer_dtype(values, skipna=True), "other")


def as_numbers(values: pd.Series | pd.Index) -> Rows | None:
    """Numbers and times as floats, with NaN for null; None for anything else."""
    kind = family(values)
    if kind == "time":
        instants = pd.DatetimeIndex(pd.to_datetime(values, utc=True, errors="coerce")).as_unit("us")
        return np.where(instants.isna(), np.nan, instants.asi8 / 1e6)
    return np.asarray(values.to_numpy(dtype=float, na_value=np.nan)) if kind in ("number", "flag") else None


def spread_over(count: int, most: int) -> Rows:
    """At most `most` of the positions below `count`, in order. The same arguments give the same sample."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False, shuffle=False))


class Sheet:
    """A table that predicates can run on. Of columns that share a name it has the first."""

    def __init__(self, graph: Graph, ref: Ref, rows: Rows | None = None) -> None:
        self.graph, self.ref, self.step = graph, ref, graph.step(ref)
        self.rows = np.arange(self.step.rows) if rows is None else rows
        self.index = pd.RangeIndex(len(self.rows))
        self._values: dict[int, pd.Series | None] = {}
        self._coded: dict[str, Coded] = {}

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def positions(self) -> dict[str, int]:
        """An index without a name is left out, since no predicate could speak of it."""
        positions: dict[str, int] = {}
        for position, column in enumerate(self.step.columns):
            if column.name and not (column.index and re.fullmatch(r"index|level_\d+", column.name)):
                positions.setdefault(column.name, position)
        return positions

    def keys(self) -> list[str]:
        return list(self.positions)

    def __getitem__(self, name: str) -> pd.Series:
        values = self.at(self.positions[name])
        return pd.Series(np.nan, index=self.index) if values is None else values

    def at(self, position: int) -> pd.Series | None:
        """The column, unless its values are absent from the store."""
        self._load([position])
        return self._values[position]

    def is_masked(self, name: str) -> bool:
        return self.step.columns[self.positions[name]].masked

    def rendered(self, predicate: Predicate) -> dict[str, Any]:
        """For a report. A hash would select nothing among the true values, so no code is offered for one."""
        found = predicate.to_dict(self)
        masked = [name for name in found["columns"] if name in self.positions and self.is_masked(name)]
        return found | {"sql": None, "pandas": None, "tree": None} if any(is_hashed(self[n]) for n in masked) else found

    def stored(self, names: Iterable[str] | None = None) -> list[str]:
        """Those of these columns that have values here, if only their nullness."""
        known = [name for name in dict.fromkeys(self.positions if names is None else names) if name in self.positions]
        self._load([self.positions[name] for name in known])
        return [name for name in known if self._values[self.positions[name]] is not None]

    def readable(self, names: Iterable[str] | None = None) -> list[str]:
        """Those of these columns that have their true values here."""
        return [name for name in self.stored(names) if not self.is_masked(name)]

    def coded(self, name: str) -> Coded:
        if name not in self._coded:
            self._coded[name] = Coded.of(self[name])
        return self._coded[name]

    def every_coded(self) -> Iterator[tuple[int, Coded]]:
        """Each readable column by position, also one whose name an earlier column has."""
        readable = set(self.readable())
        for position, column in enumerate(self.step.columns):
            if self.positions.get(column.name) == position and column.name in readable:
                yield position, self.coded(column.name)
            elif not column.index and not column.masked and (values := self.at(position)) is not None:
                yield position, Coded.of(values)

    def input(self, source: Input) -> pd.Series | None:
        """A parent's column beside these rows, where each of them has at most one parent row."""
        for number, edge, rows in self.graph.parents(self.ref):
            if number == source.edge and isinstance(rows, Picks):
                found, theirs = rows.back(self.rows)
                values = self.graph.values(edge.parent, source.column, theirs)
                return None if values is None else values.set_axis(found).reindex(self.index)
        return None

    def input_name(self, source: Input) -> str:
        parent = self.graph.get(self.step.edges[source.edge].parent)
        return parent.columns[source.column].name if parent else ""

    def _load(self, positions: list[int]) -> None:
        if new := [position for position in positions if position not in self._values]:
            for position, array in zip(new, self.graph.arrays(self.ref, self.rows, new), strict=True):
                self._values[position] = None if array is None else decode(array)
