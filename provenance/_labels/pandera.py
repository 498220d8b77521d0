"""Labels from pandera. Models, decorators and `schema(frame)` all end in a schema's `validate`."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from provenance._graph.rowmaps import Flags
from provenance._labels.outcome import Outcome, Recorder, numbered
from provenance._labels.quiet import quietly

_BY = "pandera"
_OPTIONS = ("check_obj", "head", "tail", "sample", "random_state", "lazy", "inplace")
_RULES = {
    "SERIES_CONTAINS_NULLS": "not_nullable",
    "SERIES_CONTAINS_DUPLICATES": "unique",
    "DUPLICATES": "unique",
    "WRONG_DATATYPE": "dtype",
    "DATATYPE_COERCION": "dtype",
}


class _Rule(NamedTuple):
    """One thing that a schema demands of a column, or of the frame if that is None."""

    column: Hashable
    demand: str


class _Rows(NamedTuple):
    wrong: Flags
    looked_at: Flags


class _Look(NamedTuple):
    failed: dict[_Rule, _Rows | None]  # None where no rows are to blame
    unpassed: set[_Rule]  # those, and the checks that raised


def observe(recorder: Recorder, validate: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    schema, options = args[0], dict(zip(_OPTIONS, args[1:], strict=False)) | kwargs
    frame = options.get("check_obj")
    if not isinstance(frame, pd.DataFrame | pd.Series):
        return validate(*args, **kwargs)

    # Where pandera may drop, reorder or overwrite rows, only tracing its own pandas calls can follow them.
    traced = bool(options.get("inplace")) or _may_change_rows(schema)
    try:
        if traced:
            result = validate(*args, **kwargs)
        else:
            with recorder.paused():
                result = validate(*args, **kwargs)
    except Exception as error:
        with recorder.guard("reading pandera's errors"):
            _record_failure(recorder, validate, schema, frame, error)
        raise
    with recorder.guard("reading pandera's result"):
        if not traced and result is not frame:
            recorder.same_rows(result, frame)
        if len(result) == len(frame) and _checked_everything(options):
            for rule in _rules(schema, frame):
                recorder.record(_outcome(schema, frame, rule, False))
    return result


def _may_change_rows(schema: Any) -> bool:
    parts = [schema, *getattr(schema, "columns", {}).values()]
    return bool(getattr(schema, "parsers", None)) or any(getattr(part, "drop_invalid_rows", False) for part in parts)


def _checked_everything(options: dict[str, Any]) -> bool:
    from pandera.config import get_config_context

    config = get_config_context()
    depth = getattr(config.validation_depth, "name", "SCHEMA_AND_DATA")
    sampled = any(options.get(name) is not None for name in ("head", "tail", "sample"))
    return bool(config.validation_enabled) and depth == "SCHEMA_AND_DATA" and not sampled


def _record_failure(
    recorder: Recorder, validate: Callable[..., Any], schema: Any, frame: Any, error: Exception
) -> None:
    raised = _errors(error)
    if not raised:
        return
    with recorder.paused(), quietly():
        looks = [_look_again(validate, schema, stand_in) for stand_in in _with_distinct_labels(frame, schema)]
    first, last = looks[0].failed, looks[-1].failed
    failed = {rule: rows for rule, rows in first.items() if rule in last and _agree(rows, last[rule])}
    for failure in raised:
        if (rule := _rule(failure)) in failed:
            continue
        if _broke(failure):
            recorder.note_gap(f"{_name(schema, rule)} raised an error, so it says nothing about the rows.", failed=True)
        else:
            failed[rule] = None
    for rule, rows in failed.items():
        recorder.record(_outcome(schema, frame, rule, *(rows or (True,))))

    if all(look.unpassed for look in looks) and _checked_everything({}):
        unpassed = {_Rule(None, "index"), *map(_rule, raised)}.union(*(look.unpassed for look in looks))
        for rule in _rules(schema, frame):
            if rule not in unpassed:
                recorder.record(_outcome(schema, frame, rule, False))


def _errors(error: Exception) -> list[Any]:
    from pandera.errors import SchemaError, SchemaErrors

    if isinstance(error, SchemaErrors):
        return list(error.schema_errors)
    return [error] if isinstance(error, SchemaError) else []


def _with_distinct_labels(frame: Any, schema: Any) -> list[Any]:
    """pandera names rows by label, so labels that repeat are replaced.

    That is done in two ways, to show up a check that looks at the index. Neither starts at 0, so that a parser's
    `reset_index` can't mimic it.
    """
    if frame.index.is_unique and frame.index.nlevels == 1 and not getattr(schema, "parsers", None):
        return [frame]
    rows = len(frame)
    return [frame.set_axis(pd.RangeIndex(rows, 2 * rows)), frame.set_axis(pd.RangeIndex(-1, -rows - 1, -1))]


def _look_again(validate: Callable[..., Any], schema: Any, frame: Any) -> _Look:
    """Unless it is lazy, the user's validation stopped at its first error."""
    schema = copy.copy(schema)
    schema.__dict__ = {**vars(schema), "index": None, "drop_invalid_rows": False}
    look = _Look({}, set())
    try:
        validate(schema, frame, lazy=True)
    except Exception as error:  # noqa: BLE001 - the user's parser may raise anything on other labels
        for failure in _errors(error):
            look.unpassed.add(rule := _rule(failure))
            if not _broke(failure):
                look.failed[rule] = look.failed.get(rule) or _rows(failure, frame.index)
    return look


