"""Airflow's part of `xray doctor`, run as a program. Its last line is its verdict."""

from __future__ import annotations

from importlib import import_module

from airflow.configuration import conf
from airflow.sdk import DAG, BaseOperator

from provenance._graph.urls import without_credentials
from xray_airflow._watch import watch


def examine() -> str:
    for module in ("_capture", "_plugin"):
        import_module(f"xray_airflow.{module}")
    with DAG("doctor") as dag:
        BaseOperator(task_id="trial")
    watch(dag)
    if store := conf.get("xray", "store", fallback=None):
        return f"the plugin loads. Its tasks use the store {without_credentials(store)}, from `[xray] store`."
    return "the plugin loads. Set `[xray] store` if workers and the API server don't share Airflow's home."


if __name__ == "__main__":
    print(examine())
