"""Evidence from what other steps did to the same rows."""

from __future__ import annotations

from provenance._diagnosis.blame.evidence.common import Evidence, oddness

EVIDENCE = (
    Evidence("spoiled earlier", "write filter drop aggregate", -1.5, lambda c: c.spoiled_earlier),
    # A well-formed key that is new to a lookup is told at the join, where the lookup is named too.
    Evidence("a sound key finds no match", "source", -5,
             lambda c: (c.unmatched_later - c.misspelled_later) * (1 - max(c.odd_at_source.values())[0])),
    Evidence("a misspelled key finds no match", "source", 1, lambda c: c.misspelled_later,
             "Their keys would find a match in a later join, but for case, blanks or punctuation."),
    Evidence("ordinary, and chosen later", "source", -2, lambda c: c.chosen_later * (1 - oddness(c))),
    Evidence("a later statement chooses them", "write", -1.5, lambda c: c.chosen_later * (not c.branches)),
    Evidence("their partners were dropped", "join drop", -3, lambda c: c.partners_dropped**2),
    Evidence("harmful only later", "source join write", 2, lambda c: c.is_term_later,
             "A later step only decides which of these rows come to harm."),
    Evidence("rests on a given value", "write filter drop", -1.5, lambda c: c.has_earlier_term),
)  # fmt: skip
