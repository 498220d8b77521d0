"""CPU seconds of `diagnose_table` at each tenfold size, best of three.

python -m benchmarks.tables.scaling
"""

from __future__ import annotations

import time
from typing import Any

import provenance
from benchmarks.tables import cases

SIZES = {
    ("paper", "paper"): [10_000, 100_000, 1_000_000],
    ("paper", "default"): [10_000, 100_000, 1_000_000],
    ("noise", "default"): [10_000, 100_000, 1_000_000, 10_000_000],
}


def seconds(case: cases.Case, method: Any) -> float:
    start = time.process_time()
    provenance.diagnose_table(case.frame, case.errors, hierarchies=case.hierarchies, method=method).to_dict()
    return time.process_time() - start


def main() -> None:
    for (name, method), sizes in SIZES.items():
        before = None
        for rows in sizes:
            case = cases.build(name, rows, seed=0)
            best = min(seconds(case, method) for _ in range(3))
            growth = f", {best / before:.1f}x the size before" if before else ""
            print(f"{name}, method={method}, {rows:,} rows: {best:.3f} s{growth}", flush=True)
            before = best


if __name__ == "__main__":
    main()
