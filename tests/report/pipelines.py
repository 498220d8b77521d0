"""Small real pipelines, captured into a store."""

import io

import numpy as np
import pandas as pd

import provenance

RATES = {"EUR": 1.1, "USD": 1.0, "GBP": 1.3}


def orders(rows=600, currencies=("EUR", "USD", "GBP", "CHF")):
    random = np.random.default_rng(0)
    shares = np.array([10, 10, 10, 3][: len(currencies)])
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 2**60,
            "email": [f"secret-{number}@example.com" for number in range(rows)],
            "shop": random.choice(["north", "south", "east", "west"], rows),
            "currency": random.choice(currencies, rows, p=shares / shares.sum()),
            "qty": random.integers(0, 9, rows),
            "price": random.gamma(2, 20, rows).round(2),
            "placed": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 90, rows), "D"),
        }
    )


def sales(store, folder, run_id="monday", *, given=None, fill=None, pipeline="sales", **options):
    """Orders in CHF find no rate. With `fill`, they get that one, and the check passes."""
    (orders() if given is None else given).to_parquet(folder / "orders.parquet")
    with provenance.capture(pipeline, run_id=run_id, store=store, **options) as run:
        with run.task("clean"):
            frame = pd.read_parquet(folder / "orders.parquet")
            frame[frame["qty"] > 0].to_parquet(folder / "clean.parquet")
        with run.task("rates"):
            rates = pd.DataFrame({"currency": list(RATES), "rate": list(RATES.values())})
        with run.task("price"):
            priced = pd.read_parquet(folder / "clean.parquet").merge(rates, on="currency", how="left")
            if fill is not None:
                priced["rate"] = priced["rate"].fillna(fill)
            priced["price"] = priced["price"] * priced["rate"]
            priced.to_parquet(folder / "priced.parquet")
        with run.task("check"):
            priced = pd.read_parquet(folder / "priced.parquet")
            run.label(priced, priced["rate"].isna(), check="rate is set", columns=["rate"], complete=True)
        with run.task("archive"):
            pd.read_parquet(folder / "clean.parquet").head(20).to_csv(folder / "archive.csv")
    return priced


def estate(store, branches=11, depth=5, rows=2000):
    """`branches * depth + 5` tasks: chains that meet in a total. The third task of the fourth chain spoils its rows."""
    given = orders(rows).drop(columns="email")
    with provenance.capture("estate", run_id="1", store=store) as run:
        with run.task("extract"):
            run.source("orders", given)
            given = given[given["qty"] > 0]
        ends = []
        for branch in range(branches):
            part = given
            for level in range(depth):
                with run.task(f"region_{branch}.stage_{level}"):
                    part = part.assign(stage=level) if level else part[part["id"] % branches == branch]
                    if (branch, level) == (3, 2):
                        part["price"] = part["price"].where(part["shop"] != "east", -1000 * part["price"])
            ends.append(part)
        with run.task("combine"):
            lines = pd.concat(ends, ignore_index=True)
        with run.task("by_day"):
            days = lines.groupby(["placed", "shop"], as_index=False)["price"].sum()
        with run.task("by_currency"):
            lines.groupby("currency", as_index=False)["qty"].sum().to_csv(io.StringIO())
        with run.task("check"):
            run.label(days, days["price"] < 0, check="price is positive", complete=True)
