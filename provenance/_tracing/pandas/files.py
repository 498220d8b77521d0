"""Rules for pandas' readers and writers of files and buffers."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd
import pyarrow.parquet as pq

from provenance._graph import Dataset
from provenance._tracing import handover
from provenance._tracing.nodes import Node
from provenance._tracing.pandas import datasets, exits, objects, serialised
from provenance._tracing.pandas.cells import Frame, names_of
from provenance._tracing.pandas.patching import Around
from provenance._tracing.pandas.places import Place, flush, locate
from provenance._tracing.tracer import Tracer

_TARGETS = ("path", "path_or_buf", "filepath_or_buffer", "io", "excel_writer", "source", "where")
_ROW_OPTIONS = ("filters", "skiprows", "skipfooter", "comment", "on_bad_lines", "engine_kwargs")
_BESIDE_READ_BYTES = 4 << 20  # larger files are fingerprinted and copied while pandas is reading them
_MAX_COPY_BYTES = 2 << 30


def target_of(arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    return arguments[0] if arguments else next((options[name] for name in _TARGETS if name in options), None)


def write(tracer: Tracer, result: Any, frame: Frame, *arguments: Any, **options: Any) -> None:
    target = target_of(arguments, options)
    if target is None:
        exits.note(tracer, frame, result)
        target = io.StringIO(result) if isinstance(result, str) else result
    flush(target)
    place = locate(target, options.get("storage_options"))
    appended = "a" in str(options.get("mode") or getattr(target, "mode", "")) or bool(options.get("partition_cols"))
    # Fingerprinting a file after each of its many appends would take quadratic time.
    datasets.record_write(tracer, frame, replace(place.dataset(examine=not appended), appended=appended))


def write_sheet(tracer: Tracer, _: None, frame: Frame, *arguments: Any, **options: Any) -> None:
    target = target_of(arguments, options)
    sheet = options.get("sheet_name", arguments[1] if len(arguments) > 1 else "Sheet1")
    if not isinstance(target, pd.ExcelWriter):
        dataset = locate(target, options.get("storage_options")).dataset()
        datasets.record_write(tracer, frame, replace(dataset, part=sheet))
    elif node := datasets.record_write(
        tracer, frame, replace(locate(target._handles.handle).dataset(examine=False), part=sheet)
    ):
        _state(tracer).setdefault(target, []).append(node)


def close_workbook(tracer: Tracer, writer: Any) -> Around:
    """Only now do the sheets reach the file."""
    place = locate(getattr(writer._handles.handle, "buffer", writer._handles.handle))
    yield
    if nodes := _state(tracer).pop(writer, None):
        content = place.dataset().fingerprint
        for node in nodes:
            assert node.dataset is not None
            node.dataset = replace(node.dataset, fingerprint=content)
            handover.register(tracer, node)


def reader(*, faithful: bool = False) -> Callable[..., Around]:
    def rule(tracer: Tracer, *arguments: Any, **options: Any) -> Around:
        target = target_of(arguments, options)
        place = locate(target._io if isinstance(target, pd.ExcelFile) else target, options.get("storage_options"))
        result = yield
        if isinstance(result, Frame | dict) or hasattr(result, "__next__"):
            _record_all(tracer, result, place, options, faithful)

    return rule


def read_sheets(tracer: Tracer, *arguments: Any, **options: Any) -> Around:
    """`read_excel` and `ExcelFile.parse`."""
    target = target_of(arguments, options)
    source = getattr(target, "_io", target)
    place = locate(source, options.get("storage_options"))
    sheet = options.get("sheet_name", arguments[1] if len(arguments) > 1 else 0)
    result = yield
    dataset = place.dataset()
    for name, frame in (result if isinstance(result, dict) else {sheet: result}).items():
        known = name if isinstance(name, str) else handover.sheet_name(tracer, dataset, name)
        record(tracer, frame, place, replace(dataset, part=known), options, faithful=False)


def read_chunk(tracer: Tracer, result: Any, chunks: Any, *_: Any, **__: Any) -> None:
    if (state := _state(tracer).get(chunks)) and isinstance(result, Frame):
        place, dataset, options, offset = state
        record(tracer, result, place, dataset, options, faithful=False, offset=offset, whole=False)
        state[-1] += len(result)


def read_parquet(tracer: Tracer, *arguments: Any, **options: Any) -> Around:
    place = locate(target_of(arguments, options), options.get("storage_options"))
    whole = len(arguments) <= 1 and options.get("columns") is None and options.get("filters") is None
    size = place.path.stat().st_size if place.path and place.path.is_file() else None
    copyable = (
        whole and size is not None and size <= _MAX_COPY_BYTES and tracer.settings.values and not tracer.settings.mask
    )

    def prepare() -> tuple[Dataset, str | None]:
        dataset = place.dataset()
        if not copyable or handover.producer(tracer, dataset, place.modified) or serialised.may_have_written(tracer):
            return dataset, None
        assert place.path is not None
        assert dataset.fingerprint is not None
        return dataset, tracer.sink.put_file(place.path, dataset.fingerprint)

    early = tracer.background(prepare) if size and size >= _BESIDE_READ_BYTES else None
    result = yield
    dataset, copy = early.result() if early else prepare()
    if copy is None:
        record(tracer, result, place, dataset, options, faithful=True)
    else:
        datasets.record_referenced(tracer, result, dataset, copy, pq.read_schema(place.path).names)


def record(
    tracer: Tracer,
    frame: Frame,
    place: Place,
    dataset: Dataset,
    options: Mapping[str, Any],
    *,
    faithful: bool,
    offset: int = 0,
    whole: bool = True,
) -> None:
    """Link what was read to whoever wrote it: by position if the content is theirs, else by value, else not at all."""
    selective = any(
        options.get(name) not in (None, 0, "error") for name in _ROW_OPTIONS if not hasattr(options.get(name), "equals")
    )
    selective |= hasattr(options.get("filters"), "equals")
    names = names_of(frame.columns) if frame.ndim == 2 else []
    if options.get("filters") is not None:
        dataset = replace(dataset, name=f"{dataset.name} (filtered)")  # its rows' positions aren't those in the file
    if found := handover.producer(tracer, replace(dataset, name=place.name), place.modified):
        write, exact = found
        shared = any(write.find(name) is not None for name in names) or "names" in options
        fits = len(frame) == write.rows or (
            shared
            and (not whole or "nrows" in options)
            and offset + len(frame) <= write.rows
            and "header" not in options
            and "names" not in options
        )
        if fits and not selective:
            datasets.record_copy(tracer, frame, dataset, write, exact=exact, faithful=faithful, offset=offset)
        else:
            datasets.record_match(tracer, frame, dataset, [objects.as_pool([write])], certain=True, offset=offset)
    elif parts := _parts(tracer, place, dataset):
        datasets.record_match(tracer, frame, dataset, [objects.as_pool(parts)], certain=False, offset=offset)
    elif not (faithful and serialised.recognise(tracer, frame, dataset)):
        pools = objects.handed_on(tracer, names) if dataset.kind == "buffer" else []
        datasets.record_match(tracer, frame, dataset, pools, certain=False, offset=offset)


def _parts(tracer: Tracer, place: Place, dataset: Dataset) -> list[Node]:
    """The writes of something that was written piece by piece. A file that was replaced whole has none."""
    if dataset.kind == "folder":
        return (
            handover.folder_contents(tracer, Path(place.name)) if place.path else handover.contents(tracer, place.name)
        )
    parts = handover.contents(tracer, place.name) if dataset.kind == "file" else []
    return parts if parts and parts[-1].dataset and parts[-1].dataset.fingerprint is None else []


def _record_all(tracer: Tracer, result: Any, place: Place, options: Mapping[str, Any], faithful: bool) -> None:
    dataset = place.dataset()
    if isinstance(result, Frame):
        record(tracer, result, place, dataset, options, faithful=faithful)
    elif isinstance(result, pd.io.parsers.TextFileReader | pd.io.json._json.JsonReader):
        _state(tracer)[result] = [
            place._replace(target=None),
            dataset,
            {k: v for k, v in options.items() if k != "filepath_or_buffer"},
            0,
        ]


def _state(tracer: Tracer) -> WeakKeyDictionary[Any, Any]:
    """What is known about each open workbook and each reader of chunks."""
    state: WeakKeyDictionary[Any, Any] = tracer.notes.setdefault("open files", WeakKeyDictionary())
    return state
