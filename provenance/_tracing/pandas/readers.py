"""Rules for pandas' readers of files and buffers."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd
import pyarrow.parquet as pq

from provenance._graph import Dataset
from provenance._tracing import handover
from provenance._tracing.nodes import Node
from provenance._tracing.pandas import datasets, objects, serialised
from provenance._tracing.pandas.cells import Frame, names_of
from provenance._tracing.pandas.patching import Around
from provenance._tracing.pandas.places import Place, locate, place_of
from provenance._tracing.tracer import Tracer

_ROW_OPTIONS = ("filters", "skiprows", "skipfooter", "comment", "on_bad_lines")
_BESIDE_READ_BYTES = 4 << 20  # larger files are fingerprinted and copied while pandas is reading them
_MAX_COPY_BYTES = 2 << 30


@dataclass
class Reading:
    """One call of a reader. It holds nothing of the user's, since a reader of chunks outlives the call."""

    dataset: Dataset
    modified: float | None
    faithful: bool  # the format keeps values and types as they were
    selective: bool  # the options may leave rows out
    filtered: bool  # and from anywhere, so that a row's position says nothing about the file
    prefix: bool  # the options ask for the first rows, or for chunks, under the file's own header
    offset: int = 0

    @classmethod
    def of(cls, place: Place, options: Mapping[str, Any], *, faithful: bool, dataset: Dataset | None = None) -> Reading:
        given = {name: value for name, value in options.items() if not _is_default(value)}
        return cls(
            dataset or place.dataset(),
            place.modified,
            faithful,
            selective=any(name in given for name in _ROW_OPTIONS),
            filtered="filters" in given or not isinstance(given.get("skiprows", 0), int),
            prefix=bool(given.keys() & {"nrows", "chunksize", "iterator"}) and not options.keys() & {"header", "names"},
        )


def reader(*, faithful: bool = False) -> Callable[..., None]:
    def rule(tracer: Tracer, result: Any, *arguments: Any, **options: Any) -> None:
        if isinstance(result, Frame):
            record(tracer, result, Reading.of(place_of(arguments, options), options, faithful=faithful))
        elif isinstance(result, pd.io.parsers.TextFileReader | pd.io.json._json.JsonReader):
            _chunked(tracer)[result] = Reading.of(place_of(arguments, options), options, faithful=faithful)

    return rule


def read_chunk(tracer: Tracer, result: Any, chunks: Any, *_: Any, **__: Any) -> None:
    if (reading := _chunked(tracer).get(chunks)) and isinstance(result, Frame):
        record(tracer, result, reading)
        reading.offset += len(result)


def read_sheets(tracer: Tracer, result: Any, *arguments: Any, **options: Any) -> None:
    """`read_excel` and `ExcelFile.parse`."""
    place = place_of(arguments, options)
    reading = Reading.of(
        locate(place.target._io) if isinstance(place.target, pd.ExcelFile) else place, options, faithful=False
    )
    asked = options.get("sheet_name", arguments[1] if len(arguments) > 1 else 0)
    for sheet, frame in (result if isinstance(result, dict) else {asked: result}).items():
        name = sheet if isinstance(sheet, str) else handover.sheet_name(tracer, reading.dataset, sheet)
        record(tracer, frame, replace(reading, dataset=replace(reading.dataset, part=name)))


def read_parquet(tracer: Tracer, *arguments: Any, **options: Any) -> Around:
    """A source that is read whole is kept by copying its bytes, which is far cheaper than encoding its values."""
    place = place_of(arguments, options)
    size = place.path.stat().st_size if place.path and place.path.is_file() else None
    whole = len(arguments) <= 1 and options.get("columns") is None and options.get("filters") is None
    private = tracer.settings.mask or not tracer.settings.values

    def prepare() -> tuple[Dataset, str | None]:
        dataset = place.dataset()
        if private or not whole or size is None or size > _MAX_COPY_BYTES or not place.path or not dataset.fingerprint:
            return dataset, None
        if handover.producer(tracer, dataset, place.modified):
            return dataset, None
        return dataset, tracer.sink.put_file(place.path, dataset.fingerprint)

    early = tracer.background(prepare) if size and size >= _BESIDE_READ_BYTES else None
    result = yield
    dataset, copy = early.result() if early else prepare()
    if copy is None:
        record(tracer, result, Reading.of(place, options, faithful=True, dataset=dataset))
    elif not serialised.recognise(tracer, result, dataset):
        datasets.record_referenced(tracer, result, dataset, copy, pq.read_schema(place.path).names)


def record(tracer: Tracer, frame: Frame, reading: Reading) -> None:
    """Link what was read to whoever wrote it: by position if the content is theirs, else by value, else not at all."""
    dataset, offset = reading.dataset, reading.offset
    found, parts = handover.producer(tracer, dataset, reading.modified), []
    if found is None:
        parts = handover.pieces(tracer, dataset)
    elif _is_foreign_buffer(tracer, reading) and serialised.recognise(tracer, frame, dataset):
        return
    if reading.filtered:
        dataset = replace(dataset, name=f"{dataset.name} (filtered)", within=(dataset.name,))
    if found and _lines_up(frame, found[0], reading):
        datasets.record_copy(tracer, frame, dataset, found[0], exact=found[1], faithful=reading.faithful, offset=offset)
    elif found or parts:
        pool = objects.as_pool([found[0]] if found else parts)
        datasets.record_match(tracer, frame, dataset, [pool], certain=found is not None, offset=offset)
    elif not (reading.faithful and serialised.recognise(tracer, frame, dataset)):
        # `json.dump` or `csv` may have written rows that left pandas earlier, if the file is no older than they are.
        made = math.inf if dataset.kind == "buffer" else reading.modified
        pools = objects.handed_on(tracer, names_of(frame.columns), before=made) if made and frame.ndim == 2 else []
        datasets.record_match(tracer, frame, dataset, pools, certain=False, offset=offset)


def _is_foreign_buffer(tracer: Tracer, reading: Reading) -> bool:
    """Another run may have written equal bytes by chance, while this run's went to a stream that can't be read."""
    is_buffer = reading.dataset.kind == "buffer" and reading.faithful
    return is_buffer and not handover.producer(tracer, reading.dataset, this_run=True)


def _lines_up(frame: Frame, write: Node, reading: Reading) -> bool:
    if reading.selective:
        return False
    if not reading.prefix:
        return len(frame) == write.rows and not reading.offset
    headed = frame.ndim == 2 and any(write.find(name) is not None for name in names_of(frame.columns))
    return headed and reading.offset + len(frame) <= write.rows


def _is_default(value: Any) -> bool:
    return value is None or (isinstance(value, int | str) and value in (0, "error"))


def _chunked(tracer: Tracer) -> WeakKeyDictionary[Any, Reading]:
    readings: WeakKeyDictionary[Any, Reading] = tracer.notes.setdefault("chunks", WeakKeyDictionary())
    return readings
