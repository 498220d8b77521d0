"""What each delayed flight may cost in passenger claims."""

import numpy as np
import pandas as pd


def load_flights() -> None:
    flights = pd.read_csv("landing/flights.csv")
    flights["flight_date"] = pd.to_datetime(flights["flight_date"], format="%d/%m/%Y", errors="coerce")
    flights["carrier"] = flights["carrier"].str.strip().str.upper()
    flights.to_parquet("stage/flights.parquet")


def keep_flown() -> None:
    flights = pd.read_parquet("stage/flights.parquet")
    flown = flights[flights["arr_delay"].notna() & (flights["distance"] >= 200)]
    flown.to_parquet("stage/flown.parquet")


def add_seats() -> None:
    flights = pd.read_parquet("stage/flown.parquet")
    planes = pd.read_csv("landing/planes.csv", usecols=["tailnum", "manufacturer", "seats"])
    flights = flights.merge(planes, on="tailnum", how="left")
    flights["seats"] = flights["seats"].fillna(120)
    flights.to_parquet("stage/seated.parquet")


def grade() -> None:
    flights = pd.read_parquet("stage/seated.parquet")
    flights["band"] = np.where(flights["distance"] > 1500, "long", "short")
    flights["per_head"] = 0.0
    flights.loc[flights["arr_delay"] > 15, "per_head"] = 12.5
    flights.loc[(flights["arr_delay"] > 15) & (flights["band"] == "long"), "per_head"] = 30.0
    flights["load"] = np.where(flights["flight_date"].dt.dayofweek >= 5, 0.7, 0.85)
    flights.to_parquet("stage/graded.parquet")


def price() -> None:
    flights = pd.read_parquet("stage/graded.parquet")
    airlines = pd.read_csv("landing/airlines.csv")
    flights = pd.merge(flights, airlines, on="carrier", how="inner")
    flights["passengers"] = (flights["seats"] * flights["load"]).round()
    flights["claims"] = (flights["passengers"] * flights["per_head"]).clip(upper=6000)
    flights.to_parquet("stage/priced.parquet")


def publish() -> pd.DataFrame:
    flights = pd.read_parquet("stage/priced.parquet")
    report = flights[["flight_id", "flight_date", "airline", "origin", "passengers", "claims"]]
    report.to_csv("out/claims.csv", index=False)
    return report


TASKS = [load_flights, keep_flown, add_seats, grade, price, publish]
