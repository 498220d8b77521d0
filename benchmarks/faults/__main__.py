"""Scores the product's diagnoses on pipelines with known faults. See README.md."""

import argparse
import importlib.util
import json
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.faults import product, selfcheck
from benchmarks.faults.model import MODES, PaperRanks, Scenario
from benchmarks.faults.scenarios import SCENARIOS
from benchmarks.faults.scoring import Target, View, rank
from benchmarks.faults.truth import Builder, Case

TOP = 3


@dataclass
class Result:
    scenario: str
    mode: str
    faults: int
    counted: bool
    paper: PaperRanks | None
    rank: int | None = None  # right task and right predicate; for the peer, right predicate
    task_rank: int | None = None
    symptom_rank: int | None = None  # peer only: its predicate, judged on the final table
    findings: list[dict[str, str | None]] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    error: str | None = None

    @property
    def passed(self) -> bool:
        """One fault: it is first. Two: both are in the top three. None: there is no finding."""
        if not self.faults:
            return not self.findings and not self.error
        return within(self.rank, 1 if self.faults == 1 else TOP)

    def cell(self) -> str:
        if self.error:
            return "error"
        if not self.faults:
            return "quiet" if self.passed else f"{len(self.findings)} false"
        return f"{self.rank or '-'} ({self.task_rank or self.symptom_rank or '-'}){'' if self.counted else '*'}"


def within(position: int | None, limit: int) -> bool:
    return position is not None and position <= limit


def evaluate(case: Case, mode_name: str, use_peer: bool) -> Result:
    scenario, mode = case.scenario, MODES[mode_name]
    counted = mode.baseline or not scenario.needs_baseline
    result = Result(scenario.name, mode_name, len(scenario.faults), counted, scenario.paper)
    if use_peer:
        from benchmarks.faults import peer  # needs scikit-learn

        findings, result.seconds = peer.diagnose(case, mode)
        result.rank = rank(findings, case.targets, task=False)
        symptoms = View(*peer.labelled_table(case, case.errors))
        on_final = [[Target(first.witness, [symptoms])] for first, *_ in case.targets]
        result.symptom_rank = rank(findings, on_final, task=False)
    else:
        try:
            findings, result.seconds = product.diagnose(case, mode)
        except Exception:  # noqa: BLE001 - a crash fails this scenario, not the suite
            result.error = traceback.format_exc()
            print(f"{scenario.name} [{mode_name}]\n{result.error}", file=sys.stderr)
            return result
        result.rank = rank(findings, case.targets)
        result.task_rank = rank(findings, case.targets, predicate=False)
    result.findings = [asdict(finding) for finding in findings]
    return result


def tally(results: Sequence[Result], use_peer: bool) -> dict[str, tuple[int, int]]:
    """Each measure as (met, out of)."""
    counted = [result for result in results if result.counted]
    singles = [result for result in counted if result.faults == 1]
    partial = [result.symptom_rank if use_peer else result.task_rank for result in singles]
    measures = {
        "passed": [result.passed for result in counted],
        "first": [result.passed for result in singles],
        "top_3": [within(result.rank, TOP) for result in singles],
        "symptom_first" if use_peer else "task_first": [position == 1 for position in partial],
        "two_faults": [result.passed for result in counted if result.faults > 1],
        "controls": [result.passed for result in counted if not result.faults],
        "no_worse_than_paper": [within(result.rank, min(result.paper)) for result in counted if result.paper],
    }
    return {name: (sum(met), len(met)) for name, met in measures.items() if met}


def phrase(measures: dict[str, tuple[int, int]]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {met}/{total}" for name, (met, total) in measures.items())


def row(name: str, paper: str, cells: Sequence[str], seconds: str) -> str:
    return f"{name:<22}{paper:>6}  {''.join(f'{cell:<11}' for cell in cells)}{seconds:>8}"


def benchmark(scenarios: Sequence[Scenario], builder: Builder, modes: list[str], use_peer: bool, as_json: bool) -> int:
    start = time.perf_counter()
    results: list[Result] = []
    if not as_json:
        print(f"rank (rank {'on the final table' if use_peer else 'of the task alone'}); - not found; * not counted")
        print(row("scenario", "paper", modes, "seconds"))
    for scenario in scenarios:
        case = builder.build(scenario)
        new = [evaluate(case, mode, use_peer) for mode in modes]
        results += new
        if not as_json:
            slowest = max(result.seconds.get("capture", 0) + result.seconds.get("diagnose", 0) for result in new)
            paper = "/".join(map(str, scenario.paper or ()))
            print(row(scenario.name, paper, [result.cell() for result in new], f"{slowest:.1f}"), flush=True)

    total, errors = tally(results, use_peer), sum(result.error is not None for result in results)
    by_mode = {mode: tally([result for result in results if result.mode == mode], use_peer) for mode in modes}
    measured = sum(sum(result.seconds.values()) for result in results)
    overhead = time.perf_counter() - start - measured
    if as_json:
        rows = [asdict(result) | {"passed": result.passed} for result in results]
        seconds = {"measured": measured, "suite": overhead}
        print(json.dumps({"results": rows, "modes": by_mode, "total": total, "errors": errors, "seconds": seconds}))
    else:
        print()
        for mode, measures in by_mode.items():
            print(f"{mode + ':':<11}{phrase(measures)}")
        print(f"SUMMARY {phrase(total)}, errors {errors}, {measured:.0f} s measured + {overhead:.0f} s in the suite")
    return 1 if errors else 0


def self_check(scenarios: Sequence[Scenario], builder: Builder) -> int:
    problems = list(selfcheck.check_size_limit())
    for scenario in scenarios:
        case = builder.build(scenario)
        problems += [f"{scenario.name}: {problem}" for problem in selfcheck.check_case(case)]
        print(f"{scenario.name:<22}{selfcheck.describe(case)}", flush=True)
    for flow in builder.correct:
        rules = [scenario.rule for scenario in scenarios if scenario.flow == flow and scenario.rule]
        found = selfcheck.check_flow(flow, rules, builder, builder.scratch / "check")
        problems += [f"{flow.source.stem}: {problem}" for problem in found]
    for problem in problems:
        print(f"PROBLEM {problem}")
    print(f"SUMMARY self-check of {len(scenarios)} scenarios: {len(problems)} problems")
    return 1 if problems else 0


def main(scenarios: Sequence[Scenario]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--only", action="append", metavar="NAME", help="scenarios whose name starts with NAME")
    parser.add_argument("--mode", action="extend", nargs="+", choices=list(MODES), help="default: every mode")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with every finding")
    parser.add_argument("--peer", choices=["tree"], help="score a decision tree instead of the product")
    parser.add_argument("--self-check", action="store_true", help="test the suite itself")
    args = parser.parse_args()

    chosen = [scenario for scenario in scenarios if scenario.name.startswith(tuple(args.only or [""]))]
    if not chosen:
        parser.error(f"no such scenario; choose from {', '.join(scenario.name for scenario in scenarios)}")
    if not (args.peer or args.self_check or importlib.util.find_spec("provenance")):
        parser.error("can't import provenance: install pipeline-xray, or use --self-check or --peer tree")
    modes = list(
        dict.fromkeys(args.mode or [name for name, mode in MODES.items() if not (args.peer and mode.baseline)])
    )
    with tempfile.TemporaryDirectory() as scratch:
        builder = Builder(Path(scratch).resolve())
        if args.self_check:
            return self_check(chosen, builder)
        return benchmark(chosen, builder, modes, bool(args.peer), args.json)


if __name__ == "__main__":
    sys.exit(main(SCENARIOS))
