"""Decides whether a finding is right. Predicates are judged by the rows they select, never by their text."""

import contextlib
import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.faults.model import Finding, Mask, Witness

MIN_F1 = 0.9
MAX_ATOMS = 9


@functools.cache
def database() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": 1, "enable_external_access": False})
    connection.execute("SET TimeZone = 'UTC'")
    return connection


@dataclass(frozen=True)
class View:
    """A frame and which of its rows are bad."""

    frame: pd.DataFrame
    bad: Mask

    @functools.cached_property
    def table(self) -> pa.Table:
        table = pa.Table.from_pandas(self.frame.rename(columns=str), preserve_index=False)
        return table.append_column("__row", pa.array(np.arange(len(self.frame))))

    def select(self, sql: str) -> Mask:
        """The rows that the predicate selects: none, if it can't run on this frame."""
        selected = np.zeros(len(self.frame), dtype=bool)
        database().register("witness", self.table)
        with contextlib.suppress(duckdb.Error):
            selected[database().execute(f"SELECT __row FROM witness WHERE ({sql})").fetchnumpy()["__row"]] = True
        return selected

    def f1(self, sql: str) -> float:
        """F1 against the bad rows; 0 if it takes in most good rows too, as TRUE does where nearly all are bad."""
        selected = self.select(sql)
        if (selected & ~self.bad).sum() > 0.5 * (~self.bad).sum():
            return 0.0
        return float(2 * (selected & self.bad).sum() / (selected.sum() + self.bad.sum()))


@dataclass(frozen=True)
class Target:
    witness: Witness
    views: list[View]

    def accepts(self, sql: str) -> bool:
        return is_concise(sql) and any(view.f1(sql) >= MIN_F1 for view in self.views)


def is_concise(sql: str) -> bool:
    """Whether this is one expression with at most MAX_ATOMS conditions and listed values."""
    [(text,)] = database().execute("SELECT json_serialize_sql(?)", [f"SELECT 1 WHERE ({sql})"]).fetchall()
    statements = json.loads(text).get("statements", [])
    return len(statements) == 1 and atoms(statements[0]["node"].get("where_clause")) <= MAX_ATOMS


def atoms(node: Any) -> int:
    """Count conditions in DuckDB's syntax tree. Each value of a list, CASE or regex alternation is one."""
    if isinstance(node, list):
        return sum(map(atoms, node))
    if not isinstance(node, dict):
        return 0
    if node.get("class") == "SUBQUERY":
        return MAX_ATOMS + 1
    if node.get("class") == "CONJUNCTION":
        return sum(max(1, atoms(child)) for child in node["children"])
    if node.get("type") in ("COMPARE_IN", "COMPARE_NOT_IN"):
        return sum(max(1, atoms(child)) for child in node["children"][1:])
    if node.get("class") == "CASE":
        return sum(max(1, atoms(check)) for check in node["case_checks"])
    name, arguments = node.get("function_name", ""), node.get("arguments") or node.get("children", [])
    if name == "list_value":
        return len(arguments)
    if name.startswith("regexp"):
        return 1 + json.dumps(arguments).count("|")
    return atoms(list(node.values()))


def rank(
    findings: Sequence[Finding], faults: list[list[Target]], *, task: bool = True, predicate: bool = True
) -> int | None:
    """How far down the findings one must read to see every fault, judging their task, their predicate or both."""

    def first(targets: list[Target]) -> int | None:
        for position, finding in enumerate(findings, start=1):
            for target in targets:
                if (not task or finding.task == target.witness.task) and (not predicate or target.accepts(finding.sql)):
                    return position
        return None

    ranks = [position for position in map(first, faults) if position]
    return max(ranks) if faults and len(ranks) == len(faults) else None
