"""The example, as `make demo` runs it."""

import json
import shutil
import subprocess
import sys

import pytest

import provenance
from example_dags.local_airflow import EXAMPLES


def essence(report):
    finding = report["findings"][0]
    return finding["task"], finding["step"]["text"], finding["headline"], finding["predicate"], finding["counts"]


def test_it_prints_the_finding_that_xray_demo_prints(tmp_path):
    done = subprocess.run([sys.executable, EXAMPLES / "run_demo.py", tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = provenance.load_report("flight_delays", store=tmp_path / "xray")
    assert (
        f"The run failed, and its task xray_diagnosis logged:\n\n{report}\n\nReport: {report.location}" in done.stdout
    )

    command = [sys.executable, "-c", "from provenance._cli import main; main()", "demo", "--json", "--store", tmp_path]
    assert essence(json.loads(subprocess.check_output(command))) == essence(report.to_dict())


@pytest.fixture
def other_fault(deployment):
    """The example with every airport known, and without one airline."""
    folder = deployment.dags / "other"
    shutil.copytree(EXAMPLES / "data", folder / "data")
    with (folder / "data" / "airports.csv").open("a") as airports:
        airports.writelines(f"{code},{code},America/Puerto_Rico\n" for code in ("BQN", "PSE", "SJU"))
    airlines = folder / "data" / "airlines.csv"
    airlines.write_text("".join(line for line in airlines.read_text().splitlines(True) if not line.startswith("VX,")))
    (folder / "other.py").write_text(
        (EXAMPLES / "flight_delays.py").read_text().replace('DAG("flight_delays"', 'DAG("other"')
    )
    yield
    shutil.rmtree(folder)


def test_another_fault_gives_another_finding(deployment, other_fault):
    deployment.python("-c", "from other.other import dag; dag.test()", ONLY_DAG="other")
    (finding,) = provenance.load_report("other", store=deployment.store).to_dict()["findings"]
    assert (finding["task"], finding["predicate"]["text"]) == ("add_airlines", "carrier = 'VX'")
