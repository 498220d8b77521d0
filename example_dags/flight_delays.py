"""Delays of flights from New York, by the destination's time zone. On this real data, `validate` fails."""

import os
import tempfile
from pathlib import Path

import pandas as pd
from airflow.sdk import DAG, task

import xray_airflow

DATA = Path(__file__).parent / "data"
WORK = Path(os.environ.get("FLIGHT_DELAYS_FOLDER") or Path(tempfile.gettempdir(), "flight_delays"))


@task
def clean_flights() -> str:
    flights = pd.read_csv(DATA / "flights.csv")
    flights = flights.dropna(subset=["dep_delay"])  # cancelled
    flights["late"] = flights["dep_delay"] > 15
    WORK.mkdir(parents=True, exist_ok=True)
    flights.to_csv(WORK / "departed.csv", index=False)
    return str(WORK / "departed.csv")


@task
def load_airports() -> pd.DataFrame:
    airports = pd.read_csv(DATA / "airports.csv")
    return airports.rename(columns={"faa": "dest", "name": "dest_name"})


@task
def add_airlines(path: str) -> str:
    flights = pd.read_csv(path)
    airlines = pd.read_csv(DATA / "airlines.csv")
    flights = flights.merge(airlines, on="carrier", how="left")
    flights.to_parquet(WORK / "with_airlines.parquet")
    return str(WORK / "with_airlines.parquet")


@task
def add_destinations(path: str, airports: pd.DataFrame) -> str:
    flights = pd.read_parquet(path)
    flights = flights.merge(airports, on="dest", how="left")
    flights = flights.sort_values(["flight_date", "origin", "sched_dep_time"])
    flights.to_parquet(WORK / "enriched.parquet", index=False)
    return str(WORK / "enriched.parquet")


@task
def validate(path: str) -> str:
    import great_expectations as gx  # it takes seconds, and the scheduler parses this file all day
    import great_expectations.expectations as gxe

    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("pandas").add_dataframe_asset("flights")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": pd.read_parquet(path)})
    expectations = [
        gxe.ExpectColumnValuesToNotBeNull(column="airline", description="airline is known"),
        gxe.ExpectColumnValuesToNotBeNull(column="dest_name", description="destination is known"),
    ]
    if not batch.validate(gx.ExpectationSuite("flights", expectations)).success:
        raise ValueError("The flights failed validation.")
    return path


@task
def publish(path: str) -> None:
    delays = pd.read_parquet(path).groupby("tzone").agg(flights=("late", "size"), late=("late", "mean"))
    delays.to_csv(WORK / "delays.csv")


with DAG("flight_delays", schedule=None, max_active_runs=1) as dag:
    publish(validate(add_destinations(add_airlines(clean_flights()), load_airports())))

xray_airflow.watch(dag)
