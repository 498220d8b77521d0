import pytest

from provenance._report import Report
from tests.browsing import browser  # noqa: F401


@pytest.fixture
def visit(browser, tmp_path):  # noqa: F811
    """Opens a report from its file, and fails the test if the page asks for anything else or logs an error."""
    path, requests, errors = tmp_path / "report.html", [], []

    def open_report(report, fragment="", **options):
        path.write_text((Report(report) if isinstance(report, dict) else report).to_html(), encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto(path.as_uri() + fragment)
        return page

    yield open_report
    for context in browser.contexts:
        context.close()
    assert {url.partition("#")[0] for url in requests} == {path.as_uri()}
    assert errors == []
