"""The one guard between capture and the user's job."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from provenance._errors import XrayError, XrayWarning
from provenance._settings import is_set

log = logging.getLogger("provenance")


class Guard:
    """Swallows our errors, notes each as a gap, and warns of the first. `XRAY_STRICT=1` lets them through."""

    def __init__(self, *, quiet: bool = False) -> None:
        self.note_gap: Callable[[str], None] | None = None
        self._warned = quiet

    @contextmanager
    def __call__(self, doing: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if is_set("XRAY_STRICT"):
                raise
            log.debug("pipeline-xray failed while %s", doing, exc_info=True)
            # Only our own errors are quoted: the text of any other may hold people's values.
            cause = str(error) if isinstance(error, XrayError) else f"{type(error).__name__}."
            with suppress(Exception):
                if self.note_gap is not None:
                    self.note_gap(f"Capture failed while {doing}: {cause}")
            self.warn(f"pipeline-xray failed while {doing}: {cause} Some lineage is lost. The job is unaffected.")

    def warn(self, message: str) -> None:
        if self._warned:
            return
        self._warned = True
        try:
            warnings.warn(message, XrayWarning, stacklevel=2)
        except XrayWarning:  # the job runs with warnings as errors
            log.warning(message)
