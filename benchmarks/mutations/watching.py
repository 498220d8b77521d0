"""Runs a pipeline without the product, and keeps every frame that its code handles.

The fault suite's recorder lists a task's frames. Here those of two runs must also be paired, so the script is rewritten
to report each with its place in the source. Mutations keep line numbers, so the places agree between runs.
"""

import ast
import contextlib
import functools
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from benchmarks.faults.execution import Variant, deploy, run_tasks
from benchmarks.faults.truth import Hashes, flat, hashes
from benchmarks.mutations.model import DiscardError, Key

MAX_ROWS = 50_000
JOINS = ("merge", "join")
JOIN_INPUT = "join input"

Place = tuple[str, int, str, int]  # task, line, what happened there, and how often it had before


@dataclass(eq=False)
class Seen:
    task: str
    line: int
    what: str
    raw: pd.DataFrame
    known_keys: dict[Key, Hashes] = field(default_factory=dict)

    @functools.cached_property
    def frame(self) -> pd.DataFrame:
        return flat(self.raw).reset_index(drop=True)

    def has(self, key: Key) -> bool:
        return set(key) <= {*self.raw.columns, *self.raw.index.names}

    def keys(self, key: Key) -> Hashes:
        if key not in self.known_keys:
            self.known_keys[key] = hashes(self.frame, key)
        return self.known_keys[key]


@dataclass(frozen=True)
class Watched:
    final: pd.DataFrame
    tasks: list[str]
    seen: dict[Place, Seen]  # in the order of the run

    def of(self, task: str) -> list[Seen]:
        return [seen for seen in self.seen.values() if seen.task == task]

    def last_with(self, key: Key) -> Seen | None:
        return next((seen for seen in reversed(self.seen.values()) if seen.has(key)), None)


def reported(node: ast.expr, line: int | None, what: str) -> ast.Call:
    return ast.Call(ast.Name("_see", ast.Load()), [ast.Constant(line), ast.Constant(what), node], [])


class Reporter(ast.NodeTransformer):
    """Reports the result of each call and subscript, and the variable that a statement may have changed in place."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        called = node.func
        self.generic_visit(node)
        if not isinstance(called, ast.Attribute):
            return reported(node, node.lineno, "call")
        if called.attr in JOINS and ast.unparse(called.value) == "pd":
            node.args[0] = reported(node.args[0], called.end_lineno, JOIN_INPUT)
        elif called.attr in JOINS:
            called.value = reported(called.value, called.end_lineno, JOIN_INPUT)
        return reported(node, called.end_lineno, called.attr)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        return reported(node, node.end_lineno, "subscript") if isinstance(node.ctx, ast.Load) else node

    def changing(self, statement: ast.stmt, changed: ast.expr) -> list[ast.stmt]:
        while isinstance(changed, ast.Subscript | ast.Attribute):
            changed = changed.value
        self.generic_visit(statement)
        if not isinstance(changed, ast.Name):
            return [statement]
        return [statement, ast.Expr(reported(ast.Name(changed.id, ast.Load()), statement.lineno, "statement"))]

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        return self.changing(node, node.targets[0])

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        return self.changing(node, node.target)

    def visit_Expr(self, node: ast.Expr) -> list[ast.stmt]:
        return self.changing(node, node.value.func if isinstance(node.value, ast.Call) else node.value)


def reporting(code: str) -> str:
    tree = ast.parse(code)
    for function in tree.body:
        if isinstance(function, ast.FunctionDef):
            function.body = Reporter().visit(ast.Module(function.body, [])).body
    return ast.unparse(tree)


def watch(variant: Variant, folder: Path) -> Watched:
    tasks = deploy(replace(variant, code=reporting(variant.code)), folder)
    frames: dict[Place, Seen] = {}

    @contextlib.contextmanager
    def around(task: str) -> Iterator[None]:
        times: Counter[tuple[int, str]] = Counter()

        def see(line: int, what: str, value: object) -> object:
            if isinstance(value, pd.DataFrame):
                if len(value) > MAX_ROWS:
                    raise DiscardError("too many rows")
                frames[task, line, what, times[line, what]] = Seen(task, line, what, value.copy())
                times[line, what] += 1
            return value

        tasks[0].__globals__["_see"] = see
        yield

    with warnings.catch_warnings(action="ignore"):
        final = run_tasks(tasks, folder, around)
    return Watched(final, [task.__name__ for task in tasks], frames)
