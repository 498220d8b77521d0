"""The named pieces of evidence. Each measures from 0 to 1, and `weights.json` says what it is worth."""

from __future__ import annotations

from provenance._diagnosis.blame.evidence import history, rivals, rows, sources, steps
from provenance._diagnosis.clues import Clues

EVIDENCE = (*rows.EVIDENCE, *sources.EVIDENCE, *steps.EVIDENCE, *rivals.EVIDENCE, *history.EVIDENCE)


def measure(clues: Clues) -> dict[str, float]:
    """The evidence that is present."""
    applicable = (each for each in EVIDENCE if not each.kinds or clues.suspect.kind in each.kinds.split())
    return {each.name: value for each in applicable if (value := round(float(each.measure(clues)), 3)) > 0}


def in_words(clues: Clues, measured: dict[str, float], weights: dict[str, float]) -> list[str]:
    """The evidence that is strong enough to say, weightiest first."""
    strong = [each for each in EVIDENCE if each.words and measured.get(each.name, 0) >= 0.6 and weights[each.name]]
    strong.sort(key=lambda each: -abs(weights[each.name] * measured[each.name]))
    return [each.words if isinstance(each.words, str) else each.words(clues) for each in strong]
