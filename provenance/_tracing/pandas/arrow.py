"""Rules for Parquet that is written or read by pyarrow itself, with pandas only converting."""

from __future__ import annotations

import weakref
from dataclasses import replace
from typing import Any

from provenance._graph.rowmaps import Same
from provenance._tracing import handover
from provenance._tracing.nodes import Link, carried
from provenance._tracing.pandas import datasets, files, objects, serialised
from provenance._tracing.pandas.calls import current_call
from provenance._tracing.pandas.cells import names_of
from provenance._tracing.pandas.places import flush, locate
from provenance._tracing.tracer import Tracer


def write_table(tracer: Tracer, _: Any, table: Any, *arguments: Any, **options: Any) -> None:
    """`write_table` and `write_to_dataset`, of the table that a frame was just converted to."""
    export = tracer.notes.get("last export")
    if export is None or export.rows != table.num_rows:
        return
    names = [column.name for column in export.columns if not column.index]
    if (
        names != table.column_names[: len(names)]
        or serialised.digest(names, table.columns[: len(names)]) != export.dataset.fingerprint
    ):
        return
    target = files.target_of(arguments, options) or options.get("root_path")
    flush(target)
    dataset = locate(target).dataset(examine=options.get("filesystem") is None)
    columns = [carried(column.name, position, 0, column.index) for position, column in enumerate(export.columns)]
    dataset = replace(dataset, appended=dataset.kind == "folder", types=export.dataset.types)
    link = Link(export, Same(export.rows, export.rows))
    handover.register(tracer, tracer.node("write", current_call(), export.rows, columns, [link], dataset=dataset))


def read_table(tracer: Tracer, table: Any, *arguments: Any, **options: Any) -> None:
    place = locate(files.target_of(arguments, options))
    dataset = place.dataset(examine=options.get("filesystem") is None)
    tracer.notes["last table"] = (
        weakref.ref(table),
        place._replace(target=None),
        dataset,
        {"filters": options.get("filters")},
    )


def to_pandas(tracer: Tracer, frame: Any, options: Any, table: Any, *_: Any, **__: Any) -> None:
    known, place, dataset, how = tracer.notes.get("last table", (lambda: None, None, None, None))
    if known() is table:
        files.record(tracer, frame, place, dataset, how, faithful=True)
    elif (
        dataset
        and (found := handover.producer(tracer, dataset))
        and {c.name for c in found[0].columns} >= set(names_of(frame.columns))
    ):
        datasets.record_match(
            tracer, frame, dataset, [objects.as_pool([found[0]])], certain=False
        )  # worked on in Arrow
    else:
        serialised.receive(tracer, frame, "an Arrow table")
