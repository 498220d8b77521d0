import os

import pytest

os.environ["GX_ANALYTICS_ENABLED"] = "false"


@pytest.fixture(autouse=True)
def _strict_and_private(monkeypatch, tmp_path_factory):
    """Capture's own errors raise, and no test touches the user's store."""
    monkeypatch.setenv("XRAY_STRICT", "1")
    monkeypatch.setenv("XRAY_STORE", str(tmp_path_factory.mktemp("default-store")))
    monkeypatch.delenv("XRAY_DISABLED", raising=False)


def pytest_sessionfinish(session):
    """CI has everything installed, so a skip there means that something went untested."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter is not None and reporter.stats.get("skipped"):
        reporter.write_line("No test may be skipped in CI.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
