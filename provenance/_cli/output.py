"""Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import io
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from rich.console import Console
from rich.text import Text

from provenance._report.wording import visible

if TYPE_CHECKING:
    from provenance._report import Report


def show(report: Report, as_json: bool = False, file: TextIO | None = None) -> None:
    if as_json:
        show_json(report.to_dict())
        return
    text = Text(str(report))
    text.highlight_regex(r"(?m)^\d+\. .*$", "bold")
    if report.location:
        text.append(f"\n\nReport: {visible(report.location)}")
    console(file).print(text)


def show_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def complain(error: Exception) -> None:
    console(sys.stderr).print(Text.assemble(("xray: ", "bold red"), visible(error)))


@contextmanager
def progress(doing: str) -> Iterator[Callable[[str], None]]:
    """A spinner, on a terminal only. Yields the function that changes its text."""
    with console(sys.stderr).status(Text(doing)) as status:
        yield lambda stage: status.update(Text(visible(stage)))


def console(file: TextIO | None = None) -> Console:
    """Lines stay whole, so that paths and SQL can be copied."""
    stream = file or sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")  # a terminal's encoding may lack a value's letters
    return Console(file=stream, soft_wrap=True, markup=False, emoji=False, highlight=False)
