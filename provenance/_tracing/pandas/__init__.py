"""Capture for pandas: the only code that knows its internals. `hooks.py` is the place to start reading."""

from __future__ import annotations

from collections.abc import Callable

import pandas as pd

from provenance._tracing.pandas.hooks import HOOKS
from provenance._tracing.pandas.patching import Undo, UnfitError, mend_stack_level, prepare

__all__ = ["TESTED", "UnfitError", "install", "is_tested"]

TESTED = ("2.2", "2.3", "3.0", "3.1")


def is_tested() -> bool:
    return ".".join(pd.__version__.split(".")[:2]) in TESTED


def install() -> Undo:
    """Patch every hook point, or none."""
    patches: list[Callable[[], Undo]] = [patch for hook in HOOKS if (patch := prepare(hook))]
    patches.append(mend_stack_level)
    undos: list[Undo] = []

    def undo() -> None:
        while undos:
            undos.pop()()

    try:
        undos.extend(patch() for patch in patches)
    except BaseException:
        undo()
        raise
    return undo
