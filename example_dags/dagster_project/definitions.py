"""Delays of flights from New York, by airport. On this real data, a check passes for LGA and fails for the others."""

from pathlib import Path

import dagster as dg
import pandas as pd

import xray_dagster

DATA = Path(__file__).resolve().parent.parent / "data"
by_origin = dg.StaticPartitionsDefinition(["EWR", "JFK", "LGA"])


@dg.asset
def airports() -> pd.DataFrame:
    return pd.read_csv(DATA / "airports.csv").rename(columns={"faa": "dest", "name": "dest_name"})


@dg.asset(partitions_def=by_origin)
def departures(context: dg.AssetExecutionContext) -> pd.DataFrame:
    flights = pd.read_csv(DATA / "flights.csv")
    flights = flights[flights["origin"] == context.partition_key]
    flights = flights.dropna(subset=["dep_delay"])  # cancelled
    return flights.assign(late=flights["dep_delay"] > 15)


@dg.asset(partitions_def=by_origin)
def routes(departures: pd.DataFrame, airports: pd.DataFrame) -> pd.DataFrame:
    return departures.merge(airports, on="dest", how="left")


@dg.asset(partitions_def=by_origin)
def timetable(routes: pd.DataFrame) -> pd.DataFrame:
    airlines = pd.read_csv(DATA / "airlines.csv")
    return routes.merge(airlines, on="carrier", how="left").sort_values(["flight_date", "sched_dep_time"])


@dg.asset_check(asset=timetable, blocking=True, partitions_def=by_origin)
def destination_is_known(timetable: pd.DataFrame) -> dg.AssetCheckResult:
    unknown = timetable["dest_name"].isna()
    return dg.AssetCheckResult(passed=not unknown.any())


@dg.asset(partitions_def=by_origin)
def delays(timetable: pd.DataFrame) -> pd.DataFrame:
    return timetable.groupby("tzone").agg(flights=("late", "size"), late=("late", "mean"))


defs = dg.Definitions(
    assets=[airports, departures, routes, timetable, delays],
    asset_checks=[destination_is_known],
    jobs=[
        dg.define_asset_job("prepare", [airports, departures, routes]),
        dg.define_asset_job("publish", [timetable, delays]),
    ],
    executor=dg.in_process_executor,
)

defs = xray_dagster.watch(defs, pipeline="flights")
