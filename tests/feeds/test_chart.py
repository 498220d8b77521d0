import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import provenance
from benchmarks.feeds import series
from benchmarks.feeds.chart import score
from provenance.feeds import control_chart

SINCE = pd.Timestamp("2026-02-02")
BOUNDS = ["usual_files", "files_low", "files_high", "usual_bytes", "bytes_low", "bytes_high"]


def steady(freq="10min", start="2026-01-05", end="2026-02-04", tz=None):
    return pd.DataFrame({"path": "f", "size": 1000, "arrived": pd.date_range(start, end, freq=freq, tz=tz)[:-1]})


def during(files, start, hours=1):
    start = pd.Timestamp(start, tz=files.arrived.dt.tz)
    return files.arrived.between(start, start + pd.Timedelta(hours=hours), inclusive="left")


def alerts(chart):
    return {f"{row.start:%d %H:%M}": row.alert for row in chart.itertuples() if row.alert}


def test_a_plain_import_reaches_it_and_loads_no_pandas():
    program = (
        "import sys, provenance; provenance.feeds; assert 'pandas' not in sys.modules; provenance.feeds.control_chart"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("kind", list(series.KINDS)[:3])
def test_planted_holes_are_found_with_few_false_alarms(kind):
    gaps, shorts, false = score(lambda seed: series.generated(kind, seed), series.SINCE, range(5))
    assert min(gaps, shorts) >= 0.98
    assert false <= 0.005


def test_real_departures_raise_no_gap_at_night_and_a_backlog_is_recognised():
    chart = control_chart(series.flights(), since=series.FLIGHTS_SINCE)
    assert (chart.files == 0).sum() > 80
    assert "gap" not in set(chart.alert)
    assert chart.alert.notna().mean() < 0.03
    delayed = chart[chart.start.dt.strftime("%m-%d") == "10-07"].dropna(subset="alert")
    assert list(dict.fromkeys(delayed.alert)) == ["short", "spike"]
    assert delayed.made_up.all()


def test_gaps_short_windows_and_spikes():
    files = steady()
    files.loc[during(files, "2026-02-02 05:00"), "size"] = 250
    twice = files[during(files, "2026-02-02 01:00")]
    files = files[~during(files, "2026-02-03 09:00") & ~during(files, "2026-02-03 15:10", 0.8)]
    chart = control_chart(pd.concat([files, twice]), since=SINCE)
    assert alerts(chart) == {"02 01:00": "spike", "02 05:00": "short", "03 09:00": "gap", "03 15:00": "short"}
    assert chart.start.tolist() == pd.date_range(SINCE, periods=48, freq="h").tolist()
    assert (
        chart.note[5]
        == "6 files (1.5 kB) arrived; the usual is 6 files (6.0 kB). The files have 25% of their usual size."
    )
    assert not chart.made_up.any()


@pytest.mark.parametrize(("late", "made_up"), [(18, True), (6, False)])
def test_a_spike_makes_up_for_a_gap_only_if_it_is_as_large(late, made_up):
    files = steady()
    hole = during(files, "2026-02-02 05:00", 3)
    backlog = files[hole][:late].assign(arrived=pd.Timestamp("2026-02-02 08:01"))
    chart = control_chart(pd.concat([files[~hole], backlog]), since=SINCE)[5:9]
    assert chart.alert.tolist() == ["gap", "gap", "gap", "spike"]
    assert chart.made_up.tolist() == [made_up] * 4


def test_neither_past_incidents_nor_the_windows_under_test_move_the_bounds():
    files = series.generated("scheduled, daily and weekly cycle", 1)
    clean = control_chart(files, since=series.SINCE)[BOUNDS]
    holed = series.with_holes(files, series.SINCE, 1)[0]
    pd.testing.assert_frame_equal(control_chart(holed, since=series.SINCE)[BOUNDS], clean)

    flood = files[during(files, "2026-02-10", 12)]
    troubled = pd.concat([files[~during(files, "2026-01-20", 72)], *[flood] * 5])
    moved = (control_chart(troubled, since=series.SINCE)[BOUNDS] - clean).abs()
    assert (moved[["files_low", "files_high"]] > 1).to_numpy().mean() < 0.03  # whole files, so one can come by rounding
    assert (moved.bytes_low / clean.usual_bytes).mean() < 0.05


def test_a_daily_file_is_missed_in_its_hour_even_if_it_has_been_before():
    files = steady("D", "2025-12-08 06:20", "2026-02-06").drop([9, 30, 57])
    assert alerts(control_chart(files, since=SINCE)) == {"03 06:00": "gap"}


def test_a_weekly_file_and_a_silent_weekend_are_learned():
    files = steady(end="2026-02-17")
    weekly = steady("7D", "2026-01-10 03:05", "2026-02-15").assign(size=10**6)
    chart = control_chart(pd.concat([files[files.arrived.dt.day_of_week < 5], weekly]), since=SINCE)
    assert alerts(chart) == {"14 03:00": "gap"}


def test_a_sparse_feed_has_no_gaps():
    files = series.generated("random, no cycle", 0, per_day=20)
    assert control_chart(files, since=series.SINCE).alert.notna().mean() < 0.01


@pytest.mark.parametrize(("day", "hours"), [("2026-03-08", 23), ("2026-11-01", 25)])
@pytest.mark.parametrize("window", ["15min", "1h", "2h", "1d"])
def test_clock_changes_raise_no_alert(day, hours, window):
    day, zone = pd.Timestamp(day), "America/New_York"
    around = steady("5min", day - pd.Timedelta(days=35), day + pd.Timedelta(days=3), zone)
    by_the_wall = steady("D", day - pd.Timedelta(days=35, minutes=-90), day + pd.Timedelta(days=3))
    office = around[around.arrived.dt.hour.between(9, 16)]
    for files in (around, by_the_wall, office.assign(arrived=office.arrived.dt.tz_convert("UTC"))):
        chart = control_chart(files, since=day, until=day + pd.Timedelta(days=2), window=window, timezone=zone)
        assert alerts(chart) == {}
        assert window != "1h" or (chart.start.dt.day == day.day).sum() == hours


def test_until_shows_a_feed_that_has_stopped_and_leaves_out_an_open_window():
    chart = control_chart(steady(end="2026-02-02 01:00"), since=SINCE, until="2026-02-02 03:30")
    assert chart.alert.tolist() == [None, "gap", "gap"]


@pytest.mark.parametrize("start", ["2026-02-02", "2026-02-01", "2026-01-30"])
def test_with_little_history_it_says_so_and_judges_nothing(start):
    files = steady(start=start)
    with pytest.warns(provenance.XrayWarning, match="Too little history"):
        chart = control_chart(files[~during(files, "2026-02-02 05:00")], since=SINCE)
    assert alerts(chart) == {}
    assert chart.files_low.isna().all()
    assert set(chart.note) == {"Too little history to judge this window."}


def test_one_week_of_history_gives_bounds_with_a_caveat():
    files = steady(start="2026-01-26")
    with pytest.warns(provenance.XrayWarning, match="7 days"):
        assert alerts(control_chart(files[~during(files, "2026-02-02 05:00")], since=SINCE)) == {"02 05:00": "gap"}


def test_no_arrivals_at_all():
    with pytest.warns(provenance.XrayWarning):
        assert control_chart(pd.DataFrame(columns=["path", "size", "arrived"]), since=SINCE).files.tolist() == [0]


def test_text_and_any_order_give_the_same_chart():
    files = steady(tz="UTC")
    as_text = files.sample(frac=1, random_state=0).astype(str)
    pd.testing.assert_frame_equal(control_chart(as_text, since="2026-02-02"), control_chart(files, since=SINCE))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.drop(columns="size"), {}, "needs one column 'size'. It has: path, arrived"),
        (lambda f: f.assign(size="big"), {}, "number of bytes, not 'big'"),
        (lambda f: f.assign(size=np.nan), {}, "number of bytes, not nan"),
        (lambda f: f.assign(arrived="02/03/2026"), {}, "not '02/03/2026'"),
        (lambda f: f.assign(arrived=1.7e9), {}, "times, not numbers"),
        (list, {}, "must be a pandas DataFrame"),
        (pd.DataFrame, {"window": "7h"}, "divide a day"),
        (pd.DataFrame, {"timezone": "Mars"}, "must name a time zone"),
        (pd.DataFrame, {"until": "2026-01-01"}, "before it begins"),
        (pd.DataFrame, {"until": "2226-01-01"}, "at most 1,000,000 windows"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(provenance.XrayError, match=message):
        control_chart(change(steady()), since=SINCE, **options)
