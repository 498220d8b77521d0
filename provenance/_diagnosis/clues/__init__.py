"""Measurements on one candidate, each made when a piece of evidence first asks for it."""

from provenance._diagnosis.clues.choices import ChoiceClues
from provenance._diagnosis.clues.common import Round
from provenance._diagnosis.clues.history import HistoryClues
from provenance._diagnosis.clues.rivals import RivalClues
from provenance._diagnosis.clues.writes import WriteClues

__all__ = ["Clues", "Round"]


class Clues(ChoiceClues, WriteClues, HistoryClues, RivalClues):
    """All of them."""
