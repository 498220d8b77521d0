"""Checks that gather their complaints first: `if ...: errors.append(...)`, and later `if errors: raise`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from provenance._labels.expressions import Expression, NotEvaluatedError
from provenance._labels.statements import changed_by, names_in


def complaints(condition: Expression, truth: bool) -> Iterator[tuple[ast.If, list[Expression]]]:
    """Each `if` that adds to the list which the condition found not empty, with its test for each turn of its loop."""
    errors = _nonempty_list(condition.node, truth)
    if errors is None:
        return
    changed: set[str] = set()
    for earlier in condition.scope.earlier(condition.node):
        changed |= changed_by(earlier) - {errors}
        match earlier:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if name == errors:
                return
            case ast.If(test) if _appends(earlier, errors) and not changed & names_in(test):
                yield earlier, [condition.part(test)]
            case ast.For(ast.Name(variable), items, [*checks]) if all(_appends(check, errors) for check in checks):
                with suppress(NotEvaluatedError):
                    values = condition.part(items).data
                    scopes = [replace(condition.scope, bound={variable: value}, values={}) for value in values]
                    for check in checks:
                        assert isinstance(check, ast.If)
                        if not (changed - {variable}) & (names_in(check.test) | names_in(items)):
                            yield check, [Expression(check.test, scope) for scope in scopes]


def _nonempty_list(node: ast.expr, truth: bool) -> str | None:
    match node, truth:
        case ast.UnaryOp(ast.Not(), operand), _:
            return _nonempty_list(operand, not truth)
        case (ast.Compare(count, [ast.Gt() | ast.NotEq()], [ast.Constant(0)]), True) | (
            ast.Compare(count, [ast.Eq()], [ast.Constant(0)]),
            False,
        ):
            return _nonempty_list(count, True)
        case ast.Name(name) | ast.Call(ast.Name("len"), [ast.Name(name)]), True:
            return name
    return None


def _appends(statement: ast.AST, errors: str) -> bool:
    for action in statement.body if isinstance(statement, ast.If) else ():
        match action:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"))) if name == errors:
                return not any(isinstance(node, ast.Continue | ast.Break) for node in ast.walk(statement))
    return False
