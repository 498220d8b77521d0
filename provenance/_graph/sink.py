"""What capture needs from the store, so that it can stand apart from it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from provenance._graph.model import Blob, Segment, Step


class Sink(Protocol):
    """One segment that is being written, and the index of what earlier segments wrote."""

    @property
    def id(self) -> str: ...

    def put(self, array: pa.Array, *, compress: bool = False) -> Blob:
        """Store an array. Safe to call from any thread."""

    def put_file(self, path: Path, fingerprint: str) -> str:
        """Store a copy of a Parquet file, once for each content. Returns its name, for `Blob.file`."""

    def writes(self, key: str, *, this_run: bool = False) -> Iterator[tuple[Segment, Step]]:
        """The write steps under an index key, newest first: all of this run's, and the latest of other runs.

        They are read only as far as they are asked for.
        """
