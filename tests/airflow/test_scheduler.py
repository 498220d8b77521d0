"""Under a real scheduler each task has a process of its own, so nothing but the store can carry lineage."""

import pytest

import provenance
from tests.airflow.deployment import wait_for


@pytest.fixture(scope="module")
def airflow(deployment):
    with deployment.serving():
        yield deployment


def trigger(airflow, dag_id, run_id):
    airflow.call("POST", f"/api/v2/dags/{dag_id}/dagRuns", dag_run_id=run_id, logical_date=None)


def finish(airflow, dag_id, run_id):
    wait_for(lambda: airflow.states(dag_id, run_id)[0] in ("success", "failed"))
    return airflow.states(dag_id, run_id)


def test_the_example_fails_as_it_would_and_its_cause_is_logged(airflow):
    trigger(airflow, "flight_delays", "scheduled")
    state, tasks = finish(airflow, "flight_delays", "scheduled")
    assert state == "failed"
    assert {task: state for task, state in tasks.items() if state != "success"} == {
        "validate": "failed",
        "publish": "upstream_failed",
    }
    finding = provenance.load_report("flight_delays", "scheduled", airflow.store).to_dict()["findings"][0]
    assert (finding["task"], finding["lineage"]) == ("add_destinations", "observed")
    (log,) = airflow.home.glob("logs/dag_id=flight_delays/run_id=scheduled/task_id=xray_diagnosis/*.log")
    assert f"flight_delays.py:{finding['step']['line']}" in log.read_text()
    assert finding["predicate"]["text"] in log.read_text()


@pytest.mark.parametrize("mark", ["failed", "success"])
def test_a_run_that_a_person_marks_ends_as_marked(airflow, mark):
    ends = []
    for dag_id in ("marked", "marked_plain"):
        trigger(airflow, dag_id, mark)
        wait_for(lambda dag_id=dag_id: airflow.states(dag_id, mark)[1].get("never") == "up_for_reschedule")
        airflow.call("PATCH", f"/api/v2/dags/{dag_id}/dagRuns/{mark}", state=mark)
        ends.append(finish(airflow, dag_id, mark))
    assert ends[0][1].pop("xray_diagnosis") == "skipped"
    assert ends[0] == ends[1]
    assert ends[0][0] == mark


def test_the_plugin_is_listed(airflow):
    assert "xray" in [plugin["name"] for plugin in airflow.call("GET", "/api/v2/plugins")["plugins"]]
