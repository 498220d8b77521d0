"""Whole runs under `dag.test()`."""

import pytest

import provenance
from provenance._store import Store

STATES = {
    "xcom_frames": "failed",
    "mapped": "failed",
    "classic": "failed",
    "retried": "success",
    "skipped": "success",
    "deferred": "failed",
    "branched": "success",
    "short_circuit_beside_a_failure": "failed",
    "failed_setup": "failed",
    "failure_handled": "success",
    "fail_fast": "success",  # Airflow skips the leaf, and goes by leaves
}


@pytest.fixture(scope="module")
def ran(deployment):
    deployment.python("scenarios.py", *(name + suffix for name in STATES for suffix in ("", "_plain")))
    return deployment


def report(ran, name):
    return provenance.load_report(name, store=ran.store).to_dict()


@pytest.mark.parametrize("name", STATES)
def test_every_state_equals_that_without_us(ran, name):
    state, tasks = ran.states(name)
    assert tasks.pop("xray_diagnosis") == "success"
    assert (state, tasks) == ran.states(f"{name}_plain")
    assert state == STATES[name]


@pytest.mark.parametrize(
    ("name", "task", "rows"),
    [("xcom_frames", "price", 20), ("mapped", "price", 40), ("classic", "price", 20), ("deferred", "wait", 20)],
)
def test_a_failed_assert_is_traced_across_tasks(ran, name, task, rows):
    finding = report(ran, name)["findings"][0]
    assert (finding["task"], finding["step"]["operation"]) == (task, "join")
    assert finding["predicate"]["text"] == "currency = 'CHF'"
    assert finding["counts"]["selected_failing"] == rows


def test_a_retry_supersedes_the_failure_before_it(ran):
    assert not any(check["failed"] for check in report(ran, "retried")["checks"])
    store = Store(ran.store)
    segments = map(store.segment, report(ran, "retried")["segments"])
    assert {s.attempt.number: len(s.labels) for s in segments if s.attempt.task == "flaky"} == {1: 1, 2: 0}


def test_a_skip_is_not_a_failed_check(ran):
    assert report(ran, "skipped")["status"] == "unchecked"


def test_only_watched_dags_are_captured(ran):
    assert not [name for name in Store(ran.store).pipelines() if name.endswith("_plain")]


def test_masked_values_stay_out_of_the_report(ran):
    assert "person3@example.org" in str(report(ran, "classic"))
    assert "person3@example.org" not in str(report(ran, "xcom_frames"))


def test_the_findings_are_in_xcom(ran):
    ((text,),) = ran.rows("select value from xcom where dag_id = 'classic' and task_id = 'xray_diagnosis'")
    assert "currency = 'CHF'" in text


def test_a_store_that_cannot_be_used_changes_no_state(ran, monkeypatch):
    monkeypatch.delitem(ran.environment, "XRAY_STRICT")
    monkeypatch.setitem(ran.environment, "AIRFLOW__XRAY__STORE", str(ran.home / "airflow.cfg" / "below a file"))
    before = ran.states("retried")
    assert "pipeline-xray" in ran.python("scenarios.py", "retried")
    assert ran.states("retried") == before
