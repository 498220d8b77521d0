"""Rules for writes into a frame: whole columns, cells by `loc` or `at`, and new rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from provenance._graph import Column, Input
from provenance._graph.rowmaps import Affine, Rows
from provenance._tracing.nodes import Link, Node, carried
from provenance._tracing.pandas import objects
from provenance._tracing.pandas.calls import outer
from provenance._tracing.pandas.cells import (
    Frame,
    Manager,
    column_of,
    level_values,
    names_of,
    rows_of,
    same_index,
    width_of,
)
from provenance._tracing.pandas.operands import Source, lined_up, mentioned, operand, operand_columns
from provenance._tracing.pandas.patching import Around
from provenance._tracing.pandas.steps import Sides, adopted, make_step, settle, settled
from provenance._tracing.pandas.tags import Computed, Origin, Slot, Tag, merged, positions_in, retag, tag_of
from provenance._tracing.patches import Burst
from provenance._tracing.sites import Call
from provenance._tracing.tracer import Tracer


def set_column(tracer: Tracer, frame: pd.DataFrame, key: Any, value: Any, *_: Any, **__: Any) -> Around:
    before = _before(tracer, frame, value)
    yield
    _assign(tracer, frame, before, _positions(frame.columns.get_loc(key), frame.shape[1]).tolist(), value)


def set_column_at(tracer: Tracer, frame: pd.DataFrame, loc: Any, value: Any, *_: Any, **__: Any) -> Around:
    before = _before(tracer, frame, value)
    yield
    _assign(tracer, frame, before, _positions(loc, frame.shape[1]).tolist(), value)


def insert_column(tracer: Tracer, frame: pd.DataFrame, loc: int, column: Any, value: Any, *_: Any, **__: Any) -> Around:
    yield from set_column_at(tracer, frame, loc, value)


def set_cell(tracer: Tracer, frame: pd.DataFrame, index: Any, col: Any, value: Any, takeable: bool = False) -> Around:
    before = _before(tracer, frame, value)
    yield
    if before is not None:
        rows, columns = (index, col) if takeable else (frame.index.get_loc(index), frame.columns.get_loc(col))
        _write(tracer, frame, before, _positions(rows, len(frame)), _positions(columns, frame.shape[1]).tolist(), value)


def set_cells(tracer: Tracer, locator: Any, indexer: Any, value: Any, name: str = "iloc") -> Around:
    frame = locator.obj
    if frame.ndim == 1:
        yield from _set_in_series(tracer, frame, value)
        return
    before = _before(tracer, frame, value)
    yield
    if before is None:
        return
    parts = [*indexer, slice(None)] if isinstance(indexer, tuple) else [indexer, slice(None)]
    rows, columns = (
        _positions(axis.get_loc(part["key"]) if isinstance(part, dict) else part, len(axis))
        for part, axis in zip(parts, frame.axes, strict=False)
    )
    if isinstance(parts[0], slice) and parts[0] == slice(None) and name == "loc" and _runs_down(value, len(columns)):
        _assign(tracer, frame, before, columns.tolist(), value)
    else:
        _write(tracer, frame, before, rows, columns.tolist(), value, by_label=name == "loc")


def set_in_series(tracer: Tracer, manager: Manager, *_: Any, **__: Any) -> Around:
    tag = tag_of(tracer, manager)
    yield
    if tag is not None:
        retag(manager, tag, [merged([tag.origin(0)], branches=True, blind=True)])


def unexplained_write(tracer: Tracer, manager: Manager, loc: Any, *_: Any, **__: Any) -> Around:
    """A write by a route that no other rule knows. The old values must not be taken for the new."""
    tag = settled(tracer, manager)
    yield
    if tag is not None:
        slots, call = list(tag.slots), outer().call
        for position in _positions(loc, len(slots)):
            old = Origin(tag.node, tag.columns[position])
            slots[position] = Computed((old,), blind=True, replaces=old, call=call)
        retag(manager, tag, slots)


def _set_in_series(tracer: Tracer, series: pd.Series, value: Any) -> Around:
    tag = tag_of(tracer, series._mgr)
    yield
    if tag is not None and len(series) == tag.node.rows:
        given = operand(tracer, value, series.index, tag.node)
        retag(series._mgr, tag, [merged([tag.origin(0), given], branches=True)])


class _Before(NamedTuple):
    tag: Tag
    levels: dict[int, int]


def _before(tracer: Tracer, frame: pd.DataFrame, value: Any) -> _Before | None:
    tag = settled(tracer, frame._mgr)
    if tag is None and (outer().subject is frame or (isinstance(value, Frame) and tag_of(tracer, value._mgr))):
        tag = adopted(tracer, frame._mgr)
    return tag and _Before(tag, tag.levels_for(frame._mgr))


def _runs_down(value: Any, columns: int) -> bool:
    return columns == 1 or not isinstance(value, pd.Series | list | dict)


def _positions(indexer: Any, length: int) -> Rows:
    if isinstance(indexer, int | np.integer):
        return np.array([indexer % length])
    if isinstance(indexer, slice) or indexer is Ellipsis:
        return np.arange(*(slice(None) if indexer is Ellipsis else indexer).indices(length))
    array = np.asarray(indexer).ravel()
    return np.flatnonzero(array) if array.dtype == bool else array.astype(np.int64) % max(length, 1)


def _assign(tracer: Tracer, frame: pd.DataFrame, before: _Before | None, positions: list[int], value: Any) -> None:
    """Whole columns were set; if the frame has grown, they are new."""
    if before is None:
        return
    tag, added = before.tag, frame.shape[1] > len(before.tag.slots)
    if len(frame) != tag.node.rows:  # an empty frame takes its rows from the first column that it is given
        objects.assemble(tracer, frame, dict.fromkeys(positions, value))
        return
    sources = operand_columns(tracer, value, frame.index, tag.node)
    slots: list[Slot] = list(tag.slots)
    for place, position in enumerate(positions):
        source = merged([sources[place]] if len(sources) == len(positions) else sources)
        if added:
            slots.insert(position, source)
        else:
            slots[position] = source._replace(replaces=Origin(tag.node, tag.columns[position]))
    settle(tracer, frame._mgr, tag._replace(slots=tuple(slots)), outer().call)


def _write(
    tracer: Tracer,
    frame: pd.DataFrame,
    before: _Before,
    rows: Rows,
    columns: list[int],
    value: Any,
    by_label: bool = True,
) -> None:
    """Some cells were set. A line that has written these columns before, in this burst, keeps its step."""
    manager, tip, user = frame._mgr, before.tag.node, outer()
    grown = len(frame) > tip.rows
    if grown:
        columns = list(range(frame.shape[1]))
    traced = isinstance(value, Frame) and tag_of(tracer, value._mgr) is not None and not grown
    burst = tip.burst if tip.burst and tip.burst.is_open and tip.tracer is tracer and not traced else Burst()
    key = (user.call.place, grown, *columns)
    if grown and key in burst.turns and len(burst.turns) == 1 and frame.shape[1] == len(before.tag.slots):
        tag = _grow(tracer, manager, before.tag)
    elif not grown and key in burst.turns and frame.shape[1] == len(before.tag.slots):
        tag = before.tag
    else:
        if grown or tip.operation != "assign":
            burst = Burst()
        if grown:
            tag = _append(tracer, manager, before, user.call, burst)
        else:
            given = _given(tracer, frame, before.tag, rows, value, by_label, user.call)
            tag = _patch(tracer, frame, before, columns, given, burst)
        tag.node.turn = burst.turns[key] = len(burst.turns)
    size = 0
    for column in columns:
        values = column_of(manager, column).take(rows)
        burst.write(burst.turns[key], tag.columns[column], rows, values)
        size += values.nbytes + rows.nbytes + 300
    burst.charge(size, tracer.account)
    tracer.check_memory(user.call)
    for node in burst.since(tag.node, burst.turns[key]):
        node.version += 1
    manager._xray = Tag(tag.node, tag.slots, manager.axes[-1], tag.levels, tag.node.version)


def _given(
    tracer: Tracer, frame: pd.DataFrame, tag: Tag, rows: Rows, value: Any, by_label: bool, call: Call
) -> list[Source]:
    if isinstance(value, Frame) and tag_of(tracer, value._mgr):
        labels, indexer = frame.index.take(rows), np.full(len(frame), -1)
        if len(value) == len(rows) and (not by_label or same_index(value.index, labels)):
            indexer[rows] = np.arange(len(rows))
        elif same_index(value.index, frame.index) and tag_of(tracer, value._mgr).node.space == tag.node.space:  # type: ignore[union-attr]
            return operand_columns(tracer, value, frame.index, tag.node)
        elif same_index(value.index, frame.index):
            indexer[rows] = rows
        elif value.index.is_unique and value.index.nlevels == labels.nlevels:
            indexer[rows] = value.index.get_indexer(labels)
        else:
            return [Computed(blind=True, lost=True)]
        return lined_up(tracer, value, indexer, tag.node)
    if pd.api.types.is_list_like(value):
        return [
            merged([operand(tracer, value if len(rows) == len(frame) else iter(()), frame.index, tag.node)], blind=True)
        ]
    if len(rows) > 1 and not isinstance(value, np.generic):
        return [Computed()]
    # One cell, set from Python: the columns that the line names are the best guess at what went into it.
    text = tracer.sources.site(*call.place).text.partition("=")[2]
    guesses = [
        Origin(tag.node, tag.columns[place]) for place in mentioned(text, names_of(frame.columns)[: len(tag.slots)])
    ]
    return [Computed(guesses=tuple(guesses), blind=True)]


def _patch(
    tracer: Tracer, frame: pd.DataFrame, before: _Before, written: list[int], given: list[Source], burst: Burst
) -> Tag:
    tag, user = before.tag, outer()
    key = user.arguments.get("key")
    key = key[0] if isinstance(key, tuple) and key else key
    chosen = merged(
        [operand(tracer, key, frame.index, tag.node)] if isinstance(key, pd.Series) and key.dtype.kind == "b" else []
    )
    reads = positions_in(tag.node, chosen)
    sides, names = Sides(tracer, tag.node), names_of(frame.columns)
    columns = [carried(name, column) for name, column in zip(names, tag.columns, strict=False)]
    columns += [Column(name) for name in names[len(columns) :]]
    for place, position in enumerate(written):
        sources = [given[place]] if len(given) == len(written) else given
        source = merged([*sources, *(Origin(tag.node, column) for column in reads)], branches=True)
        old = columns[position].copies
        columns[position] = replace(
            sides.column(names[position], source, user.call), copies=old, replaces=old[0] if old else None
        )
    return make_step(
        tracer, frame._mgr, "assign", user.call, columns, sides.links, before.levels, store=False, reads=reads,
        blind=sides.blind, burst=burst,
    )  # fmt: skip


def _append(tracer: Tracer, manager: Manager, before: _Before, call: Call, burst: Burst) -> Tag:
    parent, names = before.tag.node, names_of(manager.axes[0])
    if not parent.rows:  # a frame that is filled row by row is built from Python objects
        links, columns, blind = objects.candidates(tracer, names, rows_of(manager))
        return make_step(tracer, manager, "build", call, columns, links, store=False, blind=blind, burst=burst)
    columns = [
        Column(name, copies=(Input(0, before.tag.columns[p]),) if p < len(before.tag.slots) else ())
        for p, name in enumerate(names)
    ]
    links = [Link(parent, Affine(rows_of(manager), parent.rows, 0, parent.rows))]
    return make_step(tracer, manager, "append", call, columns, links, store=False, burst=burst)


def _grow(tracer: Tracer, manager: Manager, tag: Tag) -> Tag:
    node: Node = tag.node
    node.rows = rows_of(manager)
    for number, position in tag.levels.items():
        tracer.hold(node, position, level_values(manager.axes[-1], number))
    assert width_of(manager) == len(tag.slots)
    return tag
