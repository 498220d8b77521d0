"""Steps as they are held while a task runs. A node lives as long as a frame, a write or a label descends from it."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from provenance._graph import Blob, Column, Dataset, Input, Operation, Ref
from provenance._graph.rowmaps import Match, RowMap
from provenance._graph.sink import Sink
from provenance._graph.values import encode, is_text
from provenance._tracing.sites import Call

if TYPE_CHECKING:
    from provenance._tracing.patches import Burst
    from provenance._tracing.tracer import Tracer


class Held:
    """An array on its way to the store. Nobody else may write to `values`."""

    __slots__ = ("_account", "_blob", "_compress", "_size", "_values")

    def __init__(self, values: Any, account: Callable[[int], None], *, compress: bool = False) -> None:
        self._values, self._account, self._compress = values, account, compress
        self._blob: Blob | Future[Blob] | None = None
        self._size = int(values.nbytes)
        account(self._size)

    def __del__(self) -> None:
        self._account(-self._size)

    @property
    def is_text(self) -> bool:
        return is_text(self._values)

    def send(self, submit: Callable[[Callable[[], Blob]], Future[Blob]], sink: Sink) -> None:
        """Store it in the background, and let go of the memory."""

        def store() -> Blob:
            blob = sink.put(encode(self._values), compress=self._compress)
            self._account(-self._size)
            self._values, self._size = None, 0
            return blob

        self._blob = submit(store)

    def blob(self, sink: Sink, disguise: Callable[[pa.Array], pa.Array] | None = None) -> Blob:
        if disguise is not None:
            return sink.put(disguise(encode(self._values)))
        if self._blob is None:
            self._blob = sink.put(encode(self._values), compress=self._compress)
        return self._blob.result() if isinstance(self._blob, Future) else self._blob


@dataclass(slots=True, eq=False)
class Link:
    parent: Node
    rows: RowMap | Match
    exact: bool = True
    context: bool = False
    keys: tuple[int, ...] = ()
    arrays: tuple[Held | None, ...] = ()


@dataclass(slots=True, eq=False, weakref_slot=True)
class Node:
    """Once saved, or if it stands for a step found in the store, it has no tracer and no links."""

    ref: Ref
    run: tuple[str, ...]
    operation: Operation
    call: Call
    rows: int
    columns: list[Column]
    links: list[Link] = field(default_factory=list)
    values: dict[int, Held] = field(default_factory=dict)
    patched: dict[int, pa.Array] = field(default_factory=dict)
    reads: tuple[int, ...] = ()
    how: str | None = None
    dataset: Dataset | None = None
    offset: int = 0
    blind: bool = False
    inner: bool = False
    tracer: Tracer | None = None
    space: Ref | None = None  # shared by nodes that have the very same rows
    burst: Burst | None = None  # set while more writes in place may be folded into this node
    turn: int = 0  # its place in that burst
    version: int = 0  # how many writes the burst had when this node was its last

    def find(self, name: str) -> int | None:
        """The last column of that name: a column before an index level."""
        return next((p for p in reversed(range(len(self.columns))) if self.columns[p].name == name), None)

    def descends_from(self, other: Node) -> bool:
        """Whether `other` is an earlier state of the same rows."""
        node = self
        while node is not other and node.links and node.links[0].parent.space == node.space:
            node = node.links[0].parent
        return node is other


@lru_cache(maxsize=1 << 14)
def carried(name: str, column: int, edge: int = 0, index: bool = False) -> Column:
    """Most columns of most steps are this, so they share one object."""
    return Column(name, copies=(Input(edge, column),), index=index)