def _agree(rows: _Rows | None, others: _Rows | None) -> bool:
    return bool((rows.wrong == others.wrong).all()) if rows and others else rows is others


def _broke(failure: Any) -> bool:
    return bool(failure.reason_code.name == "CHECK_ERROR")


def _rule(failure: Any) -> _Rule:
    part = failure.schema
    kind = type(part).__name__
    if kind in ("Index", "MultiIndex"):
        return _Rule(None, "index")
    column = None if hasattr(part, "columns") else getattr(failure, "column_name", None) or part.name
    if failure.check_index is not None:
        return _Rule(column, _check_names(part)[failure.check_index])
    demand = _RULES.get(failure.reason_code.name)
    return _Rule(column, demand) if demand else _Rule(None, "columns")


def _rules(schema: Any, frame: Any) -> Iterator[_Rule]:
    yield from _demands(schema, None if isinstance(frame, pd.DataFrame) else schema.name)
    if schema.index is not None and not schema.index.checks:
        yield _Rule(None, "index")
    if isinstance(frame, pd.DataFrame):
        yield _Rule(None, "columns")
        for key, part in schema.columns.items():
            for column in frame.columns:
                if re.match(key, str(column)) if part.regex and isinstance(key, str) else column == key:
                    yield from _demands(part, column)


def _demands(part: Any, column: Hashable) -> Iterator[_Rule]:
    built_in = {"not_nullable": not getattr(part, "nullable", True), "unique": part.unique, "dtype": part.dtype}
    yield from (_Rule(column, demand) for demand, made in built_in.items() if made)
    for name, check in zip(_check_names(part), part.checks, strict=True):
        if not check.raise_warning:  # such a check never fails, so its passing says nothing
            yield _Rule(column, name)


def _check_names(part: Any) -> list[str]:
    return numbered("check" if check.name in (None, "<lambda>") else check.name for check in part.checks)


def _rows(failure: Any, labels: pd.Index) -> _Rows | None:
    cases, output = failure.failure_cases, failure.check_output
    if not isinstance(cases, pd.DataFrame) or "index" not in cases:
        return None
    if isinstance(output, pd.DataFrame):
        output = output.all(axis=1)
    if isinstance(output, pd.Series):  # `n_failure_cases` cuts the cases short, but not this
        wrong, seen = output.index[~output.fillna(False).astype(bool)], output.index
    else:
        wrong, seen = pd.Index(cases["index"]), labels
    if wrong.empty or not wrong.isin(labels).all():
        return None
    return _Rows(labels.isin(wrong), labels.isin(seen))


def _name(schema: Any, rule: _Rule) -> str:
    call = f"{rule.demand}({'' if rule.column is None else rule.column})"
    return f"{schema.name}: {call}" if schema.name and hasattr(schema, "columns") else call


def _outcome(schema: Any, frame: Any, rule: _Rule, wrong: Flags | bool, looked_at: Flags | None = None) -> Outcome:
    named = [rule.column]
    if rule == _Rule(None, "unique") and isinstance(schema.unique, list):
        named = [name for entry in schema.unique for name in (entry if isinstance(entry, list) else [entry])]
    columns = tuple(name for name in named if name in frame.columns) if isinstance(frame, pd.DataFrame) else ()
    return Outcome(_name(schema, rule), frame, wrong, _BY, looked_at=looked_at, columns=columns)
