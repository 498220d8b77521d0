"""Daily heating demand in two cities. Tasks hand their frames on in memory."""

import pandas as pd

results: dict[str, pd.DataFrame] = {}


def read_seattle() -> None:
    readings = pd.read_csv("landing/seattle.csv")
    readings["at"] = pd.to_datetime(readings["date"], format="%Y/%m/%d %H:%M", errors="coerce")
    readings["celsius"] = (readings["temp"] - 32) / 1.8
    results["seattle"] = readings.assign(city="Seattle")


def read_san_francisco() -> None:
    readings = pd.read_parquet("landing/san_francisco.parquet")
    readings["celsius"] = readings["tenths"] / 10
    results["san_francisco"] = readings.assign(city="San Francisco")


def combine() -> None:
    columns = ["reading_id", "city", "at", "celsius"]
    readings = pd.concat([results["seattle"][columns], results["san_francisco"][columns]], ignore_index=True)
    results["readings"] = readings[readings["celsius"].between(-30, 45)]


def hourly_demand() -> None:
    readings = results["readings"].copy()
    readings["day"] = readings["at"].dt.normalize()
    readings["hour"] = readings["at"].dt.hour
    readings["shortfall"] = (15.5 - readings["celsius"]).clip(lower=0)
    readings["demand"] = readings["shortfall"].where(readings["hour"].between(6, 22), readings["shortfall"] * 0.6)
    readings["cold"] = readings["celsius"] < 6
    results["hourly"] = readings


def daily_demand() -> None:
    days = results["hourly"].groupby(["city", "day"])
    results["daily"] = days.agg(demand=("demand", "sum"), low=("celsius", "min"), cold=("cold", "sum")).reset_index()


def bill() -> pd.DataFrame:
    daily = results["daily"].assign(month=lambda d: d["day"].dt.month)
    daily = daily.merge(pd.read_csv("landing/tariffs.csv"), on=["city", "month"], how="left")
    daily["cost"] = daily["demand"] * daily["tariff"]
    daily.loc[daily["cold"] >= 8, "cost"] += 2.5
    return daily[["city", "day", "low", "cost"]].round({"low": 1, "cost": 2})


TASKS = [read_seattle, read_san_francisco, combine, hourly_demand, daily_demand, bill]
