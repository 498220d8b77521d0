"""Checks made one row at a time, inside `for ... in df.iterrows()` or `df.itertuples()`."""

from __future__ import annotations

import ast
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from provenance._labels.expressions import Expression, NotEvaluatedError
from provenance._labels.origins import Origin
from provenance._labels.selections import Selection
from provenance._labels.statements import changed_by, names_in

_MOST_ROWS = 20_000  # each is evaluated by itself; later ones stay unknown


def enclosing_loop(condition: Expression) -> tuple[ast.For, str, Expression] | None:
    """The loop over rows that the condition is in, its variable for the row, and its call."""
    node: ast.AST | None = condition.node
    while (node := condition.scope.parents.get(node)) is not None:  # type: ignore[arg-type]
        match node:
            case ast.For(ast.Tuple([_, ast.Name(row)]), ast.Call(ast.Attribute(_, "iterrows")) as call):
                return node, row, condition.part(call)
            case ast.For(ast.Name(row), ast.Call(ast.Attribute(_, "itertuples")) as call):
                return node, row, condition.part(call)
    return None


def failing_rows(condition: Expression, truth: bool, loop: ast.For, row: str, call: Expression) -> Selection | None:
    """The loop stopped at the first such row. The others are found by trying the condition on each."""
    scope = condition.scope
    assert isinstance(call.node, ast.Call)
    assert isinstance(call.node.func, ast.Attribute)
    frame = call.part(call.node.func.value).value
    if not isinstance(frame, pd.DataFrame) or row not in names_in(condition.node) or bool(condition.data) != truth:
        return None
    if not _applies_to_every_row(condition, loop, row):
        raise NotEvaluatedError

    options = {str(keyword.arg): call.part(keyword.value).data for keyword in call.node.keywords}
    if call.node.func.attr == "iterrows":
        rows = (values for _, values in frame.iterrows())
    else:
        rows = frame.itertuples(*(call.part(argument).data for argument in call.node.args), **options)
    wrong, known = np.zeros((2, len(frame)), dtype=bool)
    for position, values in enumerate(islice(rows, _MOST_ROWS)):
        with suppress(NotEvaluatedError, TypeError):  # a null has no truth
            again = Expression(condition.node, replace(scope, bound={row: values}, values={}))
            wrong[position] = bool(again.data) == truth
            known[position] = True
    words = [getattr(node, "attr", getattr(node, "value", None)) for node in ast.walk(condition.node)]
    return Selection([Origin(frame)], wrong, known).naming([w for w in words if isinstance(w, str)])


def _applies_to_every_row(condition: Expression, loop: ast.For, row: str) -> bool:
    """Whether no row skips the condition, and nothing but the row decides it."""
    scope = condition.scope
    statement = scope.statement(condition.node)
    jumps = any(isinstance(node, ast.Continue | ast.Break | ast.Return) for node in ast.walk(loop))
    varying = (changed_by(loop.target) - {row}).union(*map(changed_by, loop.body))
    used = names_in(condition.node) | names_in(loop.iter)
    return scope.parents[statement] is loop and not jumps and not varying & used
