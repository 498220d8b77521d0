"""Hours and punctuality of each aircraft, through a SQLite warehouse."""

import sqlite3
from contextlib import closing

import pandas as pd

MAKERS = {
    "AIRBUS INDUSTRIE": "AIRBUS",
    "MCDONNELL DOUGLAS AIRCRAFT CO": "MCDONNELL DOUGLAS",
    "CANADAIR": "BOMBARDIER INC",
}


def warehouse() -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect("stage/warehouse.db"))


def stage_legs() -> None:
    with warehouse() as db:
        (
            pd.read_csv("landing/legs.csv")
            .drop_duplicates(subset=["flight_date", "carrier", "flight", "origin"], keep="last")
            .dropna(subset=["tailnum"])
            .to_sql("legs", db, index=False)
        )


def stage_planes() -> None:
    with warehouse() as db:
        (
            pd.read_parquet("landing/planes.parquet")
            .assign(maker=lambda d: d["manufacturer"].replace(MAKERS), age=lambda d: (2013 - d["year"]).fillna(12))
            .query("seats >= 50")
            .drop(columns=["manufacturer", "year"])
            .to_sql("planes", db, index=False)
        )


def measure_legs() -> None:
    with warehouse() as db:
        (
            pd.read_sql("SELECT * FROM legs", db)
            .assign(
                hours=lambda d: d["air_time"] / 60,
                late=lambda d: (d["dep_delay"] >= 15).astype(int),
                night=lambda d: ((d["sched_dep_time"] < 700) | (d["sched_dep_time"] >= 2000)).astype(int),
            )
            .to_sql("measured", db, index=False)
        )


def total_by_aircraft() -> None:
    with warehouse() as db:
        (
            pd.read_sql("SELECT * FROM measured", db)
            .groupby("tailnum", as_index=False)
            .agg(
                legs=("hours", "count"),
                hours=("hours", "sum"),
                late=("late", "sum"),
                nights=("night", "sum"),
                longest=("distance", "max"),
            )
            .to_sql("usage", db, index=False)
        )


def publish() -> pd.DataFrame:
    with warehouse() as db:
        usage, planes = pd.read_sql("SELECT * FROM usage", db), pd.read_sql("SELECT * FROM planes", db)
    return (
        usage.merge(planes, on="tailnum", how="inner")
        .assign(inspect=lambda d: (d["age"] > 15) | (d["hours"] > 12))
        .drop(columns=["model", "seats"])
        .round({"hours": 2})
    )


TASKS = [stage_legs, stage_planes, measure_legs, total_by_aircraft, publish]
