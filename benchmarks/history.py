"""Whether a long history slows a pipeline down: capture, diagnosis and the run list, after 10 runs and after 10,000.

    python benchmarks/history.py [--runs 10000] [--rounds 15]

The past runs are real captures, five minutes apart on a clock that is set back, with nothing pruned. Each writes the
same files and passes the same check, which is the worst case for the index. The stores take turns; figures are medians.
"""

import argparse
import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from unittest import mock

import numpy as np
import pandas as pd

import provenance
from provenance._service import list_runs
from provenance._store import layout

FIVE_MINUTES = 300 * 10**9


def run(store: str, run_id: str, currencies: list[str]) -> None:
    with provenance.capture("sales", run_id, store) as captured:
        with captured.task("clean"):
            orders = pd.read_csv("orders.csv")
            orders[orders.qty > 0].to_csv("clean.csv", index=False)
        with captured.task("price"):
            rates = pd.DataFrame({"currency": currencies, "rate": 1.0})
            priced = pd.read_csv("clean.csv").merge(rates, on="currency", how="left")
            captured.label(priced, priced.rate.isna(), check="rate is set", complete=True)


def fill(store: str, runs: int) -> None:
    for number in range(runs):
        with mock.patch.object(layout, "time_ns", lambda ago=runs - number: time.time_ns() - ago * FIVE_MINUTES):
            run(store, f"past {number}", ["EUR", "USD", "CHF"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    os.environ["XRAY_KEEP_DAYS"] = "forever"
    actions: dict[str, Callable[[str, str], object]] = {
        "capture": lambda store, run_id: run(store, run_id, ["EUR", "USD"]),
        "diagnosis": lambda store, _: provenance.diagnose("sales", store=store),
        "list of the latest 10": lambda store, _: list_runs("sales", store, limit=10),
    }
    seconds: dict[tuple[str, int], list[float]] = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        rng = np.random.default_rng(0)
        orders = {"currency": rng.choice(["EUR", "USD", "CHF"], 300), "qty": rng.integers(0, 9, 300)}
        pd.DataFrame(orders).to_csv("orders.csv", index=False)
        for runs in (10, args.runs):
            fill(str(runs), runs)
        for turn in range(args.rounds):
            for runs in (10, args.runs):
                for name, action in actions.items():
                    start = time.perf_counter()
                    action(str(runs), f"today {turn}")
                    seconds.setdefault((name, runs), []).append(time.perf_counter() - start)
    for name in actions:
        few, many = (1000 * statistics.median(seconds[name, runs]) for runs in (10, args.runs))
        print(f"{name}: {few:.0f} ms after 10 runs, {many:.0f} ms after {args.runs:,}")


if __name__ == "__main__":
    main()
