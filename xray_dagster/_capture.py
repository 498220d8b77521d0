"""Captures one step, and sees what went wrong in it."""

from __future__ import annotations

import inspect
import linecache
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import count, takewhile
from types import FrameType
from typing import Any

import dagster as dg

from provenance._session import captured_task
from provenance._session.boundary import Evidence, Managed
from provenance._session.task import Task
from provenance._settings import is_set
from xray_dagster._history import makers
from xray_dagster._internals import Evaluation, Events, Input, Observer, Output, Step, users_error
from xray_dagster._reporting import Reporter
from xray_dagster._settings import Watch
from xray_dagster._troubles import Subject, Trouble


def observe(step: Step, watch: Watch) -> Observer | None:
    if is_set("XRAY_DISABLED"):
        return None
    return Capture(step, watch)


class Capture:
    """Implements `Observer`."""

    def __init__(self, step: Step, watch: Watch) -> None:
        self._step, self._reporter = step, Reporter(step, watch)
        self._guard = self._reporter.guard
        self._open: ExitStack | None = None
        self._managed: Managed | None = None
        self._evidence: dict[tuple[dg.AssetCheckKey, bool], Evidence] = {}
        self._results: dict[dg.AssetCheckKey, bool] = {}
        self._made: list[dg.AssetKey] = []
        self._stored: set[str] = set()
        self._enter = partial(
            captured_task,
            self._reporter.pipeline,
            step.run_id,
            step.key,
            store=self._reporter.store,
            mask=watch.mask,
            values=watch.values,
            number=step.number,
            partition=step.partition,
        )
        self._place = _place_of(step.function)

    def run(self, events: Events) -> Events:
        if not self._step.is_declaring:
            self._open = ExitStack()
            if isinstance(task := self._open.enter_context(self._enter()), Task):
                self._managed = Managed(task, self._place)
        try:
            yield from events
        except BaseException as error:
            cause = users_error(error)
            if self._close(cause) and isinstance(cause, Exception | SystemExit) and not self._step.will_retry(error):
                yield from self._report(cause)
            raise
        finally:
            self._close(None)

    def load(self, given: Input, events: Events) -> Events:
        if self._managed is None:
            yield from events
            return
        with self._managed.loading(given.name, partial(makers, given.context, self._step.instance)) as loaded:
            for event in events:
                if not isinstance(event, dg.DagsterEvent):
                    loaded(event)
                yield event

    def compute(self, events: Events) -> Events:
        if self._step.is_declaring:
            with self._guard("repeating earlier results"):
                yield from self._reporter.restate()
            return
        held = None
        for event in events:
            if isinstance(event, Evaluation):
                self._judge(event)
                if self._step.is_explicit and not event.passed:
                    held = event  # until its diagnosis is known
                    continue
            yield event
        self._close(None)
        reported = self._report(None)
        if held is not None:
            yield self._reporter.explained(held)
        yield from reported

    def store(self, output: Output, events: Events) -> Events:
        if self._managed is None:
            yield from events
        else:
            with self._managed.storing(output.name, self._step.partition, output.value):
                yield from events
        self._stored.add(output.handle)
        self._made += [output.asset] if output.asset else []

    def result_made(self, result: dg.AssetCheckResult, caller: FrameType) -> None:
        """Only now are the check's variables at hand. The result may yet be dropped, so nothing is labelled."""
        if self._managed is None or self._open is None:
            return
        with self._guard("reading a check's result"):
            evidence = self._managed.examine(caller, "passed", passed=result.passed)
            for check in self._step.checks:
                if result.asset_key in (None, check.asset_key) and result.check_name in (None, check.name):
                    self._evidence[check, result.passed] = evidence

    def _judge(self, evaluation: Evaluation) -> None:
        check, passed = dg.AssetCheckKey(evaluation.asset_key, evaluation.check_name), evaluation.passed
        self._results[check] = passed
        with self._guard("reading a check's result"):
            evidence = self._evidence.pop((check, passed), None)
            if self._managed is not None:
                self._managed.judge(self._name(check), check.asset_key.to_user_string(), evidence, passed=passed)

    def _name(self, check: dg.AssetCheckKey) -> str:
        is_shared = any(other.name == check.name and other != check for other in self._step.checks)
        return f"{check.asset_key.to_user_string()}: {check.name}" if is_shared else check.name

    def _close(self, error: BaseException | None) -> bool:
        """Label the error, and save. False if that has been done."""
        stack, self._open = self._open, None
        if stack is None:
            return False
        self._evidence.clear()
        if error is None:
            stack.close()
        else:
            stack.__exit__(type(error), error, error.__traceback__)
        return True

    def _report(self, error: BaseException | None) -> list[Any]:
        events: list[Any] = []
        with self._guard("reporting to Dagster"):
            is_cut_short = error is not None or not self._stored >= self._step.outputs
            events += self._reporter.ended(self._made, self._trouble(error), is_cut_short=is_cut_short)
        return events

    def _trouble(self, error: BaseException | None) -> Trouble | None:
        results = {self._name(check): check.asset_key for check, passed in self._results.items() if not passed}
        failed = list(dict.fromkeys([*results, *(self._managed.failed() if self._managed else ())]))
        raised = None if error is None else type(error).__name__
        if not raised and not failed:
            return None
        unfinished = {check.asset_key for check in self._step.checks if check not in self._results}
        unfinished |= set(self._step.assets) - {*self._made, *(check.asset_key for check in self._results)}
        crashed = (unfinished or set(self._step.assets)) if raised else set()
        concerned = {
            check: {results[check]} if check in results else self._holders(check) or crashed or {*results.values()}
            for check in failed
        }
        subjects = []
        for asset in self._step.assets:
            checks = [check for check, assets in concerned.items() if asset in assets or not assets]
            if checks or asset in crashed:
                partitions = self._step.partitions_of(asset)
                subjects.append(Subject(asset, partitions, checks, raised if asset in crashed else None))
        return Trouble(self._step.key, failed, raised, subjects)

    def _holders(self, check: str) -> set[dg.AssetKey]:
        """The step's assets whose rows a validator or an assert looked at."""
        managed = self._managed
        return {asset for asset in self._step.assets if managed and check in managed.failed(asset.to_user_string())}


def _place_of(function: Callable[..., Any]) -> tuple[str, int]:
    """The line of its `def`, below the decorators."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return "", 0
    file, first = code.co_filename, code.co_firstlineno
    lines = takewhile(bool, (linecache.getline(file, number) for number in count(first)))
    return file, next((n for n, line in enumerate(lines, first) if line.split()[:1] in (["def"], ["async"])), first)
