"""What went wrong in a run's steps, and on which assets each finding belongs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import dagster as dg

from provenance._graph import Graph, Ref, current_checks
from provenance._store import Store
from xray_dagster._history import latest_materializations
from xray_dagster._internals import materializations_in

Data = dict[str, Any]
Target = tuple[dg.AssetKey, str | None]  # an asset, and its partition
_LIKELY = 0.5  # the confidence from which a lesser finding counts against an asset upstream


class Subject(NamedTuple):
    """An asset of a step that went wrong."""

    asset: dg.AssetKey
    partitions: list[str | None]
    checks: list[str]
    error: str | None  # the exception's class, if it kept the asset from being made or checked


class Trouble(NamedTuple):
    step: str
    checks: list[str]
    error: str | None
    subjects: list[Subject]

    def to_dict(self) -> Data:
        return self._asdict() | {"subjects": [[each.asset.path, *each[1:]] for each in self.subjects]}

    @classmethod
    def from_dict(cls, data: Data) -> Trouble:
        subjects = [Subject(dg.AssetKey(path), *rest) for path, *rest in data["subjects"]]
        return cls(data["step"], data["checks"], data["error"], subjects)


@dataclass
class Verdict:
    """All that one asset's check has to say."""

    checks: list[tuple[str, str]] = field(default_factory=list)  # each failed check's step and name
    errors: list[tuple[str, str]] = field(default_factory=list)  # each step that raised, and what
    findings: list[Data] = field(default_factory=list)
    victims: list[str] = field(default_factory=list)  # the assets downstream whose failure it is to blame for
    steps: set[str] = field(default_factory=set)  # those whose failure this is about


class Court:
    """Sorts a report's findings by asset. Without a report, the verdicts only say what failed."""

    def __init__(self, store: Store, instance: dg.DagsterInstance, report: Data | None) -> None:
        self._graph, self._instance, self._report = Graph(store), instance, report or {}
        segments = [segment for segment in map(self._graph.segment, self._report.get("segments", ())) if segment]
        self._targets = defaultdict(list)
        for segment, label in current_checks(self._graph, segments):
            self._targets[segment.attempt.task, label.check].append(label.target)

    def of_step(self, trouble: Trouble) -> Verdict:
        verdict = Verdict()
        self._add(verdict, trouble.step, trouble.checks, trouble.error)
        return verdict

    def by_asset(self, troubles: list[Trouble]) -> dict[Target, Verdict]:
        verdicts: dict[Target, Verdict] = defaultdict(Verdict)
        for trouble in troubles:
            for asset, partitions, checks, error in trouble.subjects:
                for partition in partitions:
                    self._add(verdicts[asset, partition], trouble.step, checks, error)
                for target, finding in self._blamed(trouble.step, checks):
                    verdict = verdicts[target]
                    verdict.steps.add(trouble.step)
                    self._include(verdict, [finding])
                    if target[0] != asset and asset.to_user_string() not in verdict.victims:
                        verdict.victims.append(asset.to_user_string())
        return dict(verdicts)

    def _add(self, verdict: Verdict, step: str, checks: list[str], error: str | None) -> None:
        verdict.steps.add(step)
        verdict.checks += [(step, check) for check in checks]
        verdict.errors += [(step, error)] if error else []
        self._include(verdict, self._findings(self._trail(step, checks), checks))

    def _include(self, verdict: Verdict, findings: list[Data]) -> None:
        """They stay in the report's order."""
        verdict.findings = [each for each in self._report.get("findings", ()) if each in [*verdict.findings, *findings]]

    def _trail(self, step: str, checks: list[str]) -> list[Ref]:
        return self._graph.ancestors(ref for check in checks for ref in self._targets[step, check])

    def _findings(self, trail: list[Ref], checks: list[str]) -> list[Data]:
        """Two assets may have checks of one name."""
        findings = self._report.get("findings", ())
        return [each for each in findings if {*each["checks"]} & {*checks} and Ref(*each["ref"]) in trail]

    def _blamed(self, step: str, checks: list[str]) -> Iterator[tuple[Target, Data]]:
        trail = self._trail(step, checks)
        for rank, finding in enumerate(self._findings(trail, checks)):
            if rank == 0 or finding["confidence"] >= _LIKELY:
                yield from ((target, finding) for target in self._made_by(finding, trail))

    def _made_by(self, finding: Data, trail: list[Ref]) -> Iterator[Target]:
        """The assets that carried the blamed rows, unless they have been materialized again since."""
        run_id, node = finding.get("run_id") or self._report["run_id"], _node(finding["task"])
        made = defaultdict(list)
        for step, asset, partition in materializations_in(self._instance, run_id):
            if _node(step) == node:
                made[asset].append(partition)
        carriers = self._carriers(Ref(*finding["ref"]), trail) if len(made) > 1 else set()
        for asset in [asset for asset in made if asset.to_user_string() in carriers] or made:
            latest = latest_materializations(self._instance, asset, made[asset])
            yield from ((asset, partition) for partition, record in latest.items() if record.run_id == run_id)

    def _carriers(self, blamed: Ref, trail: list[Ref]) -> set[str]:
        """The outputs that hold a frame on the way from the blamed step to the check."""
        between = {blamed}
        for ref in reversed(trail):
            if any(edge.parent in between for edge in self._graph.step(ref).edges):
                between.add(ref)
        segments = filter(None, map(self._graph.segment, {ref.segment for ref in between}))
        writes = (step for segment in segments for step in segment.steps.values() if step.operation == "write")
        return {step.dataset.name for step in writes if step.dataset and step.edges[0].parent in between}


def _node(step: str) -> str:
    """The ops of a graph asset are named `graph.op`."""
    return step.partition(".")[0]
