import json
from html.parser import HTMLParser
from importlib.resources import files

import jsonschema
import pytest
from markdown_it import MarkdownIt

from provenance._report import Report
from tests.report import samples

HOSTILE = "</code><b>x</b> [a](b) *c* | ``` &amp; \x1b[2J\u202e\ud800\n# "
AS_SHOWN = "</code><b>x</b> [a](b) *c* | ``` &amp; \\x1b[2J\\u202e\\ud800\\n# "
every_kind = pytest.mark.parametrize("data", samples.EVERY_KIND.values(), ids=samples.EVERY_KIND)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data if self.lasttag not in ("script", "style") else ""


@every_kind
def test_the_samples_follow_the_schema(data):
    jsonschema.validate(data, json.loads(files("provenance._report").joinpath("schema.json").read_text()))


def test_the_text_answers_five_questions_in_five_lines():
    assert str(Report(samples.explained())).splitlines()[2:] == [
        "1. price · dags/sales.py:31 · left join on currency found no match",
        '   orders.merge(rates, on="currency", how="left")',
        "   currency = 'CHF'    212 of 212 such rows fail \"rate is set\"; 0 of 9,788 others",
        "   New since sunday: 'CHF' first appears in orders.csv. The code is unchanged.",
        "   Already written: priced.parquet (212 rows). Rerun from: price. Lineage: observed.",
    ]


def test_a_doubtful_finding_says_so_and_names_its_rival():
    report = Report(samples.explained(confidence=0.899))
    for rendering in (str(report), report.to_markdown(), report.to_html()):
        assert "Not certain (confidence 0.89)" in rendering
        assert "orders.csv has a new value" in rendering


@pytest.mark.parametrize(("lacks", "harm"), [(5, "5 rows missing"), (1, "4 rows, 1 row missing")])
def test_an_output_that_lacks_rows_says_so(lacks, harm):
    report = Report(samples.explained(outputs=[{"name": "s3://b/x.csv", "task": "price", "rows": 5, "lacks": lacks}]))
    assert f"Already written: s3://b/x.csv ({harm})." in str(report)


def test_a_failed_check_that_no_finding_explains_is_listed():
    data = samples.explained()
    data["checks"].append({**samples.FAILED, "name": "enough rows", "kind": "table", "failed": 1})
    assert str(Report(data)).endswith("check · enough rows · the table of 10,000 rows fails as a whole")


@pytest.mark.parametrize(
    ("kind", "fact"),
    [
        ("no_cause", "212 of 10,000 rows wrong"),
        ("incomplete", "clean · dags/sales.py:14 · Rows passed through NumPy."),
        ("table", "currency = 'CHF'"),
    ],
)
def test_a_report_without_findings_says_what_is_known(kind, fact):
    report = Report(samples.EVERY_KIND[kind])
    for rendering in (str(report), report.to_markdown(), Page(report.to_html()).text):
        assert fact in rendering
        assert "None" not in rendering


def test_only_the_required_properties_are_needed():
    data = samples.explained()
    required = ["task", "predicate", "support", "reach", "headline", "counts", "confidence", "alternatives"]
    finding = {name: data["findings"][0][name] for name in required}
    finding |= {"step": {"operation": "join", "file": "a.py", "line": 1}}
    finding |= {"predicate": {"text": "email is masked", "columns": ["email"], "sql": None}}
    report = Report(samples.bare("explained", "One cause.", findings=[finding]))
    for rendering in (str(report), report.to_markdown(), Page(report.to_html()).text):
        assert "email is masked" in rendering
        assert "None" not in rendering


@every_kind
def test_users_text_stays_text(data):
    plain, hostile = Report(data), Report(samples.with_text(data, HOSTILE))
    markdown = MarkdownIt("commonmark").enable("table")
    for render in (Report.to_html, lambda report: markdown.render(report.to_markdown())):
        page = Page(render(hostile))
        assert page.tags == Page(render(plain)).tags
        assert AS_SHOWN + data["summary"] in page.text
    assert AS_SHOWN + data["summary"] in str(hostile)
    assert str(hostile).replace("\n", "").isprintable()


def test_changing_the_dictionary_leaves_the_report_alone():
    report = Report(samples.explained())
    report.to_dict()["findings"].clear()
    assert report.to_dict() == samples.explained()
