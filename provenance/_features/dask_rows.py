"""A Dask DataFrame as labelled rows. Tasks keep no state, so the scheduler can repeat those of a lost worker."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import dask
import pandas as pd

from provenance._features.labels import read_labels
from provenance._predicates import Mask

T = TypeVar("T")

_MERGED_AT_ONCE = 8


@dataclass(frozen=True)
class DaskRows:
    frame: Any
    label: Hashable
    columns: list[Hashable]
    cell_limit: float = 2_000_000

    def reduce(
        self, visit: Callable[[pd.DataFrame, Mask, int], T], merge: Callable[[list[T]], T], columns: Sequence[Hashable]
    ) -> T:
        label = self.label

        def visit_partition(frame: pd.DataFrame, number: int) -> T:
            return visit(frame, read_labels(frame[label], label), number)

        # Dask merges small Parquet files by the size of the columns read, which would number the partitions
        # differently in each pass. Numbering them before the optimizer runs keeps them fixed.
        numbered = self.frame[[*columns, label]].map_partitions(
            lambda frame, partition_info=None: pd.Series([_Boxed(visit_partition(frame, partition_info["number"]))]),
            meta=(None, object),
        )
        results = [dask.delayed(_unboxed)(part) for part in numbered.to_delayed()]
        while len(results) > 1:
            starts = range(0, len(results), _MERGED_AT_ONCE)
            results = [dask.delayed(merge)(results[start : start + _MERGED_AT_ONCE]) for start in starts]
        merged: T = results[0].compute()
        return merged


@dataclass(frozen=True)
class _Boxed:
    """Keeps pandas from looking into a partition's result."""

    result: Any


def _unboxed(boxes: pd.Series) -> Any:
    return boxes.iloc[0].result
