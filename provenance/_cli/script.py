"""Runs a script as `python SCRIPT ARGS` would."""

from __future__ import annotations

import builtins
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

_INTERRUPTED = 130


def execute(script: Path, arguments: list[str]) -> None:
    """`runpy` would put back our own `__main__` afterwards, and the script's threads and exit handlers need theirs."""
    path = str(script.absolute())
    loader = SourceFileLoader("__main__", path)
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__file__=path, __loader__=loader, __builtins__=builtins, __cached__=None)
    sys.argv = [str(script), *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = str(script.resolve().parent)
    try:
        exec(compile(script.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except SystemExit as stop:
        if stop.code not in (None, 0):
            raise


def exit_status(error: BaseException) -> int:
    """Prints what Python would for an exception that ends a script, and returns the status that it would exit with."""
    if isinstance(error, SystemExit):
        if isinstance(error.code, int):
            return error.code
        print(error.code, file=sys.stderr)
        return 1
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_globals is not vars(sys.modules["__main__"]):
        traceback = traceback.tb_next
    sys.excepthook(type(error), error.with_traceback(traceback), traceback)
    return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
