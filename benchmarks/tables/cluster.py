"""Times `diagnose_table` on a Dask cluster whose workers can hold only a small part of the table.

python -m benchmarks.tables.cluster [--rows 100000000] [--memory 1GiB]
"""

from __future__ import annotations

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from provenance import diagnose_table

FILE_ROWS = 1_000_000
SIZES = {"city": 120, "product": 200, "supplier": 40, "warehouse": 12, "version": 8, "status": 5, "channel": 2}
CAUSES = [
    "channel = 'channel_1'",
    "city = 'city_7' AND supplier = 'supplier_3'",
    "warehouse = 'warehouse_5' AND amount >= 990",
]
HIERARCHIES = {name: [name] for name in ("city", "supplier", "channel")}


def write_file(folder: Path, number: int) -> int:
    """Writes orders of which half are wrong, nearly all for one cause. Returns their size in memory."""
    random = np.random.default_rng(number)
    codes = {name: random.integers(0, size, FILE_ROWS) for name, size in SIZES.items()}
    amount = random.integers(0, 100_000, FILE_ROWS) / 100
    frame = pd.DataFrame(
        {name: pd.array([f"{name}_{code}" for code in range(SIZES[name])], "str").take(codes[name]) for name in SIZES}
    )
    frame["amount"] = amount
    frame["wrong"] = (
        (codes["channel"] == 1)
        | ((codes["city"] == 7) & (codes["supplier"] == 3))
        | ((codes["warehouse"] == 5) & (amount >= 990))
        | (random.random(FILE_ROWS) < 0.001)
    )
    frame.to_parquet(folder / f"{number:04}.parquet")
    return int(frame.memory_usage(deep=True).sum())


def peak_mib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def cpu_seconds() -> float:
    return time.process_time()


def main() -> None:
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--memory", default="1GiB", help="the limit of each of the two workers")
    args = parser.parse_args()
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=args.memory, **loopback) as cluster,
        Client(cluster) as client,
    ):
        numbers = range(max(1, args.rows // FILE_ROWS))
        size = sum(client.gather([client.submit(write_file, Path(folder), number) for number in numbers]))
        print(f"{len(numbers) * FILE_ROWS:,} rows, {size / 2**30:.1f} GiB in memory. Planted: {'; '.join(CAUSES)}")
        print(f"Before the diagnosis, the client peaked at {peak_mib()} MiB.")
        for options in ({}, {"method": "paper", "hierarchies": HIERARCHIES}):
            wall, cpu = time.perf_counter(), cpu_seconds() + sum(client.run(cpu_seconds).values())
            report = diagnose_table(dd.read_parquet(folder), "wrong", **options)
            wall, cpu = time.perf_counter() - wall, cpu_seconds() + sum(client.run(cpu_seconds).values()) - cpu
            print(
                f"\n{options.get('method', 'default')}: {wall:.0f} s wall, {cpu:.0f} s CPU; peaks: client "
                f"{peak_mib()} MiB, largest worker {max(client.run(peak_mib).values())} MiB\n{report}"
            )


if __name__ == "__main__":
    main()
