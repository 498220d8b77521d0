"""Writes one segment: its arrays, then its manifest, then the empty marker files that let others find it."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

import pyarrow as pa

from provenance._errors import XrayError
from provenance._graph import Attempt, Blob, Segment, Step
from provenance._graph.index import keys_of
from provenance._store import layout, manifest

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
        with self._files.writing(f"{layout.segment(self.id)}/{name}") as file:
            _write_stream(array, file, compress=compress or not self._files.is_local)
            length = file.tell()
        self._own_files.append(name)
        return Blob(name, 0, length)

    def put_file(self, path: Path, fingerprint: str) -> str:
        if not self._files.exists(layout.copy(fingerprint)):
            before = path.stat()
            self._files.upload(path, layout.copy(fingerprint))
            after = path.stat()
            if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
                self._files.remove(layout.copy(fingerprint))
                raise XrayError(f"{path} changed while it was being read")
        return fingerprint

    def writes(self, key: str) -> list[tuple[Segment, Step]]:
        entries = [name.split(".") for name in reversed(self._files.names(layout.index(key)))]
        ours = self._run_digest
        recent = [entry for place, entry in enumerate(entries) if place < _MAX_WRITES or entry[2] == ours]
        found = []
        for name, step, _ in recent:
            try:
                segment = self._store.segment(name)
            except XrayError:
                continue  # expired or damaged: the reader's rows become a source
            found.append((segment, segment.steps[int(step)]))
        return found

    def commit(self, segment: Segment) -> None:
        folder, attempt = layout.segment(self.id), self._attempt
        if self._pack.tell():
            self._files.write(f"{folder}/{_PACK}", self._pack.getvalue())
        self._files.write(layout.manifest(self.id), manifest.dumps(segment))
        for step in segment.steps.values():
            for key in keys_of(step.dataset, attempt) if step.operation == "write" and step.dataset else ():
                self._files.write(f"{layout.index(key)}/{self.id}.{step.id:09}.{self._run_digest}")
        self._files.write(f"{layout.run(attempt.pipeline, attempt.run_id)}/segments/{self.id}")
        for check in {label.check for label in segment.labels if not label.failed}:
            self._files.write(f"{layout.passes(attempt.pipeline, check)}/{self.id}")
        for name in set(self._own_files) - {blob.file for blob in _blobs(segment)}:
            self._files.remove(f"{folder}/{name}")  # saved early for a frame that led nowhere

    @property
    def _run_digest(self) -> str:
        return layout.digest(layout.run(self._attempt.pipeline, self._attempt.run_id))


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
