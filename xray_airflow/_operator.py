"""The task that diagnoses a run."""

from __future__ import annotations

import os
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from xray_airflow._settings import is_on, open_store

if TYPE_CHECKING:
    from airflow.sdk import Context

# A DAG's `default_args` are meant for its own tasks: this one must not fire their alerts or asset events.
# Where it runs (queue, pool, executor, user) is inherited, since it needs the same packages and the same store.
_NOT_INHERITED: dict[str, Any] = {
    "retries": 0,
    "execution_timeout": timedelta(minutes=30),
    "trigger_rule": "all_done_setup_success",
    "do_xcom_push": True,
    **dict.fromkeys(["depends_on_past", "wait_for_downstream", "email_on_failure", "email_on_retry"], False),
    "multiple_outputs": False,
    **dict.fromkeys(f"on_{event}_callback" for event in ("execute", "success", "failure", "retry", "skipped")),
    **dict.fromkeys(["pre_execute", "post_execute", "inlets", "outlets", "map_index_template"]),
}


class DiagnosisOperator(BaseOperator):
    """Diagnoses its own run, stores the report, logs the findings and returns them as text.

    It is a teardown, so it runs whatever happened above it and has no say in the run's state. `watch` adds one, unless
    the DAG already has one: place it yourself to choose its upstream tasks, its id or its queue.
    """

    ui_color = "#dbe9fb"

    def __init__(
        self, *, task_id: str = "xray_diagnosis", store: str | os.PathLike[str] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(task_id=task_id, **(_NOT_INHERITED | kwargs))
        self.store = store
        self.as_teardown()

    def execute(self, context: Context) -> str | None:
        if is_on("XRAY_DISABLED"):
            self.log.info("XRAY_DISABLED is set, so there is nothing to diagnose.")
            return None
        try:
            return self._diagnose(context["run_id"])
        except Exception:
            if is_on("XRAY_STRICT"):
                raise
            # A failed task would page someone, and hold back the next run's `wait_for_downstream` tasks.
            self.log.exception("pipeline-xray couldn't diagnose this run. The run itself is unaffected.")
            return None

    def _diagnose(self, run_id: str) -> str | None:
        from provenance._errors import NotFoundError
        from provenance._service import diagnose_run

        store = open_store(self.store)
        try:
            store.segments(self.dag_id, run_id)
        except NotFoundError:
            self.log.warning(
                "The store at %s has nothing of this run. Either no watched task ran, or the workers don't share it.",
                store.files.location,
            )
            return None
        report = diagnose_run(self.dag_id, run_id, store)
        self.log.info("%s\n\nReport: %s", report, report.location)
        return str(report)
