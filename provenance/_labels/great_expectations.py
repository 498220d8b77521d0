"""Labels from Great Expectations. Batches, validation definitions and checkpoints all end in `graph_validate`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from provenance._graph.rowmaps import Flags
from provenance._labels.outcome import Outcome, Recorder, numbered
from provenance._labels.quiet import quietly

_BY = "great_expectations"
_CONDITION = ("row_condition", "condition_parser")
_ABOUT_NULLS = ("expect_column_values_to_be_null", "expect_column_values_to_not_be_null")
_EVERY_POSITION = {"result_format": "COMPLETE", "return_unexpected_index_query": False, "partial_unexpected_count": 1}
_POSITION = "__xray_position__"


def observe(recorder: Recorder, validate: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with recorder.paused():
        results = validate(*args, **kwargs)
    with recorder.guard("reading Great Expectations' results"):
        _record(recorder, args[0], args[1] if len(args) > 1 else kwargs["configurations"], results)
    return results


def validate_frame(frame: pd.DataFrame, expectations: Iterable[Any]) -> dict[str, bool]:
    """Whether each expectation holds, by its name. It needs no data context, so the user's stays the current one."""
    configurations = [copy.deepcopy(expectation.configuration) for expectation in expectations]
    results = _as_listed(_validate(frame, configurations, {"result_format": "BOOLEAN_ONLY"}), configurations)
    names = numbered(_name(result.expectation_config) for result in results)
    return {name: bool(result.success) for name, result in zip(names, results, strict=True)}


def _record(recorder: Recorder, validator: Any, configurations: list[Any], results: list[Any]) -> None:
    data = validator.active_batch_data or validator.execution_engine.batch_manager.active_batch_data
    frame = getattr(data, "dataframe", None)
    with quietly():
        ordered = _as_listed(results, configurations)
    for name, result in zip(numbered(_name(result.expectation_config) for result in ordered), ordered, strict=True):
        if not isinstance(frame, pd.DataFrame):
            if not result.success:
                recorder.note_gap(f"{name} failed on data outside pandas, so its rows are unknown.", failed=True)
        elif _raised(result):
            recorder.note_gap(f"{name} raised an error, so it says nothing about the rows.", failed=True)
        else:
            with recorder.paused(), quietly():
                outcome = _outcome(name, frame, result)
            recorder.record(outcome)


def _as_listed(results: list[Any], configurations: list[Any]) -> list[Any]:
    """GX returns results in another order, each with a copy of its expectation that names the batch."""

    def identity(configuration: Any) -> str:
        return repr((configuration.type, configuration.to_domain_obj().dict(exclude={"batch_id"})))

    places = {identity(configuration): place for place, configuration in enumerate(configurations)}
    return sorted(results, key=lambda result: places.get(identity(result.expectation_config), len(places)))


def _name(configuration: Any) -> str:
    return configuration.description or f"{configuration.type}({', '.join(map(str, _columns(configuration)))})"


def _columns(configuration: Any) -> list[Hashable]:
    arguments = configuration.kwargs
    single = [arguments[key] for key in ("column", "column_A", "column_B") if key in arguments]
    return [*single, *(arguments.get("column_list") or ())] if not configuration.type.startswith("expect_table") else []


def _raised(result: Any) -> bool:
    """`exception_info` is flat, or has an entry for each metric."""
    info = result.exception_info or {}
    entries = [info] if "raised_exception" in info else info.values()
    return any(entry["raised_exception"] for entry in entries)


def _outcome(name: str, frame: pd.DataFrame, result: Any) -> Outcome:
    configuration = result.expectation_config
    columns = tuple(column for column in _columns(configuration) if column in frame.columns)
    if result.success:  # with `mostly`, it may still list rows, which the user has chosen to accept
        return Outcome(name, frame, False, _BY, columns=columns)
    if not _may_list_rows(configuration):
        return Outcome(name, frame, True, _BY, columns=columns)

    selected = _selected(frame, configuration)
    again = _validate_again(frame.iloc[selected].reset_index(drop=True), configuration).result
    positions = again.get("unexpected_index_list")
    if not positions:
        return Outcome(name, frame, True, _BY, columns=columns)

    wrong, looked_at = np.zeros((2, len(frame)), dtype=bool)
    wrong[selected[positions]] = True
    looked_at[selected] = True
    looked_at &= ~_skipped(frame[list(columns)].isna(), configuration) | wrong
    complete = len(positions) == again["unexpected_count"]
    return Outcome(name, frame, wrong, _BY, complete=complete, looked_at=looked_at, columns=columns)


def _may_list_rows(configuration: Any) -> bool:
    kinds = {kind.__name__ for kind in type(configuration.to_domain_obj()).__mro__}
    return not kinds.isdisjoint({"ColumnMapExpectation", "ColumnPairMapExpectation", "MulticolumnMapExpectation"})


def _selected(frame: pd.DataFrame, configuration: Any) -> Any:
    """The positions that the row condition keeps. It may refer to the index, so it is applied before that is reset."""
    positions = np.arange(len(frame))
    if not configuration.kwargs.get("row_condition"):
        return positions
    condition = {key: configuration.kwargs.get(key) for key in _CONDITION}
    return _engine(frame.assign(**{_POSITION: positions})).get_domain_records(condition)[_POSITION].to_numpy()


def _validate_again(frame: pd.DataFrame, configuration: Any) -> Any:
    """The user's result lists 20 rows at most, or none, and by index labels, which may repeat."""
    configuration = copy.deepcopy(configuration)
    for key in (*_CONDITION, "result_format"):
        configuration.kwargs.pop(key, None)
    return _validate(frame, [configuration], dict(_EVERY_POSITION))[0]


def _validate(frame: pd.DataFrame, configurations: list[Any], result_format: dict[str, Any]) -> Any:
    from great_expectations.validator.validator import Validator

    for configuration in configurations:
        configuration.kwargs["batch_id"] = _BY
    validator = Validator(execution_engine=_engine(frame))
    validator.metrics_calculator.show_progress_bars = False
    return validator.graph_validate(configurations, {"result_format": result_format})


def _engine(frame: pd.DataFrame) -> Any:
    from great_expectations.execution_engine import PandasExecutionEngine
    from great_expectations.execution_engine.pandas_batch_data import PandasBatchData

    engine = PandasExecutionEngine()
    engine.load_batch_data(_BY, PandasBatchData(engine, frame))
    return engine


def _skipped(nulls: pd.DataFrame, configuration: Any) -> Flags:
    """The rows that the expectation passes over for their nulls: they are unknown, not right."""
    if "column" in configuration.kwargs:
        rule = "never" if configuration.type in _ABOUT_NULLS else "any"
    else:
        rule = getattr(configuration.to_domain_obj(), "ignore_row_if", "never")
    if rule.startswith(("any", "either")):
        return np.asarray(nulls.any(axis=1))
    return np.asarray(nulls.all(axis=1)) if rule.startswith(("all", "both")) else np.zeros(len(nulls), dtype=bool)
