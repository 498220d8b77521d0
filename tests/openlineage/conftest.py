import json
import os

import pytest

from tests.openlineage.spec import validate


@pytest.fixture(autouse=True)
def _no_transport(monkeypatch, tmp_path):
    """The client copies some variables into others, so each test gets an environment of its own."""
    pytest.importorskip("openlineage.client")
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.startswith("OPENLINEAGE")]:
        monkeypatch.delenv(name)
    yield
    for name in [name for name in os.environ if name.startswith("OPENLINEAGE__TRANSPORT__TRANSPORTS")]:
        del os.environ[name]


@pytest.fixture
def sent(monkeypatch, tmp_path):
    """Turns the file transport on. Returns a function that reads the events so far, and validates them."""
    file = tmp_path / "events.jsonl"
    transport = {"type": "file", "log_file_path": str(file), "append": True}
    monkeypatch.setenv("OPENLINEAGE__TRANSPORT", json.dumps(transport))
    return lambda: [validate(json.loads(line)) for line in file.read_text().splitlines()]
