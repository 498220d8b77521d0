"""Keeps pandas and the validators patched for as long as any capture is open, and no longer."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import pandas as pd

from provenance._errors import XrayError
from provenance._graph import Attempt
from provenance._labels import watch_validators
from provenance._session.guard import Guard
from provenance._session.task import Task, current_task
from provenance._store import Store
from provenance._tracing import pandas as tracing
from provenance._tracing import scope
from provenance._tracing.pandas import selfcheck
from provenance._tracing.tracer import Settings

_lock = threading.RLock()
_users = 0
_patches = ExitStack()


@contextmanager
def instrumented() -> Iterator[None]:
    """Raises an `XrayError` if this pandas doesn't fit, having left it as it was."""
    global _users
    with _lock:
        if not _users:
            with ExitStack() as patches:
                patches.callback(_install())
                patches.callback(watch_validators(current_task))
                _patches.push(patches.pop_all())
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _patches.close()


def _install() -> Callable[[], None]:
    try:
        undo = tracing.install()
    except tracing.UnfitError as error:
        raise _unfit(str(error)) from error
    if not tracing.is_tested() and not _passes_selfcheck(pd.__version__):
        undo()
        raise _unfit("a trial run gave the wrong lineage")
    return undo


def _unfit(reason: str) -> XrayError:
    return XrayError(
        f"Capture is off, since pandas {pd.__version__} doesn't fit: {reason}. Tested: {', '.join(tracing.TESTED)}."
    )


@cache
def _passes_selfcheck(version: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        task = Task(Store(folder), Attempt("self-check", version, "self-check", ""), Settings(), Guard(quiet=True))
        try:
            with scope.entered(task.tracer):
                edges = task.trace(selfcheck.run(task.source))
        except Exception:  # noqa: BLE001
            return False
    found = list(zip(edges["row"], edges["source"], edges["source_row"], strict=True))
    return found == selfcheck.EXPECTED and bool(edges["exact"].all())
