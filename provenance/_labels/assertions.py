"""Labels from checks in plain code: a failed `assert`, a `raise` under an `if`, a refused conversion, or a result."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from types import FrameType
from typing import NamedTuple

import numpy as np

from provenance._graph import Site
from provenance._labels import collected, conditions, conversions, loops
from provenance._labels.conditions import Fault, Offenders
from provenance._labels.expressions import TABLES, Expression, NotEvaluatedError
from provenance._labels.origins import Origin
from provenance._labels.outcome import Outcome, Recorder
from provenance._labels.quiet import quietly
from provenance._labels.statements import Scope, entries, live_entries, names_in, users_depth

_BY = "assert"


class _Check(NamedTuple):
    name: str
    condition: Expression
    truth: bool  # what it came out as, for the task to raise


def label_exception(error: BaseException, recorder: Recorder) -> None:
    """Labels the rows that made the task raise. An exception that isn't about a frame's data labels nothing."""
    with quietly():
        _label(error, recorder, set())


def failed_argument(caller: FrameType, keyword: str, by: str, recorder: Recorder) -> list[Outcome]:
    """The rows that made an argument of the running call false, as in `Result(passed=bad.empty)`. None is recorded."""
    scope = Scope.of(live_entries(caller))
    given = [each.value for each in getattr(scope and scope.running, "keywords", ()) if each.arg == keyword]
    if scope is None or not given:
        return []
    with quietly():
        condition = Expression(given[0], scope)
        if isinstance((decided := condition.followed()).node, ast.Constant):  # the `if` above it is the check
            check = _check(decided.scope, decided.node)
        else:
            check = _Check(f"{keyword}={scope.line(given[0])}", condition, False)
        return [replace(outcome, by=by) for outcome in _of_check(check, recorder)] if check else []


def _label(error: BaseException, recorder: Recorder, seen: set[int]) -> None:
    if id(error) in seen or not (isinstance(error, Exception) or (isinstance(error, SystemExit) and error.code)):
        return
    seen.add(id(error))
    stack = entries(error.__traceback__)
    depth = users_depth(stack)
    scope = Scope.of(stack[:depth])
    raised = scope is not None and (isinstance(scope.running, ast.Assert | ast.Raise) or isinstance(error, SystemExit))
    if scope is not None and raised:
        check = _check(scope, scope.running)
        for outcome in _of_check(check, recorder) if check else ():
            recorder.record(outcome)
    elif scope is not None:
        with recorder.paused():
            found = conversions.refused(error, [entry.tb_frame for entry in stack[depth:]])
        statement = scope.statement(scope.running)
        name = scope.line(scope.running if hasattr(statement, "body") else statement)
        for outcome in _by_frame(name, scope.site(statement), found):
            recorder.record(outcome)

    # An accident while handling an earlier exception says nothing about that one; a deliberate `raise` does.
    for cause in [error.__cause__ or (error.__context__ if raised else None), *getattr(error, "exceptions", ())]:
        if isinstance(cause, BaseException):
            _label(cause, recorder, seen)


def _check(scope: Scope, node: ast.AST) -> _Check | None:
    """The innermost condition only: those around it say when to check, not what."""
    statement = scope.statement(node)
    if isinstance(statement, ast.Assert):
        return _Check(f"assert {scope.line(statement.test)}", Expression(statement.test, scope), False)
    for earlier in scope.siblings_before(statement):
        match earlier:
            case ast.If(test, [*_, ast.Return() | ast.Continue()], []):
                return _Check(f"if {scope.line(test)}: ... else: raise", Expression(test, scope), False)
        # Logging and building the message may come between, but no other way out, such as a loop of retries.
        if any(isinstance(node, ast.Return) for node in ast.walk(earlier)):
            return None
    branch = scope.parents[statement]
    if not isinstance(branch, ast.If):
        return None
    taken = statement in branch.body
    name = f"if {scope.line(branch.test)}: {'raise' if taken else '... else: raise'}"
    return _Check(name, Expression(branch.test, scope), taken)


def _of_check(check: _Check, recorder: Recorder) -> list[Outcome]:
    return [*_of_condition(check, recorder), *_of_complaints(check)]


def _of_condition(check: _Check, recorder: Recorder) -> list[Outcome]:
    condition = check.condition.followed()
    name, scope = check.name, condition.scope
    if scope is not check.condition.scope:  # in a helper such as `require(condition)`, the call is the check
        name, site = scope.line(scope.running), scope.site(scope.running)
    else:
        site = scope.site(check.condition.node)
    loop = loops.enclosing_loop(condition)
    try:
        if loop is None:
            found = conditions.faults(condition, check.truth)
        else:
            with recorder.paused():
                rows = loops.failing_rows(condition, check.truth, *loop)
            found = [rows] if rows and rows.chosen.any() else []
    except NotEvaluatedError:
        if loop or _mentions_a_frame(condition):
            recorder.note_gap(f"`{name}` failed, but finding its rows would mean running the task's code again.")
        return []
    return _by_frame(name, site, found)


def _of_complaints(check: _Check) -> Iterator[Outcome]:
    scope = check.condition.scope
    for branch, tests in collected.complaints(check.condition, check.truth):
        with suppress(NotEvaluatedError):
            found = [fault for test in tests for fault in conditions.faults(test, True)]
            yield from _by_frame(f"if {scope.line(branch.test)}: ...", scope.site(branch), found)


def _mentions_a_frame(condition: Expression) -> bool:
    for name in names_in(condition.node):
        with suppress(KeyError):
            if isinstance(condition.scope.lookup(name), TABLES):
                return True
    return False


def _by_frame(name: str, site: Site, found: Iterable[Fault]) -> list[Outcome]:
    """One label for each frame. Rows say more than a failure of the whole table."""
    by_subject: dict[int, Outcome] = {}
    for outcome in (outcome for fault in found for outcome in _outcomes(name, site, fault)):
        earlier = by_subject.get(id(outcome.subject))
        if earlier is None or earlier.looked_at is None:
            by_subject[id(outcome.subject)] = outcome
        elif outcome.looked_at is not None:
            wrong = earlier.wrong | outcome.wrong
            by_subject[id(outcome.subject)] = replace(
                outcome,
                wrong=wrong,
                looked_at=(earlier.looked_at & outcome.looked_at) | wrong,
                columns=tuple(dict.fromkeys([*earlier.columns, *outcome.columns])),
            )
    return list(by_subject.values())


def _outcomes(name: str, site: Site, fault: Fault) -> Iterator[Outcome]:
    if isinstance(fault, Offenders):
        every_row = np.ones(len(fault.subject), dtype=bool)
        yield Outcome(name, fault.subject, every_row, _BY, offenders=True, site=site)
    elif isinstance(fault, Origin):
        yield Outcome(name, fault.subject, True, _BY, columns=fault.columns, site=site)
    else:
        for subject, columns in fault.origins:
            yield Outcome(name, subject, fault.chosen, _BY, looked_at=fault.known, columns=columns, site=site)
