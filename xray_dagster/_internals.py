"""Every use of a name that Dagster doesn't document as public.

Hooks and resource teardown fire after the next step has begun, and wrapped IO managers miss steps, so capture wraps
the generators that run a step. Importing this module raises if a name is gone, and `watch` then leaves Dagster alone.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import PurePath
from types import FrameType
from typing import Any, NamedTuple, Protocol

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluation,
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition
from dagster._core.errors import DagsterUserCodeExecutionError
from dagster._core.event_api import PartitionKeyFilter
from dagster._core.events import EngineEventData
from dagster._core.execution.plan import execute_plan, execute_step, inputs
from dagster._core.execution.plan.utils import RetryRequestedFromPolicy
from dagster._core.storage.asset_check_execution_record import AssetCheckExecutionRecordStatus
from dagster._utils.warnings import disable_dagster_warnings
from dagster.components.definitions import LazyDefinitions
from dagster_shared.record import replace

from xray_dagster._settings import CHECK, DECLARING, EXPLICIT, OP_JOBS, Watch

Events = Iterator[Any]
Evaluation = AssetCheckEvaluation
quietly = disable_dagster_warnings

_run_step = execute_plan.core_dagster_event_sequence_for_step  # type: ignore[attr-defined]
_load_input = inputs._load_input_with_input_manager
_compute = execute_step._step_output_error_checked_user_event_sequence
_store_output = execute_step._store_output
_resolve_job = UnresolvedAssetJobDefinition.resolve
_new_result = dg.AssetCheckResult.__new__
_create_checks = dg.AssetChecksDefinition.create
_evaluation_event = dg.DagsterEvent.asset_check_evaluation
_engine_event = dg.DagsterEvent.engine_event


class Observer(Protocol):
    """One captured step. Each method passes on the events that it is given, and may add its own."""

    def run(self, events: Events) -> Events: ...

    def load(self, given: Input, events: Events) -> Events: ...

    def compute(self, events: Events) -> Events: ...

    def store(self, output: Output, events: Events) -> Events: ...

    def result_made(self, result: dg.AssetCheckResult, caller: FrameType) -> None: ...


class Input(NamedTuple):
    name: str
    context: dg.InputContext


class Output(NamedTuple):
    name: str
    value: object
    handle: str  # the op's name for it
    asset: dg.AssetKey | None


_running: ContextVar[tuple[Step, Observer] | None] = ContextVar("xray_step", default=None)


@cache
def install(observe: Callable[[Step], Observer | None]) -> None:
    """Wraps Dagster for good, once. `observe` returns None for a step that isn't watched."""

    def observer_of(context: Any) -> Observer | None:
        running = _running.get()
        return running[1] if running and running[0].context is context else None

    def run_step(step_context: Any) -> Events:
        step, outer = Step(step_context), _running.get()
        if (observer := observe(step)) is None:
            yield from _run_step(step_context)
            return
        _running.set((step, observer))
        try:
            yield from observer.run(_run_step(step_context))
        finally:
            _running.set(outer)

    def load_input(manager: Any, context: Any) -> Events:
        events, observer = _load_input(manager, context), observer_of(context.step_context)
        return observer.load(Input(_input_name(context), context), events) if observer else events

    def compute(step_context: Any, user_events: Events) -> Events:
        """It ends before STEP_SUCCESS is logged, which is all that some executors wait for."""
        events, observer = _compute(step_context, user_events), observer_of(step_context)
        return observer.compute(events) if observer else events

    def store_output(step_context: Any, handle: Any, output: Any) -> Events:
        events = _store_output(step_context, handle, output)
        if (observer := observer_of(step_context)) is None:
            return events
        asset = step_context.job_def.asset_layer.get_asset_key_for_node_output(
            step_context.node_handle, handle.output_name
        )
        name = (
            asset.to_user_string() if asset else _output_name(handle.step_key, handle.output_name, handle.mapping_key)
        )
        return observer.store(Output(name, output.value, handle.output_name, asset), events)

    def new_result(cls: Any, *args: Any, **kwargs: Any) -> Any:
        result, caller = _new_result(cls, *args, **kwargs), sys._getframe(1)
        if (running := _running.get()) and caller.f_globals.get("__name__") != _new_result.__module__:
            running[1].result_made(result, caller)
        return result

    new_result.__wrapped__ = _new_result  # type: ignore[attr-defined]
    vars(execute_plan).update(core_dagster_event_sequence_for_step=run_step)
    vars(inputs).update(_load_input_with_input_manager=load_input)
    vars(execute_step).update(_step_output_error_checked_user_event_sequence=compute, _store_output=store_output)
    dg.AssetCheckResult.__new__ = staticmethod(new_result)  # type: ignore[method-assign]
    UnresolvedAssetJobDefinition.resolve = _resolve_without_our_step  # type: ignore[method-assign, assignment]


