"""The fault suite's own checks, on one scenario of each sort. `--self-check` runs them on all."""

import pytest

from benchmarks.faults import selfcheck
from benchmarks.faults.scenarios import SCENARIOS
from benchmarks.faults.truth import Builder


def test_predicates_are_counted_and_limited():
    assert list(selfcheck.check_size_limit()) == []


@pytest.mark.parametrize("name", ["W5-Size", "aggregate-input"])
def test_the_reference_passes_and_decoys_fail(name, tmp_path):
    [scenario] = [scenario for scenario in SCENARIOS if scenario.name == name]
    case = Builder(tmp_path).build(scenario)
    assert case.targets
    assert list(selfcheck.check_case(case)) == []
