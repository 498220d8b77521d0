"""What an atom tests: a column, or a value derived from one."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, Self

import pandas as pd
import pyarrow as pa

from provenance._predicates.constants import json_value, python_value, sql_value

Part = Literal["length", "year", "quarter", "month", "day", "date", "hour", "minute", "weekday"]

_ISO_LENGTH = len("2024-01-31 23:59:59")


class Table(Protocol):
    """A DataFrame, or a mapping from column names to Series of one length."""

    def __getitem__(self, name: Any, /) -> pd.Series: ...

    def keys(self) -> Any: ...


class _Derivation(NamedTuple):
    compute: Callable[[pd.Series], pd.Series]
    sql: str
    pandas: str


def _field(name: str) -> _Derivation:
    return _Derivation(lambda times: getattr(times.dt, name), name + "({})", "{}.dt." + name)


_PARTS: dict[Part, _Derivation] = {
    "length": _Derivation(lambda texts: texts.str.len(), "length({})", "{}.str.len()"),
    "year": _field("year"),
    "quarter": _field("quarter"),
    "month": _field("month"),
    "day": _field("day"),
    "hour": _field("hour"),
    "minute": _field("minute"),
    # Midnight of that day as a naive timestamp: `.dt.date` would build a Python object for every row.
    "date": _Derivation(
        lambda times: times.dt.tz_localize(None).dt.normalize(),
        "CAST({} AS DATE)",
        "{}.dt.tz_localize(None).dt.normalize()",
    ),
    # By name, since pandas, SQL and ISO each number the days differently.
    "weekday": _Derivation(lambda times: times.dt.day_name(), "dayname({})", "{}.dt.day_name()"),
}


@dataclass(frozen=True)
class Operand:
    """A column, or with `part` a value derived from it. `zone` is the time zone in which an instant is taken apart.

    With `from_text`, the column holds times as ISO 8601 text, which are taken apart as written, whatever their zone.
    """

    column: Hashable
    part: Part | None = None
    zone: str | None = None
    from_text: bool = False

    @classmethod
    def derived(cls, column: Hashable, part: Part, values: pd.Series) -> Self:
        """A part of the column that holds `values`: in the column's own time zone if that has a name, else in UTC."""
        if part != "length" and pd.api.types.infer_dtype(_decoded(values)) == "string":
            return cls(column, part, from_text=True)
        zone = None if part == "length" else _as_times(_decoded(values.iloc[:1])).dt.tz
        if zone is None:
            return cls(column, part)
        return cls(column, part, getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC")

    def values(self, table: Table) -> pd.Series:
        """The operand for every row. It is null where the part doesn't exist, such as the length of a number."""
        values = table[self.column]
        if self.part is None:
            return values
        values = _decoded(values)
        try:
            if self.from_text:
                values = pd.to_datetime(values.str[:_ISO_LENGTH], format="ISO8601", errors="coerce")
            if self.part != "length":
                values = _as_times(values)
            return _PARTS[self.part].compute(values.dt.tz_convert(self.zone) if self.zone else values)
        except (AttributeError, TypeError, ValueError):
            # The column has another type here than where the predicate was found, as it may in a baseline.
            return pd.Series(float("nan"), index=values.index)

    def text(self) -> str:
        name = str(self.column)
        name = name if name.isidentifier() else _quoted(name)
        return f"{self.part}({name})" if self.part else name

    def sql(self) -> str:
        name = _quoted(str(self.column))
        if self.from_text:
            name = f"TRY_CAST(left(CAST({name} AS VARCHAR), {_ISO_LENGTH}) AS TIMESTAMP)"
        if self.zone:
            name += f" AT TIME ZONE {sql_value(self.zone)}"
        return _PARTS[self.part].sql.format(name) if self.part else name

    def pandas(self, table: Table | None = None, *, decode: bool = False) -> str:
        """Code for `values`. With `decode`, categories become plain values, which can be ordered."""
        code = f"df[{python_value(self.column)}]"
        dtype = None if table is None else table[self.column].dtype
        if isinstance(dtype, pd.CategoricalDtype) and (decode or self.part):
            code += ".astype(object).infer_objects()"
            dtype = dtype.categories.dtype
        if self.part is None:
            return code
        if self.from_text:
            code = f"pd.to_datetime({code}.str[:{_ISO_LENGTH}], format='ISO8601', errors='coerce')"
        elif self.part != "length" and dtype is not None:
            if isinstance(dtype, pd.ArrowDtype):
                code += f".astype({str(_numpy_time_type(dtype))!r})"
            elif dtype.kind != "M":
                code = f"pd.to_datetime({code})"
        if self.zone:
            code += f".dt.tz_convert({self.zone!r})"
        return _PARTS[self.part].pandas.format(code)

    def tree(self) -> dict[str, Any]:
        extras = {"part": self.part, "zone": self.zone, "from_text": self.from_text}
        return {"column": json_value(self.column)} | {key: value for key, value in extras.items() if value}


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _decoded(values: pd.Series) -> pd.Series:
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return values
    decoded = values.cat.categories.array.take(values.cat.codes.to_numpy(), allow_fill=True)
    return pd.Series(decoded, index=values.index)


def _numpy_time_type(dtype: pd.ArrowDtype) -> Any:
    arrow = dtype.pyarrow_dtype
    if not pa.types.is_timestamp(arrow):
        return "datetime64[s]"
    return pd.DatetimeTZDtype(arrow.unit, arrow.tz) if arrow.tz else f"datetime64[{arrow.unit}]"


def _as_times(values: pd.Series) -> pd.Series:
    """Timestamps on NumPy, whose `.dt` behaves alike in every version of pandas. Other values are left as they are."""
    if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind == "M":
        return values.astype(_numpy_time_type(values.dtype))
    if values.dtype == object and pd.api.types.infer_dtype(values) in ("date", "datetime", "empty"):
        return pd.to_datetime(values, errors="coerce")
    return values
