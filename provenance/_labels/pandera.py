"""Labels from pandera. Models, decorators and `schema(frame)` all end in a schema's `validate`."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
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
        stand_in = _with_distinct_labels(frame, schema)
        found = _validate_again(validate, schema, stand_in)
        verdicts = [(_rule(failure), _rows(failure, stand_in.index)) for failure in found if not _broke(failure)]

    failed: dict[_Rule, tuple[Flags, Flags] | None] = {}
    for rule, rows in verdicts:
        failed[rule] = failed.get(rule) or rows
    for failure in raised:
        if _broke(failure):
            recorder.note_gap(f"{_name(schema, _rule(failure))} raised an error, so it says nothing about the rows.")
        else:  # what the second look didn't find again depends on the index
            failed.setdefault(_rule(failure), None)
    for rule, rows in failed.items():
        recorder.record(_outcome(schema, frame, rule, *(rows or (True,))))

    unsure = {_rule(failure) for failure in [*raised, *found]}
    if found and _checked_everything({}):
        for rule in _rules(schema, frame):
            if rule not in unsure:
                recorder.record(_outcome(schema, frame, rule, False))


def _errors(error: Exception) -> list[Any]:
    from pandera.errors import SchemaError, SchemaErrors

    if isinstance(error, SchemaErrors):
        return list(error.schema_errors)
    return [error] if isinstance(error, SchemaError) else []


def _with_distinct_labels(frame: Any, schema: Any) -> Any:
    """pandera names rows by label. New ones start past the end, so that a parser's `reset_index` can't mimic them."""
    if frame.index.is_unique and frame.index.nlevels == 1 and not getattr(schema, "parsers", None):
        return frame
    return frame.set_axis(pd.RangeIndex(len(frame), 2 * len(frame)))


def _validate_again(validate: Callable[..., Any], schema: Any, frame: Any) -> list[Any]:
    """Unless it is lazy, the user's validation stopped at its first error."""
    schema = copy.copy(schema)
    schema.__dict__ = {**vars(schema), "index": None, "drop_invalid_rows": False}
    try:
        validate(schema, frame, lazy=True)
    except Exception as error:  # noqa: BLE001 - the user's parser may raise anything on other labels
        return _errors(error)
    return []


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


def _rows(failure: Any, labels: pd.Index) -> tuple[Flags, Flags] | None:
    """The wrong rows and those looked at, or None if the failure isn't one of rows."""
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
    return labels.isin(wrong), labels.isin(seen)


def _name(schema: Any, rule: _Rule) -> str:
    call = f"{rule.demand}({'' if rule.column is None else rule.column})"
    return f"{schema.name}: {call}" if schema.name and hasattr(schema, "columns") else call


def _outcome(schema: Any, frame: Any, rule: _Rule, wrong: Flags | bool, looked_at: Flags | None = None) -> Outcome:
    named = [rule.column]
    if rule == _Rule(None, "unique") and isinstance(schema.unique, list):
        named = [name for entry in schema.unique for name in (entry if isinstance(entry, list) else [entry])]
    columns = tuple(name for name in named if name in frame.columns) if isinstance(frame, pd.DataFrame) else ()
    return Outcome(_name(schema, rule), frame, wrong, _BY, looked_at=looked_at, columns=columns)
