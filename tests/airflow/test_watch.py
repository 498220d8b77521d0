"""What `watch` does to a DAG as it is parsed."""

import textwrap

import pytest

PROLOGUE = """
import copy, sys
from airflow.sdk import DAG, Asset, BaseOperator, TaskGroup
import xray_airflow
"""


@pytest.fixture
def parse(deployment):
    return lambda code: deployment.python("-c", PROLOGUE + textwrap.dedent(code))


def test_it_adds_one_task_that_inherits_no_alerts_and_imports_nothing_heavy(parse):
    printed = parse("""
        inherited = {"retries": 3, "on_failure_callback": print, "outlets": [Asset("a")], "queue": "big", "store": "x"}
        with DAG("d", default_args={**inherited, "depends_on_past": True}) as dag, TaskGroup("group"):
            BaseOperator(task_id="setup").as_setup() >> BaseOperator(task_id="first")
            assert xray_airflow.watch(dag, store="here", mask="email") is dag
            BaseOperator(task_id="later")
        xray_airflow.watch(dag)
        task = copy.deepcopy(dag).get_task("xray_diagnosis")
        print(len(dag.tasks), sorted(task.upstream_task_ids), task.is_teardown, task.store, task._xray_watch.mask)
        print(task.retries, task.on_failure_callback, task.outlets, task.depends_on_past, task.queue)
        print(dag.get_task("group.first").priority_weight + task.priority_weight)
        print(sorted({"pandas", "pyarrow", "provenance._session"} & set(sys.modules)))
    """)
    assert printed.splitlines()[-4:] == [
        "4 ['group.first', 'group.later'] True here ('email',)",
        "0 [] [] False big",
        "1",
        "[]",
    ]


def test_a_diagnosis_placed_by_hand_stays_where_it_is(parse):
    printed = parse("""
        with DAG("d") as dag:
            BaseOperator(task_id="first") >> xray_airflow.DiagnosisOperator(task_id="why", store="here")
            BaseOperator(task_id="aside")
        why = xray_airflow.watch(dag).get_task("why")
        print(dag.task_ids, why.upstream_task_ids, why._xray_watch.store)
    """)
    assert printed.splitlines()[-1] == "['first', 'why', 'aside'] {'first'} here"


def test_the_serialized_dag_holds_no_password_of_the_store(parse):
    printed = parse("""
        from airflow.serialization.serialized_objects import DagSerialization
        from airflow.sdk import ObjectStoragePath
        for store in ("sftp://me:secret@host/xray", "az://box/xray?sig=secret", ObjectStoragePath("s3://lake@b/xray")):
            with DAG("d") as dag:
                BaseOperator(task_id="first")
            data = DagSerialization.to_dict(xray_airflow.watch(dag, store=store))
            print("secret" in str(data), DagSerialization.from_dict(data).get_task("xray_diagnosis").store_url)
    """)
    assert printed.splitlines()[-3:] == ["False sftp://host/xray", "False az://box/xray", "False s3://lake@b/xray"]


def test_misuse_and_the_unrelated_package_are_named(parse):
    printed = parse("""
        import provenance
        try:
            xray_airflow.watch(lambda: None)
        except provenance.XrayError as error:
            print(error)
        with DAG("d") as dag:
            xray_airflow.watch(dag)
            BaseOperator(task_id="first")
        del provenance.XrayError
        print(xray_airflow.watch(dag).task_ids)
    """)
    assert "watch(my_dag())" in printed
    assert "after its last task" in printed
    assert "unrelated PyPI project" in printed
    assert printed.splitlines()[-1] == "['first']"


def test_airflow_finds_the_setting_and_no_listener(parse):
    printed = parse("""
        from airflow.listeners.listener import get_listener_manager
        from airflow.providers_manager import ProvidersManager
        print(list(dict(ProvidersManager().provider_configs)["pipeline-xray"]["xray"]["options"]))
        print(get_listener_manager().has_listeners)
    """)
    assert printed.splitlines()[-2:] == ["['store', 'conn_id']", "False"]
