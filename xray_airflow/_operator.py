"""The task that diagnoses a run."""

from __future__ import annotations

import re
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

import provenance
from provenance._settings import is_set
from xray_airflow._capture import DIAGNOSIS, Watch
from xray_airflow._guard import guard
from xray_airflow._links import ReportLink, run_url
from xray_airflow._settings import open_store

if TYPE_CHECKING:
    from airflow.sdk import Context

    from provenance import Report
    from xray_airflow._settings import Location

# A DAG's `default_args` are meant for its own tasks: this one must not fire their asset events, or run twice.
# Where it runs (queue, pool, executor, user) is inherited, since it needs the same packages and the same store.
_NOT_INHERITED: dict[str, Any] = {
    "retries": 0,
    "execution_timeout": timedelta(minutes=30),
    "do_xcom_push": True,
    **dict.fromkeys(["depends_on_past", "wait_for_downstream", "multiple_outputs"], False),
    **dict.fromkeys(["pre_execute", "post_execute", "inlets", "outlets", "map_index_template"]),
}
# Nor their alerts, unless it is there to fail. With no weight, it leaves the priorities of the tasks above it alone.
_UNNOTICED: dict[str, Any] = {
    "task_id": "xray_diagnosis",
    "trigger_rule": "all_done_setup_success",
    "priority_weight": 0,
    **dict.fromkeys(["email_on_failure", "email_on_retry"], False),
    **dict.fromkeys(f"on_{event}_callback" for event in ("execute", "success", "failure", "retry", "skipped")),
}


class DiagnosisOperator(BaseOperator):
    """Diagnoses its own run, stores the report, logs the findings and returns them as text.

    It is a teardown, so it runs whatever happened above it and has no say in the run's state. `watch` adds one, unless
    the DAG already has one: add it yourself to choose its id or its queue, or to read its result. If it has no upstream
    task, `watch` puts it below all the others.

    Args:
        store: As for `watch`, whose argument wins.
        fail_on_findings: Makes it an ordinary task, by default called `xray_gate`, that fails if any check has failed
            so far. It stops the tasks below it where checks only record their results.
    """

    custom_operator_name = DIAGNOSIS
    operator_extra_links = (ReportLink(),)
    template_fields = ("store_url",)  # the API server never imports a DAG file, but it does see these
    ui_color = "#dbe9fb"

    def __init__(self, *, store: Location | None = None, fail_on_findings: bool = False, **kwargs: Any) -> None:
        defaults = {"task_id": "xray_gate"} if fail_on_findings else _UNNOTICED
        super().__init__(**(_NOT_INHERITED | defaults | kwargs))
        self.fail_on_findings = fail_on_findings
        self._use_store(store)
        if not fail_on_findings:
            self.as_teardown()

    def _use_store(self, store: Location | None) -> None:
        self.store = str(store) if store else None
        # Everyone who sees the DAG sees this one: it keeps a connection's name, and loses a password or a token.
        self.store_url = self.store and re.sub(r"(?<=://)[^/@]*:[^/]*@|\?.*", "", self.store)

    def execute(self, context: Context) -> str | None:
        if is_set("XRAY_DISABLED"):
            self.log.info("XRAY_DISABLED is set, so there is nothing to diagnose.")
            return None
        # A failed task would page someone, and hold back the next run's `wait_for_downstream` tasks.
        report = None
        try:
            with guard("diagnose this run"):
                report = self._diagnose(context)
        except BaseException as error:
            if type(error).__name__ != "AirflowTaskTimeout":  # its module differs between versions
                raise
            self.log.warning("pipeline-xray ran out of time. `xray diagnose` has no limit.")
        if report is None:
            return None

        summary = f"{report}\n\nReport: {run_url(self.dag_id, context['run_id']) or report.location}"
        self.log.info("%s", summary)
        data = report.to_dict()
        with guard("push the report's status to XCom"):
            context["ti"].xcom_push("status", data["status"])
        if self.fail_on_findings and any(check["failed"] for check in data["checks"]):
            context["ti"].xcom_push("return_value", summary)
            raise provenance.XrayError(summary)
        return summary

    def _diagnose(self, context: Context) -> Report | None:
        from provenance._errors import NotFoundError
        from provenance._service import diagnose_run
        from xray_airflow._openlineage import publish_run
        from xray_airflow._standins import record_unseen_tasks

        store, run_id = open_store(self.store), context["run_id"]
        if Watch.of(self.dag):
            with guard("compare the store with the tasks' states"):
                record_unseen_tasks(store, context)
        try:
            store.segments(self.dag_id, run_id)
        except NotFoundError:
            self.log.info("No task of this run was captured, so there is nothing to diagnose.")
            return None
        report = diagnose_run(self.dag_id, run_id, store)
        self.log.info("Stored the report as %s", report.location)
        if not self.fail_on_findings:
            with guard("send OpenLineage events"):
                publish_run(store, context, report.to_dict())
        return report
