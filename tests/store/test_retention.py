import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

import provenance
from provenance._graph import Graph, Ref
from provenance._store import Store, layout, prune
from tests.captured import Captured
from tests.store import job


@pytest.fixture
def ago(monkeypatch, new_store):
    """Code in `with ago(days)` runs that long ago, with nothing pruned."""
    job.write_inputs()
    now = time.time_ns

    @contextmanager
    def then(days):
        with monkeypatch.context() as patch:
            patch.setenv("XRAY_KEEP_DAYS", "forever")
            patch.setattr(layout, "time_ns", lambda: now() - int(days * 86_400e9))
            yield

    return then


def run_ids(store, pipeline="sales"):
    return [first.attempt.run_id for first in Store(store.files.location).runs(pipeline)]


def files(store):
    return set(store.files._fs.find(store.files._root))


def test_old_runs_go_without_a_trace(store, ago):
    with ago(50):
        pd.DataFrame({"id": range(300), "currency": "CHF"}).to_parquet("orders.parquet")
        job.run(store, "old")
        provenance.diagnose("sales", "old", store)
    old = files(store)
    job.write_inputs()
    with ago(0):
        job.run(store, "new")
    everything = files(store)

    planned = prune(store, 30, dry_run=True)
    assert files(store) == everything
    assert prune(store, 30) == planned
    assert planned.runs == [("sales", "old")]
    assert planned.size > Path("orders.parquet").stat().st_size
    assert files(store) == everything - old


def test_a_copied_source_stays_for_the_run_that_shares_it(store, ago):
    for days, run_id in ((50, "old"), (0, "new")):
        with ago(days):
            job.run(store, run_id)
    assert prune(store, 30).runs == [("sales", "old")]
    reopened = Store(store.files.location)
    assert Graph(reopened).frame(Ref(reopened.segments("sales", "new")[0], 0)).shape == (300, 2)


def test_what_a_kept_run_read_stays_through_any_chain_of_runs_and_then_goes(store, ago):
    for days, pipeline, read, written in (
        (90, "first", "rates.csv", "a.csv"),
        (80, "second", "a.csv", "b.csv"),
        (20, "third", "b.csv", "c.csv"),
    ):
        with ago(days), Captured(store).task(pipeline=pipeline, run_id="chained"):
            pd.read_csv(read).assign(**{pipeline: 1}).to_csv(written, index=False)
        with ago(1), Captured(store).task(pipeline=pipeline, run_id="latest"):
            pass
    pruned = prune(store, 30)
    assert (pruned.runs, pruned.needed) == ([], 2)
    assert len(prune(store, 10).runs) == 3


def test_baselines_stay(store, ago):
    pd.DataFrame({"currency": ["USD", "EUR", "CHF"], "rate": 1.0}).to_csv("all.csv", index=False)
    for days, run_id, rates in (
        (70, "compared with", "all.csv"),
        (60, "superseded", "all.csv"),
        (50, "last good", "all.csv"),
        (40, "failed", "rates.csv"),
        (0, "today", "rates.csv"),
    ):
        with ago(days):
            job.run(store, run_id, rates=rates)
    with ago(0):
        provenance.diagnose("sales", "today", store, baseline="compared with")
    prune(store, 30)
    assert run_ids(store) == ["today", "last good", "compared with"]


def test_the_latest_run_and_one_that_was_lately_looked_at_stay(store, ago):
    for days in (70, 60, 50):
        with ago(days):
            job.run(store, str(days))
    provenance.diagnose("sales", "70", store)
    assert run_ids(store) == ["50", "70"]


def test_a_running_task_keeps_what_it_wrote_and_a_killed_one_does_not(store, ago):
    with ago(50):
        job.run(store, "old")
        store.files.write(f"{layout.segment(layout.new_id())}/0.arrows", b"of a killed task")
    with ago(2), Captured(store).task(pipeline="slow") as running:
        orders = pd.read_parquet("orders.parquet")
        with ago(0):
            pd.DataFrame({"id": range(300), "currency": "CHF"}).to_parquet("orders.parquet")
            job.run(store, "new")
            pruned = prune(store, 1)
        running.label(orders, orders.id < 0, check="id is positive")
    assert (pruned.runs, pruned.unfinished) == ([("sales", "old")], 1)
    reopened = Store(store.files.location)
    [segment] = reopened.segments("slow", "1")
    assert Graph(reopened).frame(Ref(segment, 0)).shape == (300, 2)


def test_a_pipeline_prunes_itself_unasked_and_no_other(store, ago, monkeypatch):
    for days in (50, 40):
        with ago(days):
            job.run(store, str(days))
            job.run(store, str(days), pipeline="other", rates="rates.csv")
    monkeypatch.setenv("XRAY_KEEP_DAYS", "45")
    job.run(store, "today")
    assert (run_ids(store), run_ids(store, "other")) == (["today", "40"], ["40", "50"])


def test_a_run_from_a_later_version_is_left_alone(store, ago):
    for days in (50, 0):
        with ago(days):
            job.run(store, str(days))
    store.files.write(layout.manifest(store.segments("sales", "50")[0]), b'{"format": 99}')
    assert prune(Store(store.files.location), 30).runs == []
