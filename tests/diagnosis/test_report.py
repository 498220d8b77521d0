"""The rest of the report, and what it says when it can't see everything."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import provenance
from tests.diagnosis.shop import RATES, gist, orders

NO_FRANCS = RATES[RATES.currency != "CHF"]


def total_is_set(run, frame):
    run.label(frame, frame.total.isna(), check="total is set", complete=True)


def test_the_same_store_gives_the_same_report(shop):
    shop.run("monday", total_is_set, orders(rows=20_000), rates=NO_FRANCS)
    assert shop.diagnose() == shop.diagnose()


def test_tasks_have_degrees_of_error_and_ranked_explanations(shop):
    shop.run("monday", total_is_set, rates=NO_FRANCS)
    tasks = {task["name"]: task for task in shop.diagnose()["tasks"]}
    convert = tasks["convert"]
    assert list(tasks)[:5] == ["load", "clean", "convert", "charge", "publish"]
    assert convert["upstream"] == ["clean"]
    assert convert["degree_of_error"] == pytest.approx((orders().query("qty > 0").currency == "CHF").mean())
    assert [step["keys"] for step in convert["steps"] if step["operation"] == "join"] == [["currency"]]
    best = convert["clusters"][0]["explanations"][0]
    assert best["predicate"]["text"] == "currency = 'CHF'"
    assert [best[name] for name in ("support", "reach", "output_support", "output_reach")] == [1, 0, 1, 0]
    assert best["score"] == pytest.approx((1 + 1 + 1 + 1 / 3 + 1 + 1) / 6, abs=1e-3)  # the third task from the source
    scores = [cluster["explanations"][0]["score"] for cluster in convert["clusters"]]
    assert scores == sorted(scores, reverse=True)


def test_features_use_a_column_that_was_dropped_upstream(shop):
    shop.run("monday", total_is_set, rates=NO_FRANCS)
    [feature] = shop.diagnose()["features"]
    assert (feature["task"], feature["properties"], feature["rate"]) == ("load", {"currency": "CHF"}, 1)


def test_features_use_the_source_file(tmp_path):
    for seed, name in enumerate(["north", "south", "east"]):
        orders(seed, 300).drop(columns="id").to_csv(tmp_path / f"{name}.csv", index=False)
    with provenance.capture("feeds", run_id="1") as run, run.task("load"):
        frame = pd.concat([pd.read_csv(path) for path in sorted(tmp_path.glob("*.csv"))], ignore_index=True)
        run.label(frame, np.arange(900) >= 600, check="audit")
    report = provenance.diagnose("feeds").to_dict()
    assert report["features"][0]["properties"] == {"xray_source": str(tmp_path / "south.csv")}
    assert report["findings"][0]["headline"].startswith("south.csv")


def test_masked_values_reach_no_part_of_the_report(shop):
    shop.run("monday", total_is_set, rates=NO_FRANCS, options={"mask": ["currency"]})
    report = shop.diagnose()
    assert report["findings"][0]["task"] == "convert"
    assert "CHF" not in json.dumps(report)


def test_without_values_lineage_alone_names_the_join(shop):
    shop.run("monday", total_is_set, rates=NO_FRANCS, options={"values": False})
    [finding] = shop.diagnose()["findings"]
    assert (finding["task"], finding["predicate"]["sql"], finding["support"]) == ("convert", None, 1)


def test_without_values_finding_nothing_is_incomplete(shop):
    shop.run("monday", lambda run, f: run.label(f, f.shop == "shop 3", check="audit"), options={"values": False})
    report = shop.diagnose()
    assert (report["status"], report["findings"]) == ("incomplete", [])
    assert "weren't stored" in report["gaps"][0]["reason"]


def test_a_broken_trail_is_incomplete_and_never_confident():
    made_before_capture = orders()
    with provenance.capture("thaw", run_id="1") as run, run.task("price"):
        frame = made_before_capture.merge(NO_FRANCS, on="currency", how="left")
        run.label(frame, frame.rate.isna(), check="rate is set")
    report = provenance.diagnose("thaw").to_dict()
    assert (report["status"], report["findings"][0]["lineage"]) == ("incomplete", "broken")
    assert report["findings"][0]["confidence"] < 0.9
    assert report["gaps"][0]["task"] == "price"


def test_a_segment_that_is_gone_is_a_gap(shop):
    shop.run("monday", total_is_set, rates=NO_FRANCS)
    manifests = (shop.folder / "store").glob("segments/*/manifest.json")
    shutil.rmtree(next(path for path in manifests if json.loads(path.read_text())["attempt"]["task"] == "load").parent)
    report = shop.diagnose()
    assert report["status"] == "incomplete"
    assert any("is not in the store" in gap["reason"] for gap in report["gaps"])


def test_an_input_made_outside_tasks_belongs_to_the_first_task_that_used_it():
    feed = orders()
    feed.loc[feed.shop == "shop 3", "price"] *= 100
    with provenance.capture("memory", run_id="1") as run:
        run.source("orders", feed)
        with run.task("clean"):
            kept = feed[feed.qty > 0]
        with run.task("total"):
            kept = kept.assign(total=kept.qty * kept.price)
        run.label(kept, kept.shop == "shop 3", check="total is plausible")
    assert provenance.diagnose("memory").to_dict()["findings"][0]["task"] == "clean"


ODD_COLUMNS = {
    "mixed": lambda n: np.array([1, "N/A", 2.5, None] * (n // 4), dtype=object),
    "zoned": lambda n: pd.date_range("2024-03-01", periods=n, freq="7h", tz="Europe/Zurich"),
    "dates": lambda n: pd.date_range("2024-03-01", periods=n).date,
    "spans": lambda n: pd.to_timedelta(np.arange(n) % 50, unit="m"),
    "infinite": lambda n: np.resize([np.inf, 1.5, -np.inf, np.nan, 2.5], n),
    "empty": lambda n: np.full(n, None),
    "nullable": lambda n: pd.array(np.resize([1, None, 3], n), dtype="Int64"),
    "flags": lambda n: pd.array(np.resize([True, None, False], n), dtype="boolean"),
    "category": lambda n: pd.Categorical(np.resize(["a", "b'c", ""], n)),
    "lists": lambda n: [[row % 3] for row in range(n)],
}


@pytest.mark.parametrize("kind", ODD_COLUMNS)
def test_a_column_of_any_type_may_steer_the_rows(kind):
    for run_id, seed in (("sunday", 1), ("monday", 0)):
        feed = orders(seed, 400).assign(odd=ODD_COLUMNS[kind](400))
        with provenance.capture("types", run_id=run_id) as run:
            run.source("orders", feed)
            with run.task("price"):
                frame = feed[feed.odd.notna() | (feed.qty > 2)].copy()
                frame["known"] = frame.odd.where(frame.qty > 1)
                frame = frame.drop(columns="qty")
                run.label(frame, (frame.shop == "shop 3") & (run_id == "monday"), check="known is right")
    report = provenance.diagnose("types")
    assert report.to_dict()["findings"][0]["predicate"]["text"] == "shop = 'shop 3'"


def test_a_frame_that_was_first_used_outside_its_task_is_blamed_on_that_task():
    with provenance.capture("late", run_id="1") as run:
        with run.task("cap"):
            frame = orders()[["qty", "price"]].clip(upper=50)
        run.label(frame, frame.price == 50, check="price is right", complete=True)
    assert provenance.diagnose("late").to_dict()["findings"][0]["task"] == "cap"


def test_each_condition_of_a_select_is_an_input():
    with provenance.capture("select", run_id="1") as run, run.task("grade"):
        frame = orders()
        frame["grade"] = np.select([frame.qty > frame.week, (frame.price < 9) | (frame.id < 0)], ["a", "b"], "c")
        run.label(frame, frame.qty > frame.week, check="grade is right", complete=True)
    assert gist(provenance.diagnose("select").to_dict()["findings"][0]) == ("grade", "assign", "qty > week")