def _resolve_without_our_step(job: Any, asset_graph: Any, *args: Any, **kwargs: Any) -> dg.JobDefinition:
    """Our results come from the assets' own steps. Ours would cost a job a process, and fire its hooks once more.

    Only a job of checks alone needs it, and not for partitions of another kind, whose keys Dagster would fail to parse.
    """
    ours = [key for key in asset_graph.asset_check_keys if key.name == CHECK and _watch_of(asset_graph, key)]
    if ours and not job.selection.resolve(asset_graph):
        ours = [key for key in ours if asset_graph.get(key).partitions_def not in (None, job.partitions_def)]
    if ours:
        job = replace(job, selection=job.selection - dg.AssetSelection.checks(*ours))
    return _resolve_job(job, asset_graph, *args, **kwargs)


def _watch_of(asset_graph: Any, check: dg.AssetCheckKey) -> Watch | None:
    return DECLARING.get(asset_graph.assets_def_for_key(check).node_def)


def _input_name(context: dg.InputContext) -> str:
    source = context.upstream_output
    if context.has_asset_key:
        return context.asset_key.to_user_string()
    if source and source.has_asset_key:  # within a graph, an op may read what is also an asset
        return source.asset_key.to_user_string()
    return _output_name(source.step_key, source.name, source.mapping_key) if source else context.name


def _output_name(step: str, output: str, mapping_key: str | None) -> str:
    return f"{step}.{output}" + (f"[{mapping_key}]" if mapping_key else "")


