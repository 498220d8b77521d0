"""Flights from New York, with their airlines and destinations. On this real data, one check fails."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

import provenance

DATA = Path(__file__).parent / "data"


def run_tasks(run: provenance.Run, work: Path) -> None:
    with run.task("clean_flights"):
        flights = pd.read_csv(DATA / "flights.csv")
        flights = flights.dropna(subset=["dep_delay"])  # cancelled
        flights["late"] = flights["dep_delay"] > 15
        flights.to_csv(work / "departed.csv", index=False)

    with run.task("load_airports"):
        airports = pd.read_csv(DATA / "airports.csv")
        airports = airports.rename(columns={"faa": "dest", "name": "dest_name"})

    with run.task("add_airlines"):
        flights = pd.read_csv(work / "departed.csv")
        airlines = pd.read_csv(DATA / "airlines.csv")
        flights = flights.merge(airlines, on="carrier", how="left")
        flights.to_parquet(work / "with_airlines.parquet")

    with run.task("add_destinations"):
        flights = pd.read_parquet(work / "with_airlines.parquet")
        flights = flights.merge(airports, on="dest", how="left")
        flights = flights.sort_values(["flight_date", "origin", "sched_dep_time"])
        flights.to_parquet(work / "enriched.parquet", index=False)

    with run.task("validate"):
        flights = pd.read_parquet(work / "enriched.parquet")
        for column, check in [("airline", "airline is known"), ("dest_name", "destination is known")]:
            run.label(flights, flights[column].isna(), check=check, columns=[column], complete=True)
