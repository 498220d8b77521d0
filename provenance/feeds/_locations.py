"""A place that holds a feed's files, on any fsspec file system."""

from __future__ import annotations

import hashlib
import lzma
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

import fsspec
from fsspec.compression import compr

from provenance._errors import XrayError
from provenance._graph.urls import without_credentials

LANDING = "landing"
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
_UNFINISHED = re.compile(r"(^|/)(\.|_temporary/|_SUCCESS$)|\.(part|partial|filepart|tmp|crdownload)$", re.IGNORECASE)
_TIMES = ("mtime", "LastModified", "last_modified")


class LocationError(XrayError):
    """A location, or a file in it, can't be used just now."""


class Entry(NamedTuple):
    size: int
    modified: float  # seconds since 1970
    stamp: str  # differs once the file has been written again


class Content(NamedTuple):
    """Of the bytes after decompression, or as they are if that fails."""

    md5: str
    length: int
    flaw: str | None = None


@dataclass(frozen=True)
class Location:
    """Paths are relative to its root."""

    name: str
    address: str = field(repr=False)  # it may hold a password
    site: str | None
    node: str
    volume: str | None  # set for an archive
    speed: float  # bytes a second
    options: Mapping[str, Any] = field(repr=False)

    @cached_property
    def url(self) -> str:
        return without_credentials(self.address).rstrip("/")

    @property
    def is_local(self) -> bool:
        return "://" not in self.address

    def entries(self) -> dict[str, Entry] | None:
        """Every file, or None if there is no such folder."""
        with self._errors(""):
            system, root = self._system
            system.invalidate_cache()
            if not self.exists():
                return None
            if not system.isdir(root):
                raise NotADirectoryError("it is a file, and a folder is needed")
            # Left to itself, the walk passes over a folder that it may not read, as if its files were gone.
            found = system.find(root, detail=True, **({"on_error": "raise"} if self.is_local else {}))
            found |= {path: system.info(path) for path in found if found[path].get("islink") and system.isfile(path)}
            files = {path: info for path, info in found.items() if info["type"] == "file" and not path.endswith("/")}
            return {path.removeprefix(root).lstrip("/"): self._entry(path, info) for path, info in files.items()}

    def exists(self) -> bool:
        with self._errors(""):
            return bool(self._system[0].exists(self._system[1]))

    def entry(self, path: str) -> Entry | None:
        with self._errors(path):
            system, full = self._system[0], self._full(path)
            system.invalidate_cache(full)
            try:
                return self._entry(full, system.info(full))
            except FileNotFoundError:
                return None

    def content(self, path: str, *, named: str | None = None) -> Content:
        """The ending of the file's name, or of `named`, says how it is compressed."""
        codec = compression_of(named or path)
        with self.open(path) as file:
            if codec is None:
                return _digest(file)
            try:
                return _digest(compr[codec](file, mode="rb"))
            except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
                if getattr(error, "errno", None):  # the disk's or the network's, not the content's
                    raise
                file.seek(0)
                return _digest(file)._replace(flaw=f"it can't be decompressed ({error})")

    @contextmanager
    def open(self, path: str, mode: str = "rb") -> Iterator[IO[bytes]]:
        with self._errors(path):
            system, full = self._system[0], self._full(path)
            if mode == "wb":
                system.makedirs(full.rpartition("/")[0], exist_ok=True)
            with system.open(full, mode) as file:
                yield file

    def rename(self, old: str, new: str) -> None:
        with self._errors(new):
            self._system[0].mv(self._full(old), self._full(new))

    def remove(self, path: str) -> None:
        with self._errors(path):
            self._system[0].rm_file(self._full(path))

    def is_same_file(self, path: str, other: Location, other_path: str) -> bool:
        """A link or a second mount makes one copy look like two."""
        with self._errors(path):
            return self.is_local and other.is_local and Path(self._full(path)).samefile(other._full(other_path))

    @cached_property
    def _system(self) -> tuple[Any, str]:
        system, root = fsspec.core.url_to_fs(self.address, **self.options)
        return system, root.rstrip("/")

    def _full(self, path: str) -> str:
        return f"{self._system[1]}/{path}"

    def _entry(self, full: str, info: Mapping[str, Any]) -> Entry:
        when = next((info[key] for key in _TIMES if info.get(key) is not None), None)
        when = self._system[0].modified(full) if when is None else when
        modified = when.timestamp() if isinstance(when, datetime) else float(when)
        # An object store's listing and its answer about one file give the time with different precision.
        return Entry(info["size"], modified, f"{info['size']} {info.get('ETag') or info.get('etag') or modified}")

    @contextmanager
    def _errors(self, path: str) -> Iterator[None]:
        """File systems raise what they like."""
        try:
            yield
        except XrayError:
            raise
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise LocationError(f"Can't use {self.url}/{path} ({cause}).") from error


def compression_of(path: str) -> str | None:
    return _CODECS.get(path[path.rfind(".") :].lower())


def file_id(path: str, pattern: str, id_pattern: re.Pattern[str] | None) -> str | None:
    """The logical id that a file shares with its replicas, or None if it is none of the feed's."""
    plain = path.rpartition(".")[0] if compression_of(path) else path
    if _UNFINISHED.search(path) or not (matches(plain, pattern) or matches(path, pattern)):
        return None
    found = id_pattern.search(plain) if id_pattern else None
    return (found[found.lastindex or 0] if found else None) or plain


def matches(path: str, pattern: str) -> bool:
    """A pattern without a slash is about the file's name, in whichever folder. Letter case is ignored."""
    pattern = pattern.lower().removeprefix("**/")
    return fnmatchcase((path if "/" in pattern else path.rpartition("/")[2]).lower(), pattern)


def _digest(file: IO[bytes]) -> Content:
    md5, length = hashlib.md5(usedforsecurity=False), 0
    while block := file.read(1 << 20):
        md5.update(block)
        length += len(block)
    return Content(md5.hexdigest(), length)