class Step:
    """One attempt of one step, as Dagster's context describes it."""

    def __init__(self, context: Any) -> None:
        self.context = context

    @cached_property
    def watch(self) -> Watch | None:
        op, job = self.context.op_def, self.context.job_def
        if watch := DECLARING.get(op) or OP_JOBS.get(op, {}).get(job.name):
            return watch
        watches = (_watch_of(self._graph, check) for check in self._graph.asset_check_keys if check.name == CHECK)
        keys = job.asset_layer.get_selected_entity_keys_for_node(self.context.node_handle)
        return next((watch for watch in watches if watch and watch.keys & keys), EXPLICIT.get(op))

    @property
    def is_declaring(self) -> bool:
        return self.context.op_def in DECLARING

    @property
    def is_explicit(self) -> bool:
        return self.context.op_def in EXPLICIT

    @property
    def instance(self) -> dg.DagsterInstance:
        return self.context.instance  # type: ignore[no-any-return]

    @property
    def run_id(self) -> str:
        return str(self.context.run_id)

    @property
    def key(self) -> str:
        return str(self.context.step.key)

    @property
    def number(self) -> int:
        return int(self.context.previous_attempt_count) + 1

    @property
    def location(self) -> str | None:
        """The code location's name or, for a run from the command line, what `dagster dev` would call it."""
        run = self.context.dagster_run
        if run.remote_job_origin and (name := run.remote_job_origin.location_name) != "<<in_process>>":
            return str(name)
        pointer = run.job_code_origin and run.job_code_origin.repository_origin.code_pointer
        file = getattr(pointer, "python_file", None)
        return PurePath(file).name if file else getattr(pointer, "module", None)

    @property
    def function(self) -> Callable[..., Any]:
        compute = self.context.op_def.compute_fn
        return getattr(compute, "decorated_fn", compute)  # type: ignore[no-any-return]

    @property
    def partition(self) -> str | None:
        """A key, or a range as `first...last`. None for an unpartitioned asset, even in a partitioned run."""
        context = self.context
        if not context.has_partitions or (context.assets_def and not any(map(self._partitions_def, self.assets))):
            return None
        first, last = context.partition_key_range
        return str(first) if first == last else f"{first}...{last}"

    def partitions_of(self, asset: dg.AssetKey) -> list[str | None]:
        definition = self._partitions_def(asset)
        if definition is None or not self.context.has_partitions:
            return [None]
        span = self.context.partition_key_range
        if span.start == span.end:
            return [str(span.start)]
        with dg.partition_loading_context(dynamic_partitions_store=self.instance):
            return [*map(str, definition.get_partition_keys_in_range(span))]

    @cached_property
    def _entities(self) -> set[dg.AssetKey | dg.AssetCheckKey]:
        """The selected assets and checks that this op's outputs are, or lead to within a graph."""
        layer, handle = self.context.job_def.asset_layer, self.context.node_handle
        selected = set(layer.get_selected_entity_keys_for_node(handle))
        if not selected or not self.context.is_op_in_graph:
            return selected
        outputs = self.context.op.output_dict
        return selected & {key for name in outputs for key in layer.downstream_dep_assets_and_checks(handle, name)}

    @property
    def assets(self) -> list[dg.AssetKey]:
        """Those that the step helps to make, or checks."""
        return sorted({key if isinstance(key, dg.AssetKey) else key.asset_key for key in self._entities})

    @property
    def checks(self) -> list[dg.AssetCheckKey]:
        return sorted(key for key in self._entities if isinstance(key, dg.AssetCheckKey))

    @property
    def outputs(self) -> set[str]:
        return set(self.context.selected_output_names)

    def is_in_run(self, asset: dg.AssetKey) -> bool:
        return asset in self.context.job_def.asset_layer.asset_graph.materializable_asset_keys

    def covers(self, asset: dg.AssetKey) -> bool:
        """Whether the run says which partition of the asset it is about, if it has any."""
        if (definition := self._partitions_def(asset)) is None:
            return True
        with dg.partition_loading_context(dynamic_partitions_store=self.instance):
            return self.context.has_partitions and definition.has_partition_key(self.context.partition_key_range.start)

    def has_our_check(self, asset: dg.AssetKey) -> bool:
        """An asset of another code location is taken to have it: it is only asked about if it was captured."""
        check, graph = dg.AssetCheckKey(asset, CHECK), self._graph
        if check in graph.asset_check_keys:
            return _watch_of(self._graph, check) is not None
        return asset not in graph.executable_asset_keys and asset not in self.assets

    @cached_property
    def plan(self) -> dict[str, set[str]]:
        """The run's steps, but for ours, each with those that it waits for. A fan-out counts once it is known."""
        plan, selected = self.context.execution_plan, self.context.dagster_run.step_keys_to_execute
        return {
            key: set(before)
            for key, before in plan.get_all_step_deps().items()
            if "[?]" not in key
            and (selected is None or key in selected or re.sub(r"\[.*\]", "[?]", key) in selected)
            and self.context.job_def.get_node(plan.get_step_by_key(key).node_handle).definition not in DECLARING
        }

    def will_retry(self, error: BaseException) -> bool:
        """Under a retry policy, even the last attempt asks for another."""
        wanted = isinstance(error, dg.RetryRequested) and self.number <= error.max_retries
        return wanted and not self.context.retry_mode.disabled

    def previous_evaluation(self, asset: dg.AssetKey, partition: str | None) -> tuple[Evaluation, str, float] | None:
        """Our check's latest result, with its run and its time."""
        records = self.instance.event_log_storage.get_asset_check_execution_history(
            dg.AssetCheckKey(asset, CHECK),
            limit=1,
            status={AssetCheckExecutionRecordStatus.SUCCEEDED, AssetCheckExecutionRecordStatus.FAILED},
            partition_filter=PartitionKeyFilter(key=partition),
        )
        return next(((r.evaluation, r.run_id, r.event.timestamp) for r in records if r.evaluation and r.event), None)

    def evaluate(self, result: dg.AssetCheckResult, partition: str | None, target: dg.EventLogRecord | None) -> Any:
        """Logs a result of our check, for any asset. Within a run, the last one replaces those before."""
        assert result.asset_key is not None
        materialization = target and AssetCheckEvaluationTargetMaterializationData(
            storage_id=target.storage_id, run_id=target.run_id, timestamp=target.timestamp
        )
        evaluation = AssetCheckEvaluation(
            asset_key=result.asset_key,
            check_name=CHECK,
            passed=result.passed,
            metadata=result.metadata,
            target_materialization_data=materialization,
            severity=dg.AssetCheckSeverity.WARN,
            description=result.description,
            blocking=False,
            partition=partition,
        )
        return _evaluation_event(self.context, evaluation)

    def announce(self, message: str, metadata: Mapping[str, Any]) -> Any:
        """Logs an event in the run, for a step that has no asset to show it on."""
        return _engine_event(self.context, message, EngineEventData(metadata=metadata))

    @property
    def _graph(self) -> Any:
        """All of the code location's assets and checks, not only the run's."""
        return self.context.job_def.asset_layer.asset_graph.source_asset_graph

    def _partitions_def(self, asset: dg.AssetKey) -> dg.PartitionsDefinition | None:
        return self._graph.get(asset).partitions_def if self._graph.has(asset) else None


