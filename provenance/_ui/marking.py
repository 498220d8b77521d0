"""What the page may ask of the server: find rows, mark them, take marks back, and diagnose again."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from provenance._errors import InputError, NotFoundError, XrayError
from provenance._service import Marks, diagnose_run
from provenance._service.runs import Location
from provenance._store import Store
from provenance._ui.responses import Response, as_json, status_of

MAX_BODY = 100_000  # bytes


def change_marks(
    store: Location,
    pipeline: str,
    run_id: str,
    *,
    headers: Mapping[str, str],
    body: bytes,
    diagnose: Callable[[], object] | None = None,
) -> Response:
    """Answers the page's POST, unless another site sent it. The caller decides who may send it at all."""
    if not _is_from_our_page({name.lower(): value for name, value in headers.items()}):
        return as_json({"error": "Only the report's own page may change marks."}, 403)
    if len(body) > MAX_BODY:
        return as_json({"error": f"A request may have up to {MAX_BODY:,} bytes."}, 413)
    try:
        request, opened = _parsed(body), Store.of(store)
        marks = _marks(opened, pipeline, run_id)
        match request:
            case {"action": "find", "frame": str(frame), "column": str(column), "value": str(value)}:
                return as_json(marks.search(marks.frame(frame), {column: [value]}))
            case {"action": "sample", "frame": str(frame)}:
                return as_json(marks.search(marks.frame(frame), {}))
            case {"action": "mark", "frame": str(frame), "rows": list(rows), "columns": list(columns)}:
                changed = marks.mark(marks.frame(frame), _positions(rows), list(map(str, columns)))
            case {"action": "unmark", "frame": str(frame), "rows": list(rows)}:
                changed = marks.unmark(marks.frame(frame), _positions(rows))
            case {"action": "clear"}:
                changed = marks.clear()
            case {"action": "diagnose"}:
                changed = 0
            case _:
                raise InputError("The request names no action, or lacks what its action needs.")
        if diagnose:
            diagnose()
        else:
            diagnose_run(pipeline, run_id, opened)
    except XrayError as error:
        return as_json({"error": str(error)}, status_of(error))
    return as_json({"changed": changed})


def _is_from_our_page(headers: dict[str, str]) -> bool:
    """A form can't set a header. Another site's script can if CORS lets it, so the origin is checked too."""
    if headers.get("x-xray") != "1":
        return False
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] == "same-origin"
    # Browsers send that header only over HTTPS and to loopback.
    hosts = [headers[name] for name in ("host", "x-forwarded-host") if name in headers]
    return "origin" not in headers or headers["origin"].partition("://")[2] in hosts


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise InputError("The request isn't JSON.") from None


def _marks(store: Store, pipeline: str, run_id: str) -> Marks:
    try:
        return Marks(store, pipeline, run_id)
    except NotFoundError:  # its text names other pipelines
        raise NotFoundError("The store has no such run.") from None


def _positions(rows: list[Any]) -> np.ndarray[Any, Any]:
    if not all(type(row) is int and abs(row) < 2**62 for row in rows):
        raise InputError("Rows are given by their positions, as whole numbers.")
    return np.array(rows, dtype=np.int64)
