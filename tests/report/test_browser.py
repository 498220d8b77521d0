import pytest

from tests.report import samples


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


def test_it_follows_the_colour_scheme(visit):
    def red(scheme, toggled=False):
        page = visit(samples.explained(), color_scheme=scheme)
        if toggled:
            page.get_by_role("button", name="Light or dark").click()
        return page.locator("body").evaluate("body => +getComputedStyle(body).backgroundColor.match(/\\d+/)[0]")

    assert red("dark") < 50 < 200 < red("light")
    assert red("light", toggled=True) < 50


@pytest.mark.parametrize("kind", samples.EVERY_KIND)
def test_long_markup_stays_text_and_fits_a_phone(visit, kind):
    text = '"><img src=x>' + "x" * 200
    page = visit(samples.with_text(samples.EVERY_KIND[kind], text), viewport={"width": 390, "height": 800})
    assert text in page.locator("header").inner_text()
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390
