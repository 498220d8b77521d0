"""Looks for a short predicate that selects the bad rows. It is told which they are, and uses nothing of the product."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.faults.model import Mask
from benchmarks.faults.scoring import MAX_ATOMS, MIN_F1, View, database

MAX_TERMS = 3
MAX_VALUES = 8
MAX_CATEGORIES = 40
OF_TEXT = ("length({0})", "left({0}, 1)", "({0} = trim({0}))", "({0} = upper({0}))", "({0} = lower({0}))")
OF_TIME = ("hour({0})", "day({0})", "month({0})", "dayofweek({0})")


@dataclass(frozen=True)
class Operand:
    """A column, or something derived from one. Nulls take the last code."""

    sql: str
    codes: np.ndarray
    values: pd.Index

    def literal(self, code: int) -> str:
        value = self.values[code]
        return str(value) if self.values.dtype.kind in "ifb" else "'{}'".format(str(value).replace("'", "''"))


@dataclass(frozen=True)
class Term:
    operand: Operand
    takes: Mask  # over the operand's codes
    sql: str
    size: int = 1


def operands(view: View, columns: list[str]) -> list[Operand]:
    expressions = []
    for name in columns:
        column = view.frame[name]
        derived = OF_TIME if column.dtype.kind == "M" else OF_TEXT if isinstance(column.dtype, pd.StringDtype) else ()
        expressions += [form.format(f'"{name}"') for form in ("{0}", *derived)]
    database().register("witness", view.table)
    table = database().execute(f"SELECT {', '.join(expressions)} FROM witness ORDER BY __row").df()
    found = []
    for position, sql in enumerate(expressions):
        codes, values = pd.factorize(table.iloc[:, position], sort=True)
        if len(values) + (codes < 0).any() > 1:
            found.append(Operand(sql, np.where(codes < 0, len(values), codes), values))
    return found


def listing(operand: Operand, codes: np.ndarray, negated: bool = False) -> Term:
    null = len(operand.values)
    literals = [operand.literal(code) for code in codes if code != null]
    tests = [f"{operand.sql} IN ({', '.join(literals)})"] * bool(literals) + [f"{operand.sql} IS NULL"] * (
        null in codes
    )
    sql = f"NOT coalesce({' OR '.join(tests)}, FALSE)" if negated else f"({' OR '.join(tests)})"
    return Term(operand, np.isin(np.arange(null + 1), codes, invert=negated), sql, len(codes))


def spans(operand: Operand, bad: np.ndarray, rows: np.ndarray, total: int) -> Iterator[Term]:
    """The best threshold on each side, the range that holds the bad rows, and all outside the good ones' range."""
    codes = np.arange(len(rows))
    known, name = codes < len(operand.values), operand.sql
    bad, rows = bad[:-1], rows[:-1]
    high = np.argmax(bad.cumsum() / (rows.cumsum() + total))
    low = np.argmax(bad[::-1].cumsum()[::-1] / (rows[::-1].cumsum()[::-1] + total))
    yield Term(operand, codes <= high, f"{name} <= {operand.literal(high)}")
    yield Term(operand, known & (codes >= low), f"{name} >= {operand.literal(low)}")
    for word, counts in (("BETWEEN", bad), ("NOT BETWEEN", rows - bad)):
        if counts.any():
            low, high = np.flatnonzero(counts)[[0, -1]]
            takes = known & (((codes >= low) & (codes <= high)) == (word == "BETWEEN"))
            yield Term(operand, takes, f"{name} {word} {operand.literal(low)} AND {operand.literal(high)}")


def terms(operand: Operand, bad: np.ndarray, rows: np.ndarray, total: int) -> Iterator[Term]:
    """`bad` and `rows` count, for each code, what is selected so far."""
    if operand.values.dtype.kind in "ifM" and len(operand.values):
        yield from spans(operand, bad, rows, total)
    # Listing values that hardly repeat would name the bad rows instead of describing them.
    is_category = len(operand.values) <= MAX_CATEGORIES
    is_name = operand.values.dtype.kind not in "ifM" and len(operand.values) * 3 <= len(operand.codes)
    most = MAX_VALUES if is_category or is_name else 2
    purest = np.lexsort((-bad, -bad / np.maximum(rows, 1)))[:most]
    yield listing(operand, purest[: 1 + np.argmax(bad[purest].cumsum() / (rows[purest].cumsum() + total))])
    if 0 < np.count_nonzero(bad) <= most:
        yield listing(operand, np.flatnonzero(bad))
    clean = np.flatnonzero((bad == 0) & (rows > 0))
    clean = clean if is_category else clean[clean == len(operand.values)]
    if len(clean):
        yield listing(operand, clean[np.argsort(-rows[clean], kind="stable")[:3]], negated=True)


def grow(searched: list[Operand], is_bad: Mask, min_recall: float) -> str:
    """Add the term that raises F1 most, until the predicate is good or long."""
    selected, total = np.ones(len(is_bad), dtype=bool), int(is_bad.sum())
    chosen: list[Term] = []
    f1 = 0.0
    while len(chosen) < MAX_TERMS and f1 < 0.98:
        best, room = None, MAX_ATOMS - sum(term.size for term in chosen)
        for operand in searched:
            size = len(operand.values) + 1
            bad, rows = (np.bincount(operand.codes[mask], minlength=size) for mask in (selected & is_bad, selected))
            for term in terms(operand, bad, rows, total):
                hits = bad[term.takes].sum()
                score = 2 * hits / (rows[term.takes].sum() + total)
                if score > f1 and term.size <= room and hits >= min_recall * total:
                    best, f1 = term, score
        if best is None:
            break
        chosen.append(best)
        selected &= best.takes[best.operand.codes]
    return " AND ".join(term.sql for term in chosen) if f1 >= MIN_F1 else ""


def describe(view: View, columns: list[str]) -> str | None:
    """A predicate on these columns that the fault suite's scoring accepts, if one is found. Ids are never used."""
    if view.bad.all():
        return "TRUE"
    columns = [name for name in columns if not name.endswith("_id")]
    if not columns or not view.bad.any():
        return None
    searched = operands(view, columns)
    for min_recall in (0.95, 0.0):
        if (sql := grow(searched, view.bad, min_recall)) and view.f1(sql) >= MIN_F1:
            return sql
    return None
