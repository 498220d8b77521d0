"""Whole-file reads and writes under one root, on any fsspec file system."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from provenance._errors import StoreError
from provenance._graph.urls import without_credentials


class Files:
    def __init__(self, location: str, options: Mapping[str, Any]) -> None:
        self.location = without_credentials(location)
        try:
            self._fs, self._root = fsspec.core.url_to_fs(location, **options)
        except (ImportError, ValueError) as error:
            raise StoreError(f"Can't open the store at {self.location}: {error}") from error
        self.is_local = isinstance(self._fs, LocalFileSystem)

    def url(self, path: str) -> str:
        """What a person would open: a plain path if the store is local."""
        full = self._full(path)
        return full if self.is_local else without_credentials(self._fs.unstrip_protocol(full))

    def exists(self, path: str) -> bool:
        return bool(self._fs.exists(self._full(path)))

    def names(self, folder: str) -> list[str]:
        """The folder's entries, sorted; none if it isn't there."""
        full = self._full(folder)
        self._fs.invalidate_cache(full)
        try:
            with self._errors(folder):
                found = os.listdir(full) if self.is_local else self._fs.ls(full, detail=False)  # noqa: PTH208
        except FileNotFoundError:
            return []
        return sorted(name for entry in found if not (name := entry.rstrip("/").rpartition("/")[2]).startswith("."))

    def read(self, path: str, offset: int = 0, length: int | None = None) -> pa.Buffer:
        full = self._full(path)
        with self._errors(path):
            if not self.is_local:
                return pa.py_buffer(
                    self._fs.cat_file(full, start=offset, end=None if length is None else offset + length)
                )
            with pa.memory_map(full) as mapped:
                mapped.seek(offset)
                return mapped.read_buffer(length)

    def write(self, path: str, content: bytes = b"") -> None:
        with self.writing(path) as file:
            file.write(content)

    @contextmanager
    def writing(self, path: str) -> Iterator[IO[bytes]]:
        """A reader sees all of the file, or none."""
        if self.is_local:
            with self._aside(path) as aside, aside.open("wb") as local:
                yield local
        else:
            with self._errors(path), self._fs.open(self._full(path), "wb") as remote:
                yield remote

    def upload(self, source: Path, path: str) -> None:
        if self.is_local:
            with self._aside(path) as aside:
                shutil.copyfile(source, aside)
        else:
            with self._errors(path):
                self._fs.put_file(str(source), self._full(path))

    def remove(self, path: str) -> None:
        with self._errors(path):
            self._fs.rm_file(self._full(path))

    def _full(self, path: str) -> str:
        return f"{self._root.rstrip('/')}/{path}"

    @contextmanager
    def _aside(self, path: str) -> Iterator[Path]:
        final = Path(self._full(path))
        aside = final.with_name(f".{uuid.uuid4().hex}")
        with self._errors(path):
            Path(self._root).mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds people's rows
            final.parent.mkdir(parents=True, exist_ok=True)
            try:
                yield aside
                aside.replace(final)
            finally:
                aside.unlink(missing_ok=True)

    @contextmanager
    def _errors(self, path: str) -> Iterator[None]:
        """File systems raise what they like. A missing file is left to the caller, who knows what it means."""
        try:
            yield
        except FileNotFoundError:
            raise
        except Exception as error:
            raise StoreError(f"Can't use {self.url(path)} ({error}).") from error
