"""Notes values leaving pandas for NumPy or Python, to explain what comes back."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from provenance._tracing.nodes import Node
from provenance._tracing.pandas.calls import called_by_pandas, caller, current_call, is_pandas
from provenance._tracing.pandas.cells import Frame, names_of
from provenance._tracing.pandas.tags import Computed, Tag, merged, tag_of
from provenance._tracing.tracer import Tracer

_SAMPLE = 32


@dataclass(slots=True, eq=False)
class Exit:
    tag: Tag
    names: list[str]
    place: tuple[str, int]
    result: int  # the id() of what was handed out; it means something only within the same line
    likeness: object  # tells it from a later object that got the same id
    used: bool = False

    @property
    def source(self) -> Computed:
        return merged(self.tag.origin(position) for position in range(len(self.names)))


def left_pandas(tracer: Tracer, result: Any, frame: Frame, *_: Any, **__: Any) -> None:
    """`to_numpy`, `values`, `tolist`, `iterrows` and the like."""
    if not called_by_pandas():
        note(tracer, frame, result)


def series_values(tracer: Tracer, result: Any, _: Any) -> None:
    if (getter := caller()) is not None and getter.f_code.co_name == "values" and not is_pandas(getter.f_back):
        note(tracer, getter.f_locals["self"], result)


def note(tracer: Tracer, frame: Frame, result: Any) -> None:
    if (tag := tag_of(tracer, frame._mgr)) is None:
        return
    names = names_of(frame.columns) if frame.ndim == 2 else [str(frame.name)]
    place = current_call().place
    for earlier in tracer.exits:
        if earlier.place == place and earlier.names == names and earlier.tag.node.space == tag.node.space:
            tracer.exits.remove(earlier)  # a loop must not push the others out
            break
    tracer.exits.append(Exit(tag, names, place, id(result), _likeness(result)))


def handed_out(tracer: Tracer, value: Any) -> Exit | None:
    """The exit that gave this very array or list, on this line: nothing has had the time to reorder it."""
    matches: list[Exit] = [exit_ for exit_ in tracer.exits if exit_.result == id(value) and not exit_.used]
    if (
        not matches
        or not hasattr(value, "__len__")
        or matches[-1].place != current_call().place
        or matches[-1].tag.node.rows != len(value)
        or not _is_alike(matches[-1].likeness, value)
    ):
        return None
    return matches[-1]


def _likeness(value: Any) -> object:
    """A reference to a list would keep it alive, and even a weak one to a NumPy array stops it from being resized."""
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return weakref.ref(value)
    if not isinstance(value, list | np.ndarray):
        return None
    some = value[:: len(value) // _SAMPLE + 1]
    return some.tobytes() if isinstance(some, np.ndarray) else [id(cell) for cell in some]


def _is_alike(likeness: object, value: Any) -> bool:
    return likeness() is value if isinstance(likeness, weakref.ref) else likeness == _likeness(value)


def explain(tracer: Tracer, value: Any, main: Node) -> Computed:
    """An array, a list or an untraced Series that is about to go with `main`'s rows."""
    recent = [exit_ for exit_ in tracer.exits if not exit_.used]
    own = [exit_ for exit_ in recent or tracer.exits if exit_.tag.node.space == main.space]
    if (direct := handed_out(tracer, value)) and direct.tag.node.rows == main.rows:
        direct.used = True
        return direct.source
    for exit_ in recent:
        exit_.used = True
    guessed = merged(exit_.source for exit_ in own)
    lost = guessed.lost or len(own) < len(recent) or (isinstance(value, Frame) and not own)
    return Computed(guesses=guessed.inputs + guessed.guesses, branches=True, blind=True, lost=lost)
