"""A set of names that begin with a segment's id, kept so that the newest are found without listing them all."""

from __future__ import annotations

from collections.abc import Iterator

from provenance._store.files import Files

_SHELF = 5  # hex digits of the time, which make a folder for each 4.9 hours


class Journal:
    def __init__(self, files: Files, folder: str) -> None:
        self._files, self._folder = files, folder

    def add(self, entry: str) -> None:
        self._files.write(self._path(entry))

    def remove(self, entry: str) -> None:
        self._files.remove(self._path(entry))

    def newest(self, before: str | None = None) -> Iterator[str]:
        """Newest first, and listed only as far as they are asked for."""
        for shelf in reversed(self._files.names(self._folder)):
            if before is None or shelf <= before[:_SHELF]:
                entries = reversed(self._files.names(f"{self._folder}/{shelf}"))
                yield from (entry for entry in entries if before is None or entry < before)

    def _path(self, entry: str) -> str:
        return f"{self._folder}/{entry[:_SHELF]}/{entry}"
