"""Runs a pipeline in a scratch folder.

A variant is plain source text: faults are edited in before it is written out, so the code that the product can
read holds no switch, name or comment that tells the variants apart.
"""

import contextlib
import functools
import linecache
import runpy
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

import pandas as pd

from benchmarks.faults.model import Day, Edit, Fault, Flow, Inputs

Task = Callable[[], pd.DataFrame | None]


@dataclass(frozen=True)
class Variant:
    """Everything that is on disk before a run starts."""

    name: str
    code: str
    files: dict[str, bytes]


def edited(code: str, edits: Iterable[Edit]) -> str:
    for old, new in edits:
        if code.count(old) != 1:
            raise ValueError(f"{old!r} occurs {code.count(old)} times in the pipeline, not once")
        code = code.replace(old, new)
    return code


def serialised(inputs: Inputs) -> dict[str, bytes]:
    return {
        name: frame.to_csv(index=False).encode() if name.endswith(".csv") else frame.to_parquet(index=False)
        for name, frame in inputs.items()
    }


@functools.cache
def correct_variant(flow: Flow, day: Day) -> Variant:
    code = edited(flow.source.read_text(), flow.refactors if day == "today" else ())
    return Variant(flow.source.stem, code, serialised(flow.inputs(day)))


def faulty_variant(flow: Flow, faults: Iterable[Fault]) -> Variant:
    correct = correct_variant(flow, "today")
    code = correct.code
    replaced: Inputs = {}
    for fault in faults:
        if fault.edit:
            code = edited(code, [fault.edit])
        if fault.corrupt:
            replaced |= fault.corrupt(flow.inputs("today") | replaced)
    return Variant(correct.name, code, correct.files | serialised(replaced))


def deploy(variant: Variant, folder: Path) -> list[Task]:
    """Replace the folder's contents with the variant, and load its tasks."""
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("landing", "stage", "out"):
        (folder / name).mkdir(parents=True)
    for name, content in variant.files.items():
        (folder / "landing" / name).write_bytes(content)
    script = folder / f"{variant.name}.py"
    script.write_text(variant.code)
    linecache.clearcache()  # two days' runs share this process and this path
    return list(runpy.run_path(str(script), run_name=variant.name)["TASKS"])


def run_tasks(tasks: list[Task], folder: Path, around: Callable[[str], AbstractContextManager[object]]) -> pd.DataFrame:
    """Run each task inside `around(its name)`, and return the final table."""
    with contextlib.chdir(folder):
        for task in tasks:
            with around(task.__name__):
                final = task()
    assert final is not None, "the last task must return the final table"
    return final


@dataclass(frozen=True)
class PlainRun:
    """A run without the product."""

    final: pd.DataFrame
    tasks: list[str]
    files: dict[str, Path]  # what the tasks wrote, earliest first
    steps: dict[str, list[pd.DataFrame]]  # every frame read or made in the watched tasks


def run_plain(variant: Variant, folder: Path, watch: Iterable[str] = ()) -> PlainRun:
    tasks = deploy(variant, folder)
    steps: dict[str, list[pd.DataFrame]] = {name: [] for name in watch}
    files: dict[str, Path] = {}

    @contextlib.contextmanager
    def around(name: str) -> Iterator[None]:
        with recording(folder / f"{variant.name}.py", steps[name]) if name in steps else contextlib.nullcontext():
            yield
        for path in sorted([*folder.glob("stage/*"), *folder.glob("out/*")]):
            files.setdefault(path.relative_to(folder).as_posix(), path)

    return PlainRun(run_tasks(tasks, folder, around), [task.__name__ for task in tasks], files, steps)


@contextlib.contextmanager
def recording(script: Path, frames: list[pd.DataFrame]) -> Iterator[None]:
    """Keep each frame that a call returns to the script, and the script's frames after each assignment into one."""
    filename = str(script)

    def profile(frame: FrameType, event: str, result: object) -> None:
        if event == "return" and (caller := frame.f_back) and caller.f_code.co_filename == filename:
            values = caller.f_locals.values() if frame.f_code.co_name == "__setitem__" else [result]
            frames.extend(value.copy(deep=False) for value in values if isinstance(value, pd.DataFrame))

    previous = sys.getprofile()
    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(previous)
