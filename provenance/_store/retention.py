"""Removes the runs that are too old to keep, unless a run that is kept needs them.

Whoever comes to need a run or a copied file leaves a marker beside it. So pruning looks at old runs only, and can stop
at any point and go on another day.
"""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from provenance._errors import NewerFormatError, XrayError
from provenance._graph import Segment
from provenance._settings import whole_number
from provenance._store import layout
from provenance._store.journal import Journal
from provenance._store.store import Store
from provenance._store.writer import markers_of

DEFAULT_DAYS = 30
_GRACE_DAYS = 7  # a segment that no run lists may be a running task's, until it is this old
_UNASKED_SECONDS = 5.0
_UNASKED_EVERY = 3600  # seconds


@dataclass
class Pruned:
    """What was removed or, in a dry run, would be."""

    runs: list[tuple[str, str]] = field(default_factory=list)  # pipeline and run id
    needed: int = 0  # old runs that stay
    unfinished: int = 0  # segments that killed tasks left
    size: int = 0  # bytes


def days_to_keep() -> int | None:
    """None if runs are kept for good."""
    if os.environ.get("XRAY_KEEP_DAYS", "").lower() == "forever":
        return None
    return whole_number("XRAY_KEEP_DAYS", DEFAULT_DAYS, least=1)


def prune(store: Store, days: float, pipeline: str | None = None, *, dry_run: bool = False) -> Pruned:
    if pipeline is not None:
        next(store.runs(pipeline))  # raises if there is no such pipeline
    pruning = _Pruning(store, days, dry_run, math.inf)
    for name in [layout.encoded(pipeline)] if pipeline is not None else store.files.names("pipelines"):
        pruning.remove_runs(f"pipelines/{name}")
    pruning.remove_unfinished()
    return pruning.pruned


def prune_unasked(store: Store, pipeline: str) -> None:
    """Prune one pipeline, at most once an hour and for a few seconds."""
    if (days := days_to_keep()) is None:
        return
    folder, hour = layout.pipeline(pipeline), str(int(time.time() // _UNASKED_EVERY)).encode()
    pruning = _Pruning(store, days, False, time.monotonic() + _UNASKED_SECONDS)
    if next(pruning.old_entries(folder), None) is None:
        return
    with suppress(FileNotFoundError):
        if store.files.read(f"{folder}/pruned").to_pybytes() == hour:
            return
    store.files.write(f"{folder}/pruned", hour)
    pruning.remove_runs(folder)
    pruning.remove_unfinished()


class _Pruning:
    def __init__(self, store: Store, days: float, dry_run: bool, deadline: float) -> None:
        self._store, self._files, self._dry_run, self._deadline = store, store.files, dry_run, deadline
        self._cutoff, self._grace = layout.id_at(days), layout.id_at(max(days, _GRACE_DAYS))
        self._kept: dict[str, bool] = {}  # by the run's folder
        self._gone: set[str] = set()  # runs and segments, which in a dry run are still there
        self._latest = cache(self._latest_runs)
        self.pruned = Pruned()

    def old_entries(self, pipeline: str) -> Iterator[str]:
        """Newest first, since a run needs only runs that came before it."""
        return Journal(self._files, layout.timeline(pipeline)).newest(self._cutoff)

    def remove_runs(self, pipeline: str) -> None:
        for entry in self.old_entries(pipeline):
            if time.monotonic() > self._deadline:
                return
            run = layout.run_in(pipeline, entry)
            if self._is_kept(run):
                self.pruned.needed += 1
                continue
            if run not in self._gone:
                self._remove_run(run)
            if not self._dry_run:
                Journal(self._files, layout.timeline(pipeline)).remove(entry)

    def remove_unfinished(self) -> None:
        for name in reversed(self._files.names("segments")):
            if time.monotonic() > self._deadline:
                return
            if name < self._grace and name not in self._gone and self._is_unlisted(name):
                self.pruned.unfinished += 1
                self._remove_segment(name)

    def _is_kept(self, run: str) -> bool:
        """Whether it is worth keeping itself, or is needed, through any chain of runs, by one that is."""
        reached, waiting = {run}, [run]
        while waiting:
            each = waiting.pop()
            if each not in self._kept and not self._is_wanted(each):
                users = {layout.run_named(name) for name in self._files.names(layout.users(each))} - reached
                reached |= users
                waiting += users
            elif self._kept.get(each, True):
                self._kept[run] = True
                return True
        self._kept |= dict.fromkeys(reached, False)
        return False

    def _is_wanted(self, run: str) -> bool:
        segments = self._files.names(f"{run}/segments")
        newest = max([*segments, *self._files.names(f"{run}/reports")], default="")
        if newest >= self._cutoff or run in self._latest(run.rpartition("/runs/")[0]):
            return True
        return any(self._is_from_a_later_version(segment) for segment in segments)

    def _latest_runs(self, pipeline: str) -> set[str]:
        """The pipeline's latest run, and the last in which each check passed, which is its next baseline."""
        checks = self._files.names(f"{pipeline}/passes")
        journals = [layout.timeline(pipeline), *(f"{pipeline}/passes/{check}" for check in checks)]
        entries = (next(Journal(self._files, journal).newest(), None) for journal in journals)
        return {layout.run_in(pipeline, entry) for entry in entries if entry}

    def _is_from_a_later_version(self, segment: str) -> bool:
        try:
            self._store.segment(segment)
        except XrayError as error:
            return isinstance(error, NewerFormatError)
        return False

    def _is_unlisted(self, name: str) -> bool:
        if not self._files.exists(layout.manifest(name)):
            return True
        segment = self._segment(name)
        return segment is not None and not self._files.exists(layout.run(*_run_of(segment)))

    def _remove_run(self, run: str) -> None:
        """The list of its segments goes first, so that nobody opens half a run."""
        names = self._files.names(f"{run}/segments")
        self.pruned.runs += [_run_of(segment) for segment in map(self._segment, names) if segment][:1]
        self._gone.add(run)
        self._remove(f"{run}/segments")
        self._remove(run)
        for name in names:
            self._remove_segment(name)

    def _remove_segment(self, name: str) -> None:
        self._gone.add(name)
        if (segment := self._segment(name)) and not self._dry_run:
            for journal, entry in markers_of(segment):
                Journal(self._files, journal).remove(entry)
        for fingerprint in self._files.names(layout.copies_of(name)):
            users = layout.users(layout.copy(fingerprint))
            self._remove(f"{users}/{name}")
            if self._gone.issuperset(self._files.names(users)):
                self._remove(layout.copy(fingerprint))
        self._remove(layout.segment(name))

    def _remove(self, path: str) -> None:
        if self._deadline == math.inf:  # nobody reads the figure otherwise
            self.pruned.size += self._files.size(path)
        if not self._dry_run:
            self._files.remove(path)

    def _segment(self, name: str) -> Segment | None:
        with suppress(XrayError):
            return self._store.segment(name)
        return None


def _run_of(segment: Segment) -> tuple[str, str]:
    return segment.attempt.pipeline, segment.attempt.run_id
