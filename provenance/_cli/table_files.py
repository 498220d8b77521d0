"""Reads a table from a file as people save it."""

import csv
import io
import itertools
import json
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fsspec
import pandas as pd
import pyarrow as pa

from provenance._cli.table_types import typed
from provenance._errors import InputError, MissingExtraError
from provenance._tables import with_index

_PARQUET = (".parquet", ".pq")
_JSON = (".jsonl", ".ndjson", ".json")
_EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_SEPARATORS = ",;\t|"
_TOP_ROWS = 50


def read_table(path: Path, *, label: str | None, sheet: str | None, encoding: str) -> tuple[pd.DataFrame, list[str]]:
    """The table, and a sentence for each column whose type is in doubt. `label` helps to find the header."""
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    kind = next((suffix for suffix in map(str.lower, reversed(path.suffixes)) if suffix not in _COMPRESSED), "")
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        if path.is_dir() or kind in _PARQUET:
            return with_index(pd.read_parquet(path)), []
        if kind in _JSON:
            return typed(_read_json(path, encoding, lines=kind != ".json"))
        if kind in _EXCEL:
            return typed(_under_header(_read_sheet(path, label, sheet), label))
        grid, separator = _read_delimited(path, label, encoding)
        return typed(_under_header(grid, label), decimal_commas=separator == ";")
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Name its encoding, such as --encoding cp1252 or "
            "--encoding utf-16, or give it the suffix of its format."
        ) from error
    except ImportError as error:
        raise MissingExtraError(f"Can't read {path}: {error} For .xlsx: pip install 'pipeline-xray[excel]'") from error
    except (ValueError, LookupError, EOFError, csv.Error, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"Can't read {path}: {str(error).strip()}") from error


def read_with_dask(path: Path) -> Any:
    import dask.dataframe as dd

    if not (path.is_dir() or (path.is_file() and path.suffix.lower() in _PARQUET)):
        raise InputError(f"--scheduler needs a Parquet file or a folder of them, which {path} is not.")
    try:
        return with_index(dd.read_parquet(path.resolve()))
    except (ValueError, pa.ArrowException) as error:
        raise InputError(f"Can't read {path}: {error}") from error


def _read_json(path: Path, encoding: str, *, lines: bool) -> pd.DataFrame:
    """Nested keys become columns such as `customer.city`. `pd.read_json` would guess at dates by a column's name."""
    with _open_text(path, encoding) as file:
        if lines:
            records = [_record(line, number) for number, line in enumerate(file, 1) if line.strip()]
        else:
            records = json.load(file)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path} must hold one JSON object for each row: in a list (.json), or one a line (.jsonl).")
    frame = pd.json_normalize(records)
    # Numbers with an "n/a" among them are then read as they would be from a CSV file.
    mixed = [name for name, column in frame.items() if pd.api.types.infer_dtype(column).startswith("mixed")]
    return frame.assign(**{name: frame[name].map(str, na_action="ignore") for name in mixed})


def _record(line: str, number: int) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {number} is not one JSON object: {error.msg}") from error


def _open_text(path: Path, encoding: str) -> Any:
    return fsspec.filesystem("file").open(str(path), "rt", encoding=encoding, compression="infer")


def _read_delimited(path: Path, label: str | None, encoding: str) -> tuple[pd.DataFrame, str]:
    """Every cell as text, from the header down, so that `007` and `NA` stay what they are."""
    with _open_text(path, encoding) as file:
        top = "".join(itertools.islice(file, _TOP_ROWS))
    readings = {mark: list(csv.reader(io.StringIO(top, newline=""), delimiter=mark)) for mark in _SEPARATORS}
    separator = max(readings, key=lambda mark: _regularity(readings[mark], label))
    header = _header_row(readings[separator], label)
    if header is None:
        raise InputError(f"{path} is empty.")
    grid = pd.read_csv(
        path,
        sep=separator,
        header=None,
        skiprows=header,
        dtype=str,
        na_filter=False,
        encoding=encoding,
        skipinitialspace=all(name.startswith(" ") for name in readings[separator][header][1:]),
    )
    return grid, separator


def _regularity(rows: list[list[str]], label: str | None) -> tuple[bool, int, int]:
    """How much these rows look like a table: they have the label, many are as wide as the header, and that is wide."""
    header = _header_row(rows, label)
    width = 0 if header is None else len(rows[header])
    if width < 2:
        return False, 0, 0
    return any(_has_label(row, label) for row in rows), sum(len(row) == width for row in rows), width


def _has_label(row: Sequence[str], label: str | None) -> bool:
    return label is not None and label.strip().casefold() in (cell.strip().casefold() for cell in row)


def _header_row(rows: Sequence[Sequence[str]], label: str | None) -> int | None:
    """The first row that is mostly filled, so not a title; and that names the label, if any does."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = Counter(count for count in filled if count).most_common(1)
    wide = [number for number, count in enumerate(filled) if usual and count > usual[0][0] / 2]
    return next((number for number in wide if _has_label(rows[number], label)), wide[0] if wide else None)


def _read_sheet(path: Path, label: str | None, sheet: str | None) -> pd.DataFrame:
    with pd.ExcelFile(path) as book:

        def cells(name: str, rows: int | None = None) -> pd.DataFrame:
            grid = pd.read_excel(book, name, header=None, dtype=object, na_filter=False, nrows=rows)
            return grid.map(lambda cell: "" if pd.isna(cell) else str(cell))

        if sheet is None:
            tops = {name: top.to_numpy() for name in book.sheet_names if len(top := cells(name, _TOP_ROWS))}
            labelled = [name for name, top in tops.items() if any(_has_label(row, label) for row in top)]
            fitting = labelled or list(tops)
        else:
            fitting = [name for name in book.sheet_names if name == sheet]
        if len(fitting) != 1:
            raise InputError(f"Choose a sheet of {path} with --sheet: {', '.join(map(repr, book.sheet_names))}.")
        return cells(fitting[0])


def _under_header(grid: pd.DataFrame, label: str | None) -> pd.DataFrame:
    """Names the columns, and drops the rows and the nameless columns that are empty."""
    header = _header_row(grid.head(_TOP_ROWS).to_numpy().tolist(), label)
    if header is None:
        raise InputError("The table is empty.")
    names, body = grid.iloc[header].str.strip().tolist(), grid.iloc[header + 1 :]
    maybe_empty = body[body.iloc[:, 0].str.strip() == ""]
    body = body.drop(maybe_empty.index[[not "".join(row).strip() for row in maybe_empty.to_numpy()]])
    kept = [place for place, name in enumerate(names) if name or (body.iloc[:, place] != "").any()]
    names = [names[place] or f"Unnamed: {place}" for place in kept]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"The header names more than one column {repeated[0]!r}. Rename or remove the others.")
    body = body.iloc[:, kept].set_axis(names, axis=1).reset_index(drop=True)
    for name in (name for name in names if _has_label([name], label)):
        if len(unlabelled := body[body[name].str.strip() == ""]):
            first = ", ".join(unlabelled.iloc[0])[:200]
            raise InputError(
                f"{name!r} is blank in {len(unlabelled):,} of the rows, first in: {first}. "
                "Fill it in, or remove what isn't data, such as totals."
            )
    return body
