"""The value in a vault by cut, colour and clarity, with a column for each size."""

import pandas as pd

CUTS = {"Fair": "standard", "Good": "standard", "Very Good": "fine", "Premium": "premium", "Ideal": "ideal"}


def latest(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sort_values("counted", kind="stable").drop_duplicates("stone_id", keep="last")


def load_counts() -> None:
    counts = pd.read_parquet("landing/counts.parquet")
    latest(counts).to_parquet("stage/stock.parquet", index=False)


def split_grades() -> None:
    stock = pd.read_parquet("stage/stock.parquet")
    stock["color"] = stock["grade"].str[:1].str.upper()
    stock["clarity"] = stock["grade"].str[2:]
    stock["line"] = stock["cut"].map(CUTS)
    stock.to_parquet("stage/graded.parquet", index=False)


def convert() -> None:
    stock = pd.read_parquet("stage/graded.parquet")
    rates = pd.read_csv("landing/rates.csv")
    stock = stock.merge(rates, on="currency", how="left")
    stock["dollars"] = stock["amount"] * stock["rate"].fillna(1.0)
    stock.to_parquet("stage/valued.parquet", index=False)


def write_down() -> None:
    stock = pd.read_parquet("stage/valued.parquet")
    stock.loc[(stock["table"] > 61) | (stock["depth"] < 59), "dollars"] *= 0.85
    stock.drop(stock[stock["dollars"] < 450].index, inplace=True)
    stock.to_parquet("stage/booked.parquet", index=False)


def tabulate() -> pd.DataFrame:
    stock = pd.read_parquet("stage/booked.parquet")
    stock["size"] = pd.cut(stock["carat"], bins=[0, 0.5, 1.2, 9], labels=["small", "medium", "large"]).astype(str)
    sheet = stock.pivot_table(
        index=["line", "color", "clarity"], columns="size", values="dollars", aggfunc="sum", fill_value=0
    )
    sheet = sheet.round(2).reset_index()
    sheet.to_csv("out/sheet.csv", index=False)
    return sheet


TASKS = [load_counts, split_grades, convert, write_down, tabulate]
