"""Which refunds an auditor should look at. Written with eval, query and indexes."""

import pandas as pd


def read_returns() -> None:
    returns = pd.read_csv("landing/returns.csv").dropna(subset=["store", "amount"])
    returns["units"] = returns["units"].fillna(1)
    returns["reason"] = returns["reason"].fillna(99)
    returns.to_parquet("stage/returns.parquet")


def add_reasons() -> None:
    reasons = pd.read_csv("landing/reasons.csv", index_col="reason")
    returns = pd.read_parquet("stage/returns.parquet").join(reasons, on="reason")
    returns["fault"] = returns["fault"].fillna("unknown")
    returns.to_parquet("stage/reasons.parquet")


def work_out_loss() -> None:
    returns = pd.read_parquet("stage/reasons.parquet")
    returns = returns.eval("unit_price = amount / units")
    returns["restocking"] = returns["units"].clip(upper=40) * 0.75
    returns.loc[returns["fault"] == "customer", "restocking"] = 0.0
    returns["loss"] = (returns["amount"] * 0.3 + returns["restocking"]).round(2)
    returns.to_parquet("stage/losses.parquet")


def compare_with_store() -> None:
    returns = pd.read_parquet("stage/losses.parquet")
    usual = returns.groupby("store")["unit_price"].median().rename("usual").reset_index()
    returns = returns.merge(usual, on="store")
    returns["dear"] = returns["unit_price"] > 2 * returns["usual"]
    returns.to_parquet("stage/compared.parquet")


def score(row) -> int:
    points = 3 if row.dear else 0
    if row.units >= 50 and row.fault != "supplier":
        points += 2
    return points


def shortlist() -> pd.DataFrame:
    returns = pd.read_parquet("stage/compared.parquet").query("amount > 25")
    returns["points"] = [score(row) for row in returns.itertuples()]
    return returns.sort_values("loss", ascending=False)[["return_id", "store", "fault", "loss", "points"]]


TASKS = [read_returns, add_reasons, work_out_loss, compare_with_store, shortlist]
