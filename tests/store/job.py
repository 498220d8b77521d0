"""A job of two tasks, whose second finds no rate for CHF. As a program it dies at one write to the store."""

import itertools
import os
import signal
import sys
import traceback
from pathlib import Path

import numpy as np
import pandas as pd

import provenance
from provenance._store.files import Files


def write_inputs():
    currency = np.random.default_rng(0).choice(["EUR", "USD", "CHF"], 300)
    pd.DataFrame({"id": range(300), "currency": currency}).to_parquet("orders.parquet")
    pd.DataFrame({"currency": ["USD", "EUR"], "rate": [1.0, 1.25]}).to_csv("rates.csv", index=False)


def run(store, run_id="1", pipeline="sales", rates="rates.csv"):
    with provenance.capture(pipeline, run_id, store) as captured:
        with captured.task("clean"):
            pd.read_parquet("orders.parquet").tail(280).to_csv("clean.csv", index=False)
        with captured.task("price"):
            priced = pd.read_csv("clean.csv").merge(pd.read_csv(rates), on="currency", how="left")
            captured.label(priced, priced.id < 0, check="id is positive", complete=True)
            captured.label(priced, priced.rate.isna(), check="rate is set", complete=True)
    return priced


def at_write(number, act):
    """A stand-in for `Files._put`, which acts when that write's content is ready and not yet in place."""
    put, turns = Files._put, itertools.count()

    def faulty(self, path, here, there, size):
        if next(turns) == number:
            return put(self, path, lambda aside: (here(aside), act()), lambda _: act(), size)
        return put(self, path, here, there, size)

    return faulty, turns


def die_at_each_write(stores):
    """Forks before any store is opened, since a forked process can't use its parent's connections."""
    for number, store in enumerate(stores):
        if (child := os.fork()) == 0:
            Files._put, _ = at_write(number, lambda: os.kill(os.getpid(), signal.SIGKILL))
            try:
                run(store)
            except BaseException:  # noqa: BLE001
                traceback.print_exc()
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, number


def write_at_once(store, count):
    children = []
    for number in range(count):
        if (child := os.fork()) == 0:
            with provenance.capture("sales", "1", store) as captured, captured.task(f"part {number}"):
                pd.read_parquet("orders.parquet").iloc[number::count].to_csv(Path("parts", f"{number:02}.csv"))
            os._exit(0)
        children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * count


if __name__ == "__main__":
    provenance.capture  # noqa: B018 - imported once, for all the children
    if sys.argv[1] == "die":
        die_at_each_write(sys.argv[2:])
    else:
        write_at_once(sys.argv[2], int(sys.argv[3]))
