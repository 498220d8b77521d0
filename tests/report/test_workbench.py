"""The page of real runs, used as a reader would."""

import itertools

import duckdb
import pandas as pd
import pytest

import provenance
from tests.report import pipelines

CHF = "currency = 'CHF'"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sales")


@pytest.fixture(scope="module")
def report(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XRAY_STRICT", "1")
        good = pipelines.orders(500, ("EUR", "USD", "GBP"))
        pipelines.sales(folder / "store", folder, "sunday", given=good, mask=["email"])
        pipelines.sales(folder / "store", folder, mask=["email"])
        return provenance.diagnose("sales", store=folder / "store", baseline=False)


def column(page, name, rows="tr"):
    heads = page.locator(".rows .sorter").all_inner_texts()
    return page.locator(f".rows tbody {rows} > td:nth-child({heads.index(name) + 1})").all_inner_texts()


def open_task(page, name):
    page.locator(f'#flow [data-task="{name}"]').click()
    assert page.locator("#task h3").inner_text() == name


def test_it_opens_on_the_blamed_step_with_failing_rows_first(visit, report):
    page = visit(report)
    assert page.locator("#task h3").inner_text() == "price"
    assert ".merge(rates" in page.locator(".steps .blamed").inner_text()
    verdicts, currencies = column(page, "Fails"), column(page, "currency")
    assert [verdict for verdict, _ in itertools.groupby(verdicts)] == ["● yes", "no"]
    assert [verdict == "● yes" for verdict in verdicts] == [currency == "CHF" for currency in currencies]
    assert "A sample of 100 of the" in page.locator("#task").inner_text()
    heads = {tuple(head.split()) for head in page.locator(".rows th").all_inner_texts()}
    assert heads >= {("currency", "key"), ("rate", "added"), ("price", "modified"), ("email", "masked"), ("shop",)}


def test_rows_sort_by_value_and_keep_every_digit(visit, report, folder):
    page = visit(report, "#task=clean")
    for is_descending in (False, True):
        page.get_by_role("button", name="price", exact=False).and_(page.locator(".sorter")).press("Enter")
        prices = list(map(float, column(page, "price")))
        assert prices == sorted(prices, reverse=is_descending)
    written = pd.read_parquet(folder / "clean.parquet").set_index("id")["price"]
    assert written[list(map(int, column(page, "id")))].tolist() == prices


def test_an_explanation_lights_its_rows_upstream_and_downstream(visit, report):
    page = visit(report)
    page.locator(".choice", has_text=CHF).first.click()
    lit = page.locator(".node.lit").evaluate_all("nodes => nodes.map(node => node.dataset.task)")
    assert {"clean", "price", "check"} <= set(lit)
    assert "rates" not in lit
    for task in ("clean", "check"):
        open_task(page, task)
        assert set(column(page, "currency", "tr.lit")) == {"CHF"}
        assert "CHF" not in column(page, "currency", "tr:not(.lit)")
    page.keyboard.press("Escape")
    assert page.locator(".lit").count() == 0


def test_what_is_copied_selects_the_failing_rows(visit, report, folder):
    page = visit(report, permissions=["clipboard-read"])

    def copied(form):
        page.locator("#finding-1").get_by_role("button", name=f"Copy as {form}").click()
        return page.evaluate("navigator.clipboard.readText()")

    df = pd.read_parquet(folder / "priced.parquet")
    failing = df["id"][df["rate"].isna()].tolist()
    assert duckdb.from_df(df).filter(copied("SQL")).df()["id"].tolist() == failing
    assert eval(copied("pandas"), {"df": df, "pd": pd})["id"].tolist() == failing
    assert "ExpectColumnValuesToNotBeInSet(column='currency', value_set=['CHF'])" in copied("Great Expectations")


def test_the_graph_is_walked_with_the_keyboard(visit, report):
    page = visit(report)
    page.get_by_role("button", name="Show in the flow").press("Enter")
    page.keyboard.press("ArrowRight")
    assert page.locator("#task h3").inner_text() == "check"
    assert page.evaluate("document.activeElement.dataset.task") == "check"
    assert page.locator('.node[tabindex="0"]').count() == 1


def test_edges_are_shaded_by_what_they_carry(visit, report):
    links = (
        visit(report)
        .locator(".link")
        .evaluate_all("all => all.map(e => [e.dataset.from, e.dataset.to, e.classList[1]])")
    )
    assert sorted(links) == [
        ["clean", "archive", "unknown"],
        ["clean", "price", "some"],
        ["price", "check", "some"],
        ["rates", "price", "clean"],
    ]


def test_histograms_path_and_features_tell_the_same_story(visit, report, folder):
    page = visit(report, "#task=clean")
    assert page.locator(".histogram").first.inner_text().split()[:4] == ["currency", "CHF", "100%", "0%"]
    first, blamed = page.locator(".path > li").first.inner_text(), page.locator(".path > .blamed").inner_text()
    row = int(first.partition("Row ")[2].split()[0])
    assert str(pd.read_parquet(folder / "orders.parquet")["id"][row]) in first
    assert "No row on the right matched." in blamed
    assert CHF in page.locator(".mosaic").text_content()


def test_what_differs_from_the_baseline_is_listed(visit, report, folder):
    page = visit(provenance.diagnose("sales", store=folder / "store", baseline="sunday"))
    assert page.locator("#changes tbody tr").first.inner_text().split()[-4:] == ["rows", "read", "500", "600"]


def test_masked_values_are_nowhere(report):
    assert "secret-" not in report.to_html()
    assert "\\u2022" in report.to_html()  # the column is there


def test_sixty_tasks_stay_legible(visit, tmp_path):
    pipelines.estate(tmp_path / "store")
    report = provenance.diagnose("estate", store=tmp_path / "store")
    page = visit(report)
    boxes = page.locator(".node .front").evaluate_all("all => all.map(e => e.getBoundingClientRect().toJSON())")
    assert len(boxes) == 60
    for a, b in itertools.combinations(boxes, 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
    assert min(box["height"] for box in boxes) > 33
    assert page.evaluate(
        """[...document.querySelectorAll('.node')].every(node =>
            node.querySelector('.name').getBBox().width + 17 < node.querySelector('.front').getBBox().width)"""
    )
    assert page.locator('.link[data-from="by_day"][data-to="check"]').count() == 1
    assert "Made from" in page.locator("#paths").inner_text()
    assert "region_3.stage_2" in page.locator(".path > .blamed").inner_text()


def test_users_text_stays_text_in_the_workbench(visit, tmp_path):
    text = '</script><img src=x>"\u202e'
    with provenance.capture(text, run_id=text, store=tmp_path / "store") as run, run.task(text):
        frame = pd.DataFrame({text: [text, "plain"] * 40, "n": range(80)})
        frame = frame[frame["n"] > 1]
        run.label(frame, frame[text] == text, check="wrong", complete=True)
    page = visit(provenance.diagnose(text, store=tmp_path / "store"))
    shown = '</script><img src=x>"\\u202e'
    assert page.locator("#task h3").inner_text() == shown
    assert column(page, shown)[0] == shown
    page.locator(".choice").first.click()
    assert page.locator(".node.lit").count() == 1
    assert page.locator("img").count() == 0


def test_rows_that_went_missing_are_shown_up_to_where_they_were_dropped(visit, tmp_path):
    given = pipelines.orders()
    with provenance.capture("loss", run_id="1", store=tmp_path / "store") as run:
        with run.task("load"):
            run.source("orders", given)
            loaded = given[given["qty"] > 0]
        with run.task("price"):
            priced = loaded.merge(pd.DataFrame({"currency": list(pipelines.RATES)}), on="currency")
            run.label_missing(priced, loaded.query("currency == 'CHF'")[["id"]], check="all orders are priced")
    page = visit(provenance.diagnose("loss", store=tmp_path / "store"))
    assert "The row is dropped here." in page.locator(".path > li").last.inner_text()
    assert "CHF" in page.locator(".path > li").first.inner_text()
    page.get_by_role("button", name="Show in the flow").click()
    open_task(page, "load")
    assert column(page, "Fails", "tr.lit")[0] == "○ lost later"
    assert set(column(page, "currency", "tr.lit")) == {"CHF"}


def test_a_cluster_unfolds_to_other_explanations_by_the_same_columns(visit, tmp_path):
    with provenance.capture("codes", run_id="1", store=tmp_path / "store") as run, run.task("read"):
        frame = pd.DataFrame({"code": ["AB-1"] * 45 + ["AB-22"] * 4 + [f"CD-{n % 9}" for n in range(300)]})
        run.label(frame, frame["code"].str.startswith("AB"), check="known", complete=True)
    page = visit(provenance.diagnose("codes", store=tmp_path / "store"))
    assert page.locator(".choice:visible").count() == 1
    page.get_by_role("button", name="similar").click()
    assert len(set(page.locator(".choice:visible").all_inner_texts())) > 1
