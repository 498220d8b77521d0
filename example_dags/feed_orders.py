"""Waits for the last hour's orders, replicates them and adds them up. Trigger it with `cut_short` to see it fail."""

import os
from pathlib import Path

import pandas as pd
from airflow.sdk import DAG, task
from feed_sender import send

import xray_airflow

WORK = Path(os.environ.get("AIRFLOW_HOME", "~/airflow"), "work", "orders").expanduser()


@task
def play_the_sender(params=None, dag_run=None) -> None:
    send(WORK, dag_run.data_interval_end or dag_run.run_after, cut_short=params["cut_short"])


@task
def add_up(paths: list[str]) -> None:
    orders = pd.concat(map(pd.read_csv, paths))
    orders.groupby("biller").amount.sum().to_csv(WORK / "billed.csv")


with DAG("feed_orders", schedule=None, params={"cut_short": False}, max_active_runs=1) as dag:
    wait = xray_airflow.FeedSensor(task_id="wait_for_orders", config=WORK / "feeds.toml", poke_interval=2, timeout=6)
    replicate = xray_airflow.ReplicationOperator(task_id="replicate", config=WORK / "feeds.toml")
    play_the_sender() >> wait >> replicate >> add_up(wait.output)

xray_airflow.watch(dag)
