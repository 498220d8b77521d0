"""Our events beside those of Airflow's OpenLineage provider, and without it."""

import json
from collections import defaultdict

import pytest

from tests.openlineage.spec import validate


def transport(log):
    return {"type": "file", "log_file_path": str(log), "append": True}


def read(log):
    """Our events, and the provider's."""
    events = [json.loads(line) for line in log.read_text().splitlines()]
    ours = [validate(event) for event in events if event["producer"].startswith("urn:pipeline-xray")]
    return ours, [event for event in events if event not in ours]


def run_of(event):
    return event["job"]["namespace"], event["job"]["name"], event["run"]["runId"]


@pytest.fixture(scope="module")
def hosted(deployment):
    log = deployment.home / "hosted.jsonl"
    deployment.test(
        "files",
        AIRFLOW__OPENLINEAGE__TRANSPORT=json.dumps(transport(log)),
        AIRFLOW__OPENLINEAGE__NAMESPACE="shop",
        AIRFLOW__OPENLINEAGE__EMISSION_POLICY=json.dumps(
            [{"scope": {"dag_id": "files", "task_id": "private"}, "controls": {"emit": False}}]
        ),
    )
    return read(log)


def test_with_the_provider_we_only_add_to_its_runs(hosted):
    ours, theirs = hosted
    assert {event["eventType"] for event in ours} == {"OTHER"}
    assert {run_of(event) for event in ours} <= {run_of(event) for event in theirs}
    names = [event["job"]["name"] for event in ours]
    assert sorted(names) == ["files.convert", "files.convert", "files.load", "files.xray_diagnosis"]
    assert len({run_of(event) for event in ours}) == len(ours)


def test_the_provider_still_ends_the_diagnosis_task_after_our_events(hosted):
    ours, theirs = hosted
    (diagnosis,) = (event for event in ours if "xray_diagnosis" in event["run"]["facets"])
    assert diagnosis["run"]["facets"]["xray_diagnosis"]["findings"][0]["predicate"] == "currency = 'CHF'"
    assert [event["eventType"] for event in theirs if run_of(event) == run_of(diagnosis)] == ["START", "COMPLETE"]


def test_the_tasks_gain_their_files_and_column_lineage_and_none_of_the_stores(deployment, hosted):
    ours, theirs = hosted
    (output,) = next(event for event in ours if event["job"]["name"] == "files.convert")["outputs"]
    (origin,) = output["facets"]["columnLineage"]["fields"]["currency"]["inputFields"][:1]
    assert (origin["name"], origin["field"]) == (str(deployment.home / "orders.csv"), "currency")
    datasets = [each for event in ours + theirs for each in event["inputs"] + event["outputs"]]
    assert not [each for each in datasets if str(deployment.store) in each["name"]]


def test_without_the_provider_the_dag_run_is_the_parent(deployment):
    log = deployment.home / "alone.jsonl"
    deployment.test("files", AIRFLOW__OPENLINEAGE__DISABLED="true", OPENLINEAGE__TRANSPORT=json.dumps(transport(log)))
    ours, theirs = read(log)
    assert theirs == []
    parents = [event["run"]["facets"]["parent"] for event in ours]
    assert len({(parent["job"]["name"], parent["run"]["runId"]) for parent in parents}) == 1
    assert parents[0]["job"]["name"] == "files"
    kinds = defaultdict(list)
    for event in ours:
        kinds[event["job"]["name"]].append(event["eventType"])
    assert (kinds["files.load"], kinds["files.xray_diagnosis"]) == (["START", "FAIL"], ["START", "COMPLETE"])
