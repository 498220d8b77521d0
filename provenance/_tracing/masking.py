"""Decides which columns are masked, by name and along column lineage."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from provenance._graph import Input
from provenance._tracing.nodes import Node

Cell = tuple[Node, int]


def masked_columns(nodes: Sequence[Node], patterns: Sequence[str]) -> set[Cell]:
    """A mask spreads to what is computed from a column, and both ways between columns that hold the same values."""
    spreads: dict[Cell, list[Cell]] = defaultdict(list)
    for node in nodes:
        for origin, target, both_ways in _relations(node):
            spreads[origin].append(target)
            if both_ways:
                spreads[target].append(origin)
    lowered = [pattern.lower() for pattern in patterns]
    cells = {*spreads, *((node, position) for node in nodes for position in range(len(node.columns)))}
    waiting = [
        (node, position)
        for node, position in cells
        if (column := node.columns[position]).masked or any(fnmatchcase(column.name.lower(), p) for p in lowered)
    ]
    masked = set(waiting)
    while waiting:
        reached = set(spreads.get(waiting.pop(), ())) - masked
        masked |= reached
        waiting += reached
    return masked


def _relations(node: Node) -> Iterator[tuple[Cell, Cell, bool]]:
    def cell(source: Input) -> Cell:
        return node.links[source.edge].parent, source.column

    for position, column in enumerate(node.columns):
        yield from ((cell(source), (node, position), True) for source in column.copies)
        # A column computed from one other, such as its lower case, gives that one away too.
        yield from ((cell(source), (node, position), len(column.inputs) == 1) for source in column.inputs)
    if node.operation == "join":
        left, right = node.links[:2]
        yield from (((left.parent, a), (right.parent, b), True) for a, b in zip(left.keys, right.keys, strict=False))
