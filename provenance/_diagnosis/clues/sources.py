"""Whether a source's selected rows look out of place beside its others."""

from __future__ import annotations

from functools import cached_property

from provenance._diagnosis.blame import oddities
from provenance._diagnosis.clues.common import CommonClues
from provenance._diagnosis.flags import share

_MOST_COLUMNS = 10


class SourceClues(CommonClues):
    @cached_property
    def source_columns(self) -> list[str]:
        """Those that bear on the check, the likeliest first."""
        fed = {n: self.case.columns.feeds(self.sheet.ref, self.sheet.positions[n]) for n in self.suspect.own}
        return sorted(self.sheet.readable(fed), key=lambda n: (n not in self.named, -self.match(fed[n])))[
            :_MOST_COLUMNS
        ]

    @cached_property
    def odd_at_source(self) -> dict[str, tuple[float, str]]:
        """For each oddity, the largest share of the selected rows that have it in one column, and that column."""
        shares = {name: self.oddness(self.sheet.coded(name)) for name in self.source_columns}
        return {
            test: max(((found[test], name) for name, found in shares.items()), default=(0.0, ""))
            for test in oddities.ODDITIES
        }

    @cached_property
    def shifted(self) -> tuple[float, str]:
        names = [name for name in self.source_columns if name not in self.named]
        return max(
            ((oddities.shift(self.sheet.coded(name), self.selected, ~self.selected), name) for name in names),
            default=(0.0, ""),
        )

    @cached_property
    def off_relation(self) -> tuple[float, str]:
        names = [
            name for name in self.source_columns if name not in self.named and self.sheet.coded(name).family == "number"
        ][:3]
        found = [(*oddities.off_relation(self.sheet, name, self.selected), name) for name in names]
        part, other, name = max(found, default=(0.0, "", ""))
        return part, f"{name} and {other}"

    @cached_property
    def repeats(self) -> float:
        """How many more of the selected rows than of the others have an exact copy in the source."""
        copied = self.suspect.touches.get("repeated") if self.suspect.kind == "source" else None
        return 0.0 if copied is None else max(0.0, share(copied, self.selected) - share(copied, ~self.selected))

    @cached_property
    def cuts_a_scale(self) -> bool:
        """Whether the predicate tests the size of a number, as code does. Feeds go wrong by the day, or the sender."""
        columns = map(self.sheet.coded, self.named)
        return any(column.family == "number" and len(column.distinct) > 12 for column in columns)
