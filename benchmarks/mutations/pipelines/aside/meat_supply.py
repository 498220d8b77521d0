"""Monthly supply of each meat, with its change on the year."""

import pandas as pd


def collect():
    data = pd.read_csv("landing/production.csv")
    data["date"] = pd.to_datetime(data["date"], format="%Y-%m-%d", errors="coerce")
    data["product"] = data["product"].str.lower().str.replace(" ", "_")
    data["year"] = data["date"].dt.year
    data.to_parquet("stage/production.parquet")


def patch():
    data = pd.read_parquet("stage/production.parquet")
    data.sort_values(["product", "date"], inplace=True)
    data["pounds"] = data.groupby("product")["pounds"].ffill()
    data.dropna(subset=["pounds"], inplace=True)
    data.to_parquet("stage/patched.parquet")


def to_retail():
    data = pd.read_parquet("stage/patched.parquet")
    yields = pd.read_csv("landing/yields.csv")
    data = data.merge(yields, on="product", how="inner")
    data["retail"] = data["pounds"] * data["share"]
    data.loc[(data["family"] == "poultry") & (data["date"].dt.month >= 11), "retail"] *= 0.97
    data.to_parquet("stage/retail.parquet")


def compare_years():
    data = pd.read_parquet("stage/retail.parquet")
    data["year_before"] = data.groupby("product")["retail"].shift(12)
    data["change"] = (data["retail"] / data["year_before"] - 1).fillna(0.0)
    data["peak"] = data.groupby(["product", "year"])["retail"].transform("max")
    data.to_parquet("stage/compared.parquet")


def flag():
    data = pd.read_parquet("stage/compared.parquet")
    data["signal"] = "steady"
    data.loc[data["change"] > 0.08, "signal"] = "glut"
    data.loc[data["change"] < -0.08, "signal"] = "shortage"
    data = data[data["retail"] > 8]
    data.to_parquet("stage/flagged.parquet")


def release():
    data = pd.read_parquet("stage/flagged.parquet")
    data.drop(columns=["pounds", "share", "year_before", "change", "year"], inplace=True)
    return data.round({"retail": 1, "peak": 1})


TASKS = [collect, patch, to_retail, compare_years, flag, release]
