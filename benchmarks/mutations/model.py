"""What the generator is made of."""

import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.faults.model import Fault, Flow

Key = tuple[str, ...]
NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Pipeline:
    """A correct pipeline, and how to tell its rows apart."""

    flow: Flow
    grains: tuple[Key, ...]  # the keys of its frames, finest first

    @property
    def name(self) -> str:
        return self.flow.source.stem

    def grain(self, frame: pd.DataFrame) -> Key | None:
        return next((key for key in self.grains if set(key) <= set(frame.columns)), None)


@dataclass(frozen=True)
class Mutation:
    """One change to the code or to an input. It has no witnesses: they are worked out by running it."""

    kind: str
    description: str
    fault: Fault
    line: int | None = None  # the edited line; None for an input


class DiscardError(Exception):
    """The mutant makes no case. The message is the reason, under which it is counted."""


def seeded(*names: object) -> np.random.RandomState:
    """A stream of its own for each purpose, so that adding a pipeline or a kind doesn't change the others' cases."""
    return np.random.RandomState(zlib.crc32("/".join(map(str, names)).encode()))
