"""A small shop's pipeline, whose tasks and inputs a test can replace one at a time."""

import json
from contextlib import chdir
from importlib import resources

import duckdb
import jsonschema
import numpy as np
import pandas as pd

import provenance

SCHEMA = json.loads(resources.files("provenance._report").joinpath("schema.json").read_text())
RATES = pd.DataFrame({"currency": ["EUR", "USD", "GBP", "CHF"], "rate": [1.0, 0.9, 1.2, 1.05]})


def orders(seed=0, rows=1500):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(rows) + seed * rows,
            "shop": random.choice([f"shop {n}" for n in range(12)], rows),
            "week": random.integers(1, 30, rows),
            "currency": random.choice(RATES.currency, rows, p=[0.5, 0.3, 0.14, 0.06]),
            "qty": random.integers(0, 9, rows),
            "price": random.uniform(5, 60, rows).round(2),
        }
    )


def clean(frame):
    return frame[frame.qty > 0]


def convert(frame):
    return frame.merge(pd.read_csv("rates.csv"), on="currency", how="left")


def charge(frame):
    frame["fee"] = np.where(frame.qty >= 6, 0.0, 4.5)
    frame["total"] = frame.qty * frame.price * frame.rate + frame.fee
    return frame


def publish(frame):
    return frame[["id", "shop", "week", "total"]]


def weekly(frame):
    return frame.groupby(["shop", "week"], as_index=False).agg(total=("total", "sum"))


class Shop:
    def __init__(self, folder):
        self.folder, self.store = folder, str(folder / "store")

    def run(self, run_id, check, feed=None, rates=RATES, options=None, **tasks):
        """`check` is given the run and the final frame."""
        (orders() if feed is None else feed).to_csv(self.folder / "orders.csv", index=False)
        rates.to_csv(self.folder / "rates.csv", index=False)
        tasks = {"clean": clean, "convert": convert, "charge": charge, "publish": publish} | tasks
        with chdir(self.folder), provenance.capture("shop", run_id=run_id, store=self.store, **(options or {})) as run:
            with run.task("load"):
                pd.read_csv("orders.csv").to_parquet(previous := "load.parquet")
            for name, task in tasks.items():
                with run.task(name):
                    frame = task(pd.read_parquet(previous))
                    frame.to_parquet(previous := f"{name}.parquet")
            check(run, frame)

    def correct(self, feed=None, publish=publish):
        frame = clean(orders() if feed is None else feed).merge(RATES, on="currency", how="left")
        return publish(charge(frame))

    def audit(self, publish=publish):
        """A check against the correct result, that labels wrong totals and missing rows."""
        expected = self.correct(publish=publish)
        key = ["id"] if "id" in expected else ["shop", "week"]
        totals = {row[:-1]: row[-1] for row in expected[[*key, "total"]].itertuples(index=False)}

        def check(run, frame):
            rows = list(zip(*(frame[name].tolist() for name in [*key, "total"]), strict=True))
            wrong = np.array([not np.isclose(totals.get(row[:-1], -1), row[-1]) for row in rows])
            run.label(frame, wrong, check="total is right", complete=True)
            if lost := sorted(totals.keys() - {row[:-1] for row in rows}):
                run.label_missing(frame, pd.DataFrame(lost, columns=key), check="nothing is lost")

        return check

    def run_yesterday(self, check="total is right", **tasks):
        self.run("sunday", lambda run, f: run.label(f, np.zeros(len(f), bool), check=check), orders(1), **tasks)

    def diagnose(self, run_id="monday", **options):
        report = provenance.diagnose("shop", run_id, self.store, **options).to_dict()
        jsonschema.validate(report, SCHEMA)
        return report


def selects(finding, frame):
    """The ids that DuckDB selects with the finding's SQL."""
    connection = duckdb.connect()
    connection.register("step", frame.astype({name: object for name in frame if frame[name].dtype.kind == "O"}))
    return {id_ for (id_,) in connection.execute(f"SELECT id FROM step WHERE {finding['predicate']['sql']}").fetchall()}


def gist(finding):
    return finding["task"], finding["step"]["operation"], finding["predicate"]["text"]
