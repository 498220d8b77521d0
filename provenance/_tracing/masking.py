"""Decides which columns are masked, by name and along column lineage. In doubt, a column is masked."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from provenance._graph import Column, Input
from provenance._tracing.nodes import Node

Cell = tuple[Node, int]
HIDDEN = "(masked name "
"""Begins what stands for a column's name where that is a masked value, as after a pivot."""


class Departure(NamedTuple):
    """When a column's values first left pandas for Python or NumPy."""

    step: int
    is_text: bool


class Masks:
    """A mask spreads to what is computed from a column, and both ways between columns that hold the same values."""

    def __init__(self, nodes: Sequence[Node], patterns: Sequence[str], departures: Mapping[Cell, Departure]) -> None:
        self.cells: set[Cell] = set()
        self.names: dict[Cell, str] = {}  # of the columns whose own names are hidden
        self._nodes, self._departures = nodes, departures
        self._spreads: dict[Cell, list[Cell]] = defaultdict(list)
        for node in nodes:
            for origin, target, both_ways in _relations(node):
                self._spreads[origin].append(target)
                if both_ways:
                    self._spreads[target].append(origin)
        cells = {*self._spreads, *departures, *(cell for node in nodes for cell in _cells(node))}
        found = {cell for cell in cells if _column(cell).masked or is_named_by(patterns, _column(cell).name)}
        while found:
            self._spread(found)
            self._hide_names()
            found = {*self.names, *self._unexplained()} - self.cells

    def _spread(self, found: set[Cell]) -> None:
        self.cells |= found
        waiting = list(found)
        while waiting:
            reached = set(self._spreads.get(waiting.pop(), ())) - self.cells
            self.cells |= reached
            waiting += reached

    def _is_hidden(self, cell: Cell) -> bool:
        return cell in self.names or _column(cell).name.startswith(HIDDEN)

    def _hide_names(self) -> None:
        is_indexed = False  # by a masked column, whose values a transposition makes names
        for node in self._nodes:
            theirs = [cell for link in node.links for cell in _cells(link.parent)]
            plain = {_column(cell).name for cell in theirs if not self._is_hidden(cell)}
            came_in = node.operation in ("read", "build", "link") and any(map(self._is_hidden, theirs))
            pivoted = node.operation == "reshape" and any((theirs[0][0], read) in self.cells for read in node.reads)
            for cell in _cells(node):
                column = _column(cell)
                is_indexed |= column.index and cell in self.cells
                sources = [_source(node, source) for source in column.copies or filter(None, [column.replaces])]
                spelled = node.call.name == "get_dummies" and cell in self.cells
                is_new = not column.index and column.written and column.name not in plain
                if any(map(self._is_hidden, sources)) or (
                    is_new and (came_in or pivoted or spelled or (node.operation == "unknown" and is_indexed))
                ):
                    self.names[cell] = f"{HIDDEN}{cell[1] + 1})"

    def _unexplained(self) -> Iterator[Cell]:
        """The columns whose values came from where capture can't see, once masked values may have been there."""
        left = [departure for cell, departure in self._departures.items() if cell in self.cells]
        any_left = min((departure.step for departure in left), default=math.inf)
        numbers_left = min((departure.step for departure in left if not departure.is_text), default=math.inf)
        plain: set[str] = set()
        is_after_masked = False
        for node in self._nodes:
            theirs = [cell for link in node.links for cell in _cells(link.parent)]
            came_in = node.operation in ("read", "build", "link") and not self.cells.isdisjoint(theirs)
            unseen = came_in or any(map(self._is_hidden, theirs)) or (node.operation == "unknown" and is_after_masked)
            unseen = unseen or any(_column(cell).index and cell in self.cells for cell in theirs)  # as by `df.index`
            for position in _without_origin(node, plain):
                held = node.values.get(position)
                after = any_left if held is None or held.is_text else numbers_left
                if unseen or (node.operation not in ("read", "source") and node.ref.step >= after):
                    yield node, position
            is_after_masked = is_after_masked or not self.cells.isdisjoint(_cells(node))
            plain.update(_column(cell).name for cell in _cells(node) if cell not in self.cells)


def is_named_by(patterns: Iterable[str], name: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def _without_origin(node: Node, plain: set[str]) -> Iterator[int]:
    """The written columns that may hold more than their inputs. One named like an unmasked column is taken for it."""
    for position, column in enumerate(node.columns):
        if not column.written or column.function:
            continue
        if node.operation in ("read", "build", "link", "unknown"):
            if not column.inputs and column.name not in plain:
                yield position
        elif node.blind or not column.inputs or position in node.patched:
            yield position


def _cells(node: Node) -> list[Cell]:
    return [(node, position) for position in range(len(node.columns))]


def _column(cell: Cell) -> Column:
    return cell[0].columns[cell[1]]


def _source(node: Node, source: Input) -> Cell:
    return node.links[source.edge].parent, source.column


def _relations(node: Node) -> Iterator[tuple[Cell, Cell, bool]]:
    for position, column in enumerate(node.columns):
        yield from ((_source(node, source), (node, position), True) for source in column.copies)
        # A column computed from one other, such as its lower case, gives that one away too.
        gives_away = len(column.inputs) == 1 and not node.blind and node.operation != "reshape"
        yield from ((_source(node, source), (node, position), gives_away) for source in column.inputs)
    if node.operation == "join":
        left, right = node.links[:2]
        yield from (((left.parent, a), (right.parent, b), True) for a, b in zip(left.keys, right.keys, strict=False))
