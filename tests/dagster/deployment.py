"""A real Dagster instance, on SQLite, and what its Checks tabs would show."""

import shutil
from contextlib import contextmanager

import dagster as dg

import provenance
import xray_dagster
from tests.dagster import shop

QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}


class Deployment:
    def __init__(self, instance, folder):
        self.instance, self.folder = instance, folder

    @classmethod
    @contextmanager
    def copied(cls, empty_home, folder):
        home = shutil.copytree(empty_home, folder / "home")
        with dg.DagsterInstance.from_config(str(home)) as instance:
            yield cls(instance, folder)

    def define(self, members, manager="pickle", **more):
        return dg.Definitions(
            assets=[each for each in members if not isinstance(each, dg.AssetChecksDefinition)],
            asset_checks=[each for each in members if isinstance(each, dg.AssetChecksDefinition)],
            resources={"io_manager": shop.MANAGERS[manager](self.folder)},
            **more,
        )

    def watch(self, members, manager="pickle", **options):
        return xray_dagster.watch(self.define(members, manager), pipeline="shop", **options)

    def run(self, defs, selection=None, partition=None, **options):
        """`selection` is a list of names, or an `AssetSelection`."""
        job = dg.define_asset_job("job", selection)
        resolved = dg.Definitions.merge(defs, dg.Definitions(jobs=[job])).resolve_job_def("job")
        return self.execute(resolved, partition_key=partition, **options)

    def execute(self, job, **options):
        return job.execute_in_process(QUIET, instance=self.instance, raise_on_error=False, **options)

    def xray(self, asset, partition=None):
        """The check's latest result. None if there is none."""
        key = dg.AssetCheckKey(dg.AssetKey.from_user_string(asset), "xray")
        records = self.instance.event_log_storage.get_asset_check_execution_history(key, limit=100)
        evaluated = (record for record in records if record.status.value != "PLANNED")
        return next((record.evaluation for record in evaluated if record.partition == partition), None)

    def verdicts(self, *assets, partition=None):
        return [(result := self.xray(asset, partition)) and result.passed for asset in assets]

    def report(self, result, pipeline="shop"):
        return provenance.load_report(pipeline, result.run_id).to_dict()

    def finding(self, result):
        [finding] = self.report(result)["findings"]
        return finding


def is_the_join(finding, task="priced"):
    where = finding["task"], {key: finding["step"][key] for key in shop.JOIN}, finding["predicate"]["text"]
    assert where == (task, shop.JOIN, "currency = 'CHF'")
    return True
