import pytest

from tests.airflow.deployment import Deployment


@pytest.fixture(scope="session")
def deployment(tmp_path_factory):
    return Deployment(tmp_path_factory.mktemp("airflow"))
