"""Delays at each airport by day and shift, against the weather."""

import numpy as np
import pandas as pd

REGIONAL = ["EV", "9E", "MQ", "YV"]


def clean_weather():
    weather = pd.read_csv("landing/weather.csv")
    weather["flight_date"] = pd.to_datetime(weather[["year", "month", "day"]])
    weather["knots"] = weather["wind_speed"].fillna(8) * 0.869
    weather["poor"] = ((weather["visib"] < 8) | (weather["knots"] > 12)).astype(int)
    weather[["origin", "flight_date", "hour", "knots", "poor"]].to_csv("stage/weather.csv", index=False)


def clean_departures():
    departures = pd.read_parquet("landing/departures.parquet")
    departures["hour"] = departures["scheduled"].str[:2].astype(int)
    departures = departures[departures["dep_delay"].notna()]
    departures.to_csv("stage/departures.csv", index=False)


def drop_regional():
    departures = pd.read_csv("stage/departures.csv")
    short_hop = departures["carrier"].isin(REGIONAL) & (departures["distance"] < 400)
    departures[~short_hop].to_csv("stage/mainline.csv", index=False)


def match_weather():
    departures = pd.read_csv("stage/mainline.csv")
    weather = pd.read_csv("stage/weather.csv")
    matched = departures.merge(weather, how="left", on=["origin", "flight_date", "hour"])
    matched.to_csv("stage/matched.csv", index=False)


def attribute():
    rows = pd.read_csv("stage/matched.csv")
    rows["minutes"] = rows["dep_delay"].clip(0, 120)
    rows["weather_minutes"] = np.where(rows["poor"] == 1, rows["minutes"] * 0.5, 0)
    rows["shift"] = rows["hour"] // 2
    rows.to_csv("stage/attributed.csv", index=False)


def summarise():
    rows = pd.read_csv("stage/attributed.csv")
    summary = rows.groupby(["origin", "flight_date", "shift"], as_index=False).agg(
        departures=("flight_id", "count"), minutes=("minutes", "mean"), weather_minutes=("weather_minutes", "sum")
    )
    summary = summary.round(2)
    summary.to_csv("out/summary.csv", index=False)
    return summary


TASKS = [clean_weather, clean_departures, drop_regional, match_weather, attribute, summarise]
