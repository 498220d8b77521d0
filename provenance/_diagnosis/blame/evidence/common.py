"""What a piece of evidence is, and the measures that several share."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from provenance._diagnosis.clues import Clues


class Evidence(NamedTuple):
    name: str
    kinds: str  # the kinds of suspect that it applies to; none stands for all
    prior: float  # the weight that fitting starts from, and whose sign it keeps
    measure: Callable[[Clues], float]
    words: str | Callable[[Clues], str] = ""


def fit(c: Clues) -> float:
    return c.round.fit(c.candidate) if c.round.leader else c.support


def oddness(c: Clues) -> float:
    """The strongest sign that something is wrong with these rows of an input."""
    return max(max(c.odd_at_source.values())[0], c.shifted[0] - c.others_vary, c.repeats, c.off_relation[0], c.changed)


def only_rows_fail(c: Clues) -> bool:
    return not c.case.symptom.columns


def resized(c: Clues) -> float:
    return min(1.0, 2 * abs(math.log2(c.growth))) ** 2 if c.case.symptom.whole_table and c.selected.all() else 0.0