def users_error(error: BaseException) -> BaseException:
    """What the user's code raised, without Dagster's wrapping."""
    wrapped = isinstance(error, DagsterUserCodeExecutionError | RetryRequestedFromPolicy)
    return error.__cause__ if wrapped and error.__cause__ is not None else error


def with_details(evaluation: Evaluation, description: str | None, metadata: Mapping[str, Any]) -> Evaluation:
    return replace(evaluation, description=description).with_metadata({**evaluation.metadata, **metadata})


def materializations_in(instance: dg.DagsterInstance, run_id: str) -> Iterator[tuple[str, dg.AssetKey, str | None]]:
    """The step, asset and partition of each."""
    for entry in instance.all_logs(run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION):
        if made := entry.asset_materialization:
            yield entry.step_key or "", made.asset_key, made.partition


def declare_checks(op: dg.OpDefinition, specs: Mapping[str, dg.AssetCheckSpec], resources: Any) -> dg.AssetsDefinition:
    """Unlike `multi_asset_check`, this waits for no asset, so it is never skipped and opens nobody's IO manager."""
    checks: dg.AssetsDefinition = _create_checks(
        keys_by_input_name={}, node_def=op, check_specs_by_output_name=specs, can_subset=True, resource_defs=resources
    )
    return checks


def node_of(definition: object) -> object:
    is_executable = isinstance(definition, dg.AssetsDefinition) and definition.is_executable
    return definition.node_def if is_executable else definition  # type: ignore[attr-defined]


def is_materializable(definition: dg.AssetsDefinition) -> bool:
    return definition.is_materializable


def members(defs: dg.Definitions) -> tuple[list[Any], list[tuple[str, dg.OpDefinition]]]:
    """The assets and checks, and each op job's ops, with those that only a schedule or a sensor names."""
    targets = [target for sensor in defs.sensors or () for target in sensor.targets]
    targets += [schedule.target for schedule in defs.schedules or () if isinstance(schedule, dg.ScheduleDefinition)]
    assets = [*(defs.assets or ()), *(defs.asset_checks or ()), *(a for t in targets for a in t.assets_defs)]
    jobs = [*(defs.jobs or ()), *(target.resolvable_to_job for target in targets)]
    return assets, [(j.name, op) for j in jobs if isinstance(j, dg.JobDefinition) for op in j.graph.iterate_op_defs()]


def with_checks(defs: dg.Definitions, checks: Iterable[dg.AssetsDefinition]) -> dg.Definitions:
    return replace(defs, asset_checks=list(checks))


def mapped_lazily(defs: object, change: Callable[[Any], Any]) -> Any:
    """For a function under `@dg.definitions`, one whose result is changed. For anything else, None."""
    if not isinstance(defs, LazyDefinitions):
        return None
    return replace(defs, load_fn=lambda *context: change(defs.load_fn(*context)))
