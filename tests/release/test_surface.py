"""A program that was written against a release keeps working: no line of surface.txt may go or change."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def test_the_public_surface_is_the_promised_one():
    if not (find_spec("airflow") and find_spec("dagster")):
        pytest.skip("It includes the plugins, so it needs Airflow and Dagster.")
    listed = subprocess.run([sys.executable, HERE / "surface.py"], stdout=subprocess.PIPE, text=True, check=True).stdout
    now, promised = set(listed.splitlines()), set((HERE / "surface.txt").read_text().splitlines())
    assert sorted(promised - now) == [], "These were promised for good."
    assert sorted(now - promised) == [], "These are new. If users need them for good, add them to surface.txt."
