import pytest

dg = pytest.importorskip("dagster")

from tests.dagster.deployment import Deployment  # noqa: E402


@pytest.fixture(scope="session")
def empty_home(tmp_path_factory):
    """Making Dagster's databases takes longer than copying them."""
    home = tmp_path_factory.mktemp("dagster-home")
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    with dg.DagsterInstance.from_config(str(home)) as instance:
        instance.get_runs()
    return home


@pytest.fixture
def deployment(empty_home, tmp_path):
    with Deployment.copied(empty_home, tmp_path) as deployed:
        yield deployed
