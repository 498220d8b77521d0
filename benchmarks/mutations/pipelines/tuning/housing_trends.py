"""Monthly state of each Texas housing market."""

import pandas as pd


def extract() -> None:
    df = pd.read_csv("landing/sales.csv", na_values=["-1"])
    df.rename(columns={"median": "median_price"}, inplace=True)
    df.dropna(subset=["sales"], inplace=True)
    df.to_parquet("stage/sales.parquet", index=False)


def fill_gaps() -> None:
    df = pd.read_parquet("stage/sales.parquet")
    df.sort_values(["city", "year", "month"], inplace=True)
    df["listings"] = df.groupby("city")["listings"].ffill()
    df.fillna({"inventory": 6.0}, inplace=True)
    df.to_parquet("stage/filled.parquet", index=False)


def add_trend() -> None:
    df = pd.read_parquet("stage/filled.parquet")
    df["average_price"] = df["volume"] / df["sales"]
    df["quarter_sales"] = df.groupby("city")["sales"].transform(lambda s: s.rolling(3, min_periods=1).sum())
    df["year_to_date"] = df.groupby(["city", "year"])["sales"].cumsum()
    df.to_parquet("stage/trend.parquet", index=False)


def rate_markets() -> None:
    df = pd.read_parquet("stage/trend.parquet")
    df["market"] = "balanced"
    df.loc[df["inventory"] < 4, "market"] = "sellers"
    df.loc[(df["inventory"] > 8) & (df["listings"] > 800), "market"] = "buyers"
    df["premium"] = (df["average_price"] - df["median_price"]).clip(lower=0, upper=60000)
    df.to_parquet("stage/rated.parquet", index=False)


def load() -> pd.DataFrame:
    df = pd.read_parquet("stage/rated.parquet")
    df.query("quarter_sales >= 100", inplace=True)
    df.drop(columns=["volume", "inventory", "median_price", "sales"], inplace=True)
    df.reset_index(drop=True, inplace=True)
    df.to_csv("out/markets.csv", index=False)
    return df


TASKS = [extract, fill_gaps, add_trend, rate_markets, load]
