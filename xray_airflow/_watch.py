"""The one line. It runs each time a DAG file is parsed, so it does no I/O and imports nothing heavy."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG

import provenance
from xray_airflow._capture import Watch, prepare_for_execution
from xray_airflow._operator import DiagnosisOperator

if TYPE_CHECKING:
    from xray_airflow._settings import Location

log = logging.getLogger(__name__)


def watch(dag: DAG, *, store: Location | None = None, mask: Iterable[str] = (), values: bool = True) -> DAG:
    """Captures the lineage of the DAG's tasks, and adds the task `xray_diagnosis` below them. Returns the DAG.

    Call it after the last task. Calling it again takes in tasks added since, and keeps earlier arguments.

    Args:
        dag: The DAG. With the `@dag` decorator, what the decorated function returns.
        store: A path or an fsspec URL. Left out: `[xray] store`, `$XRAY_STORE`, or `xray` under Airflow's home.
        mask: Names or patterns of columns whose values must reach neither the store nor the report.
        values: False stores lineage and no cell values at all.
    """
    if not hasattr(provenance, "XrayError"):
        log.warning(
            "pipeline-xray is off: `import provenance` finds the unrelated PyPI project of that name. "
            "Uninstall that one, and install pipeline-xray again."
        )
        return dag
    if not isinstance(dag, DAG):
        raise provenance.XrayError(
            f"watch() takes a DAG, not a {type(dag).__name__}. With @dag, write watch(my_dag())."
        )

    tasks = [task for task in dag.tasks if not isinstance(task, DiagnosisOperator)]
    # In a DAG of teardowns alone, Airflow takes the state from whichever comes last, and that would be ours.
    if all(task.is_teardown for task in tasks):
        log.warning("The DAG %s has no tasks yet, so none is watched. Call watch() after its last task.", dag.dag_id)
        return dag

    ours = [task for task in dag.tasks if isinstance(task, DiagnosisOperator)]
    diagnosis = next((task for task in ours if not task.fail_on_findings), None)
    own_store = next((task.store for task in ours if task.store), None)
    earlier = Watch.of(dag) or Watch(own_store, (), values=True, placed=not (diagnosis and diagnosis.upstream_task_ids))
    settings = earlier._replace(
        store=str(store) if store else earlier.store,
        mask=tuple(dict.fromkeys([*earlier.mask, *([mask] if isinstance(mask, str) else mask)])),
        values=values and earlier.values,
    )
    diagnosis = diagnosis or DiagnosisOperator(dag=dag, task_group=dag.task_group, fail_on_findings=False)
    settings.attach(diagnosis)
    for each in (diagnosis, *ours):
        each._use_store(settings.store)

    for task in tasks:
        vars(task)["prepare_for_execution"] = partial(prepare_for_execution, task)
    if settings.placed:
        settled = {diagnosis.task_id, *diagnosis.upstream_task_ids, *diagnosis.get_flat_relative_ids(upstream=False)}
        diagnosis.set_upstream([task for task in dag.tasks if task.task_id not in settled and _is_waited_for(task)])
    return dag


def _is_waited_for(task: Any) -> bool:
    """Below the leaves alone, the diagnosis would start once they turn upstream_failed, while other tasks still run.

    Directly below a setup it may never start, and directly below a branch task it would be a branch to skip.
    """
    return not task.is_setup and not hasattr(task.operator_class, "do_branch")
