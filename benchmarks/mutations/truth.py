"""Works out which rows a mutation made go wrong, by pairing its run's frames with the correct run's.

README.md gives the rules in words.
"""

import ast
import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.faults.model import Mask
from benchmarks.faults.scoring import MIN_F1, View
from benchmarks.faults.truth import Hashes, Labels, among, hashes, surplus
from benchmarks.mutations.model import NEARLY_ALL, DiscardError, Key, Pipeline
from benchmarks.mutations.watching import JOIN_INPUT, JOINS, Seen, Watched

MINOR = 0.25  # rows gained count beside rows lost, and the other way round, if they are at least this share of them

Pair = tuple[Seen, Seen]  # the faulty run's frame, and the correct run's


@dataclass(frozen=True)
class Marking:
    """One right account of a frame: which rows are bad, among those that are judged."""

    seen: Seen
    bad: Mask
    judged: Mask
    never_arrived: bool = False  # the frame is the correct run's

    def view(self) -> View:
        return View(self.seen.frame[self.judged], self.bad[self.judged])


@dataclass(frozen=True)
class Answer:
    task: str
    line: int  # where a frame first differs; for a join, the join
    markings: list[Marking]
    every_row: bool = False


def marking(seen: Seen, bad: Mask, never_arrived: bool = False) -> Marking:
    return Marking(seen, bad, np.ones(len(bad), dtype=bool), never_arrived)


def nearly_everything(markings: list[Marking]) -> bool:
    return bool(markings) and all(each.bad.mean() >= NEARLY_ALL for each in markings if each.judged.all())


def widest(frames: list[Seen]) -> list[Seen]:
    """Leave out each frame that is just some of another's columns."""
    kept: list[Seen] = []
    for seen in sorted(frames, key=lambda seen: -seen.frame.shape[1]):
        names = list(seen.frame.columns)
        wider = (other.frame for other in kept if len(other.frame) == len(seen.frame) and other.has(tuple(names)))
        if len(seen.frame) and not any(frame[names].equals(seen.frame) for frame in wider):
            kept.append(seen)
    return kept


