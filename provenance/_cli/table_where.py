"""`--where`: a pandas expression that says which rows are wrong."""

import re
from collections.abc import Hashable
from functools import partial
from typing import Any

import pandas as pd

from provenance._errors import InputError

_TOKEN = re.compile(r"""`([^`]*)`|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![.\w])(\w+)""")
_ACROSS_ROWS = re.compile(
    r"\.(mean|median|mode|quantile|std|var|sum|min|max|count|nunique|any|all|duplicated|rank|shift|diff|pct_change"
    r"|cum\w+|rolling|expanding|groupby|ffill|bfill)\("
)


def columns_in(expression: str, columns: list[Hashable]) -> list[Hashable]:
    names = {quoted or bare for quoted, bare in _TOKEN.findall(expression)}
    return [column for column in columns if column in names]


def evaluate(expression: str, frame: Any) -> Any:
    """A boolean Series, of pandas or of Dask as the frame is."""
    if isinstance(frame, pd.DataFrame):
        return _evaluate(expression, frame)
    if call := _ACROSS_ROWS.search(expression):
        raise InputError(
            f"On a cluster --where is evaluated on each part of the table by itself, so {call[1]}() would not see "
            "the other rows. Write its value in, or store the result as a column and use --errors."
        )
    used = frame[columns_in(expression, list(frame.columns))]
    return used.map_partitions(partial(_evaluate, expression), meta=(None, bool))


def _evaluate(expression: str, frame: pd.DataFrame) -> pd.Series:
    advice = 'Write it as for DataFrame.query, such as "amount < 0 or `unit price`.isna()".'
    try:
        wrong = frame.eval(expression, engine="python", local_dict={}, global_dict={})
    except Exception as error:
        raise InputError(f"--where {expression!r} can't be evaluated: {error}. {advice}") from error
    if not isinstance(wrong, pd.Series) or pd.api.types.infer_dtype(wrong) not in ("boolean", "empty"):
        raise InputError(f"--where {expression!r} must be true or false for each row. {advice}")
    return wrong.astype("boolean").fillna(False).astype(bool)
