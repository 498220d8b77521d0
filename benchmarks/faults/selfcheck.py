"""Tests the suite itself. Needs no product."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.faults.execution import correct_variant, run_plain
from benchmarks.faults.model import Finding, Flow, Rule
from benchmarks.faults.scoring import MAX_ATOMS, MIN_F1, Target, is_concise, rank
from benchmarks.faults.truth import Builder, Case, hashes, surplus

MIN_LABELS = 5
GIVEAWAY = re.compile(r"\b(bug|fault|wrong|broken|bad|error|corrupt|fix|oops|todo)", re.IGNORECASE)


def check_size_limit() -> Iterator[str]:
    for count in (MAX_ATOMS, MAX_ATOMS + 1):
        values = [str(value) for value in range(count)]
        for sql in (
            f"a IN ({', '.join(values)})",
            f"NOT coalesce(a NOT IN ({', '.join(values)}), TRUE)",
            f"a IN ({', '.join(values[1:])}) AND b BETWEEN 1 AND 2",
            " OR ".join(f"a = {value}" for value in values),
            f"list_contains([{', '.join(values)}], a)",
            f"regexp_matches(a, '{'|'.join(values)}')",
            f"CASE {' '.join(f'WHEN a = {value} THEN TRUE' for value in values)} END",
        ):
            if is_concise(sql) != (count <= MAX_ATOMS):
                yield f"miscounts the atoms of {sql}"
    if is_concise("a IN (SELECT 1)") or is_concise("a = = 1"):
        yield "accepts a subquery or a syntax error"


def check_flow(flow: Flow, rules: list[Rule], builder: Builder, scratch: Path) -> Iterator[str]:
    today, yesterday = correct_variant(flow, "today"), correct_variant(flow, "yesterday")
    final = builder.correct[flow].final
    unedited = run_plain(replace(today, code=yesterday.code), scratch).final
    if (
        today.code == yesterday.code
        or hashes(unedited, final.columns).tolist() != hashes(final, final.columns).tolist()
    ):
        yield "the refactors must change the code and not the result"
    earlier = run_plain(yesterday, scratch).final
    if earlier.empty or surplus(earlier, final).mean() < 0.5:
        yield "yesterday's result must be of different data"
    for rule in rules:
        if rule.fails(final).any() or rule.fails(earlier).any():
            yield f"a correct run fails {rule.name!r}"


def check_target(case: Case, target: Target) -> Iterator[str]:
    task, reference = target.witness.task, target.witness.reference
    if rank([Finding(task, "FALSE"), Finding(task, reference)], [[target]]) != 2:
        best = max((view.f1(reference) for view in target.views), default=0.0)
        yield f"the reference for {task} fails (F1 {best:.2f} over {len(target.views)} views)"
    if rank([Finding(other, reference) for other in case.tasks if other != task], [[target]]):
        yield "another task passes"
    if max(target.views, key=lambda view: view.bad.sum()).f1(f"({reference}) AND __row % 3 = 0") >= MIN_F1:
        yield f"{task} accepts a third of the bad rows"
    padded = " AND ".join([f"({reference})"] * (MAX_ATOMS + 1))
    decoys = [f"NOT coalesce({reference}, FALSE)", "no_such_column = 1", "", padded]
    if not case.scenario.needs_baseline or not case.errors.wrong.all():
        decoys.append("TRUE")
    for sql in decoys:
        if target.accepts(sql):
            yield f"{task} accepts {sql}"


def check_case(case: Case) -> Iterator[str]:
    labels = case.labels(complete=False)
    if labels.wrong.sum() + len(labels.missing) < MIN_LABELS:
        yield "too few labels"
    if (labels.wrong & ~case.errors.wrong).any():
        yield "a partial label isn't an error"
    if (~case.errors.wrong).sum() < 20 and not case.scenario.needs_baseline:
        yield "too few correct rows to compare the errors with"
    if word := GIVEAWAY.search(" ".join([case.variant.name, case.variant.code.replace("errors=", ""), labels.check])):
        yield f"the product can see the word {word[0]!r}"
    for targets in case.targets:
        for target in targets:
            yield from check_target(case, target)
    if len(case.targets) > 1:
        answers = [Finding(first.witness.task, first.witness.reference) for first, *_ in case.targets]
        if rank(answers, case.targets) != len(answers) or rank(answers[:1], case.targets):
            yield "each fault must need a finding of its own"


def describe(case: Case) -> str:
    errors = case.errors
    places = [f"{t.witness.task} ({case.tasks.index(t.witness.task) + 1}/{len(case.tasks)})" for t, *_ in case.targets]
    counts = f"{errors.wrong.sum():>6} wrong of {len(errors.wrong):>6}, {len(errors.missing):>4} missing"
    return f"{counts}  {' + '.join(places) or 'control'}"
