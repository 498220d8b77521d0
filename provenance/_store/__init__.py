"""The stored format, over fsspec."""

from provenance._store.layout import new_id
from provenance._store.store import Store, StoredReport
from provenance._store.writer import SegmentWriter

__all__ = ["SegmentWriter", "Store", "StoredReport", "new_id"]
