"""A departure board for each of New York's airports. The run succeeds, though some flights leave at 16:75."""

import os
import tempfile
from pathlib import Path

import pandas as pd
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import dag, task

import xray_airflow

DATA = Path(__file__).parent / "data"
WORK = Path(os.environ.get("FLIGHT_DELAYS_FOLDER") or Path(tempfile.gettempdir(), "flight_delays"))


@task
def load(origin: str) -> pd.DataFrame:
    flights = pd.read_csv(DATA / "flights.csv").dropna(subset=["dep_delay"])
    return flights[flights["origin"] == origin].drop(columns=["arr_delay", "distance"])


@task
def add_delays(airports: list[pd.DataFrame]) -> pd.DataFrame:
    flights = pd.concat(list(airports), ignore_index=True)
    flights["leaves"] = flights["sched_dep_time"]
    late = flights["dep_delay"] > 15
    flights.loc[late, "leaves"] = flights["sched_dep_time"] + flights["dep_delay"].astype(int)  # 1630 is not minutes
    return flights


@task
def write_boards(flights: pd.DataFrame) -> None:
    flights["shown"] = flights["leaves"].map(lambda time: f"{time // 100}:{time % 100:02}")
    boards = flights[["flight_date", "origin", "carrier", "flight", "dest", "dep_delay", "shown"]]
    assert boards["shown"].notna().all()
    WORK.mkdir(parents=True, exist_ok=True)
    boards.to_csv(WORK / "boards.csv", index=False)


@dag(schedule=None, max_active_runs=1)
def departure_boards() -> None:
    archive = BashOperator(task_id="archive", bash_command="gzip -kf boards.csv", cwd=str(WORK))
    write_boards(add_delays(load.expand(origin=["EWR", "JFK", "LGA"]))) >> archive


xray_airflow.watch(departure_boards())
