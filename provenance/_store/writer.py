"""Writes one segment: its arrays, then its manifest, then the empty marker files that let others find it."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

import pyarrow as pa

from provenance._errors import XrayError
from provenance._graph import Attempt, Blob, Segment, Step
from provenance._graph.index import keys_of
from provenance._store import layout, manifest
from provenance._store.journal import Journal

if TYPE_CHECKING:
    from provenance._store.store import Store

_PACK = "arrays.arrows"
_OWN_FILE_BYTES = 1 << 20  # smaller arrays share one file, since an object store charges by the request
_MAX_WRITES = 64  # how far back a reader looks for the writes of one table or content


class SegmentWriter:
    """Implements `Sink`."""

    def __init__(self, store: Store, attempt: Attempt) -> None:
        self.id = layout.new_id()
        self._store, self._files, self._attempt = store, store.files, attempt
        self._run = layout.run(attempt.pipeline, attempt.run_id)
        self._pack = pa.BufferOutputStream()
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._own_files: list[str] = []

    def put(self, array: pa.Array, *, compress: bool = False) -> Blob:
        if array.nbytes < _OWN_FILE_BYTES:
            with self._lock:
                start = self._pack.tell()
                _write_stream(array, self._pack, compress=compress and array.nbytes > 4096)
                return Blob(_PACK, start, self._pack.tell() - start)
        name = f"{next(self._numbers)}.arrows"
        fill = partial(_write_stream, array, compress=compress or not self._files.is_local)
        length = self._files.stream(f"{layout.segment(self.id)}/{name}", fill, array.nbytes)
        self._own_files.append(name)
        return Blob(name, 0, length)

    def put_file(self, path: Path, fingerprint: str) -> str:
        self._files.write(f"{layout.copies_of(self.id)}/{fingerprint}")
        self._files.write(f"{layout.users(layout.copy(fingerprint))}/{self.id}")  # from now on pruning leaves it alone
        if not self._files.exists(layout.copy(fingerprint)):
            before = path.stat()
            self._files.upload(path, layout.copy(fingerprint))
            after = path.stat()
            if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
                self._files.remove(layout.copy(fingerprint))
                raise XrayError(f"{path} changed while it was being read")
        return fingerprint

    def writes(self, key: str, *, this_run: bool = False) -> Iterator[tuple[Segment, Step]]:
        ours = _run_digest(self._attempt)
        for place, entry in enumerate(Journal(self._files, layout.index(key)).newest()):
            name, step, run = entry.split(".")
            is_recent = not this_run and place < _MAX_WRITES
            if not is_recent and name < self._first_of_run:
                return
            if is_recent or run == ours:
                try:
                    segment = self._store.segment(name)
                except XrayError:
                    continue  # expired or damaged: the reader's rows become a source
                yield segment, segment.steps[int(step)]

    def commit(self, segment: Segment) -> None:
        """The run lists the segment last, so what it lists is whole, and can be found by what it wrote."""
        folder, pipeline, run_id = layout.segment(self.id), self._attempt.pipeline, self._attempt.run_id
        if self._pack.tell():
            self._files.write(f"{folder}/{_PACK}", self._pack.getvalue())
        for name in set(self._own_files) - {blob.file for blob in _blobs(segment)}:
            self._files.remove(f"{folder}/{name}")  # saved early for a frame that led nowhere
        self._files.write(layout.manifest(self.id), manifest.dumps(segment))
        for other in self._runs_behind(segment) - {(pipeline, run_id)}:
            self._store.note_need(pipeline, run_id, *other)
        if self._first_of_run == self.id:
            Journal(self._files, layout.timeline(layout.pipeline(pipeline))).add(layout.run_entry(self.id, run_id))
        for journal, entry in markers_of(segment):
            Journal(self._files, journal).add(entry)
        self._files.write(f"{self._run}/segments/{self.id}")

    @cached_property
    def _first_of_run(self) -> str:
        return min([self.id, *self._files.names(f"{self._run}/segments")])

    def _runs_behind(self, segment: Segment) -> set[tuple[str, str]]:
        found = set()
        for name in {edge.parent.segment for step in segment.steps.values() for edge in step.edges} - {self.id}:
            with suppress(XrayError):  # one of this run's that is still open
                attempt = self._store.segment(name).attempt
                found.add((attempt.pipeline, attempt.run_id))
        return found


def markers_of(segment: Segment) -> Iterator[tuple[str, str]]:
    """The journals that tell of a segment's writes and passed checks, each with its entry."""
    attempt = segment.attempt
    for step in segment.steps.values():
        for key in keys_of(step.dataset, attempt) if step.operation == "write" and step.dataset else ():
            yield layout.index(key), f"{segment.id}.{step.id:09}.{_run_digest(attempt)}"
    for check in {label.check for label in segment.labels if not label.failed}:
        yield layout.passes(attempt.pipeline, check), layout.run_entry(segment.id, attempt.run_id)


def _run_digest(attempt: Attempt) -> str:
    return layout.digest(layout.run(attempt.pipeline, attempt.run_id))


def _write_stream(array: pa.Array, file: IO[bytes], *, compress: bool) -> None:
    batch = pa.record_batch([array], names=["values"])
    options = pa.ipc.IpcWriteOptions(compression="lz4" if compress else None, use_threads=False)
    with pa.ipc.new_stream(file, batch.schema, options=options) as stream:
        stream.write_batch(batch)


def _blobs(segment: Segment) -> Iterator[Blob]:
    for step in segment.steps.values():
        yield from (blob for edge in step.edges for blob in edge.arrays if blob)
        yield from (blob for column in step.columns for blob in (column.values, column.patched) if blob)
    for label in segment.labels:
        yield from (blob for blob in (label.wrong, *label.keys) if blob)
