"""The one line. It runs each time a DAG file is parsed, so it does no I/O and imports nothing heavy."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable
from functools import partial

from airflow.sdk import DAG

import provenance
from xray_airflow._capture import Watch, prepare_for_execution
from xray_airflow._operator import DiagnosisOperator

log = logging.getLogger(__name__)


def watch(dag: DAG, *, store: str | os.PathLike[str] | None = None, mask: Iterable[str] = ()) -> DAG:
    """Captures the lineage of the DAG's tasks, and adds the task `xray_diagnosis` below them. Returns the DAG.

    Call it after the last task. Calling it again takes in tasks added since, and keeps earlier arguments.

    Args:
        dag: The DAG. With the `@dag` decorator, what the decorated function returns.
        store: A path or an fsspec URL. Left out: `[xray] store`, `$XRAY_STORE`, or `xray` under Airflow's home.
        mask: Names or patterns of columns whose values must reach neither the store nor the report.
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
    if not tasks:
        log.warning("The DAG %s has no tasks yet, so none is watched. Call watch() after its last task.", dag.dag_id)
        return dag

    diagnosis = next((task for task in dag.tasks if isinstance(task, DiagnosisOperator)), None)
    earlier = Watch.of(dag) or Watch(diagnosis.store if diagnosis else None, (), placed=diagnosis is None)
    patterns = [mask] if isinstance(mask, str) else mask
    settings = Watch(store or earlier.store, tuple(dict.fromkeys([*earlier.mask, *patterns])), earlier.placed)
    diagnosis = diagnosis or DiagnosisOperator(dag=dag, task_group=dag.task_group)
    diagnosis.store = settings.store
    settings.attach(diagnosis)

    for task in tasks:
        vars(task)["prepare_for_execution"] = partial(prepare_for_execution, task)
    if settings.placed:
        # Below the leaves alone, it would start once they turn upstream_failed. Below a setup, it may never start.
        later = diagnosis.get_flat_relative_ids(upstream=False) | diagnosis.upstream_task_ids
        diagnosis.set_upstream([task for task in tasks if not task.is_setup and task.task_id not in later])
    return dag
