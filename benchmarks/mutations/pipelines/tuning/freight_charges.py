"""Freight for each order, from its lines. Small functions are piped together."""

import numpy as np
import pandas as pd

PER_UNIT = {"AIR": 2.4, "REG AIR": 2.0, "RAIL": 0.7, "TRUCK": 0.9, "SHIP": 0.5, "MAIL": 1.2, "FOB": 0.3}
FREE_DAYS = 90


def with_weight(lines: pd.DataFrame) -> pd.DataFrame:
    bulky = lines["container"].str.split().str[0].isin(["JUMBO", "LG"])
    return lines.assign(weight=lines["quantity"] * lines["size"].where(~bulky, lines["size"] * 1.5) / 10)


def with_freight(lines: pd.DataFrame) -> pd.DataFrame:
    return lines.assign(freight=np.maximum(lines["weight"] * lines["mode"].map(PER_UNIT), 4.0))


def collect_lines() -> None:
    lines = pd.read_csv("landing/lines.csv", parse_dates=["ship_date"])
    lines = lines.loc[lines["quantity"] >= 3]
    lines.to_parquet("stage/lines.parquet")


def weigh() -> None:
    parts = pd.read_parquet("landing/parts.parquet")
    lines = pd.read_parquet("stage/lines.parquet").merge(parts, on="part_id", how="left")
    lines.pipe(with_weight).to_parquet("stage/weighed.parquet")


def rate() -> None:
    lines = pd.read_parquet("stage/weighed.parquet").pipe(with_freight)
    lines.to_parquet("stage/rated.parquet")


def add_waiting() -> None:
    orders = pd.read_parquet("landing/orders.parquet")
    lines = pd.read_parquet("stage/rated.parquet").merge(orders, on="order_id")
    lines["waited"] = (lines["ship_date"] - lines["order_date"]).dt.days
    lines["refund"] = (lines["freight"] * 0.25).where(lines["waited"] > FREE_DAYS, 0.0)
    lines.to_parquet("stage/waited.parquet")


def invoice() -> pd.DataFrame:
    lines = pd.read_parquet("stage/waited.parquet")
    orders = lines.groupby(["order_id", "priority"], as_index=False).agg(
        freight=("freight", "sum"), refund=("refund", "sum"), slowest=("waited", "max")
    )
    orders["handling"] = np.where(orders["priority"] == "1-URGENT", 12.0, 5.0)
    return orders.round(2)


TASKS = [collect_lines, weigh, rate, add_waiting, invoice]
