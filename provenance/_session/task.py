"""One attempt of one task: its tracer, its labels, and saving both as a segment."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
import pyarrow as pa

from provenance._errors import XrayError
from provenance._graph import Attempt, Gap, Graph, Label, Ref, Segment, trace
from provenance._graph.urls import without_secrets
from provenance._graph.values import encode
from provenance._labels.outcome import Outcome
from provenance._session.guard import Guard
from provenance._store import SegmentWriter, Store
from provenance._tracing import scope
from provenance._tracing.nodes import Node
from provenance._tracing.pandas import declared, serialised
from provenance._tracing.pandas.calls import current_call
from provenance._tracing.pandas.steps import viewed
from provenance._tracing.settings import Settings
from provenance._tracing.tracer import Tracer
from provenance.feeds._reads import record_reads

_tasks: WeakValueDictionary[int, Task] = WeakValueDictionary()  # by the id of their tracers


def current_task() -> Task | None:
    tracer = scope.current()
    return None if tracer is None else _tasks.get(id(tracer))


class Task:
    """Implements `Recorder`."""

    def __init__(self, store: Store, attempt: Attempt, settings: Settings, guard: Guard) -> None:
        self.store, self._attempt, self._guard = store, attempt, guard
        self._writer, self._started = store.begin(attempt), _now()
        self._labels: list[tuple[Label, Node, list[pa.Array]]] = []
        self.failed: list[tuple[str, Ref | None]] = []  # each failed check, and the `space` of its rows
        self.passed_on: int | None = None  # the id() of an exception that a task inside this one has labelled
        run = (store.files.url(""), attempt.pipeline, attempt.run_id)
        self.tracer = Tracer(attempt, self._writer, run, settings, guard)
        guard.note_gap = self.note_gap
        _tasks[id(self.tracer)] = self

    def guard(self, doing: str) -> AbstractContextManager[None]:
        return self._guard(doing)

    def paused(self) -> AbstractContextManager[None]:
        return scope.paused()

    def note_gap(self, reason: str, *, failed: bool = False) -> None:
        scrubber = self.tracer.scrubber() if "`" in reason else None  # what is between backticks is the user's code
        reason = re.sub("`.*`", lambda code: scrubber.text(code[0]) if scrubber else code[0], without_secrets(reason))
        self.tracer.note_gap(reason, current_call(), failed=failed)

    def source(self, name: str, frame: pd.DataFrame) -> None:
        with self.paused():
            declared.name_source(self.tracer, name, frame)

    def link(self, output: pd.DataFrame, source: pd.DataFrame, on: Sequence[Hashable]) -> None:
        with self.paused():
            declared.link(self.tracer, output, source, on)

    def same_rows(self, result: pd.DataFrame, original: pd.DataFrame) -> None:
        with self.paused():
            declared.same_rows(self.tracer, result, original)

    def received(self, value: Any) -> None:
        """Link the frames among a task's arguments to the tasks that returned them."""
        with self.guard("linking the task's arguments"), self.paused():
            for frame in serialised.frames_in(value):
                serialised.receive(self.tracer, frame, "a task's result")

    def returned(self, value: Any) -> None:
        with self.guard("noting the task's result"), self.paused():
            for frame in serialised.frames_in(value):
                serialised.export(self.tracer, frame, "a task's result")

    def record(self, outcome: Outcome) -> None:
        with self.paused():
            node, columns = declared.target(self.tracer, outcome.subject, outcome.columns)
        wrong, looked_at = outcome.wrong, outcome.looked_at
        if outcome.offenders and (whole := declared.before_filter(node, np.arange(node.rows))):
            node, rows, columns = whole
            wrong, looked_at = np.isin(np.arange(node.rows), rows), None
        site = outcome.site or self.tracer.sources.site(*current_call().place)
        label = Label(outcome.check, node.ref, "rows", 0, outcome.complete, columns, by=outcome.by, site=site)
        if isinstance(wrong, bool):
            self._add(replace(label, kind="table" if wrong else "rows", failed=int(wrong)), node, [])
        else:
            assert len(wrong) == node.rows
            flags = pa.array(np.array(wrong, dtype=bool), mask=None if looked_at is None else ~looked_at & ~wrong)
            self._add(replace(label, failed=int(np.count_nonzero(wrong))), node, [flags])

    def record_missing(self, frame: pd.DataFrame, keys: pd.DataFrame, check: str) -> None:
        with self.paused():
            node, columns = declared.target(self.tracer, frame, keys.columns.tolist())
            arrays = [encode(keys.iloc[:, position].copy()) for position in range(keys.shape[1])]
        site = self.tracer.sources.site(*current_call().place)
        self._add(Label(check, node.ref, "missing", len(keys), columns=columns, site=site), node, arrays)

    def trace(self, frame: pd.DataFrame) -> pd.DataFrame:
        with self.paused():
            node = viewed(self.tracer, frame._mgr)
            self.save()
            return trace(Graph(self.store), node.ref)

    def save(self, error: BaseException | None = None) -> None:
        """Write what has been captured so far as one segment. What follows goes into another."""
        try:
            self._save(error)
        except Exception as failure:
            with suppress(XrayError):  # without a trace of the task, its outputs would pass for the run's sources
                cause = str(failure) if isinstance(failure, XrayError) else f"{type(failure).__name__}."
                gap = Gap(f"What was captured couldn't be saved: {cause}", kind="lost")
                writer, name = self.store.begin(self._attempt), type(error).__name__ if error else None
                writer.commit(Segment(writer.id, self._attempt, _now(), _now(), {}, (), (gap,), name))
            raise

    def _save(self, error: BaseException | None) -> None:
        writer, started, labels = self._writer, self._started, self._labels
        self._writer, self._started, self._labels = self.store.begin(self._attempt), _now(), []
        with self.paused():
            for _, node, _ in labels:
                if node.tracer is not None:
                    node.tracer.keep(node)
            try:
                steps = self.tracer.export()
            finally:
                self.tracer.sink = self._writer
            gaps, self.tracer.gaps = tuple(self.tracer.gaps), []
            if steps or labels or gaps or not self._attempt.implicit:
                stored = tuple(self._stored(writer, *each) for each in labels)
                name = type(error).__name__ if error else None
                segment = Segment(writer.id, self._attempt, started, _now(), steps, stored, gaps, name)
                writer.commit(segment)
                with Guard()("recording which of a feed's files were read"):  # no gap: the lineage is whole
                    record_reads(self.store, segment)

    def _add(self, label: Label, node: Node, arrays: list[pa.Array]) -> None:
        label = self._scrubbed(label, node)
        self._labels.append((label, node, arrays))
        if label.failed:
            self.failed.append((label.check, node.space))

    def _scrubbed(self, label: Label, node: Node) -> Label:
        """A failed statement is named by its text, which may hold what its line does."""
        is_code = label.by == "assert"
        label = replace(label, check=without_secrets(label.check)) if is_code else label
        if (scrubber := self.tracer.scrubber()) is None:
            return label
        always = scrubber.covers(node, label.columns)
        check = scrubber.text(label.check, always=always) if is_code else label.check
        return replace(label, check=check, site=label.site and scrubber.site(label.site, always=always))

    def _stored(self, writer: SegmentWriter, label: Label, node: Node, arrays: list[pa.Array]) -> Label:
        if label.kind != "missing":
            return replace(label, wrong=writer.put(arrays[0]) if arrays else None)
        if not self.tracer.settings.values or any(node.columns[column].masked for column in label.columns):
            return label
        return replace(label, keys=tuple(map(writer.put, arrays)))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
