"""The named pieces of evidence. Each measures from 0 to 1, and `weights.json` says what it is worth."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from provenance._diagnosis.clues import Clues
from provenance._diagnosis.flags import count, share
from provenance._diagnosis.search.terms import MAX_SIZE
from provenance._predicates import Or


class Evidence(NamedTuple):
    name: str
    kinds: str  # the kinds of suspect that it applies to; none stands for all
    prior: float  # the weight that fitting starts from, and whose sign it keeps
    measure: Callable[[Clues], float]
    words: str | Callable[[Clues], str] = ""  # for the report


def _fit(c: Clues) -> float:
    return c.round.fit(c.candidate) if c.round.leader else c.support


def _harms_only_some(c: Clues) -> float:
    """A fault may touch many rows and harm a few, or harm others. Its own rows then fit worse than the harmed ones."""
    names = [name for name in c.suspect.touches if name.startswith("odd ") or name in ("repeated", "absent")]
    is_faulty = max([c.is_the_change, *map(c.is_touch, names)]) if c.suspect.kind != "join" else c.is_the_change
    return is_faulty * (1 - _fit(c))


def _fit_of_step(c: Clues) -> float:
    alike = [rival for rival in c.round.rivals if rival.suspect.ref == c.suspect.ref]
    return max(map(c.round.fit, alike)) if c.round.leader else c.support


def _best_fit(c: Clues) -> float:
    return math.exp(-max(0.0, c.round.par - c.candidate.net) / (10 + c.round.par / 50)) if c.round.leader else 0.0


def _joins_unrelated(c: Clues) -> bool:
    """An OR over different columns is more often two causes than one."""
    predicate = c.candidate.predicate
    return isinstance(predicate, Or) and len({frozenset(term.columns) for term in predicate.terms}) > 1


def _restates(c: Clues) -> float:
    return any(c.case.columns.is_checked(c.sheet.ref, c.sheet.positions[name]) for name in c.named)


def _odd(test: str) -> Callable[[Clues], float]:
    return lambda c: c.odd_at_source[test][0]


def _odd_words(test: str, words: str) -> Callable[[Clues], str]:
    return lambda c: words.format(c.odd_at_source[test][1])


def _corrupt_input(c: Clues) -> float:
    return max(share for test, share in c.odd_input.items() if test != "empty")


def _branches(c: Clues) -> bool:
    return any(c.step.columns[write.position].branches for write in c.suspect.writes)


def _cannot_change_values(c: Clues) -> bool:
    return bool(c.case.symptom.columns) and c.suspect.ref not in c.case.pooled and not c.within_touch("repeated")


def _leaves_columns_out(c: Clues) -> float:
    failing = set(c.case.symptom.columns)
    can_move_rows = c.suspect.ref in c.case.pooled and (c.steers or c.suspect.kind != "write")
    return bool(failing - c.feeds) and not can_move_rows and c.within_touch("repeated") < 0.5


def _resized(c: Clues) -> float:
    return min(1.0, abs(math.log2(c.growth))) ** 2 if c.case.symptom.whole_table and c.selected.all() else 0.0


def _looked_up(c: Clues) -> bool:
    return count(c.selected) <= 3 and count(c.candidate.reached) > 3 * count(c.selected)


def _holds_failing(c: Clues) -> bool:
    return any(c.case.columns.is_checked(c.sheet.ref, position) for position in c.sheet.positions.values())


def _several_members(c: Clues) -> float:
    pooled = c.suspect.touches["pooled"]
    return max(0.0, share(pooled, c.selected) - share(pooled, ~c.selected)) if c.within_touch("pooled") > 0.98 else 0.0


def _only_rows_fail(c: Clues) -> bool:
    return not c.case.symptom.columns


EVIDENCE = (
    # How well the rows account for the errors
    Evidence("fit", "", 5, _fit),
    Evidence("best fit", "", 1, _best_fit, "No other account of the errors is clearly better."),
    Evidence("fit of its step", "", 2, _fit_of_step),
    Evidence("harms only some", "", 3, _harms_only_some),
    Evidence("covers the errors", "", 2, lambda c: c.support),
    Evidence("all its rows fail", "", 0.5, lambda c: c.precision**4 * c.case.symptom.complete),
    Evidence("few labels", "", -1, lambda c: math.exp(-max(c.candidate.gain, 0) / 60) * bool(c.round.leader)),
    Evidence("long predicate", "", -1, lambda c: c.candidate.predicate.size / MAX_SIZE),
    Evidence("unrelated clauses", "", -2, _joins_unrelated),
    Evidence("restates the check", "filter join write aggregate other", -1, _restates),
    Evidence("every row", "", -0.5, lambda c: bool(c.selected.all())),
    Evidence("only a guess", "", -3, lambda c: not c.round.leader and not c.changed and _resized(c) < 0.5,
             "No predicate sets the wrong rows apart, and no baseline shows a change here, so this is only a guess."),
    Evidence("step already blamed", "", 0.5, lambda c: any(e.suspect.ref == c.suspect.ref for e in c.round.earlier)),
    # Which columns fail
    Evidence("feeds just the failing columns", "source join write aggregate", 1.5, lambda c: c.best_match**2,
             "The columns that depend on it are the ones that fail."),
    Evidence("misses a failing column", "source join write", -1.5, _leaves_columns_out),
    Evidence("cannot change values", "filter other", -2, _cannot_change_values),
    Evidence("rows fail, not values", "filter drop join absence omission", 1, _only_rows_fail),
    # Sources
    Evidence("source", "source", 1, lambda c: 1),
    Evidence("outliers", "source", 3, _odd("outlying"),
             _odd_words("outlying", "Their {} lies far outside the other rows' range.")),
    Evidence("placeholder", "source", 2, _odd("placeholder"),
             _odd_words("placeholder", "Their {} is one value, off the others' scale.")),
    Evidence("nulls in the input", "source", 1.5, _odd("empty"),
             _odd_words("empty", "Their {} is null, and the other rows' is not.")),
    Evidence("respelled", "source", 2, _odd("respelled"),
             _odd_words("respelled", "Their {} is another row's, but for case, blanks or punctuation.")),
    Evidence("other format", "source", 1.5, _odd("misshapen"),
             _odd_words("misshapen", "Their {} has a format that the other rows' never has.")),
    Evidence("shifted", "source", 1, lambda c: c.shifted[0],
             lambda c: f"Their {c.shifted[1]} is distributed unlike the other rows'."),
    Evidence("broken relation", "source", 1.5, lambda c: c.off_relation[0],
             lambda c: f"A relation between {c.off_relation[1]} holds for the other rows, and not for these."),
    Evidence("repeated in the input", "source", 4, lambda c: c.repeats, "The input has these rows more than once."),
    Evidence("all the odd values", "source", 2, lambda c: max(c.is_touch(f"odd {name}") for name in ["", *c.suspect.own])),
    Evidence("only some odd values", "source", -2, lambda c: max(c.is_part(f"odd {name}") for name in ["", *c.suspect.own])),
    Evidence("ordinary values", "source", -1.5, lambda c: c.cuts_a_scale * (1 - max(c.odd_at_source.values())[0])),
    Evidence("one slice", "source", 0.5, lambda c: c.candidate.predicate.size == 1 and not c.cuts_a_scale and share(c.selected) < 0.5),
    Evidence("most of the input", "source", -1, lambda c: 0.5 < share(c.selected) < 1),
    Evidence("rows of a lookup", "source", 1, _looked_up),
    Evidence("holds a failing column", "source", 1, _holds_failing),
    Evidence("dropped only later", "source write join other", -0.5, lambda c: c.within_touch("lost")),
    Evidence("never arrived", "absence", 4, lambda c: c.is_touch("absent"), "The input has no row with the missing keys."),
    # Filters
    Evidence("filter", "filter", -1, lambda c: 1),
    Evidence("filter's own columns", "filter", 3, lambda c: c.decided_share, "The filter decides by the same columns."),
    Evidence("drops rows", "drop", 0.5, lambda c: 1, "Had it kept these rows, they would have reached the failing ones."),
    Evidence("dropped by their columns", "drop", 1.5, lambda c: c.decided_share, "It decides by the same columns."),
    Evidence("all that it dropped", "drop", 1, lambda c: c.is_touch("lost"), "These are all the rows that it dropped."),
    Evidence("kept in place of another", "filter", 2, lambda c: c.within_touch("chosen"),
             "Each was kept in place of another row with the same key."),
    # Joins
    Evidence("join", "join", -1, lambda c: 1),
    Evidence("unmatched", "join", 3.5, lambda c: c.is_touch("unmatched"), "These are the rows that found no match."),
    Evidence("among the unmatched", "join", 0.5, lambda c: c.within_touch("unmatched")),
    Evidence("repeated by the join", "join", 3.5, lambda c: c.is_touch("repeated"), "The join repeats just these rows."),
    Evidence("among the repeated", "join", 1, lambda c: c.within_touch("repeated")),
    Evidence("keys disagree", "join", 2, lambda c: tuple(c.named) in c.suspect.compared,
             "Two columns that look like one key differ on these rows."),
    Evidence("key spelled otherwise", "join drop", -1, lambda c: c.near_miss),
    # Computed columns
    Evidence("write", "write", -1, lambda c: 1),
    Evidence("branches on them", "write", 2.5, lambda c: c.input_share * _branches(c),
             "It decides by the same columns what to write."),
    Evidence("computes from them", "write", 0.5, lambda c: c.input_share * (not _branches(c))),
    Evidence("code that wasn't observed", "write", 1, lambda c: c.step.blind),
    Evidence("changed just these", "write", 3, lambda c: c.is_touch("changed"), "These are the rows that it changed."),
    Evidence("only some that it changed", "write", -1, lambda c: max(map(c.is_part, ("changed", "emptied", "filled")))),
    Evidence("left them alone", "write", -1, lambda c: "changed" in c.suspect.touches and 1 - c.within_touch("changed")),
    Evidence("made nulls", "write", 3, lambda c: c.is_touch("emptied"), "It turns their values into nulls."),
    Evidence("filled nulls", "write", 1, lambda c: c.is_touch("filled"), "It fills in their nulls."),
    Evidence("one branch", "write", 1.5, lambda c: c.one_branch, "It gives them a value that no other row gets."),
    Evidence("told by its output", "write", 0.5, lambda c: not c.suspect.on_input and any(
        write.name in c.named for write in c.suspect.writes)),
    Evidence("narrows the type", "write", 1.5, lambda c: c.narrows, "It puts its result in a type that holds less."),
    Evidence("loses information", "write", 1.5, lambda c: c.flattens, "It maps their different inputs to few outputs."),
    Evidence("breaks its own rule", "write", 2, lambda c: c.breaks_order,
             "Its output follows its inputs for the other rows, and not for these."),
    Evidence("makes odd values", "write", 1, lambda c: max(0.0, c.odd_output - max(c.odd_input.values())),
             "Their values look ordinary before this step, and out of place after it."),
    Evidence("was given odd values", "write filter drop join", -2, _corrupt_input),
    Evidence("was given nulls", "write filter drop join", -0.5, lambda c: c.odd_input["empty"]),
    Evidence("constants in the statement", "filter drop write", 1.5, lambda c: c.spelled_out,
             "Its statement has the very values at which the errors begin."),
    Evidence("groups of several", "aggregate", 2, _several_members, "Groups of one row are right."),
    Evidence("aggregate", "aggregate", -0.5, lambda c: 1),
    Evidence("only moves rows", "other", -2, lambda c: 1),
    # Against the baseline
    Evidence("treats them differently", "filter drop join write aggregate other omission", 4, lambda c: c.changed,
             "In the baseline, this step treated such rows differently."),
    Evidence("new in the input", "source", 3, lambda c: c.changed, "The baseline's input had no such rows."),
    Evidence("moved since the baseline", "source", 2, lambda c: c.drift[0] if c.drift else 0,
             lambda c: f"Their {c.drift and c.drift[1]} has moved since the baseline, more than the other rows'."),
    Evidence("its output moved", "write", 2, lambda c: c.drift[0] * (1 - c.unchanged) if c.drift else 0),
    Evidence("more such rows", "source", 1.5, lambda c: min(1, math.log(max(c.surge, 1), 4))),
    Evidence("such rows are usual", "source", -1.5, lambda c: bool(c.drift and c.drift[0] < 0.1 and c.surge < 1.4)),
    Evidence("just what changed", "", 2, lambda c: c.is_the_change),
    Evidence("only part of the change", "", -1, lambda c: c.changed > 0.9 and c.is_the_change < 0.8),
    Evidence("lost their match", "join drop", 3, lambda c: c.is_touch("bereft"), "In the baseline, their keys had a match."),
    Evidence("treats them as before", "filter drop join write aggregate other", -3, lambda c: c.unchanged),
    Evidence("input as before", "source", -2, lambda c: c.unchanged),
    Evidence("edited", "", 1.5, lambda c: c.is_edited and 1 - c.unchanged, "Its statement was edited since the baseline."),
    Evidence("not edited", "filter drop join write aggregate other", -1, lambda c: bool(c.partner) and not c.is_edited and not c.step.blind),
    Evidence("new step", "", 2, lambda c: c.is_new, "The baseline has no such step."),
    Evidence("row count moved", "source", 6, _resized, "Its number of rows is far from the baseline's."),
    Evidence("step removed", "omission", 1, lambda c: 1, "A step that acted on such rows in the baseline is gone."),
)  # fmt: skip


def measure(clues: Clues) -> dict[str, float]:
    """The evidence that is present."""
    applicable = (each for each in EVIDENCE if not each.kinds or clues.suspect.kind in each.kinds.split())
    return {each.name: value for each in applicable if (value := round(float(each.measure(clues)), 3)) > 0}


def in_words(clues: Clues, measured: dict[str, float], weights: dict[str, float]) -> list[str]:
    """The evidence that is strong enough to say, weightiest first."""
    strong = [each for each in EVIDENCE if each.words and measured.get(each.name, 0) >= 0.6 and weights[each.name]]
    strong.sort(key=lambda each: -abs(weights[each.name] * measured[each.name]))
    return [each.words if isinstance(each.words, str) else each.words(clues) for each in strong]
