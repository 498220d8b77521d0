import pytest

from provenance._labels import watch_validators
from tests.labels import cases
from tests.labels.recording import Recording


@pytest.fixture
def df():
    return cases.orders()


@pytest.fixture
def recording(monkeypatch):
    monkeypatch.setenv("GX_ANALYTICS_ENABLED", "false")
    recording = Recording()
    stop = watch_validators(lambda: recording)
    yield recording
    stop()
