import uuid

import pytest

from provenance._store import Store


@pytest.fixture(params=["local", "s3"])
def new_store(request, tmp_path, monkeypatch):
    """Returns a function that makes an empty store, and returns its location. Every test runs on both kinds."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    if request.param == "local":
        return lambda: str(tmp_path / uuid.uuid4().hex)
    options = request.getfixturevalue("s3")
    monkeypatch.setitem(pytest.importorskip("fsspec.config").conf, "s3", options)
    for name, value in options.items():  # for other processes
        monkeypatch.setenv(f"FSSPEC_S3_{name.upper()}", value)
    return lambda: f"s3://lake/{uuid.uuid4()}"


@pytest.fixture
def store(new_store):
    return Store(new_store())
