"""Opens a capture around a watched task's `execute`.

A listener is the only hook that sees the rendered, unmapped operator before `execute` is looked up. One declared by a
plugin would make every DAG with an `end_from_trigger` task fail to import, so ours is added late, by the task.
Closing callbacks and listeners race with the next task, so lineage is saved before `execute` returns.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from pluggy import HookimplMarker

from provenance._settings import is_set
from xray_airflow._guard import Clock, guard
from xray_airflow._kinds import is_traced
from xray_airflow._settings import open_store

DIAGNOSIS = "X-Ray"
"""The operator name of a diagnosis task. Subclasses inherit it, and the API server sees it."""

_ENTRIES = ("execute", "resume_execution")
# Airflow steers tasks with these. They are no failures: `if df.empty: raise AirflowSkipException` isn't a check.
# They go by name, because they have moved between modules from one version of Airflow to the next.
_SIGNALS = {
    "AirflowRescheduleException",
    "AirflowSkipException",
    "DagRunTriggerException",
    "DownstreamTasksSkipped",
    "TaskAwaitingInput",
    "TaskDeferred",
}


class Watch(NamedTuple):
    """A DAG's settings. They ride on its diagnosis task, since an unmapped operator keeps no attribute of ours."""

    store: str | None
    mask: tuple[str, ...]
    values: bool
    placed: bool  # `watch` chooses the diagnosis task's upstream tasks

    @classmethod
    def of(cls, dag: Any) -> Watch | None:
        return next((task._xray_watch for task in dag.tasks if "_xray_watch" in vars(task)), None)

    def attach(self, diagnosis: Any) -> None:
        diagnosis._xray_watch = self


def prepare_for_execution(task: Any) -> Any:
    """Stands in for the operator's method of this name, which the task runner calls just before the listeners."""
    with guard("capture this task"):
        from airflow.sdk.execution_time import task_runner

        task_runner.get_listener_manager().add_listener(sys.modules[__name__])  # type: ignore[attr-defined, no-untyped-call]
    return type(task).prepare_for_execution(task)


@HookimplMarker("airflow")
def on_task_instance_running(previous_state: Any, task_instance: Any) -> None:
    task = task_instance.task
    with guard("capture this task"):
        settings = Watch.of(task.dag)
        if settings is None or task.operator_name == DIAGNOSIS or not is_traced(task) or is_set("XRAY_DISABLED"):
            return
        from provenance._session import captured_task

        map_index = task_instance.map_index
        capture = partial(
            captured_task,
            task_instance.dag_id,
            task_instance.run_id,
            task_instance.task_id,
            store=open_store(settings.store),
            mask=settings.mask,
            values=settings.values,
            number=task_instance.try_number,
            map_index=None if map_index is None or map_index < 0 else map_index,
            partition=partition_of(task_instance.get_template_context()),
        )
        own = {name: vars(task)[name] for name in _ENTRIES if name in vars(task)}
        vars(task).update({name: partial(_run, task, own, name, capture) for name in _ENTRIES})


def _run(task: Any, own: dict[str, Any], entry: str, capture: Callable[[], Any], /, *args: Any, **kwargs: Any) -> Any:
    # From here the operator is as it was: it may copy or pickle itself, and a resumed one may call `execute`.
    for name in _ENTRIES:
        vars(task).pop(name, None)
    vars(task).update(own)

    clock = Clock(task)
    clock.stop()
    with capture() as captured:
        captured.received([getattr(task, field, None) for field in task.template_fields])
        try:
            with clock.running():
                result = getattr(task, entry)(*args, **kwargs)
        except BaseException as error:
            if _SIGNALS.isdisjoint(kind.__name__ for kind in type(error).__mro__):
                raise
            signal = error
        else:
            captured.returned(result)
            return result
    raise signal


def partition_of(context: Any) -> str | None:
    return getattr(context["dag_run"], "partition_key", None)
