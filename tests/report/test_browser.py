import shutil

import pytest

from provenance._report import Report
from tests.report import samples


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("There is no chromium on PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report from its file, and fails the test if the page asks for anything else or logs an error."""
    path, requests, errors = tmp_path / "report.html", [], []

    def open_report(data, **options):
        path.write_text(Report(data).to_html(), encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(path.as_uri())
        return page

    yield open_report
    for context in browser.contexts:
        context.close()
    assert set(requests) == {path.as_uri()}
    assert errors == []


def test_the_first_screen_answers_the_five_questions(visit):
    page = visit(samples.explained(), viewport={"width": 1280, "height": 720})
    questions = page.locator("#finding-1 dt")
    assert questions.all_inner_texts() == [
        "Our code or their data?",
        "Which rows?",
        "What changed?",
        "How far did it go?",
        "How sure?",
    ]
    assert questions.last.bounding_box()["y"] < 690


def test_a_task_opens_from_the_keyboard(visit):
    task = visit(samples.explained()).locator(".task").first
    assert not task.get_by_text("pd.read_csv").is_visible()
    task.locator("summary").press("Enter")
    assert task.get_by_text("pd.read_csv").is_visible()


def test_it_follows_the_colour_scheme(visit):
    def red(scheme):
        page = visit(samples.explained(), color_scheme=scheme)
        return page.locator("body").evaluate("body => +getComputedStyle(body).backgroundColor.match(/\\d+/)[0]")

    assert red("dark") < 50 < 200 < red("light")


@pytest.mark.parametrize("kind", samples.EVERY_KIND)
def test_long_markup_stays_text_and_fits_a_phone(visit, kind):
    text = '"><img src=x>' + "x" * 200
    page = visit(samples.with_text(samples.EVERY_KIND[kind], text), viewport={"width": 390, "height": 800})
    assert text in page.locator("header").inner_text()
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390
