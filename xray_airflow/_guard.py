"""Keeps the plugin's own errors, and its own time, out of the user's task."""

from __future__ import annotations

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from provenance._settings import is_set

log = logging.getLogger("xray_airflow")


@contextmanager
def guard(doing: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        if is_set("XRAY_STRICT"):
            raise
        log.warning("pipeline-xray couldn't %s. The run itself is unaffected.", doing, exc_info=True)


class Clock:
    """The alarm behind a task's `execution_timeout`. Loading pandas and saving lineage happen while it is stopped."""

    def __init__(self, task: Any) -> None:
        self._is_set = bool(task.execution_timeout) and hasattr(signal, "setitimer")
        self._left = 0.0

    def stop(self) -> None:
        if self._is_set:
            self._left, _ = signal.setitimer(signal.ITIMER_REAL, 0)

    @contextmanager
    def running(self) -> Iterator[None]:
        if self._is_set:
            signal.setitimer(signal.ITIMER_REAL, self._left)
        try:
            yield
        finally:
            self.stop()
