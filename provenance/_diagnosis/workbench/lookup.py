"""Finds a frame's rows by values that a person typed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation

import numpy as np
import pandas as pd

from provenance._diagnosis.rows.sheet import family
from provenance._diagnosis.workbench.cells import cell_text
from provenance._diagnosis.workbench.frames import Frame
from provenance._errors import InputError
from provenance._graph.rowmaps import Flags, Rows


def rows_where(frame: Frame, keys: Mapping[str, Sequence[str]], *, each: bool = False) -> Rows:
    """The rows that have one of its values in every column. With `each`, a value that finds no row is an error."""
    sheet, matches = frame.sheet(), {}
    for name, texts in keys.items():
        if name not in sheet.positions:
            raise InputError(f"{frame.name} has no column {name!r}.")
        if not sheet.readable([name]):
            raise InputError(f"The values of {name!r} are masked or weren't stored. Find the rows by another column.")
        matches[name] = {text: _equal(sheet[name], name, text) for text in texts}
    found = np.logical_and.reduce([np.logical_or.reduce(list(own.values())) for own in matches.values()])
    for name, own in matches.items() if each else ():
        for text, flags in own.items():
            if not (flags & found).any():
                others = " and the other keys" if flags.any() else ""
                raise InputError(f"No row of {frame.name}, in task {frame.task}, has {name} = {text!r}{others}.")
    return np.flatnonzero(found)


def _equal(values: pd.Series, name: str, text: str) -> Flags:
    """`null` finds the nulls, as the page spells them."""
    kind = family(values)
    if text == "null":
        equal = values.isna() | (values == text if kind == "text" else False)
    elif kind == "text":
        equal = values == text
    elif kind == "number":
        equal = values == _number(values, name, text)
    elif kind == "time":
        equal = _same_time(pd.to_datetime(values), name, text)
    else:
        spelled = text.lower() if kind == "flag" else text
        equal = values.isin([value for value in values.dropna().unique() if cell_text(value) == spelled])
    flags: Flags = equal.to_numpy(dtype=bool, na_value=False)
    return flags


def _number(values: pd.Series, name: str, text: str) -> Decimal | float | int:
    try:
        number = Decimal(text)
        if values.dtype.kind == "f":
            return float(number)
        return int(number) if number.is_finite() and number.adjusted() < 20 and number == int(number) else number
    except (InvalidOperation, ValueError):
        raise InputError(f"Column {name!r} holds numbers, and {text!r} isn't one.") from None


def _same_time(values: pd.Series, name: str, text: str) -> pd.Series:
    """Only ISO 8601, since 01/02 could be either month. A time without a zone is in the column's."""
    try:
        moment = pd.to_datetime(text, format="ISO8601")
    except ValueError:
        raise InputError(f"Column {name!r} holds times. Write {text!r} as 2024-01-31 or 2024-01-31 13:45.") from None
    return values.dt.tz_localize(None) == moment if moment.tz is None else values == moment
