"""Diagnoses the runs in a store, and finds their reports again."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

from provenance._diagnosis import Run, explain_run
from provenance._errors import InputError, NotFoundError, StoreError
from provenance._graph import Check, Graph, Label, current_checks, current_segments
from provenance._openlineage import publish
from provenance._report import Report
from provenance._service.feeds import with_feeds
from provenance._store import Store, prune_unasked

Location = Store | str | os.PathLike[str] | None
# How far back a baseline is looked for, in runs.
_MOST_LISTED, _MOST_COMPARED, _MOST_OTHER_PARTITIONS = 1000, 100, 25


class RunSummary(NamedTuple):
    pipeline: str
    run_id: str
    started: str  # ISO 8601, UTC
    tasks: list[str]
    status: str  # its report's, or "failed" where failed checks await a diagnosis


def diagnose(
    pipeline: str, run_id: str | None = None, store: Location = None, baseline: str | Literal[False] | None = None
) -> Report:
    """Explain a run's failed checks, and store the report.

    `run_id` defaults to the pipeline's latest run. `baseline` names a good run to compare with. Left out, it is the
    latest earlier run in which the same check passed, of the same partition if there is one; `False` means none.
    """
    return diagnose_run(pipeline, run_id, store, baseline, send=True)


def diagnose_run(
    pipeline: str,
    run_id: str | None = None,
    store: Location = None,
    baseline: str | Literal[False] | None = None,
    *,
    progress: Callable[[str], None] | None = None,
    send: bool = False,
) -> Report:
    """`diagnose`, with a callback that is told each stage. Only with `send` does OpenLineage hear of it."""
    opened = Store.of(store)
    graph = Graph(opened)
    run_id = _or_latest(opened, pipeline, run_id)
    listed = opened.segments(pipeline, run_id)
    run = Run(run_id, [segment for segment in map(graph.segment, listed) if segment])
    if baseline is None:
        before = _last_good_run(opened, pipeline, run, current_checks(graph, run.segments))
    elif baseline is False:
        before = None
    elif not isinstance(baseline, str) or baseline == run_id:
        raise InputError(f"baseline must be the id of another run, or False for none, not {baseline!r}.")
    else:
        before = read_run(opened, pipeline, baseline)
    explain = partial(explain_run, graph, pipeline, run, before, progress or (lambda _: None))
    data = with_feeds(opened, run.segments, explain) | {"segments": listed}
    stored = opened.save_report(pipeline, run_id, data, Report(data).to_html())
    if send:
        publish(opened, pipeline, run_id, data, afresh=True)
    with suppress(StoreError):  # the report is stored, and a later run will try again
        prune_unasked(opened, pipeline)
    return Report(data, location=stored.html_url)


def load_report(pipeline: str, run_id: str | None = None, store: Location = None) -> Report:
    """The stored report of a run or, without `run_id`, of the latest run that has one."""
    opened = Store.of(store)
    for each in (first.attempt.run_id for first in opened.runs(pipeline)) if run_id is None else [run_id]:
        if stored := opened.report(pipeline, each):
            return Report(stored.data, location=stored.html_url)
    run_id = _or_latest(opened, pipeline, run_id)
    opened.segments(pipeline, run_id)  # raises if there is no such run
    raise NotFoundError(f"Run {run_id!r} of pipeline {pipeline!r} has no report yet. Diagnose it first.")


def list_runs(pipeline: str | None = None, store: Location = None, limit: int = 50) -> list[RunSummary]:
    """The latest runs of each pipeline, newest first."""
    opened = Store.of(store)
    names = [pipeline] if pipeline else opened.pipelines()
    firsts = [first for name in names for first in islice(opened.runs(name), limit)]
    summaries = []
    for first in sorted(firsts, key=lambda segment: segment.id, reverse=True):
        name, run_id = first.attempt.pipeline, first.attempt.run_id
        run = read_run(opened, name, run_id)
        tasks = [segment.attempt.task for segment in current_segments(run.segments) if not segment.attempt.implicit]
        summaries.append(
            RunSummary(name, run_id, first.started, list(dict.fromkeys(tasks)), _status(opened, name, run))
        )
    return summaries


def read_run(store: Store, pipeline: str, run_id: str) -> Run:
    """Segments that can't be read are left out."""
    return Run(run_id, [segment for segment in map(Graph(store).segment, store.segments(pipeline, run_id)) if segment])


def _or_latest(store: Store, pipeline: str, run_id: str | None) -> str:
    return next(store.runs(pipeline)).attempt.run_id if run_id is None else run_id


def _status(store: Store, pipeline: str, run: Run) -> str:
    stored = store.report(pipeline, run.run_id)
    if stored and stored.data.get("segments") == store.segments(pipeline, run.run_id):
        return str(stored.data["status"])
    checks = current_checks(Graph(store), run.segments)
    if any(check.label.failed for check in checks):
        return "failed"
    if any(s.error or any(gap.failed for gap in s.gaps) for s in current_segments(run.segments)):
        return "incomplete"
    return "passed" if checks else "unchecked"


def _last_good_run(store: Store, pipeline: str, run: Run, checks: list[Check]) -> Run | None:
    """The best is of the same partition. After that, one in which every check that now fails passed, not only one."""
    failed = [check for check in checks if check.label.failed]
    if not failed:
        return None
    partition = failed[0].segment.attempt.partition
    best: tuple[tuple[bool, bool], Run] | None = None
    for other in islice(_earlier_runs(store, pipeline, run, failed[0]), _MOST_COMPARED):
        passed = [_passed(store, other, check) for check in failed]
        merit = any(each.attempt.partition == partition for each in other.segments), all(passed)
        if passed[0] and (best is None or merit > best[0]):
            best = merit, other
            if all(merit):
                break
    return best and best[1]


def _earlier_runs(store: Store, pipeline: str, run: Run, check: Check) -> Iterator[Run]:
    """Where the check may have passed, newest first. Other jobs' runs and most other partitions' are left out."""
    start, ours = run.segments[0].id, check.segment.attempt
    is_silent = _is_silent_when_passing(check.label)
    earlier = store.runs(pipeline, start) if is_silent else store.passes(pipeline, check.label.check, start)
    tasks = {ours.task} if is_silent else {segment.attempt.task for segment in run.segments}
    seen, others = {run.run_id}, 0
    for attempt in (segment.attempt for segment in islice(earlier, _MOST_LISTED)):
        is_other = attempt.partition not in (ours.partition, None)
        if attempt.run_id in seen or (is_other and others >= _MOST_OTHER_PARTITIONS):
            continue
        seen.add(attempt.run_id)
        other = read_run(store, pipeline, attempt.run_id)
        if any(segment.attempt.task in tasks for segment in other.segments):
            others += is_other
            yield other


def _is_silent_when_passing(label: Label) -> bool:
    """Asserts and missing rows are recorded only when they fail, so a task that ended well without them passed."""
    return label.by == "assert" or label.kind == "missing"


def _passed(store: Store, run: Run, check: Check) -> bool:
    """Several tasks may have checks of one name. Theirs count only if the check has moved between tasks."""
    task = check.segment.attempt.task
    named = [each for each in current_checks(Graph(store), run.segments) if each.label.check == check.label.check]
    theirs = [each for each in named if each.segment.attempt.task == task]
    if not _is_silent_when_passing(check.label):
        return bool(named) and not any(label.failed for _, label in theirs or named)
    ends = [segment.error for segment in current_segments(run.segments) if segment.attempt.task == task]
    return bool(ends) and not any(ends) and not any(label.failed for _, label in theirs)
