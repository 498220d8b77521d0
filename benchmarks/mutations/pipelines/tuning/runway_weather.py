"""Hourly runway conditions at three airports, each of which sends its own file."""

import numpy as np
import pandas as pd


def gather():
    feeds = []
    for station in ("ewr", "jfk", "lga"):
        feed = pd.read_parquet(f"landing/{station}.parquet")
        feed["station"] = station.upper()
        feeds.append(feed)
    pd.concat(feeds, ignore_index=True).to_parquet("stage/hours.parquet")


def convert():
    w = pd.read_parquet("stage/hours.parquet")
    w["celsius"] = ((w["temp"] - 32) * 5 / 9).round(1)
    w["knots"] = w["wind_speed"].fillna(8) * 0.869
    w["visib"] = w["visib"].clip(upper=8)
    w.to_parquet("stage/metric.parquet")


def look_back():
    w = pd.read_parquet("stage/metric.parquet").sort_values(["station", "at"])
    by_station = w.groupby("station")
    w["cooling"] = by_station["celsius"].shift(1) - w["celsius"]
    w["gust"] = by_station["knots"].rolling(3, min_periods=1).max().reset_index(level=0, drop=True)
    w.to_parquet("stage/trends.parquet")


def compare_with_day():
    w = pd.read_parquet("stage/trends.parquet")
    w["day"] = w["at"].dt.day
    w["anomaly"] = w["celsius"] - w.groupby(["station", "day"])["celsius"].transform("mean")
    w.to_parquet("stage/compared.parquet")


def classify():
    w = pd.read_parquet("stage/compared.parquet")
    limits = pd.read_csv("landing/limits.csv").set_index("station")["crosswind"]
    w["limit"] = w["station"].map(limits)
    poor = (w["visib"] < 5) | (w["precip"] > 0)
    w["state"] = np.select([w["gust"] > w["limit"], poor], ["windy", "poor"], default="open")
    w.to_parquet("stage/classified.parquet")


def bulletin():
    w = pd.read_parquet("stage/classified.parquet")
    w = w[w["at"].dt.hour >= 5]
    return w[["reading_id", "station", "at", "state", "cooling", "anomaly"]].round({"cooling": 1, "anomaly": 1})


TASKS = [gather, convert, look_back, compare_with_day, classify, bulletin]
