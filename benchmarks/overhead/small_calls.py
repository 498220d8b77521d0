"""What capture adds to code that makes many small calls, where its fixed cost for each call shows most.

    python small_calls.py [--rows 5000] [--rounds 5]

Figures are the best CPU times of the rounds, saving included.
"""

import argparse
import contextlib
import tempfile
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

import provenance


def apply_to_rows(frame: pd.DataFrame) -> None:
    frame["total"] = frame.apply(lambda row: row["qty"] * row["price"], axis=1)


def build_from_rows(frame: pd.DataFrame) -> None:
    pd.DataFrame([{"id": row["id"], "total": row["qty"] * row["price"]} for _, row in frame.iterrows()])


def write_by_at(frame: pd.DataFrame) -> None:
    for label, row in frame.iterrows():
        frame.at[label, "price"] = row["price"] * 2


def write_by_loc(frame: pd.DataFrame) -> None:
    for label in frame.index:
        frame.loc[label, "price"] = frame.loc[label, "price"] * 2


def tiny_filters(frame: pd.DataFrame) -> None:
    for number in frame["id"]:
        frame[frame["id"] == number]["price"].sum()


def seconds(job: Callable[[pd.DataFrame], None], rows: int, captured: bool) -> float:
    frame = pd.DataFrame({"id": np.arange(rows), "qty": np.arange(rows) % 7, "price": np.arange(rows) / 4})
    with tempfile.TemporaryDirectory() as store:
        start = time.process_time()
        with provenance.capture("calls", store=store) if captured else contextlib.nullcontext():
            provenance.source("frame", frame)
            job(frame)
        return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for job in (apply_to_rows, build_from_rows, write_by_at, write_by_loc, tiny_filters):
        rounds = [(seconds(job, args.rows, False), seconds(job, args.rows, True)) for _ in range(args.rounds)]
        plain, captured = map(min, zip(*rounds, strict=True))
        print(f"{job.__name__:<16} {captured / plain:.1f}x  +{(captured - plain) / args.rows * 1e6:.0f} µs a row")


if __name__ == "__main__":
    main()
