"""What the `xray` check shows. Dagster renders descriptions as Markdown, and plots numbers over time."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any

import dagster as dg

from provenance._report import Report, wording
from provenance._report.markdown import fenced, plain
from xray_dagster._internals import Evaluation
from xray_dagster._troubles import Data, Verdict

FAILED_STEPS = "failed steps"
_COUNTS = ("failed checks", "failing rows", "causes")
_COLUMNS = ("step", "place", "what", "rows", "failing", "confidence", "run")


def passed(asset: dg.AssetKey) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(passed=True, asset_key=asset, metadata=dict.fromkeys(_COUNTS, 0))


def gist(result: Evaluation | dg.AssetCheckResult) -> list[object]:
    return [result.description, *(result.metadata.get(name) for name in (*_COUNTS, FAILED_STEPS))]


class Failures:
    """Words the verdicts of one report, or of none if the diagnosis itself failed."""

    def __init__(self, report: Data | None, location: str | None, ui: str) -> None:
        self._report, self._location, self._ui = report, location, ui

    def result(self, asset: dg.AssetKey | None, verdict: Verdict) -> dg.AssetCheckResult:
        rows = sum(check["failed"] for check in self._checks(verdict) if check["kind"] != "table")
        if not verdict.checks:
            rows = sum(finding["counts"]["selected_failing"] for finding in verdict.findings)
        metadata: dict[str, Any] = {
            **self._details(verdict),
            **dict(zip(_COUNTS, (len(verdict.checks), rows, len(verdict.findings)), strict=True)),
            FAILED_STEPS: ", ".join(sorted(verdict.steps)),
        }
        description = "\n\n".join(self._description(verdict))
        return dg.AssetCheckResult(passed=False, asset_key=asset, description=description, metadata=metadata)

    def text(self, verdict: Verdict) -> str:
        """For a log."""
        return f"pipeline-xray: {Report(self._part(verdict)) if self._report else self._summary(verdict)}"

    def _description(self, verdict: Verdict) -> Iterator[str]:
        if verdict.victims:
            sure = any(map(wording.is_confident, verdict.findings))
            victims = ", ".join(verdict.victims)
            yield plain(f"This asset is {'' if sure else 'probably '}to blame for the failure of {victims}.")
        if not verdict.findings:
            yield plain(self._summary(verdict))
            return
        finding = verdict.findings[0]
        yield f"**{plain(wording.heading(finding))}**"
        if source := wording.statement(finding["step"]):
            yield fenced("python", source)
        yield plain(f"{finding['predicate']['text']}: {finding['counts']['text']}.")
        doubt = [] if wording.is_confident(finding) else [wording.certainty(finding)]
        more = [f"{wording.counted(len(verdict.findings) - 1, 'more cause')} below."] * (len(verdict.findings) > 1)
        yield plain(" ".join([*finding["changes"], *wording.spread(finding), *doubt, *more]))

    def _summary(self, verdict: Verdict) -> str:
        names = ", ".join(dict.fromkeys(f'"{name}"' for _, name in verdict.checks))
        sentences = [f"Failed: {names}."] if names else []
        sentences += [f"{step} raised {error}." for step, error in verdict.errors]
        if self._report is None:
            sentences.append("The diagnosis itself failed: see the step's log.")
        elif verdict.findings:
            sentences += [f"It spoils {', '.join(verdict.victims)}."] if verdict.victims else []
        elif not self._checks(verdict):
            sentences.append("No rows of a captured frame were marked as wrong, so there are none to trace.")
        elif self._report["status"] == "incomplete":
            sentences.append("No cause was found, but part of the lineage is missing, so it may lie out of sight.")
        else:
            sentences.append("There is no systematic cause: the failing rows have nothing in common.")
        return " ".join(sentences)

    def _checks(self, verdict: Verdict) -> list[Data]:
        checks = self._report["checks"] if self._report else []
        return [check for check in checks if check["failed"] and (check["task"], check["name"]) in verdict.checks]

    def _part(self, verdict: Verdict) -> Data:
        """The run's report, without what concerns other assets."""
        assert self._report is not None
        names = {name for _, name in verdict.checks}.union(*(finding["checks"] for finding in verdict.findings))
        status = self._report["status"]
        if status != "incomplete" and not verdict.findings:
            status = "no_systematic_cause" if self._checks(verdict) else "incomplete"
        return self._report | {
            "status": status,
            "summary": self._summary(verdict),
            "findings": verdict.findings,
            "checks": [check for check in self._report["checks"] if check["task"] in verdict.steps],
            "features": [feature for feature in self._report["features"] if feature.get("check") in names],
        }

    def _details(self, verdict: Verdict) -> dict[str, Any]:
        if self._report is None:
            return {}
        from provenance._report.flow import flow_svg  # these two need Jinja2
        from provenance._ui import run_path

        part, details = self._part(verdict), {}
        title, _, rest = Report(part).to_markdown().partition("\n\n")
        svg = base64.b64encode(flow_svg(part).encode(errors="backslashreplace")).decode()
        flow = [f"![The flow of the failing rows](data:image/svg+xml;base64,{svg})"] if svg else []
        if verdict.findings:
            details["findings"] = _table(verdict.findings, part["run_id"])
            if run_id := verdict.findings[0].get("run_id"):
                details["run to blame"] = dg.MetadataValue.dagster_run(run_id)
        return details | {
            "report": dg.MetadataValue.md("\n\n".join([title, *flow, rest])),
            "full report": dg.MetadataValue.url(self._ui + run_path(part["pipeline"], part["run_id"])),
            "report file": dg.MetadataValue.path(self._location or ""),
        }


def _table(findings: list[Data], run_id: str) -> Any:
    rows = [
        (
            wording.visible(finding["task"]),
            wording.place(finding["step"]).rpartition("/")[2],  # a cell that can't wrap squeezes the others
            wording.visible(finding["headline"]),
            wording.visible(finding["predicate"]["text"]),
            finding["counts"]["selected_failing"],
            int(finding["confidence"] * 100) / 100,
            finding.get("run_id", run_id)[:8],  # as Dagster shortens it
        )
        for finding in findings
    ]
    kinds = {"failing": "int", "confidence": "float"}
    schema = dg.TableSchema([dg.TableColumn(name, kinds.get(name, "string")) for name in _COLUMNS])
    return dg.MetadataValue.table([dg.TableRecord(dict(zip(_COLUMNS, row, strict=True))) for row in rows], schema)
