"""Airflow DAGs of many shapes. Each exists twice: as NAME, which is watched, and as NAME_plain, which isn't."""

import copy
import sys
from datetime import timedelta

import pandas as pd
from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from airflow.sdk import DAG, BaseOperator, TaskGroup, task
from airflow.sdk.exceptions import AirflowSkipException

import xray_airflow

SHAPES = {}


def shape(mask=(), **options):
    def define(build):
        name = build.__name__
        for dag_id in (f"{name}_plain", name):
            with DAG(dag_id, **options) as dag:
                build()
            SHAPES[dag_id] = dag
        xray_airflow.watch(dag, mask=mask)

    return define


@task
def fine():
    pass


@task
def broken():
    raise RuntimeError


@task
def orders(first=0):
    ids = range(first, first + 200)
    currencies = ["CHF" if i % 10 == 3 else ["EUR", "USD"][i % 2] for i in ids]
    return pd.DataFrame({"id": ids, "currency": currencies, "email": [f"person{i}@example.org" for i in ids]})


@task
def price(frame):
    rates = pd.DataFrame({"currency": ["EUR", "USD"], "rate": [1.0, 0.9]})
    return frame.merge(rates, on="currency", how="left")


@task
def check(frame):
    assert frame.rate.notna().all()


@shape(mask=["email"])
def xcom_frames():
    check(price(orders())) >> fine()


@shape()
def mapped():
    @task
    def gather(frames):
        return pd.concat(list(frames), ignore_index=True)

    check(gather(price.expand(frame=orders.expand(first=[0, 200]))))


@shape()
def classic():
    class Price(BaseOperator):
        def execute(self, context):
            copy.deepcopy(self)
            context["ti"].xcom_push("priced", price.function(context["ti"].xcom_pull("load.orders")))

    def checked(ti):
        check.function(ti.xcom_pull("price", key="priced"))

    with TaskGroup("load"):
        loaded = orders()
    (
        loaded
        >> Price(task_id="price", allow_nested_operators=False)
        >> PythonOperator(task_id="check", python_callable=checked)
    )


@shape()
def retried():
    @task(retries=1, retry_delay=timedelta(0))
    def flaky(frame, ti=None):
        frame = frame.fillna({"rate": 1.0}) if ti.try_number > 1 else frame
        assert frame.rate.notna().all()

    flaky(price(orders()))


@shape()
def skipped():
    @task
    def only_if_complete(frame):
        if frame.rate.isna().any():
            raise AirflowSkipException

    only_if_complete(price(orders())) >> fine()


@shape()
def deferred():
    class Wait(BaseOperator):
        def execute(self, context, event=None):
            if event is None:
                self.defer(trigger=TimeDeltaTrigger(timedelta(0)), method_name="execute")
            check.function(price.function(orders.function()))

    Wait(task_id="wait")


@shape()
def branched():
    task.branch(lambda: "fine", task_id="choose")() >> [fine(), broken()]


@shape()
def short_circuit_beside_a_failure():
    task.short_circuit(lambda: False, task_id="stop")() >> fine()
    broken()


@shape()
def failed_setup():
    setup = broken()
    setup >> fine() >> fine().as_teardown(setups=setup)


@shape()
def failure_handled():
    broken() >> fine.override(trigger_rule="all_done")()


@shape(fail_fast=True)
def fail_fast():
    broken() >> fine()


@shape()
def marked():
    @task.sensor(mode="reschedule", poke_interval=3600)
    def never():
        return False

    never() >> fine()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        SHAPES[name].test()