@dataclass(frozen=True)
class Comparison:
    pipeline: Pipeline
    faulty: Watched
    correct: Watched
    errors: Labels

    @functools.cached_property
    def differing(self) -> list[Pair]:
        pairs = ((ours, self.correct.seen.get(place)) for place, ours in self.faulty.seen.items())
        return [(ours, theirs) for ours, theirs in pairs if theirs and not ours.raw.equals(theirs.raw)]

    @functools.cached_property
    def distinct(self) -> dict[tuple[str, bool], list[Seen]]:
        return {}

    def frames(self, task: str, key: Key, never_arrived: bool = False) -> list[Seen]:
        if (task, never_arrived) not in self.distinct:
            self.distinct[task, never_arrived] = widest((self.correct if never_arrived else self.faulty).of(task))
        return [seen for seen in self.distinct[task, never_arrived] if seen.has(key)]

    def links(self, key: Key) -> tuple[Hashes, Hashes] | None:
        """For the rows that get to the final table in either run: their keys, and their final rows' keys."""
        final_key = self.pipeline.flow.key
        ends = [end for run in (self.faulty, self.correct) if (end := run.last_with((*key, *final_key)))]
        if not ends:
            return None
        return np.concatenate([end.keys(key) for end in ends]), np.concatenate([end.keys(final_key) for end in ends])

    @functools.cached_property
    def harmed(self) -> Hashes:
        key = self.pipeline.flow.key
        return np.concatenate([hashes(self.faulty.final[self.errors.wrong], key), hashes(self.errors.missing, key)])

    def mark(self, task: str, key: Key, bad: Hashes, never_arrived: bool = False) -> list[Marking]:
        """As in the fault suite: each frame of the task that holds the bad rows, and its part that gets downstream."""
        reaching = np.concatenate([end.keys(key) for run in (self.faulty, self.correct) if (end := run.last_with(key))])
        harmful = np.unique(bad[among(bad, reaching)])
        markings = []
        for seen in self.frames(task, key, never_arrived) if len(harmful) else ():
            keys = seen.keys(key)
            if among(harmful, keys).mean() >= MIN_F1:
                markings.append(marking(seen, among(keys, bad), never_arrived))
                if not (reaches := among(keys, reaching)).all():
                    markings.append(Marking(seen, among(keys, bad), reaches, never_arrived))
        return markings

    def accounts(self, pair: Pair, key: Key, of_input: bool) -> Iterator[list[Marking]]:
        """The rows that changed or came in; those that went; and both."""
        ours, theirs = pair
        task, rows = ours.task, surplus(ours.frame, theirs.frame)
        changed = ours.keys(key)[rows]
        lost = theirs.keys(key)[surplus(theirs.frame[list(key)], ours.frame)]
        if len(changed) and len(changed) >= MINOR * len(lost):
            markings = self.mark(task, key, changed)
            if markings and (rows != among(ours.keys(key), changed)).any():  # of a repeated key, only the new rows
                alike = [seen for seen in self.frames(task, key) if np.array_equal(seen.keys(key), ours.keys(key))]
                markings += [marking(seen, rows) for seen in alike]
            yield markings
        if len(lost) and len(lost) >= MINOR * len(changed):
            yield self.mark(task, key, lost) or (self.mark(task, key, lost, never_arrived=True) if of_input else [])
        if len(lost) and len(changed):
            both = self.mark(task, key, np.concatenate([changed, lost]))
            yield [] if nearly_everything(both) else both

    @functools.cached_property
    def harms_nearly_all(self) -> bool:
        right = (~self.errors.wrong).sum()
        return bool(right <= (1 - NEARLY_ALL) * max(len(self.faulty.final), len(self.correct.final)))

    def touched_whole(self, pair: Pair, key: Key, accounts: list[list[Marking]]) -> list[Seen]:
        """The frames of which the first step to differ touched nearly every row, if it did."""
        ours, theirs = pair
        rewritten = surplus(ours.frame, theirs.frame) & among(ours.keys(key), theirs.keys(key))
        # Rows in another order differ in no value, yet every window that follows goes wrong.
        first, usual = next(pair for pair in self.differing if pair[0].task == ours.task)
        reordered = self.harms_nearly_all and first.raw.sort_index().equals(usual.raw.sort_index())
        if rewritten.sum() >= NEARLY_ALL * len(rewritten) > 0 or reordered:
            return [ours]
        return [each.seen for account in accounts if nearly_everything(account) for each in account]

    def everything(self, task: str, key: Key, frames: list[Seen]) -> list[Marking]:
        """When every row of a step is touched, both "every row" and the rows that came to harm are right."""
        markings = [marking(seen, np.ones(len(seen.frame), dtype=bool)) for seen in frames]
        if links := self.links(key):
            harmed = self.mark(task, key, links[0][among(links[1], self.harmed)])
            markings += [each for each in harmed if not each.bad[each.judged].all()]
        return markings

    def at_origin(self, task: str, of_input: bool) -> Answer:
        pairs = [pair for pair in self.differing if pair[0].task == task]
        by_grain: dict[Key, list[Pair]] = {}
        for ours, theirs in pairs:
            if (key := self.pipeline.grain(ours.frame)) and theirs.has(key):
                by_grain.setdefault(key, []).append((ours, theirs))

        markings: list[Marking] = []
        line, every_row = None, False
        for key, candidates in by_grain.items():
            # A frame may differ only in order or in types, so look for the first and the last whose rows do.
            for ordered in (candidates, candidates[:0:-1]):
                tried = ((pair, list(self.accounts(pair, key, of_input))) for pair in ordered)
                pair, accounts = next(((pair, accounts) for pair, accounts in tried if accounts), (None, []))
                whole = self.touched_whole(pair, key, accounts) if pair and line is None else []
                if whole:
                    markings += self.everything(task, key, whole)
                    every_row = True
                for account in accounts:
                    if whole or not nearly_everything(account):
                        markings += [each for each in account if not each.bad[each.judged].all()]
                if pair and line is None:
                    line = pair[0].line
        if not markings:
            raise DiscardError("its task shows no bad rows")
        return Answer(task, line, markings, every_row)

    def at_join(self) -> Answer | None:
        """The first join that finds more or fewer partners for some rows, if those account for the harm."""
        for ours, theirs in self.differing:
            place = (ours.task, ours.line, JOIN_INPUT, 0)
            left = self.faulty.seen.get(place)
            key = self.pipeline.grain(left.frame) if left and ours.what in JOINS else None
            if key is None or not ours.has(key):
                continue
            found = partners(left, ours, key)
            usual = partners(self.correct.seen[place], theirs, key).reindex(found.index, fill_value=1)
            bad = found.index[found != usual].to_numpy()
            if len(bad) and self.account_for_harm(key, bad):
                markings = [each for each in self.mark(ours.task, key, bad) if not each.bad[each.judged].all()]
                return Answer(ours.task, ours.line, markings) if markings else None
        return None

    def account_for_harm(self, key: Key, bad: Hashes) -> bool:
        if (links := self.links(key)) is None:
            return True
        reached = links[1][among(links[0], bad)]
        return among(self.harmed, reached).sum() >= max(self.errors.wrong.sum(), len(self.errors.missing)) / 2

    def answers(self, code: str, line: int | None) -> list[Answer]:
        """The task to fix comes first. A helper or a constant belongs to the first task that it changes."""
        if not self.differing:
            raise DiscardError("its task shows no bad rows")
        task = enclosing_function(code, line) if line else None
        answers = [self.at_origin(task if task in self.faulty.tasks else self.differing[0][0].task, line is None)]
        if line is None and (join := self.at_join()):
            answers.append(join)
        return answers


def partners(left: Seen, joined: Seen, key: Key) -> pd.Series:
    """For each key of a join's left input, how many partners a row of it found."""
    brought = joined.frame.drop(columns=left.frame.columns, errors="ignore")
    before = pd.Series(left.keys(key)).value_counts()
    after = pd.Series(joined.keys(key)[brought.notna().any(axis=1)]).value_counts()
    return after.reindex(before.index, fill_value=0) / before


def enclosing_function(code: str, line: int) -> str | None:
    functions = (node for node in ast.parse(code).body if isinstance(node, ast.FunctionDef))
    return next((node.name for node in functions if node.lineno <= line <= node.end_lineno), None)


def statement_lines(code: str, line: int) -> range:
    """The lines of the innermost statement that a line belongs to."""
    spans = (
        range(node.lineno, node.end_lineno + 1) for node in ast.walk(ast.parse(code)) if isinstance(node, ast.stmt)
    )
    return min((span for span in spans if line in span), key=len, default=range(line, line + 1))
