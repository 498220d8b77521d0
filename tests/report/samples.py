"""Reports written out in full, as the schema describes them."""

JOIN = {
    "operation": "join",
    "file": "/srv/airflow/dags/sales.py",
    "line": 31,
    "text": 'orders.merge(rates, on="currency", how="left")',
    "rows": 10_000,
    "keys": ["currency"],
    "added": ["rate"],
}
READ = {"operation": "read", "file": "dags/sales.py", "line": 12, "text": 'pd.read_csv("orders.csv")', "rows": 10_000}
CHF = {
    "text": "currency = 'CHF'",
    "columns": ["currency"],
    "sql": "\"currency\" = 'CHF'",
    "pandas": "df['currency'] == 'CHF'",
    "applies_to": "output",
}
FEATURE = {
    "task": "clean",
    "properties": {"currency": "CHF"},
    "text": CHF["text"],
    "sql": CHF["sql"],
    "errors": 212,
    "rows": 212,
    "rate": 1.0,
    "cost": 3.32,
}
FAILED = {"name": "rate is set", "task": "check", "kind": "rows", "rows": 10_000, "failed": 212, "complete": True}
PASSED = {"name": "id is unique", "task": "check", "kind": "rows", "rows": 10_000, "failed": 0}
GAP = {"reason": "Rows passed through NumPy.", "task": "clean", "file": "dags/sales.py", "line": 14}


def bare(status, summary, **more):
    required = {"format": 1, "pipeline": "sales", "run_id": "monday", "findings": [], "features": []}
    return {**required, "status": status, "summary": summary, **more}


def explained(**changes):
    finding = {
        "task": "price",
        "step": JOIN,
        "headline": "left join on currency found no match",
        "cause": "data",
        "predicate": CHF,
        "support": 1.0,
        "reach": 0.0,
        "checks": ["rate is set"],
        "counts": {
            "selected": 212,
            "selected_failing": 212,
            "others": 9788,
            "others_failing": 0,
            "text": '212 of 212 such rows fail "rate is set"; 0 of 9,788 others',
        },
        "examples": {"columns": ["id", "currency", "rate"], "rows": [[7, "CHF", None], [19, "CHF", None]]},
        "evidence": ["The failing rows are exactly those without a match."],
        "changes": ["New since sunday: 'CHF' first appears in orders.csv.", "The code is unchanged."],
        "outputs": [{"name": "/data/priced.parquet", "task": "price", "rows": 212}],
        "rerun_from": "price",
        "lineage": "observed",
        "confidence": 0.97,
        "alternatives": [{"task": "clean", "step": READ, "predicate": CHF, "headline": "orders.csv has a new value"}],
        **changes,
    }
    explanation = {"predicate": CHF, "score": 1, "support": 1, "reach": 0, "output_support": 1, "output_reach": 0}
    clusters = [{"columns": ["currency"], "explanations": [explanation]}]
    return bare(
        "explained",
        "1 of 2 checks failed, with 1 cause.",
        checks=[PASSED, FAILED],
        findings=[finding],
        features=[FEATURE],
        baseline={"run_id": "sunday"},
        tasks=[
            {"name": "clean", "upstream": [], "degree_of_error": 0.0212, "steps": [READ], "clusters": clusters},
            {"name": "price", "upstream": ["clean"], "degree_of_error": 0.0212, "steps": [JOIN], "clusters": clusters},
            {"name": "check", "upstream": ["price"], "degree_of_error": None, "steps": [], "clusters": []},
        ],
    )


EVERY_KIND = {
    "explained": explained(),
    "passed": bare("passed", "The only check passed.", checks=[PASSED]),
    "unchecked": bare("unchecked", "No check was recorded."),
    "no_cause": bare("no_systematic_cause", "The failures have no systematic cause.", checks=[FAILED]),
    "incomplete": bare("incomplete", "The trail broke.", checks=[FAILED], gaps=[GAP]),
    "table": bare("explained", "1 feature.", pipeline=None, run_id=None, features=[{**FEATURE, "task": None}]),
}

_VOCABULARY = {"status", "cause", "kind", "lineage", "applies_to"}


def with_text(value, text):
    """The report with `text` added to every string that may come from a user."""
    if isinstance(value, dict):
        return {key: item if key in _VOCABULARY else with_text(item, text) for key, item in value.items()}
    if isinstance(value, list):
        return [with_text(item, text) for item in value]
    return text + value if isinstance(value, str) else value
